"""Numbers the distinct keys of a column in their order of appearance."""

cimport cython
from cpython.buffer cimport PyBUF_WRITABLE
from cpython.dict cimport PyDict_GetItemWithError
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from dissim._kernels.moments_core cimport memory_of_rows

import numpy as np


cdef extern from "Python.h":
    uint32_t *PyUnicode_AsUCS4(object, uint32_t *, Py_ssize_t, int) except NULL

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void *) noexcept nogil

cdef object empty = np.empty, zeros = np.zeros, INT64 = np.dtype("i8")

cdef enum:
    BATCH = 64  # keys whose cache misses overlap
    AHEAD = 4096  # bytes from the prefetch of a long key to its use
    CACHED_BITS = 14  # of a table that is too small to miss

cdef struct Cell:
    uint64_t hash
    int64_t code  # plus one, so that zeros are empty cells


cdef inline uint64_t word_at(const uint8_t *key, int64_t size, int64_t at) noexcept nogil:
    cdef uint64_t word = 0
    cdef int64_t k
    if size >= 8:
        memcpy(&word, key + min(at, size - 8), 8)
    else:
        for k in range(size):
            word = word << 8 | key[k]
    return word


cdef inline uint64_t hash_of(const uint8_t *key, int64_t size) noexcept nogil:
    """One to one for keys of up to eight bytes, so these never need comparing."""
    cdef uint64_t word, hash = 0, salt = 0
    cdef int64_t at
    for at in range(0, size, 8):  # no word waits for the one before
        word = (word_at(key, size, at) ^ salt) * 0x9E3779B97F4A7C15ULL
        hash += (word ^ word >> 32) * (0xD6E8FEB86659FD93ULL + 2 * salt)
        salt += 0xA0761D6478BD642FULL
    return hash


cdef inline bint are_equal(const uint8_t *a, const uint8_t *b, int64_t size) noexcept nogil:
    cdef uint64_t difference = 0
    cdef int64_t at
    if size > 32:
        return memcmp(a, b, size) == 0
    for at in range(0, size, 8):
        difference |= word_at(a, size, at) ^ word_at(b, size, at)
    return difference == 0


cdef inline int64_t room(int bits) noexcept nogil:
    # A small table is kept sparse, since a collision costs more than a cell in cache.
    return <int64_t>1 << (bits - (2 if bits < 19 else 1))


@cython.final
cdef class KeyIndex:
    """A hash table of keys of one dtype, compared by their bytes. Threads may `look_up` together.

    Its memory is NumPy's, which asks for huge pages.
    """

    cdef object dtype, cell_array, key_array
    cdef Cell *cells
    cdef uint8_t *keys
    cdef int64_t size, count
    cdef int bits

    def __cinit__(self, dtype):
        self.dtype, self.size = dtype, dtype.itemsize
        if self.size < 1 or dtype.hasobject:
            raise ValueError("a key has at least one byte, and is no object")
        self._grow(6)

    def __len__(self):
        return self.count

    def distinct(self):
        """A view of the keys, in the order of their codes. Later keys leave it as it is."""
        return self.key_array[: self.count]

    def reserve(self, int64_t count):
        """Make room for this many more keys, so that adding them cannot fail."""
        cdef int bits = self.bits
        while room(bits) < self.count + count:
            bits += 1
        if bits > self.bits:
            self._grow(bits)

    cdef int _grow(self, int bits) except -1 with gil:
        cdef int64_t old, at, capacity = <int64_t>1 << bits
        key_array, cell_array = empty(room(bits), self.dtype), zeros((capacity, 2), INT64)
        cdef void *keys = memory_of_rows(key_array, room(bits), self.size, PyBUF_WRITABLE)
        cdef Cell *cells = <Cell *>memory_of_rows(cell_array, capacity, 16, PyBUF_WRITABLE)
        if self.count:
            with nogil:
                memcpy(keys, self.keys, self.count * self.size)
                # Cells lie in the order of their hashes, so both tables are walked from end to end.
                for old in range(<int64_t>1 << self.bits):
                    if self.cells[old].code:
                        at = self.cells[old].hash >> (64 - bits)
                        while cells[at].code:
                            at = (at + 1) & (capacity - 1)
                        cells[at] = self.cells[old]
        self.key_array, self.cell_array = key_array, cell_array
        self.keys, self.cells, self.bits = <uint8_t *>keys, cells, bits
        return 0

    cdef inline Cell *_find(self, const uint8_t *key, uint64_t hash, int64_t size) noexcept nogil:
        """The key's cell, or the empty one where it belongs."""
        cdef uint64_t at = hash >> (64 - self.bits)
        cdef Cell *cell = self.cells + at
        while cell.code and not (
            cell.hash == hash
            and (size <= 8 or are_equal(key, self.keys + (cell.code - 1) * size, size))
        ):
            at = (at + 1) & ((<uint64_t>1 << self.bits) - 1)
            cell = self.cells + at
        return cell

    cdef inline uint64_t _hash(
        self, const uint8_t *keys, int64_t count, int64_t size, uint64_t *hashes
    ) noexcept nogil:
        """Hash a batch of keys, and fetch what finding them will read.

        Returns a bit for each long key that repeats the one before it.
        """
        cdef int64_t i, code
        cdef uint64_t repeats = 0
        for i in range(count):
            if size > 32:
                prefetch(<void *>(<size_t>keys + i * size + AHEAD))
                prefetch(<void *>(<size_t>keys + i * size + AHEAD + 64))
            if i and size > 8 and are_equal(keys + i * size, keys + (i - 1) * size, size):
                hashes[i], repeats = hashes[i - 1], repeats | 1ULL << i
            else:
                hashes[i] = hash_of(keys + i * size, size)
        if self.bits > CACHED_BITS:
            for i in range(count):
                prefetch(self.cells + (hashes[i] >> (64 - self.bits)))
            for i in range(count if size > 8 else 0):
                code = max(self.cells[hashes[i] >> (64 - self.bits)].code, 1)
                prefetch(self.keys + (code - 1) * size)
                prefetch(self.keys + code * size - 1)
        return repeats

    cdef inline int64_t _look_up(
        self, const uint8_t *keys, int64_t count, int64_t size, int64_t *codes
    ) noexcept nogil:
        cdef uint64_t hashes[BATCH]
        cdef int64_t i, seen = 0
        cdef uint64_t repeats = self._hash(keys, count, size, hashes)
        for i in range(count):
            if repeats >> i & 1:
                codes[i] = codes[i - 1]
                continue
            codes[i] = self._find(keys + i * size, hashes[i], size).code - 1
            seen |= codes[i]
        return seen

    cdef inline int _add(
        self, const uint8_t *keys, int64_t count, int64_t size, int64_t *codes
    ) except -1 nogil:
        cdef uint64_t hashes[BATCH]
        cdef int64_t i
        cdef Cell *cell
        cdef uint64_t repeats = self._hash(keys, count, size, hashes)
        for i in range(count):
            if repeats >> i & 1:
                codes[i] = codes[i - 1]
                continue
            cell = self._find(keys + i * size, hashes[i], size)
            if not cell.code:
                if self.count == room(self.bits):
                    self._grow(self.bits + 1 + (self.bits < 18))
                    cell = self._find(keys + i * size, hashes[i], size)
                memcpy(self.keys + self.count * size, keys + i * size, size)
                self.count += 1
                cell[0] = Cell(hashes[i], self.count)
            codes[i] = cell.code - 1
        return 0

    def look_up(self, keys, codes):
        """Write each key's int64 code, or -1 for a new key; return whether all were known."""
        cdef int64_t batch, i, count, seen = 0, size = self.size, total = len(codes)
        cdef const uint8_t *key = <const uint8_t *>memory_of_rows(keys, total, size)
        cdef int64_t *code = <int64_t *>memory_of_rows(codes, total, 8, PyBUF_WRITABLE)
        with nogil:
            for batch in range((total + BATCH - 1) // BATCH):
                i = batch * BATCH
                count = min(total - i, BATCH)
                if size == 8:  # the common size, known to the compiler
                    seen |= self._look_up(key + i * 8, count, 8, code + i)
                else:
                    seen |= self._look_up(key + i * size, count, size, code + i)
        return seen >= 0

    def add(self, keys, codes):
        """Replace every code of -1 by its key's, adding the keys that are new."""
        cdef int64_t batch, i, at, count, seen, size = self.size, total = len(codes)
        cdef const uint8_t *key = <const uint8_t *>memory_of_rows(keys, total, size)
        cdef int64_t *code = <int64_t *>memory_of_rows(codes, total, 8, PyBUF_WRITABLE)
        with nogil:
            for batch in range((total + BATCH - 1) // BATCH):
                i = batch * BATCH
                count, seen = min(total - i, BATCH), 0
                for at in range(i, i + count):
                    seen |= code[at]
                if seen < 0 and size == 8:
                    self._add(key + i * 8, count, 8, code + i)
                elif seen < 0:
                    self._add(key + i * size, count, size, code + i)


def leading_words(const uint32_t[:, ::1] texts not None):
    """Integers whose order never contradicts that of these rows of characters.

    Each packs as many as fit of the characters that not all rows share.
    """
    cdef int64_t batch, row, at, taken = 0, rows = texts.shape[0], width = texts.shape[1]
    cdef uint32_t[::1] differences = np.zeros(width, np.uint32)
    words = np.empty(rows, np.uint64)
    cdef uint64_t[::1] out = words
    cdef int64_t columns[64]
    cdef int sizes[64]
    cdef int size, left = 64
    cdef uint64_t word
    with nogil:
        for batch in range((rows + BATCH - 1) // BATCH):
            for at in range(width):
                word = 0
                for row in range(batch * BATCH, min(batch * BATCH + BATCH, rows)):
                    word |= texts[row, at] ^ texts[0, at]
                differences[at] |= word
        for at in range(width):
            size = 0  # all rows agree in the higher bits
            while <uint64_t>differences[at] >> size:
                size += 1
            if size > left:
                break
            if size:
                columns[taken], sizes[taken], left, taken = at, size, left - size, taken + 1
        for row in range(rows):
            word = 0
            for at in range(taken):
                word = word << sizes[at] | texts[row, columns[at]] & ((1ULL << sizes[at]) - 1)
            out[row] = word
    return words


def as_texts(list labels not None):
    """Strings as an array of text; None if one is no string, or ends in a NUL, which it drops."""
    cdef Py_ssize_t i, width = 1
    for label in labels:
        if type(label) is not str or (<str>label).endswith("\0"):
            return None
        width = max(width, len(<str>label))
    texts = np.zeros(len(labels), f"U{width}")
    cdef uint32_t *to = <uint32_t *>memory_of_rows(texts, len(labels), 4 * width, PyBUF_WRITABLE)
    for i in range(len(texts)):
        PyUnicode_AsUCS4(labels[i], to + width * i, width, False)
    return texts


def survey(array):
    """The least and greatest of adjacent int64 keys, whether they never fall, and always rise."""
    cdef int64_t i, low = 0, high = -1, count = len(array)
    cdef const int64_t *keys = <const int64_t *>memory_of_rows(array, count, 8)
    cdef bint never_fall = True, always_rise = True
    if count:
        low = high = keys[0]
    for i in range(1, count):
        never_fall &= keys[i] >= high
        always_rise &= keys[i] > high
        low, high = min(low, keys[i]), max(high, keys[i])
    return low, high, never_fall, always_rise


def number_objects(list keys not None, dict known not None, int64_t[::1] codes not None):
    """Write each key's code in `known`, which is left as it is; return the entries it lacks."""
    cdef PyObject *found
    cdef Py_ssize_t i
    cdef dict added = {}
    if len(keys) != codes.shape[0]:
        raise ValueError("there must be one key for each code")
    for i, key in enumerate(keys):
        found = PyDict_GetItemWithError(known, key)
        if found != NULL:
            codes[i] = <object>found
        else:
            codes[i] = added.setdefault(key, len(known) + len(added))
    return added

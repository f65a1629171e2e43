"""Selects the instruction set whose kernels the other modules call."""

import os

from dissim._kernels.core cimport DISSIM_MAX_ISAS, dissim_isa, dissim_usable_isas

cdef dissim_isa[DISSIM_MAX_ISAS] usable
cdef int usable_count = dissim_usable_isas(usable)
cdef dissim_isa selected = usable[0]


cdef const dissim_kernels *kernels_for(size_t itemsize) noexcept nogil:
    return selected.f32 if itemsize == 4 else selected.f64


def usable_isas():
    return [usable[i].name.decode() for i in range(usable_count)]


def selected_isa():
    return selected.name.decode()


def select_isa(name):
    """Switch kernels. Apart from DISSIM_ISA at import, only the tests do this."""
    global selected
    names = usable_isas()
    if name not in names:
        raise ValueError(
            f"DISSIM_ISA is {name!r}, which this machine cannot run; "
            f"unset it or use one of {', '.join(names)}"
        )
    selected = usable[<int>names.index(name)]


select_isa(os.environ.get("DISSIM_ISA", "").strip().lower() or selected_isa())

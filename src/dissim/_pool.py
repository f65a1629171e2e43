"""The one worker pool. The caller works too, so Ctrl-C reaches it between tasks."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import operator
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from queue import SimpleQueue
from types import GeneratorType
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from dissim._types import Array

Task = TypeVar("Task")
State = TypeVar("State")
Inbox = SimpleQueue[Callable[[], None]]

# Threads start on demand, so this is only a ceiling.
_MOST_THREADS = 1024
# Bytes of an array that are worked on at a time, so that no temporary is the size of the input.
_SMALLEST_PIECE, _LARGEST_PIECE = 1 << 21, 1 << 22
# Fewer rows of a Fortran array would leave most of each cache line to be read again.
_ROWS_IN_A_LINE = 32

_shows_bars = contextvars.ContextVar("shows_bars", default=False)

# The inboxes of the threads that no call is using. A ThreadPoolExecutor would keep a job for which
# no thread could start, and can be left locked for good when memory runs out.
_idle: list[Inbox] = []

if hasattr(os, "register_at_fork"):
    # A child inherits the inboxes but none of their threads.
    os.register_at_fork(after_in_child=_idle.clear)


def _serve(inbox: Inbox) -> None:
    while True:
        try:  # noqa: SIM105 (`suppress` allocates)
            inbox.get()()
        except BaseException:  # the inbox must not outlive its thread
            pass


def _borrow_thread() -> Inbox:
    try:
        return _idle.pop()
    except IndexError:
        inbox: Inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="dissim", daemon=True).start()
        return inbox


def _usable_cpus() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def default_workers() -> int:
    """The CPUs that this process may use, or fewer if OMP_NUM_THREADS says so."""
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    cpus = _usable_cpus()
    return min(cpus, int(limit) or cpus) if limit.isdecimal() else cpus


def is_plain(workers: object) -> bool:
    """Whether `workers=` is valid at a glance, for a job too small to need any."""
    return workers is None or (type(workers) is int and workers > 0)


def worker_count(workers: int | None, useful: float = _MOST_THREADS) -> int:
    """Check a `workers=` argument, and cap it at the number that the job can keep busy."""
    if workers is None:
        return 1 if useful < 2 else int(min(default_workers(), useful))
    try:
        count = operator.index(workers)
    except TypeError:
        raise TypeError(f"workers must be an integer or None, not {workers!r}") from None
    if count == -1:
        count = _usable_cpus()
    if count < 1:
        raise ValueError(f"workers must be at least 1, or -1 for every CPU, not {workers}")
    return max(1, int(min(count, useful)))


def spans(count: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover range(count)."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


@contextlib.contextmanager
def progress_bar(shown: bool, total: int | None) -> Iterator[Callable[[], object]]:
    """Yield the function that advances a bar by one step; it does nothing unless `shown`."""
    if not shown:
        yield lambda: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, unit="block") as bar:
        yield bar.update


def with_bars(progress: bool, build: Callable[[], State]) -> State:
    """Call `build`, which runs several jobs, with a bar for each of its long ones if `progress`."""
    if not progress:
        return build()
    context = contextvars.copy_context()
    context.run(_shows_bars.set, True)
    return context.run(build)


def _steps(result: object) -> Iterable[object]:
    return result if isinstance(result, GeneratorType) else ()


def run(
    work: Callable[[Task], object], tasks: Sequence[Task], workers: int, progress: bool = False
) -> None:
    """Call `work(task)` for every task; see `run_with_state`."""
    run_with_state(lambda task, _: work(task), tasks, workers, lambda: None, progress)


def for_row_pieces(array: Array, work: Callable[[slice], object], workers: int | None) -> None:
    """Call `work(rows)` on consecutive pieces of an array, in parallel if it is large."""
    size = array.size * max(array.itemsize, 4)
    count = worker_count(workers, size / _SMALLEST_PIECE)
    if size < 2 * _SMALLEST_PIECE:
        work(slice(0, len(array)))
        return
    rows = len(array) * min(size // count + 1, _LARGEST_PIECE) // size + 1
    if abs(array.strides[0]) < abs(array.strides[-1]):
        rows = max(rows, min(_ROWS_IN_A_LINE, -(-len(array) // count)))
    run(work, spans(len(array), rows), count)


def run_with_state(
    work: Callable[[Task, State], object],
    tasks: Sequence[Task],
    workers: int,
    new_state: Callable[[], State],
    progress: bool = False,
) -> None:
    """Call `work(task, state)` for every task, each worker with a state of its own.

    Tasks start in order and should each take well under a second; longer work is a generator,
    which may be abandoned wherever it yields. If some tasks fail, the error of the earliest is
    raised, whatever the number of workers. No task runs after this returns.
    """
    if len(tasks) > 1 and _shows_bars.get():
        # In a fresh context, so that jobs within these tasks show nothing.
        contextvars.Context().run(run_with_state, work, tasks, workers, new_state, True)
        return
    if not progress and (workers == 1 or len(tasks) <= 1):
        state = new_state()
        for task in tasks:
            for _ in _steps(work(task, state)):
                pass
        return

    pending = iter(range(len(tasks)))
    failed: int | None = None  # the earliest task to have failed
    error: BaseException | None = None

    # Nothing that records an error or frees a lock may allocate, as `append` and `with` can.
    def drain(busy: threading.Lock) -> None:
        nonlocal failed, error
        index = 0
        states: list[State] = []  # made on first use, as a late helper may find no task
        busy.acquire()
        try:
            while failed is None and (index := next(pending, -1)) >= 0:
                if not states:
                    states.append(new_state())
                for _ in _steps(work(tasks[index], states[0])):
                    if failed is not None:
                        return
                advance()
        except Exception as raised:
            if failed is None or index < failed:
                failed, error = index, raised
        finally:
            busy.release()

    helpers = [threading.Lock() for _ in range(min(workers, len(tasks)) - 1)]
    borrowed = []
    with progress_bar(progress, len(tasks)) as advance:
        try:
            # If no thread can start, as during interpreter shutdown, the caller does it all.
            with contextlib.suppress(RuntimeError, MemoryError):
                for busy in helpers:
                    borrowed.append(_borrow_thread())
                    borrowed[-1].put(functools.partial(drain, busy))
            drain(threading.Lock())
        except BaseException as interruption:
            failed, error = -1, interruption
        try:
            for busy in helpers:
                with busy:
                    pass
        finally:
            _idle.extend(borrowed)  # even one that has yet to wake, or threads would pile up
    if error is not None:
        try:
            raise error
        finally:
            # The traceback leads back here, and that cycle would keep the job's arrays.
            error = None

"""Threads, fork, Ctrl-C, the environment and the cost of importing."""

import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from oracles import run_python

import dissim
from dissim import _pool

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")


def test_many_threads_at_once(rng):
    U = dissim.Uncertain(rng.standard_normal((700, 30)))
    wanted = dissim.cdist(U)
    with ThreadPoolExecutor(6) as threads:
        results = threads.map(lambda _: dissim.cdist(U, workers=3), range(12))
    assert all(np.array_equal(result, wanted) for result in results)


def test_the_earliest_error_wins_and_nothing_runs_afterwards():
    started, finished, both = [], [], threading.Barrier(2, timeout=10)

    def work(task):
        started.append(task)
        both.wait()
        time.sleep(0.05 * (task == 0))
        finished.append(task)
        raise KeyError(task)

    with pytest.raises(KeyError, match="0"):
        _pool.run(work, range(50), 2)
    assert sorted(started) == sorted(finished) == [0, 1]


@posix_only
def test_after_fork():
    done = run_python("""
        import os, threading, numpy as np, dissim
        U = dissim.Uncertain(np.random.default_rng(0).normal(size=(1500, 20)))
        before = dissim.cdist(U, workers=2)
        if os.fork() == 0:
            same = np.array_equal(dissim.cdist(U, workers=2), before)
            os._exit(0 if same and threading.active_count() > 1 else 1)
        print(os.wait()[1])
    """)
    assert done.stdout.strip() == "0", done.stderr


@posix_only
@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c(workers):
    done = run_python(f"""
        import os, signal, threading, time, numpy as np, dissim
        signal.signal(signal.SIGINT, signal.default_int_handler)
        U = dissim.Uncertain(np.random.default_rng(0).random((9000, 3000)))
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        start = time.monotonic()
        try:
            dissim.cdist(U, U, workers={workers})
        except KeyboardInterrupt:
            print(time.monotonic() - start - 0.1)
        assert (dissim.pdist(dissim.Uncertain(np.eye(500)), workers=2) == 2).all()
    """)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) < 1


def test_while_the_interpreter_shuts_down():
    done = run_python("""
        import atexit, numpy as np, dissim
        U = dissim.Uncertain(np.eye(500))
        dissim.pdist(U, workers=2)
        atexit.register(lambda: print(dissim.pdist(U, workers=2).min()))
    """)
    assert done.stdout.strip() == "2.0", done.stderr


def test_importing_loads_nothing_heavier_than_numpy():
    done = run_python("""
        import sys, numpy
        before = set(sys.modules)
        import dissim
        dissim.cdist(dissim.Directions([[1, 2]]))
        loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(*sorted(name for name in loaded - sys.stdlib_module_names if "cython" not in name))
    """)
    assert set(done.stdout.split()) - {"numpy"} == {"dissim"}, done.stderr


def test_the_environment_sets_the_instruction_set_and_workers(isa):
    environment = os.environ | {"DISSIM_ISA": isa, "OMP_NUM_THREADS": "1,4"}
    shown = run_python("import dissim; dissim.show_config()", env=environment).stdout
    assert f"dissim {dissim.__version__}\ninstruction set: {isa} " in shown
    assert "default workers: 1" in shown


def test_an_instruction_set_that_cannot_run_is_refused():
    done = run_python("import dissim", env=os.environ | {"DISSIM_ISA": "mmx"})
    assert "DISSIM_ISA is 'mmx', which this machine cannot run" in done.stderr


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_default_workers_follow_affinity():
    done = run_python("""
        import os, dissim
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        dissim.show_config()
    """)
    assert "default workers: 1" in done.stdout


@pytest.mark.parametrize("workers", [0, -2, 1.5, "2"])
def test_bad_workers(workers):
    with pytest.raises((ValueError, TypeError), match="workers must be"):
        dissim.cdist(dissim.Uncertain([1, 2]), workers=workers)

import os
import sys
import threading
import time

import pytest
import torch

from torchaam.ops.threads import parallel, spans, without_spinning


@pytest.fixture(params=[1, 3])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield request.param
    torch.set_num_threads(before)


def test_work_keeps_its_order_and_its_bound_even_when_nested(threads):
    seen = set()

    def inner(item):
        seen.add(threading.get_ident())
        return item

    assert list(parallel(lambda item: sum(parallel(inner, [item] * 4)), range(50))) == list(range(0, 200, 4))
    assert len(seen) <= threads


def test_work_runs_only_a_little_ahead(threads):
    started = []
    next(iter(parallel(started.append, range(1000))))
    assert len(started) <= 2 * threads + 1


def test_spans_cover_evenly():
    assert spans(0, 4) == []
    assert spans(10, 4) == [slice(0, 3), slice(3, 6), slice(6, 10)]


def native_threads():
    """Those that Python did not start, such as OpenMP's."""
    return {int(name) for name in os.listdir("/proc/self/task")} - {
        each.native_id for each in threading.enumerate()
    }


def soon(condition):
    """Threads start and end in their own time."""
    return any(condition() or time.sleep(0.01) for _ in range(3000))


@pytest.mark.skipif(sys.platform != "linux", reason="needs GNU OpenMP")
@pytest.mark.parametrize("policy", [None, "active"])
def test_openmp_has_more_threads_than_cores_only_meanwhile(threads, policy, monkeypatch):
    """It then does not spin. One thread needs no help, and a user's own choice is kept."""
    monkeypatch.setattr(os, "environ", {"OMP_WAIT_POLICY": policy} if policy else {})
    before, started = native_threads(), threading.active_count()
    with pytest.raises(KeyboardInterrupt), without_spinning():
        if threads > 1 and not policy:
            assert soon(lambda: len(native_threads() - before) >= len(os.sched_getaffinity(0)))
        else:
            assert threading.active_count() == started
        raise KeyboardInterrupt
    assert soon(lambda: native_threads() <= before) and threading.active_count() == started
    assert torch.get_num_threads() == threads

import threading

import pytest
import torch

from torchaam.ops.threads import parallel, spans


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

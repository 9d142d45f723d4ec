"""The memory cache counts all that its entries keep alive."""

import gc
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.sparse import csr_array

from api_schemas import wire
from service.cache.memory import MemoryCache
from service.context import create_memory_context
from service.execution.cancellation import CancellationToken
from service.execution.raw_request import RawRequest
from service.execution.task import Task
from service.operations.registry import OPERATIONS
from service.settings import MIB, Settings


@pytest.mark.parametrize(
    "wrap",
    [
        lambda array: array[:1],
        lambda array: np.frombuffer(array.data[:8], np.uint8),
        lambda array: SimpleNamespace(parts={"a": [array]}),
        lambda array: lambda: array,
        lambda array: np.array([array, None], dtype=object),
        lambda array: csr_array((array, np.zeros(MIB, np.int32), [0, MIB])).data,
    ],
    ids=["view", "buffer", "attribute", "closure", "object array", "sparse"],
)
def test_shared_array_is_counted_once_until_its_last_entry_is_removed(wrap):
    cache, array = MemoryCache(10 * MIB), np.zeros(MIB, np.uint8)
    cache.put("a", array)
    cache.put("b", wrap(array))
    assert cache.nbytes == pytest.approx(MIB, rel=0.01)
    cache.remove_prefix("a")
    assert cache.nbytes == pytest.approx(MIB, rel=0.01)
    cache.remove_prefix("b")
    assert cache.nbytes == 0


def test_entry_that_grows_is_measured_again():
    cache = MemoryCache(3 * MIB)
    cache.put("old", np.zeros(2 * MIB, np.uint8))
    with cache.track_growth():
        cache.get("new", list).append(np.zeros(2 * MIB, np.uint8))
    assert cache.peek("old") is None
    assert cache.nbytes == pytest.approx(2 * MIB, rel=0.01)


def test_repeated_requests_retain_no_more_than_capacity():
    capacity = 2 * MIB
    context = create_memory_context(Settings(memory_cache_bytes=capacity))

    def propagate(seed):
        points = np.random.default_rng(seed).random((200, 2))
        body = wire.encode({"points": points, "labels": {"0": "a", "1": "b"}, "s": 2})
        task = Task.admit(RawRequest(OPERATIONS["propagate"], wire.JSON, "", body), context)
        task.run(context, CancellationToken(), wire.JSON)

    propagate(100)  # imports modules
    tracemalloc.start()
    try:
        for seed in range(16):
            propagate(seed)
            propagate(seed // 2)
        gc.collect()
        retained_bytes = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert capacity / 2 < retained_bytes < 1.25 * capacity

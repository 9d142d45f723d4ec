import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from scipy.sparse import csr_array, random_array

from api_schemas.base import WarningDetail
from service.cache.memory import MemoryCache
from service.cache.serialization import decode_record, encode_record
from service.context import open_context
from service.hashing import compute_code_version, compute_digest
from service.settings import MIB, Settings
from service.storage.binary_format import CorruptDataError
from solver import SolverWarning, track_progress
from tests.support.http_requests import make_stored_graph
from tests.support.processes import wait_until


@dataclass(frozen=True)
class Part:
    values: np.ndarray


@dataclass(frozen=True)
class Whole:
    matrix: csr_array
    parts: tuple[Part, ...] | None
    scalars: tuple


ARRAYS = npst.arrays(
    npst.floating_dtypes() | npst.integer_dtypes() | npst.boolean_dtypes(),
    npst.array_shapes(min_dims=0, min_side=0),
)
SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | st.text()


def to_bytes(record):
    return memoryview(bytearray().join(encode_record(record)))


def make_part(size=3, fill=1):
    return Part(np.full(size, fill, np.uint8))


def fail_if_called():
    raise AssertionError("computed again")


@given(st.lists(ARRAYS, max_size=3), st.lists(SCALARS, max_size=4), st.booleans())
def test_record_round_trips_exactly(arrays, scalars, transposed):
    matrix = random_array((5, 7), density=0.4, format="csr", rng=0)
    matrix.indptr = matrix.indptr.astype(np.int64)
    parts = tuple(Part(array.T if transposed else array) for array in arrays)
    decoded = decode_record(to_bytes(Whole(matrix, parts, tuple(scalars))), Whole)
    assert repr(decoded.scalars) == repr(tuple(scalars))
    for actual, expected in zip(decoded.parts, parts, strict=True):
        np.testing.assert_array_equal(actual.values, expected.values, strict=True)
        assert actual.values.flags.aligned
        assert actual.values.flags.writeable
    assert (decoded.matrix.indices.dtype, decoded.matrix.indptr.dtype) == (np.int32, np.int64)
    np.testing.assert_array_equal(decoded.matrix.data, matrix.data)
    np.testing.assert_array_equal(decoded.matrix.indices, matrix.indices)


def test_bit_flips_and_truncation_are_detected():
    packed = to_bytes(make_part())
    for index in range(len(packed)):
        flipped = bytearray(packed)
        flipped[index] ^= 1
        for corrupt in (memoryview(flipped), packed[:index]):
            with pytest.raises(CorruptDataError):
                decode_record(corrupt, Part)


def test_decoding_rejects_class_outside_annotations():
    with pytest.raises(CorruptDataError):
        decode_record(to_bytes(Whole(csr_array((1, 1)), None, ())), Part)


def test_digest_depends_on_type_shape_and_grouping():
    zeros = np.zeros(4)
    keys = [
        *[(zeros,), (zeros.reshape(2, 2),), (zeros.astype(np.int64),), (np.zeros((0, 2)),)],
        *[(1,), (1.0,), (True,), ("1",), (None,), ("None",), ()],
        *[("a", "b"), ("ab",), (("a",), "b"), (("a", "b"),), ("a';='b",)],
    ]
    assert len({compute_digest(*key) for key in keys}) == len(keys)


def test_digest_covers_large_array_in_any_memory_order():
    array = np.random.default_rng(0).random((1500, 700))
    before = compute_digest(array)
    assert compute_digest(np.asfortranarray(array)) == before
    array[-1, -1] += 1
    assert compute_digest(array) != before


def test_memory_cache_evicts_least_recently_used():
    cache = MemoryCache(3 * MIB + 10_000)
    for key in "abc":
        cache.put(key, make_part(MIB))
    cache.peek("a")
    cache.put("d", make_part(MIB))
    cache.put("huge", make_part(4 * MIB))
    assert [key for key in ("a", "b", "c", "d", "huge") if cache.peek(key)] == ["a", "c", "d"]


@pytest.mark.parametrize("size", [3, 9 * MIB])
def test_result_is_shared_between_contexts(context_factory, size):
    values = np.random.default_rng(0).integers(256, size=size, dtype=np.uint8)
    first, second = context_factory().open_cache(), context_factory().open_cache()
    first.get("graph", 1, Part, lambda: Part(values))
    np.testing.assert_array_equal(second.get("graph", 1, Part, fail_if_called).values, values)
    assert second.peek("graph", 2, Part) is None
    statuses = first.get_status("graph"), second.get_status("graph"), second.get_status("spectrum")
    assert statuses == ("miss", "hit", "unused")


def test_put_replaces_and_get_local_is_not_shared(context_factory):
    cache = context_factory().open_cache()
    cache.put("state", 1, make_part(5 * MIB))
    cache.put("state", 1, make_part(fill=2))
    cache.get_local("tree", 1, lambda: np.ones(2))
    assert cache.get_local("tree", 1, fail_if_called).tolist() == [1, 1]
    other = context_factory().open_cache()
    assert other.peek("state", 1, Part).values.tolist() == [2, 2, 2]
    assert other.get_local("tree", 1, lambda: np.zeros(1)).tolist() == [0]


def test_concurrent_nested_computations_run_once(context_factory):
    calls, waiting = [], set()

    def request_outer(context):
        def compute_inner():
            calls.append("inner")
            wait_until(lambda: len(waiting) == 5)
            return make_part()

        def compute_outer():
            calls.append("outer")
            return cache.get("inner", 1, Part, compute_inner)

        cache = context.open_cache()
        with track_progress(lambda *_: waiting.add(threading.get_ident())):
            return cache.get("outer", 1, Part, compute_outer).values.tolist()

    with ThreadPoolExecutor(6) as pool:
        assert (
            list(pool.map(request_outer, [context_factory(), context_factory()] * 3))
            == [[1, 1, 1]] * 6
        )
    assert calls == ["outer", "inner"]


@pytest.mark.parametrize("same_process", [True, False])
def test_follower_takes_over_from_canceled_leader(context_factory, same_process):
    leading, following = threading.Event(), threading.Event()
    context = context_factory()

    def cancel_computation():
        leading.set()
        following.wait(30)
        raise InterruptedError

    with ThreadPoolExecutor(1) as pool:
        leader = pool.submit(context.open_cache().get, "graph", 1, Part, cancel_computation)
        leading.wait(30)
        cache = (context if same_process else context_factory()).open_cache()
        with track_progress(lambda *_: following.set()):
            assert cache.get("graph", 1, Part, make_part).values.tolist() == [1, 1, 1]
        assert isinstance(leader.exception(), InterruptedError)


def test_shared_cache_respects_capacity(context_factory):
    cache = context_factory(cache_bytes=10 * MIB).open_cache()
    for key in range(30):
        cache.put("graph", key, make_part(MIB))
    cache.put("graph", "huge", make_part(11 * MIB))
    other = context_factory().open_cache()
    kept = [key for key in [*range(30), "huge"] if other.peek("graph", key, Part)]
    assert 5 <= len(kept) < 10
    assert kept[-1] == 29


def test_template_warning_survives_shared_cache(context_factory):
    hint = t"Set {('metric', 'cosine'):option}, or run {'sweep':operation}."
    warning = SolverWarning("code", t"{3:row} is {np.float64(0.123):.1%} {'x'!r}. {hint}")
    context_factory().open_cache().put("graph", 1, warning)
    cached = WarningDetail.model_validate(
        context_factory().open_cache().peek("graph", 1, SolverWarning)
    )
    assert cached == WarningDetail.model_validate(warning)
    assert cached.message == "row 3 is 12.3% 'x'. Set `metric` = \"cosine\", or run `sweep`."


def test_code_version_depends_on_every_package(tmp_path):
    for name in ("service", "solver"):
        source = Path(__file__).parents[2] / name
        shutil.copytree(source, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    versions = [compute_code_version.__wrapped__(tmp_path)]
    assert versions == [compute_code_version()]
    for path in tmp_path.rglob("__init__.py"):
        path.write_text(path.read_text() + "\n")
        versions.append(compute_code_version.__wrapped__(tmp_path))
    assert len(set(versions)) == len(versions) > 10


def test_other_code_version_misses_shared_cache(context_factory):
    context_factory().open_cache().put("graph", 1, make_part())
    assert context_factory().code_version == compute_code_version()
    assert (
        replace(context_factory(), code_version="other").open_cache().peek("graph", 1, Part) is None
    )


def test_redis_lock_is_renewed_only_while_held(empty_redis):
    existing = set(threading.enumerate())
    cache = open_context(Settings(redis_url=empty_redis.url, lease_seconds=8)).shared_cache
    assert set(threading.enumerate()) <= existing
    with cache.lock("key"):
        (thread,) = set(threading.enumerate()) - existing
        expiry = empty_redis.call("PEXPIRETIME", "fraclap:lock:key")
        wait_until(lambda: empty_redis.call("PEXPIRETIME", "fraclap:lock:key") > expiry)
    wait_until(lambda: not thread.is_alive())


def assert_recomputed_once(settings):
    for compute in (make_part, fail_if_called):
        cache = open_context(settings).open_cache()
        assert cache.get("graph", 1, Part, compute).values.tolist() == [1, 1, 1]


def test_corrupt_file_is_recomputed(tmp_path):
    settings = Settings(data_dir=tmp_path)
    open_context(settings).open_cache().put("graph", 1, make_part())
    (entry,) = (tmp_path / "cache").iterdir()
    entry.write_bytes(entry.read_bytes()[:-1] + b"\7")
    assert_recomputed_once(settings)


@pytest.mark.parametrize(
    "command",
    [
        ("HDEL", "1"),
        ("HSET", "0", "garbage"),
        ("HSET", "size", "garbage"),
        ("HSET", "size", 10**15),
        ("SET", "garbage"),
    ],
)
def test_corrupt_redis_entry_is_recomputed_and_replaced(empty_redis, command):
    settings = Settings(redis_url=empty_redis.url)
    open_context(settings).open_cache().put("graph", 1, make_part(5 * MIB, fill=7))
    (key,) = empty_redis.call("KEYS", "fraclap:cache:*")
    empty_redis.call(command[0], key, *command[1:])
    assert_recomputed_once(settings)


@pytest.mark.usefixtures("redis_program")
def test_cache_leaves_memory_for_graphs_in_shared_redis(deployment):
    # Its own Redis: the buffers of other tests' connections would count against the limit.
    redis = deployment.start_redis("--save", "", "--maxmemory", "60mb")
    context = open_context(Settings(redis_url=redis.url))
    for key in range(80):
        context.open_cache().put("graph", key, make_part(MIB))
    assert redis.call("INFO", "memory")["used_memory"] < 36 * MIB
    assert context.graphs.save(
        make_stored_graph(compute_digest(1)), {"points": np.zeros(10 * MIB, np.uint8)}
    )

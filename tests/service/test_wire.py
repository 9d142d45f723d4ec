import io
import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from api_schemas import npy, wire
from service.errors import RequestTooLargeError, UnreadableBodyError
from service.execution.decoding import decode_document
from service.settings import Settings
from tests.support.http_requests import encode_npy

ARRAYS = npst.arrays(
    npst.floating_dtypes()
    | npst.integer_dtypes()
    | npst.unsigned_integer_dtypes()
    | npst.boolean_dtypes(),
    npst.array_shapes(min_side=0, max_dims=2),
)


@given(ARRAYS, st.booleans())
def test_arrays_round_trip_through_msgpack(array, transposed):
    array = array.T if transposed else array
    actual = wire.decode(wire.encode({"a": array}, wire.MSGPACK), wire.MSGPACK)["a"]
    np.testing.assert_array_equal(actual, array)
    assert (actual.shape, actual.dtype) == (array.shape, array.dtype.newbyteorder("="))
    assert actual.flags.carray


@given(ARRAYS, st.booleans())
def test_npy_agrees_with_numpy(array, transposed):
    array = array.T if transposed else array
    np.testing.assert_array_equal(npy.load_view(encode_npy(array)), array, strict=True)
    written = io.BytesIO(b"".join(npy.to_buffers(array)))
    np.testing.assert_array_equal(np.load(written), array, strict=True)


@given(st.integers(0, 127), st.binary(max_size=4), st.integers(0, 3))
def test_corrupt_npy_header_never_reads_past_file(index, garbage, removed_count):
    file = encode_npy(np.zeros((3, 2)))
    corrupt = file[:index] + garbage + file[index + removed_count :]
    with suppress(npy.NpyError):
        assert npy.load_view(corrupt).nbytes < len(corrupt)


def test_json_writes_null_for_nan_and_takes_any_layout():
    array = np.array([[1.5, np.nan, 2], [np.inf, 4, 5]])
    document = {"a": array[:, :2], "b": np.float32(2), "c": np.array(["x", None])}
    expected = {"a": [[1.5, None], [None, 4]], "b": 2, "c": ["x", None]}
    assert json.loads(wire.encode(document)) == expected


def assert_float32_round_trip(array):
    decoded = np.array(json.loads(wire.encode(array)), np.float64).astype(np.float32)
    is_finite = np.isfinite(array)
    assert decoded[is_finite].tobytes() == array[is_finite].tobytes()
    assert np.isnan(decoded[~is_finite]).all()  # JSON has only null for these


def test_special_float32_values_round_trip_through_json():
    limits = np.finfo(np.float32)
    values = [0, limits.smallest_subnormal, 1e-41, limits.tiny, 0.1, limits.max, np.inf, np.nan]
    assert_float32_round_trip(np.array([values, np.negative(values)], np.float32))


def test_float32_bit_patterns_round_trip_through_json():
    bits = np.random.default_rng(0).integers(2**32, size=300_000, dtype=np.uint32)
    assert_float32_round_trip(bits.view(np.float32))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_npy_version_is_read(version):
    np.lib.format.write_array(file := io.BytesIO(), np.eye(2), version)
    np.testing.assert_array_equal(npy.load_view(file.getvalue()), np.eye(2))


@pytest.mark.parametrize("shape", [(400_000,), (1, 400_000), (3000, 100)])
def test_large_array_encodes_like_its_list(shape):
    array = np.random.default_rng(0).random(shape)
    assert json.loads(wire.encode({"a": array, "b": 1})) == {"a": array.tolist(), "b": 1}


ROWS = np.random.default_rng(0).normal(size=(30_000, 2)).tolist()


@pytest.mark.parametrize("indent", [None, 1])
def test_large_json_matrix_decodes_to_array(indent):
    body = json.dumps({"points": ROWS, "labels": {"0": "],"}}, indent=indent).encode()
    document = decode_document(body, wire.JSON, Settings())
    np.testing.assert_array_equal(document["points"], np.array(ROWS), strict=True)
    assert document["labels"] == {"0": "],"}


@pytest.mark.parametrize(
    "row", [[1], [True, 1], [None, 1], ["],", 1], [[1], [2]], 3, [10**30, 1], [float("inf"), 1]]
)
def test_large_json_matrix_with_invalid_row_stays_list(row):
    document = {"points": [*ROWS, row]}
    assert decode_document(json.dumps(document).encode(), wire.JSON, Settings()) == document


@pytest.mark.parametrize("ending", [b",]}", b"]", b"]}x", b',[1,2]],"s":"\xff"}'])
def test_large_invalid_json_is_unreadable(ending):
    with pytest.raises(UnreadableBodyError, match="not JSON"):
        decode_document(json.dumps({"points": ROWS}).encode()[:-2] + ending, wire.JSON, Settings())


def test_msgpack_size_outside_arrays_is_limited():
    settings = Settings(max_text_bytes=10**6)
    with pytest.raises(RequestTooLargeError):
        decode_document(wire.encode({"a": [[]] * 10**6}, wire.MSGPACK), wire.MSGPACK, settings)
    body = wire.encode({"a": np.ones(10**6)}, wire.MSGPACK)
    assert decode_document(body, wire.MSGPACK, settings)["a"].sum() == 10**6

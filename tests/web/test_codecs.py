"""The page's MessagePack and .npy codecs, against msgspec and numpy."""

import io

import msgspec
import numpy as np
import pytest
from msgspec.msgpack import Ext
from playwright.sync_api import Error

ROUND_TRIP = """async (bytes) => {
    const { decode, encode } = await import("/static/wire/msgpack.js");
    const value = decode(Uint8Array.from(bytes).buffer);
    const blob = new Blob([encode(value instanceof Uint8Array ? new Blob([value]) : value)]);
    return [...new Uint8Array(await blob.arrayBuffer())];
}"""
DECODE_EXTENSIONS = """async (bytes) => {
    const { decode } = await import("/static/wire/msgpack.js");
    return decode(Uint8Array.from(bytes).buffer, (type, data) => [type, [...data]]);
}"""
SIZE_BOUNDARIES = [0, 15, 16, 31, 32, 255, 256, 65_535, 65_536]


@pytest.fixture(scope="module")
def page(browser, server):
    """One page for all tests: the codecs have no state."""
    with browser.new_page() as shared_page:
        shared_page.goto(server.url)
        yield shared_page


def run_round_trip(page, encoded):
    return msgspec.msgpack.decode(bytes(page.evaluate(ROUND_TRIP, list(encoded))))


def test_scalars_round_trip(page):
    boundaries = [2**bits + offset for bits in (5, 7, 8, 15, 16, 31, 32, 52) for offset in (-1, 0)]
    integers = [0, *boundaries, *(-value - 1 for value in boundaries)]
    values = [None, True, False, *integers, 0.1, -1e300, 5e-324, float("inf"), "\ufeffé😀"]
    actual = run_round_trip(page, msgspec.msgpack.encode(values))
    assert actual == values
    assert list(map(type, actual[:4])) == [type(None), bool, bool, int]


def test_float32_is_decoded(page):
    assert run_round_trip(page, b"\xca" + np.array(-1.25, ">f4").tobytes()) == -1.25


@pytest.mark.parametrize(
    ("make_value", "sizes"),
    [
        (lambda size: "x" * size, SIZE_BOUNDARIES),
        (lambda size: b"\xff" * size, SIZE_BOUNDARIES),
        (lambda size: [None] * size, SIZE_BOUNDARIES),
        (lambda size: {"__proto__": [dict.fromkeys(map(str, range(size)))]}, [0, 15, 16, 65_536]),
    ],
    ids=["str", "bin", "array", "map"],
)
def test_every_length_format_round_trips(page, make_value, sizes):
    for value in map(make_value, sizes):
        assert run_round_trip(page, msgspec.msgpack.encode(value)) == value


@pytest.mark.parametrize("dtype", ["u1", "i4", "i8", "f4", "f8"])
@pytest.mark.parametrize("shape", [(0,), (5,), (70, 3)])
def test_npy_array_round_trips(page, dtype, shape):
    expected = np.random.default_rng(0).uniform(-100, 100, shape)
    expected = (np.abs(expected) if dtype == "u1" else expected).astype(dtype)
    file = io.BytesIO()
    np.save(file, expected)
    # The leading string puts the array at an unaligned offset.
    _, extension = run_round_trip(page, msgspec.msgpack.encode(["ab", Ext(1, file.getvalue())]))
    assert extension.code == 1
    expected = expected.astype("f8" if dtype == "i8" else dtype)
    np.testing.assert_array_equal(np.load(io.BytesIO(extension.data)), expected, strict=True)


@pytest.mark.parametrize(
    ("size", "tag"),
    [(1, 0xD4), (2, 0xD5), (4, 0xD6), (8, 0xD7), (16, 0xD8), (3, 0xC7), (256, 0xC8), (2**16, 0xC9)],
)
def test_every_extension_format_is_decoded(page, size, tag):
    data = np.random.default_rng(size).bytes(size)
    encoded = msgspec.msgpack.encode([Ext(-5, data), "next"])
    assert encoded[1] == tag
    assert page.evaluate(DECODE_EXTENSIONS, list(encoded)) == [[-5, list(data)], "next"]


def test_unknown_extension_type_is_rejected(page):
    with pytest.raises(Error, match="unknown extension type 7"):
        run_round_trip(page, msgspec.msgpack.encode(Ext(7, b"ab")))

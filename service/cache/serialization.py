"""Converts records (see `solver.Cache`) to bytes and back.

The bytes can select only among the dataclasses that the expected type's own annotations name, so
reading an entry can never import or run anything else.
"""

import dataclasses
import functools
from itertools import chain
from string.templatelib import Interpolation, Template
from typing import Any, cast, get_args, get_type_hints

import numpy as np
from scipy.sparse import csr_array, csr_matrix

from service.storage import binary_format
from service.storage.binary_format import Buffers, CorruptDataError

_SPARSE_CLASSES = {"csr_array": csr_array, "csr_matrix": csr_matrix}


def encode_record(record: object) -> Buffers:
    arrays: list[np.ndarray] = []
    return binary_format.pack_arrays(_flatten_value(record, arrays), arrays)


def decode_record[T](packed: memoryview, record: type[T]) -> T:
    tree, arrays = binary_format.unpack_arrays(packed)
    try:
        value = _rebuild_value(tree, arrays, _find_dataclasses(cast(type, record)))
    except (LookupError, TypeError, ValueError) as error:
        raise CorruptDataError from error
    if not isinstance(value, record):
        raise CorruptDataError
    return value


def _get_fields(record: Any) -> dict[str, Any]:
    return {
        each.name: getattr(record, each.name) for each in dataclasses.fields(record) if each.init
    }


def _get_class_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def _flatten_value(value: Any, arrays: list[np.ndarray]) -> Any:
    """Return a scalar as itself and anything else as [tag, content]. Append arrays to `arrays`."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return ["array", len(arrays) - 1]
    if isinstance(value, tuple):
        return ["tuple", [_flatten_value(item, arrays) for item in value]]
    if isinstance(value, Template):
        items = [(i.value, i.expression, i.conversion, i.format_spec) for i in value.interpolations]
        return ["template", _flatten_value((value.strings, tuple(items)), arrays)]
    if isinstance(value, csr_array | csr_matrix):
        parts = (value.shape, value.data, value.indices, value.indptr)
        return [type(value).__name__, _flatten_value(parts, arrays)]
    if dataclasses.is_dataclass(value):
        fields = {name: _flatten_value(item, arrays) for name, item in _get_fields(value).items()}
        return [_get_class_name(type(value)), fields]
    raise TypeError(f"a record cannot hold a {type(value).__name__}")


def _rebuild_value(tree: Any, arrays: list[np.ndarray], classes: dict[str, type]) -> Any:
    if not isinstance(tree, list):
        return tree
    tag, content = tree
    if tag == "array":
        return arrays[content]
    if tag == "tuple":
        return tuple(_rebuild_value(item, arrays, classes) for item in content)
    if tag == "template":
        (first, *strings), items = _rebuild_value(content, arrays, classes)
        pairs = zip((Interpolation(*item) for item in items), strings, strict=True)
        return Template(first, *chain.from_iterable(pairs))
    if tag in _SPARSE_CLASSES:
        shape, *parts = _rebuild_value(content, arrays, classes)
        # Assigned, because the constructor would copy the indices to a type of its choice.
        matrix = _SPARSE_CLASSES[tag](shape)
        matrix.data, matrix.indices, matrix.indptr = parts
        return matrix
    return classes[tag](
        **{name: _rebuild_value(item, arrays, classes) for name, item in content.items()}
    )


@functools.cache
def _find_dataclasses(record: Any) -> dict[str, type]:
    found: dict[str, type] = {}
    pending = [record]
    while pending:
        hint = pending.pop()
        pending += get_args(hint)
        if (
            isinstance(hint, type)
            and dataclasses.is_dataclass(hint)
            and _get_class_name(hint) not in found
        ):
            found[_get_class_name(hint)] = hint
            pending += [*get_type_hints(hint).values(), *hint.__subclasses__()]
    return found

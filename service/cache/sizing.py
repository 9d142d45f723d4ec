"""Measures the memory that a cached object keeps alive, by following its references."""

import gc
import sys
from collections.abc import Buffer
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

_MIN_BLOCK_BYTES = 4096


class LongLived:
    """Base class of objects that outlive cache entries. Measurement does not descend into them."""


@dataclass(frozen=True)
class Footprint:
    small_object_bytes: int
    blocks: dict[int, tuple[object, int]]
    """Each large object and its size, by `id`, so that entries that share it count it once."""

    @property
    def total_bytes(self) -> int:
        return self.small_object_bytes + sum(size for _, size in self.blocks.values())


def measure_footprint(root: object) -> Footprint:
    small_object_bytes, blocks = 0, {}
    visited: dict[int, object] = {}
    pending: list[Any] = [root]
    while pending:
        item = pending.pop()
        if id(item) in visited or isinstance(item, (type, ModuleType, LongLived)):
            continue
        visited[id(item)] = item
        size = sys.getsizeof(item)  # includes the data of an array that owns it
        if isinstance(item, np.ndarray):
            if isinstance(item.base, Buffer):
                pending.append(item.base)
            elif item.base is not None:  # an extension module owns the data
                size += item.nbytes
            if item.dtype.hasobject:
                pending += item.ravel().tolist()
        elif isinstance(item, FunctionType):  # its globals belong to its module
            pending += (item.__closure__, item.__defaults__, item.__dict__)
        else:
            pending += gc.get_referents(item)
        if size < _MIN_BLOCK_BYTES:
            small_object_bytes += size
        else:
            blocks[id(item)] = (item, size)
    return Footprint(small_object_bytes, blocks)

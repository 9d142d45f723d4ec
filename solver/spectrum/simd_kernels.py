"""Compiled sparse products and triangular solves on lane blocks.

A block's row is held in one LLVM vector, which numba's auto-vectorizer does not achieve for these
loops. The code names no instruction set: LLVM splits the vector into the available registers.

Each kernel starts with the same arguments: `lanes`, a tuple whose length is the block's width as a
compile-time constant; a lane block; and the `indptr`, `indices` and `data` of a CSR matrix.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from solver.common.kernel_cache import compile_kernel
from solver.spectrum.simd_blocks import CACHE_LINE_BYTES

_FMA = ("contract",)  # the fast-math flag that allows fused multiply-add
_PREFETCH_DISTANCE = 160  # entries; about as many as are summed while a row loads from memory
_INT32, _BYTE_POINTER = ir.IntType(32), ir.IntType(8).as_pointer()


class _RowEmitter:
    """Emits LLVM IR on whole rows, for an intrinsic that starts with the common arguments.

    Attributes:
        block, indptr, indices, data: The common array arguments, as numba array structures.
        extra_arguments: The remaining arguments, arrays likewise, and scalars as LLVM values.
    """

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder = context, builder
        lanes_type, block_type, *_ = signature.args
        self.scalar_type = context.get_value_type(block_type.dtype)
        self.vector_type = ir.VectorType(self.scalar_type, len(lanes_type))
        arguments = map(self._unpack_argument, signature.args, values, strict=True)
        _, self.block, self.indptr, self.indices, self.data, *self.extra_arguments = arguments

    def _unpack_argument(self, numba_type: Any, value: Any) -> Any:
        if not isinstance(numba_type, types.Array):
            return value
        return self.context.make_array(numba_type)(self.context, self.builder, value)

    def _get_row_pointer(self, block: Any, row: Any) -> Any:
        first_row = self.builder.bitcast(block.data, self.vector_type.as_pointer())
        return self.builder.gep(first_row, [row])

    def load_row(self, block: Any, row: Any) -> Any:
        return self.builder.load(self._get_row_pointer(block, row), align=4)

    def store_row(self, block: Any, row: Any, vector: Any) -> None:
        self.builder.store(vector, self._get_row_pointer(block, row), align=4)

    def load_item(self, array: Any, index: Any) -> Any:
        return self.builder.load(self.builder.gep(array.data, [index]))

    def _load_index(self, array: Any, index: Any) -> Any:
        return self.builder.zext(self.load_item(array, index), index.type)

    def _broadcast(self, scalar: Any) -> Any:
        first = self.builder.insert_element(self.vector_type(ir.Undefined), scalar, _INT32(0))
        width = self.vector_type.count
        return self.builder.shuffle_vector(first, first, ir.VectorType(_INT32, width)([0] * width))

    def scale(self, scalar: Any, vector: Any) -> Any:
        return self.builder.fmul(self._broadcast(scalar), vector, flags=_FMA)

    def _prefetch_row(self, entry: Any) -> None:
        """Prefetch the block's row for a later matrix entry. Hardware cannot predict the access."""
        builder = self.builder
        later = builder.add(entry, entry.type(_PREFETCH_DISTANCE))
        later = builder.select(builder.icmp_signed("<", later, self.indices.nitems), later, entry)
        row = self._get_row_pointer(self.block, self._load_index(self.indices, later))
        signature = ir.FunctionType(ir.VoidType(), [_BYTE_POINTER, _INT32, _INT32, _INT32])
        prefetch = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        for_read, high_locality, data_cache = _INT32(0), _INT32(3), _INT32(1)
        for line in range(self.context.get_abi_sizeof(self.vector_type) // CACHE_LINE_BYTES):
            offset = _INT32(CACHE_LINE_BYTES * line)
            address = builder.gep(builder.bitcast(row, _BYTE_POINTER), [offset])
            builder.call(prefetch, [address, for_read, high_locality, data_cache])

    @contextmanager
    def iterate_entries(self, row: Any) -> Iterator[tuple[Any, Any]]:
        """Emit a loop over the (column, value) entries of a matrix row around the `with` body."""
        start = self._load_index(self.indptr, row)
        stop = self._load_index(self.indptr, self.builder.add(row, row.type(1)))
        with cgutils.for_range(self.builder, stop, start=start) as loop:
            self._prefetch_row(loop.index)
            yield self._load_index(self.indices, loop.index), self.load_item(self.data, loop.index)

    def multiply_row(self, row: Any) -> Any:
        """Emit Σ_j matrix[row, j] · block[j]."""
        builder = self.builder
        total = cgutils.alloca_once_value(builder, self.vector_type(None))
        builder.store(self.vector_type(None), total)
        with self.iterate_entries(row) as (column, value):
            term = self.scale(value, self.load_row(self.block, column))
            builder.store(builder.fadd(builder.load(total), term, flags=_FMA), total)
        return builder.load(total)

    def flush_subnormals(self, vector: Any) -> Any:
        """Round negligible values to zero before they become subnormal, which is slow."""
        is_float32 = self.scalar_type == ir.FloatType()
        tiny = self._broadcast(self.scalar_type(1e-25 if is_float32 else 1e-250))
        return self.builder.fsub(self.builder.fadd(vector, tiny), tiny)


@intrinsic
def _update_row(
    _: Any,
    lanes: Any,
    block: Any,
    indptr: Any,
    indices: Any,
    data: Any,
    previous: Any,
    factors: Any,
    row: Any,
) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emitter = _RowEmitter(context, builder, signature, values)
        previous, factors, row = emitter.extra_arguments
        a, b, c = (emitter.load_item(factors, row.type(k)) for k in range(3))
        current_term = emitter.scale(b, emitter.load_row(emitter.block, row))
        previous_term = emitter.scale(c, emitter.load_row(previous, row))
        total = builder.fadd(current_term, previous_term, flags=_FMA)
        total = builder.fadd(emitter.scale(a, emitter.multiply_row(row)), total, flags=_FMA)
        emitter.store_row(previous, row, emitter.flush_subnormals(total))

    return types.void(lanes, block, indptr, indices, data, previous, factors, row), emit_code


@intrinsic
def _apply_forward_substitution(
    _: Any, lanes: Any, block: Any, indptr: Any, indices: Any, data: Any, row: Any
) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emitter = _RowEmitter(context, builder, signature, values)
        block, (row,) = emitter.block, emitter.extra_arguments
        solved = emitter.load_row(block, row)
        with emitter.iterate_entries(row) as (column, value):
            target, term = emitter.load_row(block, column), emitter.scale(value, solved)
            emitter.store_row(block, column, builder.fsub(target, term, flags=_FMA))

    return types.void(lanes, block, indptr, indices, data, row), emit_code


@intrinsic
def _apply_back_substitution(
    _: Any, lanes: Any, block: Any, indptr: Any, indices: Any, data: Any, row: Any
) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emitter = _RowEmitter(context, builder, signature, values)
        block, (row,) = emitter.block, emitter.extra_arguments
        solved = builder.fsub(emitter.load_row(block, row), emitter.multiply_row(row))
        emitter.store_row(block, row, solved)

    return types.void(lanes, block, indptr, indices, data, row), emit_code


@compile_kernel
def apply_recurrence(
    lanes: tuple[int, ...],
    current: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    previous: np.ndarray,
    factors: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """On rows `start` to `stop`, set previous ← a · matrix current + b · current + c · previous.

    `factors` is (a, b, c), in the dtype of the blocks.
    """
    for row in range(start, stop):
        _update_row(lanes, current, indptr, indices, data, previous, factors, row)


@compile_kernel
def solve_ldl(
    lanes: tuple[int, ...],
    block: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    pivots: np.ndarray,
) -> None:
    """Solve (I + Uᵀ) diag(pivots) (I + U) x = block in place, for a strictly upper CSR matrix U."""
    for row in range(len(block)):
        _apply_forward_substitution(lanes, block, indptr, indices, data, row)
    for row in range(len(block) - 1, -1, -1):
        for lane in range(len(lanes)):
            block[row, lane] /= pivots[row]
        _apply_back_substitution(lanes, block, indptr, indices, data, row)

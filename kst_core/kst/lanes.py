"""Four floats that a kernel treats as one, so that four ability levels cost what one does.

numba does not vectorise loops this short, so the type is LLVM's own vector. Inside a kernel it
reads like an array of length 4 under + − × ÷. It exists in compiled code only.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from kst_core.jit import Floats, kernel

LANES = 4
Lanes = Floats

_FLOATS, _BITS = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(ir.IntType(64), LANES)
_FRACTION, _BIAS = 52, 1023
_WHOLE = 2.0**_FRACTION  # added to a small whole number, leaves that number in the low bits


def lane_rows(rows: int) -> Floats:
    """(rows, LANES) zeros for `load` and `store`, placed so that no row straddles a cache line."""
    room = np.zeros(rows * LANES + 8)
    skip = -room.ctypes.data % 64 // 8
    return room[skip : skip + rows * LANES].reshape(rows, LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_lanes = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _spread(builder: Any, value: Any) -> Any:
    """The value as lanes: a float stands in all four."""
    if value.type == _FLOATS:
        return value
    first = builder.insert_element(_FLOATS(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _define(operation: Callable[..., Any], instruction: str) -> None:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*(_spread(builder, arg) for arg in args))

    type_callable(operation)(lambda _: lambda a, b: _lanes if _lanes in (a, b) else None)
    for operands in (_lanes, _lanes), (_lanes, types.float64), (types.float64, _lanes):
        lower_builtin(operation, *operands)(emit)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    row = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, _FLOATS.as_pointer()), [row])


def _load(typer: Any, rows: Any, row: Any) -> Any:
    """rows[row]"""
    return _lanes(rows, row), lambda *call: call[1].load(_address(*call), align=8)


def _store(typer: Any, rows: Any, row: Any, value: Any) -> Any:
    """rows[row] = value"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args)
        builder.store(_spread(builder, args[2]), address, align=8)

    return types.void(rows, row, value), emit


def _maximum(typer: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        x, y = (_spread(builder, arg) for arg in args)
        return builder.select(builder.fcmp_ordered(">", x, y), x, y)

    return _lanes(a, b), emit


def _total(typer: Any, lanes: Any) -> Any:
    """The sum of the four."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b, c, d = (builder.extract_element(args[0], ir.IntType(32)(n)) for n in range(LANES))
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return types.float64(lanes), emit


def _on_bits(*steps: tuple[str, int]) -> Any:
    """A function of lanes that applies integer instructions to their IEEE 754 bits."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], _BITS)
        for instruction, operand in steps:
            bits = getattr(builder, instruction)(bits, _BITS([operand] * LANES))
        return builder.bitcast(bits, _FLOATS)

    return intrinsic(lambda typer, lanes: (_lanes(lanes), emit))


load: Callable[[Floats, int], Lanes] = intrinsic(_load)
store: Callable[[Floats, int, Lanes | float], None] = intrinsic(_store)
maximum: Callable[[Lanes, Lanes | float], Lanes] = intrinsic(_maximum)
total: Callable[[Lanes], float] = intrinsic(_total)
mantissa: Callable[[Lanes], Lanes] = _on_bits(("and_", 2**_FRACTION - 1), ("or_", _BIAS << 52))
_raise_bits: Callable[[Lanes], Lanes] = _on_bits(("shl", _FRACTION))
_lower_bits: Callable[[Lanes], Lanes] = _on_bits(("lshr", _FRACTION), ("or_", _BIAS + 52 << 52))


@kernel
def exponent(x: Lanes) -> Lanes:
    """⌊log₂ x⌋, so that x = mantissa(x) · 2^exponent(x)."""
    return _lower_bits(x) - (_WHOLE + _BIAS)


@kernel
def power_of_two(whole: Lanes) -> Lanes:
    """2^whole for whole numbers up to 1023, and 0 where that is too small for a float."""
    return _raise_bits(maximum(whole, -float(_BIAS)) + (_WHOLE + _BIAS))

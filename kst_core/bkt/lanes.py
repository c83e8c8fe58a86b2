"""Eight numbers that a kernel treats as one, so that eight starts of EM share each instruction.

numba vectorises only loops that it can prove independent, which those of a forward-backward pass
are not. `Lanes` is an LLVM vector instead, and LLVM maps it to whatever the processor has.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, Protocol

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from kst_core.jit import Floats, kernel

WIDTH = 8


class Lanes(Protocol):
    """Exists only inside kernels. A float operand stands for itself in every lane."""

    def __add__(self, other: "Lanes | float") -> "Lanes": ...
    def __sub__(self, other: "Lanes | float") -> "Lanes": ...
    def __mul__(self, other: "Lanes | float") -> "Lanes": ...
    def __truediv__(self, other: "Lanes | float") -> "Lanes": ...
    def __rsub__(self, other: float) -> "Lanes": ...
    def __rmul__(self, other: float) -> "Lanes": ...
    def __rtruediv__(self, other: float) -> "Lanes": ...


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("Lanes")
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)
_TABLE = types.float64[:, ::1]
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _define(symbol: Any, instruction: str) -> None:
    operands = [(_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = (_spread(builder, value) for value in values)
        return getattr(builder, instruction)(left, right, flags=["contract"])

    type_callable(symbol)(lambda context: lambda a, b: _LANES if (a, b) in operands else None)
    for pair in operands:
        lower_builtin(symbol, *pair)(emit)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _instruction)
    _define(getattr(operator, f"i{_name}"), _instruction)


def _address(context: Any, builder: Any, table: Any, row: Any) -> Any:
    data = context.make_array(_TABLE)(context, builder, table).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [row], source_etype=_VECTOR)


def _load(typing: Any, table: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, *values), align=8, typ=_VECTOR)

    return _LANES(_TABLE, types.intp), emit


def _store(typing: Any, table: Any, row: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, *values[:2]), align=8)

    return types.void(_TABLE, types.intp, _LANES), emit


def _every(typing: Any, value: Any) -> Any:
    return _LANES(types.float64), lambda context, builder, _, values: _spread(builder, *values)


def _if_less(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right, then, otherwise = (_spread(builder, value) for value in values)
        return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)

    return _LANES(left, right, then, otherwise), emit


def _split(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], _BITS)
        biased = builder.trunc(builder.lshr(bits, _BITS(52)), ir.VectorType(ir.IntType(32), WIDTH))
        exponent = builder.fsub(builder.sitofp(biased, _VECTOR), _VECTOR(1023.0))
        mantissa = builder.or_(builder.and_(bits, _BITS(2**52 - 1)), _BITS(1023 << 52))
        parts = [builder.bitcast(mantissa, _VECTOR), exponent]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_LANES, 2)(_LANES), emit


Operand = Lanes | float

load: Callable[[Floats, int], Lanes] = intrinsic(_load)
"""A row of a (rows, WIDTH) array."""
store: Callable[[Floats, int, Lanes], None] = intrinsic(_store)
every: Callable[[float], Lanes] = intrinsic(_every)
if_less: Callable[[Operand, Operand, Operand, Operand], Lanes] = intrinsic(_if_less)
"""The third operand where the first is below the second, and the fourth elsewhere."""
split: Callable[[Lanes], tuple[Lanes, Lanes]] = intrinsic(_split)
"""The m in [1, 2) and the whole e for which a positive number is m·2^e."""


@kernel
def add_to(table: Floats, row: int, value: Lanes) -> None:
    store(table, row, load(table, row) + value)


@kernel
def clip(value: Lanes, low: Operand, high: Operand) -> Lanes:
    """`low` wins where the two cross."""
    value = if_less(high, value, high, value)
    return if_less(value, low, low, value)


@kernel
def log(value: Lanes) -> Lanes:
    """ln m = 2(z + z³/3 + z⁵/5 + …) with z = (m − 1)/(m + 1), which is within ±0.18."""
    mantissa, exponent = split(value)
    exponent = if_less(mantissa, math.sqrt(2.0), exponent, exponent + 1.0)
    mantissa = if_less(mantissa, math.sqrt(2.0), mantissa, mantissa * 0.5)
    z = (mantissa - 1.0) / (mantissa + 1.0)
    series = every(0.0)
    for term in range(9):
        series = series * (z * z) + 2.0 / (17 - 2 * term)
    return series * z + exponent * math.log(2.0)

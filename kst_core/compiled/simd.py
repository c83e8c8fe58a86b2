"""Several floats that a kernel treats as one: the starts of a BKT fit, or KST's ability levels.

numba vectorises only long loops that it can prove independent. `Vector` is an LLVM vector instead,
which LLVM maps to whatever the processor has. Each of its floats is a *lane*. Vectors exist
inside kernels only.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from kst_core.compiled.jit import INTERPRETED, Floats, kernel

if INTERPRETED:
    from kst_core.compiled import interpreted

_FRACTION, _BIAS = 52, 1023  # of an IEEE 754 double
_WHOLE = 2.0**_FRACTION  # added to a small whole number, leaves that number in the low bits
_INDEX = ir.IntType(32)
_TABLE = types.float64[:, ::1]


class Vector(Protocol):
    """A float operand stands for itself in every lane."""

    def __add__(self, other: "Operand") -> "Vector": ...
    def __sub__(self, other: "Operand") -> "Vector": ...
    def __mul__(self, other: "Operand") -> "Vector": ...
    def __truediv__(self, other: "Operand") -> "Vector": ...
    def __radd__(self, other: float) -> "Vector": ...
    def __rsub__(self, other: float) -> "Vector": ...
    def __rmul__(self, other: float) -> "Vector": ...
    def __rtruediv__(self, other: float) -> "Vector": ...


Operand = Vector | float


class _VectorType(types.Type):  # type: ignore[misc]
    """numba's type for `Vector`."""

    def __init__(self, width: int, fused: bool) -> None:
        self.width, self.flags = width, ["contract"] * fused
        super().__init__(f"Vector{width}{'Fused' * fused}")

    def of(self, element: Any) -> Any:
        """LLVM's type for a vector of this width."""
        return ir.VectorType(element, self.width)

    def spread(self, builder: Any, value: Any) -> Any:
        """An operand as a vector: a float is copied to every lane."""
        if isinstance(value.type, ir.VectorType):
            return value
        first = builder.insert_element(self.of(value.type)(None), value, _INDEX(0))
        return builder.shuffle_vector(first, first, self.of(_INDEX)(None))


register_model(_VectorType)(
    lambda at, kind: models.PrimitiveModel(at, kind, kind.of(ir.DoubleType()))
)


class VectorOps(NamedTuple):
    """How kernels read and write vectors of one width.

    A table is a contiguous array of shape (rows, width), and each of its rows holds one vector.

    Attributes:
        load, store, add_to: take a table and the number of a row.
        every: the vector that has this float in every lane.
    """

    load: Callable[[Floats, int], Vector]
    store: Callable[[Floats, int, Operand], None]
    add_to: Callable[[Floats, int, Vector], None]
    every: Callable[[float], Vector]


def vector_ops(width: int, *, fused: bool) -> VectorOps:
    """The operations for vectors with this many lanes.

    `fused` lets a·b + c be rounded once. That is faster, but its last bit depends on the
    processor and on how the call was inlined.
    """
    if INTERPRETED:
        return VectorOps(*interpreted.vector_ops(width))
    kind = _VectorType(width, fused)
    vector = kind.of(ir.DoubleType())

    def address(context: Any, builder: Any, table: Any, row: Any) -> Any:
        data = context.make_array(_TABLE)(context, builder, table).data
        return builder.gep(builder.bitcast(data, vector.as_pointer()), [row], source_etype=vector)

    def load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(address(context, builder, *args[:2]), align=8, typ=vector)

    def store(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(kind.spread(builder, args[2]), address(context, builder, *args[:2]), align=8)

    def add_to(context: Any, builder: Any, signature: Any, args: Any) -> None:
        value = builder.fadd(load(context, builder, signature, args), args[2], flags=kind.flags)
        store(context, builder, signature, (*args[:2], value))

    def every(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return kind.spread(builder, args[0])

    return VectorOps(
        intrinsic(lambda _, table, row: (kind(_TABLE, types.intp), load)),
        intrinsic(lambda _, table, row, value: (types.void(_TABLE, types.intp, value), store)),
        intrinsic(lambda _, table, row, value: (types.void(_TABLE, types.intp, kind), add_to)),
        intrinsic(lambda _, value: (kind(types.float64), every)),
    )


def _common(*operands: Any) -> Any:
    """The type of the operands that are not floats, if they are all one type of vector."""
    kinds = set(operands) - {types.float64}
    kind = kinds.pop() if len(kinds) == 1 else None
    return kind if isinstance(kind, _VectorType) else None


def _arithmetic(instruction: str, context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = signature.return_type
    left, right = (kind.spread(builder, arg) for arg in args)
    return getattr(builder, instruction)(left, right, flags=kind.flags)


# Teach numba + − * / and their in-place forms, for two vectors or a vector and a float.
for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _symbol in getattr(operator, _name), getattr(operator, f"i{_name}"):
        type_callable(_symbol)(lambda _: lambda left, right: _common(left, right))
        for _pair in (
            (_VectorType, _VectorType),
            (_VectorType, types.float64),
            (types.float64, _VectorType),
        ):
            lower_builtin(_symbol, *_pair)(partial(_arithmetic, _instruction))


def _if_less(typer: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    kind = _common(left, right, then, otherwise)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right, then, otherwise = (kind.spread(builder, arg) for arg in args)
        return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)

    return kind(left, right, then, otherwise), emit


def _total(typer: Any, kind: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = args[0]
        while half := lanes.type.count // 2:
            picks = ir.VectorType(_INDEX, half)
            halves = (picks([*range(first, first + half)]) for first in (0, half))
            lanes = builder.fadd(*(builder.shuffle_vector(lanes, lanes, own) for own in halves))
        return builder.extract_element(lanes, _INDEX(0))

    return types.float64(kind), emit


def _divide(typer: Any, value: Any, constant: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, constant = args
        triple, _, features = context.codegen().magic_tuple()
        if triple.startswith("x86") and "+fma" not in features.split(","):
            return builder.fdiv(value, constant)
        reciprocal = builder.fdiv(constant.type(1.0), constant)
        nearly = builder.fmul(value, reciprocal)
        remainder = builder.fma(builder.fneg(nearly), constant, value)
        return builder.fma(remainder, reciprocal, nearly)

    return types.float64(types.float64, types.float64), emit


def _on_bits(*steps: tuple[str, int]) -> Any:
    """A function of a vector that applies these integer instructions to the bits of each lane."""
    if INTERPRETED:
        return interpreted.on_bits(*steps)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = signature.return_type.of(ir.IntType(64))
        bits = builder.bitcast(args[0], words)
        for instruction, operand in steps:
            bits = getattr(builder, instruction)(bits, words(operand))
        return builder.bitcast(bits, args[0].type)

    return intrinsic(lambda _, kind: (kind(kind), emit))


if_less: Callable[[Operand, Operand, Operand, Operand], Vector] = (
    interpreted.if_less if INTERPRETED else intrinsic(_if_less)
)
"""The third operand where the first is below the second, and the fourth elsewhere."""
total: Callable[[Vector], float] = interpreted.total if INTERPRETED else intrinsic(_total)
"""The sum of the lanes, whose number must be a power of two."""
divide: Callable[[float, float], float] = operator.truediv if INTERPRETED else intrinsic(_divide)
"""A finite float over a constant, to the last bit, without the processor's slow division.

It multiplies by the reciprocal, and corrects the rounding error with two fused multiply-adds.
A processor that lacks those divides after all.
"""
mantissa: Callable[[Vector], Vector] = _on_bits(
    ("and_", 2**_FRACTION - 1), ("or_", _BIAS << _FRACTION)
)
"""The m in [1, 2) for which a positive x is m·2^exponent(x)."""
_low_bits_to_exponent: Callable[[Vector], Vector] = _on_bits(("shl", _FRACTION))
"""From `_WHOLE` + n to the power of two whose biased exponent is n."""
_exponent_to_low_bits: Callable[[Vector], Vector] = _on_bits(
    ("lshr", _FRACTION), ("or_", (_BIAS + _FRACTION) << _FRACTION)
)
"""From a positive float whose biased exponent is n to `_WHOLE` + n."""


@kernel
def maximum(a: Vector, b: Operand) -> Vector:
    return if_less(b, a, a, b)


@kernel
def clip(value: Vector, low: Operand, high: Operand) -> Vector:
    """Keep each lane between the bounds. `low` wins where the two cross."""
    value = if_less(high, value, high, value)
    return if_less(value, low, low, value)


@kernel
def exponent(x: Vector) -> Vector:
    """⌊log₂ x⌋"""
    return _exponent_to_low_bits(x) - (_WHOLE + _BIAS)


@kernel
def power_of_two(whole: Vector) -> Vector:
    """2^whole for whole numbers up to 1023, and 0 where that is too small for a float."""
    return _low_bits_to_exponent(maximum(whole, -float(_BIAS)) + (_WHOLE + _BIAS))


@kernel
def log(x: Vector) -> Vector:
    """The natural logarithm of x = m·2^power, with m between √½ and √2.

    ln m = 2(z + z³/3 + z⁵/5 + …) with z = (m − 1)/(m + 1), which is within ±0.18.
    """
    m, power = mantissa(x), exponent(x)
    power = if_less(m, math.sqrt(2.0), power, power + 1.0)
    m = if_less(m, math.sqrt(2.0), m, m * 0.5)
    z = (m - 1.0) / (m + 1.0)
    series = (z * z) * (2.0 / 17) + 2.0 / 15
    for term in range(7):
        series = series * (z * z) + 2.0 / (13 - 2 * term)
    return series * z + power * math.log(2.0)

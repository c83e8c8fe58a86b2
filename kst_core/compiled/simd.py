"""Several floats that a kernel treats as one: the starts of a BKT fit, or KST's ability levels.

numba vectorises only long loops that it can prove independent. `Vector` is an LLVM vector instead,
which LLVM maps to whatever the processor has. Each of its floats is a *lane*. Vectors exist
inside kernels only.
"""

import math
from collections.abc import Callable
from functools import cached_property
from operator import attrgetter, methodcaller
from typing import Any, NamedTuple, Protocol

from kst_core.compiled.jit import INTERPRETED, Floats, kernel

if INTERPRETED:
    from kst_core.compiled import interpreted

_FRACTION, _BIAS = 52, 1023  # of an IEEE 754 double
_WHOLE = 2.0**_FRACTION  # added to a small whole number, leaves that number in the low bits


class Vector(Protocol):
    """A float operand stands for itself in every lane."""

    def __add__(self, other: Operand) -> Vector: ...
    def __sub__(self, other: Operand) -> Vector: ...
    def __mul__(self, other: Operand) -> Vector: ...
    def __truediv__(self, other: Operand) -> Vector: ...
    def __radd__(self, other: float) -> Vector: ...
    def __rsub__(self, other: float) -> Vector: ...
    def __rmul__(self, other: float) -> Vector: ...
    def __rtruediv__(self, other: float) -> Vector: ...


Operand = Vector | float


class _Intrinsic:
    """Stands for what `pick` takes from `intrinsics`, which is imported only to compile."""

    def __init__(self, pick: Callable[[Any], Any]) -> None:
        self._pick = pick

    def __call__(self, *_: Any) -> Any:
        raise TypeError("only a kernel can call this")

    @cached_property
    def _numba_type_(self) -> Any:
        from kst_core.compiled import intrinsics

        self._intrinsic = self._pick(intrinsics)  # numba forgets one that nothing refers to
        return intrinsics.type_of(self._intrinsic)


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
    picks = (methodcaller("vector_op", name, width, fused) for name in VectorOps._fields)
    return VectorOps._make(map(_Intrinsic, picks))


def _operation(pick: Callable[[Any], Any]) -> Any:
    return pick(interpreted) if INTERPRETED else _Intrinsic(pick)


def _on_bits(*steps: tuple[str, int]) -> Any:
    """A function of a vector that applies these integer instructions to the bits of each lane."""
    return _operation(methodcaller("on_bits", *steps))


if_less: Callable[[Operand, Operand, Operand, Operand], Vector] = _operation(attrgetter("if_less"))
"""The third operand where the first is below the second, and the fourth elsewhere."""
total: Callable[[Vector], float] = _operation(attrgetter("total"))
"""The sum of the lanes, whose number must be a power of two."""
divide: Callable[[float, float], float] = _operation(attrgetter("divide"))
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

"""Kernels as plain Python, for a debugger. This is imported only under `NUMBA_DISABLE_JIT=1`.

A kernel's source means something else to Python than it does to numba: rows have no attributes,
bytes overflow at 255, and a division by zero raises. So the kernel's own code runs unchanged, but
each of its arguments and globals is wrapped in a `Value`, which follows numba's rules.

Results are the same to the last bit, except after fused vector arithmetic, which only fits use,
and after numpy functions that numba computes in its own way, such as `sum` or an unstable sort.
A write to a read-only array raises, and so does an index that is out of bounds.
"""

import math
import operator
from collections.abc import Callable, Iterator
from functools import cached_property, update_wrapper
from types import CellType, FunctionType
from typing import Any

import numpy as np

from kst_core.compiled.box import Box

_COMPARISONS = "lt", "le", "eq", "ne", "ge", "gt"
_LOGIC = "and", "or", "xor"
_SHIFTS = "lshift", "rshift"
_ARITHMETIC = "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", *_LOGIC, *_SHIFTS
_FIT_FLOAT32 = {"bool", "int8", "uint8", "int16", "float32"}
_BUILTINS = {function.__name__: function for function in (float, int, len, range, round)}


class Kernel:
    """What the decorators of `jit` return in this mode."""

    def __init__(self, function: Any) -> None:
        self._function = function
        update_wrapper(self, function)

    def __call__(self, *args: Any, **named: Any) -> Any:
        """A call from plain Python, which gets back Python's numbers and numpy's arrays."""
        with np.errstate(all="ignore"):
            return _unwrap(self.run(*args, **named), python_numbers=True)

    def run(self, *args: Any, **named: Any) -> Any:
        """A call from another kernel."""
        return self._body(*map(_argument, args), **{k: _argument(v) for k, v in named.items()})

    @cached_property
    def _body(self) -> FunctionType:
        """The function over wrapped globals. As in numba, they are read at the first call."""
        function = self._function
        names = _BUILTINS | function.__globals__
        names |= {name: _wrap(value) for name, value in names.items() if not name.startswith("__")}
        cells = tuple(CellType(_wrap(cell.cell_contents)) for cell in function.__closure__ or ())
        return FunctionType(function.__code__, names, None, function.__defaults__, cells)


class Value:
    """A number, an array, a row, a module or a function, as a kernel sees it.

    Whatever is read from one, or computed from one, is wrapped in turn.
    """

    __slots__ = ("_plain",)

    def __init__(self, plain: Any) -> None:
        object.__setattr__(self, "_plain", plain)

    def __getattr__(self, name: str) -> Any:
        plain = self._plain
        if isinstance(plain, np.void | np.ndarray) and name in (plain.dtype.names or ()):
            return self[name]
        return _wrap(getattr(plain, name))

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value

    def __getitem__(self, index: Any) -> Any:
        return _wrap(self._plain[_unwrap(index)])

    def __setitem__(self, index: Any, value: Any) -> None:
        """A number that does not fit wraps around, or loses its fraction."""
        dtype = self._plain.dtype[index].base if isinstance(index, str) else self._plain.dtype
        self._plain[_unwrap(index)] = np.asarray(_unwrap(value)).astype(dtype)

    def __iter__(self) -> Iterator[Any]:
        return map(_wrap, self._plain)

    def __call__(self, *args: Any, **named: Any) -> Any:
        function, args = self._plain, _unwrap(_wrap(args))
        try:
            return _wrap(function(*args, **{k: _unwrap(v) for k, v in named.items()}))
        except OverflowError, ValueError:
            if function not in vars(math).values():
                raise
            # numpy gives the infinity or NaN. Elsewhere only `math` has numba's last bit.
            return _wrap(getattr(np, function.__name__)(*args))

    def __index__(self) -> int:
        return operator.index(self._plain.item())

    def __len__(self) -> int:
        return len(self._plain)

    def __bool__(self) -> bool:
        return bool(self._plain)

    def __repr__(self) -> str:
        return repr(self._plain)


class _Fields:
    """A `Box`, or a tuple within one."""

    def __init__(self, fields: Any) -> None:
        self.value, self._fields = self, fields

    def __getattr__(self, name: str) -> Any:
        field = getattr(self._fields, name)
        return _Fields(field) if isinstance(field, tuple) else _wrap(field)

    def __repr__(self) -> str:
        return repr(self._fields)


def _wrap(plain: Any) -> Any:
    if isinstance(plain, np.generic | np.ndarray):
        return Value(plain)
    if isinstance(plain, Value | _Fields | str | slice | list | dict | None):
        return plain
    if isinstance(plain, int | float):
        return Value(np.array(plain)[()])
    if isinstance(plain, bytes | bytearray | memoryview):
        return Value(np.asarray(memoryview(plain)))
    if isinstance(plain, tuple):
        return _like(plain, map(_wrap, plain))
    if isinstance(plain, Box):
        return _Fields(plain.value)
    if isinstance(plain, Kernel):
        return plain.run
    if isinstance(plain, type) and issubclass(plain, tuple | BaseException):
        return plain
    return Value(plain)


def _unwrap(value: Any, python_numbers: bool = False) -> Any:
    if isinstance(value, Value):
        plain = value._plain
        return plain.item() if python_numbers and isinstance(plain, np.number | np.bool_) else plain
    if isinstance(value, tuple | list):
        return _like(value, (_unwrap(part, python_numbers) for part in value))
    return value


def _like(sequence: Any, parts: Iterator[Any]) -> Any:
    """A list, tuple or named tuple of the same type."""
    return getattr(sequence, "_make", type(sequence))(parts)


def _argument(value: Any) -> Any:
    """Narrow integers are passed as int64, as `jit` has them in compiled calls."""
    value = _wrap(value)
    narrow = isinstance(value, Value) and isinstance(value._plain, np.integer)
    return Value(np.int64(value._plain)) if narrow and value._plain.itemsize < 8 else value


def _common_type(name: str, left: np.dtype[Any], right: np.dtype[Any]) -> Any:
    """The type in which numba applies an arithmetic operator to two numbers."""
    kinds = {left.kind} if name in _SHIFTS else {left.kind, right.kind}
    if np.float32 in (left, right) and {left.name, right.name} <= _FIT_FLOAT32:
        return np.float32
    if "f" in kinds or name == "truediv":
        return np.float64
    if kinds == {"b"} and name in _LOGIC:
        return np.bool_
    return np.uint64 if kinds == {"u"} else np.int64


def _define_binary(name: str) -> None:
    operate = getattr(operator, f"__{name}__")

    def apply(left: Any, right: Any) -> Any:
        left, right = _unwrap(_wrap(left)), _unwrap(_wrap(right))
        if name in _ARITHMETIC and left.ndim == right.ndim == 0:
            common = _common_type(name, left.dtype, right.dtype)
            left, right = common(left), common(right)
        return _wrap(operate(left, right))

    def in_place(left: Value, right: Any) -> Any:
        if not isinstance(left._plain, np.ndarray) or isinstance(left._plain, _Vector):
            return apply(left, right)
        left[:] = apply(left, right)
        return left

    setattr(Value, f"__{name}__", apply)
    if name in _ARITHMETIC:
        setattr(Value, f"__r{name}__", lambda right, left: apply(left, right))
        setattr(Value, f"__i{name}__", in_place)


def _define_unary(name: str) -> None:
    setattr(Value, f"__{name}__", lambda value: Value(getattr(operator, name)(value._plain)))


for _name in *_ARITHMETIC, *_COMPARISONS:
    _define_binary(_name)
for _name in "abs", "invert", "neg", "pos":
    _define_unary(_name)


# The primitives of `simd`. Kernels call them through a `Value`, so they see plain arrays.

_INSTRUCTIONS = {
    "and_": operator.and_,
    "or_": operator.or_,
    "shl": operator.lshift,
    "lshr": operator.rshift,
}


class _Vector(np.ndarray[Any, Any]):
    """Unlike an array, it is never changed in place."""


def vector_ops(width: int) -> tuple[Callable[..., Any], ...]:
    def load(table: Any, row: int) -> Any:
        return table[row].copy().view(_Vector)

    def add_to(table: Any, row: int, value: Any) -> None:
        table[row] += value

    return load, operator.setitem, add_to, lambda value: np.full(width, value, float).view(_Vector)


def if_less(left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    return np.where(left < right, then, otherwise).view(_Vector)


divide = operator.truediv


def total(vector: Any) -> Any:
    while half := len(vector) // 2:
        vector = vector[:half] + vector[half:]
    return vector[0]


def on_bits(*steps: tuple[str, int]) -> Callable[[Any], Any]:
    def apply(vector: Any) -> Any:
        bits = vector.view(np.uint64)
        for instruction, operand in steps:
            bits = _INSTRUCTIONS[instruction](bits, operand)
        return bits.view(np.float64)

    return apply

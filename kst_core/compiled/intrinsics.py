"""The LLVM instructions behind `simd`. `interpreted` has the same functions in plain Python."""

import operator
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_INDEX = ir.IntType(32)
_TABLE = types.float64[:, ::1]


def type_of(function: Any) -> Any:
    """numba's type for one of the intrinsics below."""
    cpu_target.typing_context.refresh()
    return cpu_target.typing_context.resolve_value_type(function)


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


def vector_op(name: str, width: int, fused: bool) -> Any:
    """One of the `VectorOps`."""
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

    typers = {
        "load": lambda _, table, row: (kind(_TABLE, types.intp), load),
        "store": lambda _, table, row, value: (types.void(_TABLE, types.intp, value), store),
        "add_to": lambda _, table, row, value: (types.void(_TABLE, types.intp, kind), add_to),
        "every": lambda _, value: (kind(types.float64), every),
    }
    return intrinsic(typers[name])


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


def on_bits(*steps: tuple[str, int]) -> Any:

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = signature.return_type.of(ir.IntType(64))
        bits = builder.bitcast(args[0], words)
        for instruction, operand in steps:
            bits = getattr(builder, instruction)(bits, words(operand))
        return builder.bitcast(bits, args[0].type)

    return intrinsic(lambda _, kind: (kind(kind), emit))


if_less, total, divide = map(intrinsic, (_if_less, _total, _divide))

"""A box as numba sees it: a pointer to the table, from which a kernel loads each field."""

from collections.abc import Hashable
from typing import Any, cast
from zlib import crc32

import numpy as np
from llvmlite import ir
from numba import typeof, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)
from numba.np.arrayobj import populate_array

_WORD = ir.IntType(64)
_POINTERS: dict[Hashable, _Pointer] = {}


def pointer_for(value: Any) -> _Pointer:
    """numba takes milliseconds to name the type of a model, and all models have the same one."""
    if (outline := _outline(value)) not in _POINTERS:
        _POINTERS[outline] = _Pointer(_type_of(value))
    return _POINTERS[outline]


def _outline(value: Any) -> Hashable:
    """All that the type of a value depends on."""
    if isinstance(value, tuple):
        return type(value), *map(_outline, value)
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.c_contiguous, value.flags.f_contiguous
    return cast(Hashable, typeof(value))


def _type_of(value: Any) -> Any:
    """Read-only arrays get the type of writable ones, or kernels would be compiled for both."""
    if isinstance(value, tuple):
        return types.BaseTuple.from_types(list(map(_type_of, value)), type(value))
    return typeof(value).copy(readonly=False) if isinstance(value, np.ndarray) else typeof(value)


def _length(kind: Any) -> int:
    """How many words a value of this type has in the table."""
    if isinstance(kind, types.BaseNamedTuple):
        return sum(map(_length, kind.types))
    return 1 + 2 * int(kind.ndim) if isinstance(kind, types.Array) else 1


class _Pointer(types.Type):  # type: ignore[misc]
    """numba's type for a box, or for a tuple within one: a pointer to its first word."""

    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Box({target})")

    @property
    def mangling_args(self) -> tuple[str, list[str]]:
        """Short symbols: the full type of a model runs to tens of kilobytes."""
        return "Box", [f"{crc32(self.name.encode()):x}"]

    def field(self, name: str) -> tuple[Any, int]:
        """A field's type and first word."""
        if name == "value":
            return self, 0
        before = self.target.types[: self.target.fields.index(name)]
        kind = self.target.types[len(before)]
        nested = isinstance(kind, types.BaseNamedTuple)
        return _Pointer(kind) if nested else kind, sum(map(_length, before))


def _resolve(_: Any, pointer: _Pointer, name: str) -> Any:
    """The type of `pointer.name`, or None if there is no such field."""
    return pointer.field(name)[0] if name in ("value", *pointer.target.fields) else None


def _unbox(_: _Pointer, box: Any, c: Any) -> Any:
    """Emit the code that turns a `Box` argument into the address of its table."""
    address = c.pyapi.object_getattr_string(box, "address")
    word = c.pyapi.long_as_longlong(address)
    c.pyapi.decref(address)
    return NativeValue(c.builder.inttoptr(word, _WORD.as_pointer()))


def _read(context: Any, builder: Any, pointer: _Pointer, table: Any, name: str) -> Any:
    """Emit the code for `pointer.name`."""
    kind, first = pointer.field(name)
    if isinstance(kind, _Pointer):
        return builder.gep(table, [_WORD(first)])
    words = [builder.load(builder.gep(table, [_WORD(first + n)])) for n in range(_length(kind))]
    for word in words:  # the table never changes, so loads can leave loops
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
    if isinstance(kind, types.Float):
        return builder.bitcast(words[0], ir.DoubleType())
    if not isinstance(kind, types.Array):
        return context.cast(builder, words[0], types.int64, kind)
    array = context.make_array(kind)(context, builder)
    data = builder.inttoptr(words[0], array.data.type)
    size = context.get_abi_sizeof(context.get_data_type(kind.dtype))
    populate_array(array, data, words[1 : 1 + kind.ndim], words[1 + kind.ndim :], size, None)
    return array._getvalue()


register_model(_Pointer)(lambda at, kind: models.PrimitiveModel(at, kind, _WORD.as_pointer()))
infer_getattr(type("_Fields", (AttributeTemplate,), {"key": _Pointer, "generic_resolve": _resolve}))
lower_getattr_generic(_Pointer)(_read)
unbox(_Pointer)(_unbox)

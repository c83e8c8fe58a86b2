"""Telling what kernels write apart from what they only read.

A model is a tree of named tuples of arrays. A field that kernels write to is declared
`Scratch[...]`. Threads share all the other arrays, and each works on its own copy of these.
"""

from functools import cache
from typing import Any, cast, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

type Scratch[T] = T

_CACHE_LINE = 64


def freeze(tables: Any) -> None:
    """Make every array read-only."""
    for field in tables:
        if isinstance(field, tuple):
            freeze(field)
        elif isinstance(field, np.ndarray):
            field.flags.writeable = False


def with_own_scratch[T](tables: T, everything: bool = False) -> T:
    """The same tables, with a writable copy of each scratch array."""
    kind: Any = type(tables)
    fields = zip(cast(Any, tables), _is_scratch(kind), strict=True)
    return cast(T, kind(*(_own(field, scratch or everything) for field, scratch in fields)))


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Zeros that begin on a cache line, so that no SIMD vector straddles two."""
    size = dtype.itemsize * int(np.prod(shape))
    room = np.zeros(size + _CACHE_LINE, np.uint8)
    skip = -room.ctypes.data % _CACHE_LINE
    return room[skip : skip + size].view(dtype).reshape(shape)


def _own(field: Any, scratch: bool) -> Any:
    if isinstance(field, tuple):
        return with_own_scratch(field, scratch)
    if not scratch:
        return field
    copy = aligned_zeros(field.shape, field.dtype)
    if field.view(np.uint8).any():  # memory that is never written costs nothing
        copy[...] = field
    return copy


@cache
def _is_scratch(kind: type) -> list[bool]:
    return [get_origin(hint) is Scratch for hint in get_type_hints(kind).values()]

"""Passing a named tuple of arrays to kernels as one pointer.

numba passes tuples by value, so every call would convert and copy hundreds of words. A box lays
the tuple out once, as a table of 64-bit words, and a kernel reads only the fields that it uses.
"""

from collections.abc import Iterator
from typing import Any, cast

import numpy as np


class Box[T]:
    """Holds a named tuple of arrays, numbers and other such tuples.

    In a kernel, `value` and the tuples within it can be read by field name only.
    """

    def __init__(self, value: T) -> None:
        from kst_core.compiled.pointer import pointer_for

        self.value = value
        self._words = np.array(list(_words(value)), np.int64)
        self.address = self._words.ctypes.data
        self._numba_type_ = pointer_for(value)


def by_pointer[T](value: T) -> T:
    """A box, typed as what it holds. Kernels that take one are compiled for boxes only."""
    return cast(T, Box(value))


def _words(value: Any) -> Iterator[int]:
    """The table. A number is one word, and an array is its address, shape and strides."""
    if isinstance(value, tuple):
        for field in value:
            yield from _words(field)
    elif isinstance(value, np.ndarray):
        yield from (value.ctypes.data, *value.shape, *value.strides)
    else:
        yield int(np.float64(value).view(np.int64) if isinstance(value, float) else value)

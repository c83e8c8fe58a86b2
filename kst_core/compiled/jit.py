"""How kernels are declared and called. numba is slow to load, so it waits for the first call."""

import os
from collections.abc import Callable
from functools import cached_property, update_wrapper
from time import time
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int32]
Indexes = NDArray[np.intp]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Rows = NDArray[Any]
"""A structured array. Inside a kernel, the fields of a row read as attributes."""


INTERPRETED = os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")
"""Whether NUMBA_DISABLE_JIT asks for kernels to run as plain Python, for a debugger."""
if INTERPRETED:
    from kst_core.compiled import interpreted

_IMPORTED_AT = time()


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that allocates nothing, and so needs no reference counting."""
    return compiled(function, _nrt=False)


def unlocked[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that lets other threads run, so that long work stalls nothing."""
    return compiled(function, nogil=True)


def compiled[F: Callable[..., Any]](function: F, **options: Any) -> F:
    """Compile a function on its first call, and keep the machine code for later processes."""
    if INTERPRETED:
        return cast(F, interpreted.Kernel(function))
    # Under numpy's error model, a division by zero gives infinity or NaN and raises nothing.
    return cast(F, _Kernel(function, {"error_model": "numpy", **options}))


def specialised[F: Callable[..., Any]](function: F, *example: Any) -> F:
    """The machine code for arguments like these, called without a search for their types."""
    if INTERPRETED:
        return function
    return cast(F, cast(_Kernel, function).dispatcher.for_arguments(*example))


class _Kernel:
    """Python calls its `dispatcher`, and another kernel calls it as a part of itself."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        update_wrapper(self, function)
        self._function, self._options = function, options

    def __call__(self, *arguments: Any) -> Any:
        return self.dispatcher(*arguments)

    @cached_property
    def dispatcher(self) -> Any:
        from kst_core.compiled.cache import keep_machine_code
        from kst_core.compiled.linking import EntryPoint

        dispatcher = EntryPoint(self._function, self._options)
        keep_machine_code(dispatcher, _IMPORTED_AT)
        return dispatcher

    @cached_property
    def _numba_type_(self) -> Any:
        from kst_core.compiled.linking import Part

        self._part = Part(self._function, self._options)  # its type refers to it only weakly
        return self._part._numba_type_

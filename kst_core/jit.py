"""How kernels are compiled, cached and called."""

import re
from collections.abc import Callable
from functools import cache
from hashlib import blake2b
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

Floats = NDArray[np.float64]
Ints = NDArray[np.int32]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Rows = NDArray[Any]
"""A structured array. Inside a kernel, the fields of a row read as attributes."""

F = TypeVar("F", bound=Callable[..., Any])

_ROOT = Path(__file__).parent.parent
_CACHE = Path(numba.config.CACHE_DIR or user_cache_path("kst-tutor") / "kernels")
_IMPORT = re.compile(r"^from (kst_core[\w.]*) import (\w+)?", re.MULTILINE)


def kernel(function: F) -> F:
    """Compile a function that allocates nothing, and so needs no reference counting."""
    return compiled(function, _nrt=False)


def compiled(function: F, **options: Any) -> F:
    """Compile a function on its first call, and keep the machine code for later processes.

    numba notices a change to the function's own file only, yet it inlines the kernels of other
    files. So the cache folder is named after every source that the function can reach.
    """
    sources = sorted(_reachable(Path(function.__code__.co_filename)))
    digest = blake2b(b"".join(map(_source, sources)), digest_size=8).hexdigest()
    dispatcher = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, named: resolve(tuple(map(_widen, args)), named)
    default, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_CACHE / digest)
    try:
        dispatcher.enable_caching()
    finally:
        numba.config.CACHE_DIR = default
    return cast(F, dispatcher)


def specialised(function: F, *example: Any) -> F:
    """The machine code for arguments like these, called without a search for their types."""
    return cast(F, cast(Any, function).compile(tuple(map(numba.typeof, example))))


def _widen(kind: Any) -> Any:
    """Otherwise each constant and each width of integer would get its own copy of a kernel."""
    kind = numba.types.unliteral(kind)
    return numba.int64 if isinstance(kind, numba.types.Integer) and kind.bitwidth < 64 else kind


@cache
def _source(path: Path) -> bytes:
    return path.read_bytes()


@cache
def _reachable(path: Path) -> frozenset[Path]:
    """The file, and the files with kernels that it imports, directly or not."""
    imported = (
        (_ROOT / name.replace(".", "/")).with_suffix(".py")
        for package, first in _IMPORT.findall(_source(path).decode())
        for name in (package, f"{package}.{first}")
    )
    kernels = (
        f for f in imported if f.is_file() and re.search(rb"(?m)^@(kernel|comp)", _source(f))
    )
    return frozenset([path]).union(*map(_reachable, kernels))

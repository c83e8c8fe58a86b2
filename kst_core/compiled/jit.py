"""How kernels are compiled, cached and called."""

import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import blake2b
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray
from platformdirs import user_cache_path

from kst_core.compiled.linking import EntryPoint

Floats = NDArray[np.float64]
Ints = NDArray[np.int32]
Indexes = NDArray[np.intp]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Rows = NDArray[Any]
"""A structured array. Inside a kernel, the fields of a row read as attributes."""

F = TypeVar("F", bound=Callable[..., Any])

INTERPRETED = bool(numba.config.DISABLE_JIT)
"""Whether NUMBA_DISABLE_JIT asks for kernels to run as plain Python, for a debugger."""
if INTERPRETED:
    from kst_core.compiled import interpreted

_ROOT = Path(__file__).parents[2]
_PACKAGES = str(_ROOT / "kst_core"), str(_ROOT / "streams")
_CACHE = Path(numba.config.CACHE_DIR or user_cache_path("kst-tutor") / "kernels")
_COMPILER = Path(__file__), Path(__file__).with_name("box.py")  # these shape all machine code
_IMPORT = re.compile(r"(?:\bfrom +(\.*)([\w.]*) +)?\bimport +(\([^)]*\)|(?:.*\\\n)*.*)")


def kernel(function: F) -> F:
    """Compile a function that allocates nothing, and so needs no reference counting."""
    return compiled(function, _nrt=False)


def unlocked(function: F) -> F:
    """Compile a function that lets other threads run, so that long work stalls nothing."""
    return compiled(function, nogil=True)


def compiled(function: F, **options: Any) -> F:
    """Compile a function on its first call, and keep the machine code for later processes."""
    if INTERPRETED:
        return cast(F, interpreted.Kernel(function))
    # Under numpy's error model, a division by zero gives infinity or NaN and raises nothing.
    dispatcher = EntryPoint(function, {"error_model": "numpy", **options})
    _cache_in(dispatcher, _CACHE / _digest(Path(function.__code__.co_filename)))
    return cast(F, dispatcher)


def specialised(function: F, *example: Any) -> F:
    """The machine code for arguments like these, called without a search for their types."""
    if INTERPRETED:
        return function
    return cast(F, cast(Any, function).compile(tuple(map(numba.typeof, example))))


class _Announcer(event.Listener):  # type: ignore[misc]
    """Explains the wait, once, when a kernel is not in the cache."""

    said = False

    def on_start(self, compilation: Any) -> None:
        module = compilation.data["dispatcher"].py_func.__module__ or ""
        if not self.said and module.startswith("kst_core"):
            self.said = True
            logging.getLogger(__name__).warning(
                "Compiling kernels, which can take a minute. They are kept in %s, if writable",
                _CACHE,
            )

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def _cache_in(dispatcher: Any, folder: Path) -> None:
    """Keep the machine code in this folder, or nowhere.

    The places that numba would fall back on are not named after the sources, so they go stale.
    """
    config = numba.config
    defaults = config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES
    config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = str(folder), "UserProvidedCacheLocator"
    try:
        with suppress(RuntimeError):  # the folder is not writable, so each process compiles
            dispatcher.enable_caching()
    finally:
        config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = defaults


@cache
def _digest(path: Path) -> str:
    """A hash of the file and of all of this project that it imports, directly or not.

    numba notices a change to a function's own file only, yet it builds in the kernels, constants
    and tuple layouts of other files.
    """
    files = [path, *_COMPILER]
    for file in files:
        files += [imported for imported in _imports(file) if imported not in files]
    return blake2b(b"".join(map(_source, files)), digest_size=8).hexdigest()


@cache
def _source(path: Path) -> bytes:
    return path.read_bytes()


@cache
def _imports(path: Path) -> list[Path]:
    """The project's files that this one's import statements can load, with their packages'.

    Naming a file too many only costs a compilation, so this reads the text and parses nothing.
    """
    modules = []
    for dots, origin, names in _IMPORT.findall(_source(path).decode()):
        base = (path.parents[len(dots) - 1] if dots else _ROOT).joinpath(*origin.split("."))
        modules += [
            base,
            *(base / name.replace(".", "/") for name in re.findall(r"\w[\w.]*", names)),
        ]
    packages = {parent for module in modules for parent in module.parents}
    return sorted({file for module in {*modules, *packages} for file in _files_of(module)})


@cache
def _files_of(module: Path) -> list[Path]:
    if not str(module).startswith(_PACKAGES):
        return []
    return [file for file in (Path(f"{module}.py"), module / "__init__.py") if file.is_file()]

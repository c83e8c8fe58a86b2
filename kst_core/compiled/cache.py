"""Keeping machine code for later processes, under a hash of all the source that shapes it."""

import logging
import re
from contextlib import suppress
from functools import cache
from hashlib import blake2b
from pathlib import Path
from threading import Lock
from time import time
from typing import Any

import numba
from numba.core import event
from platformdirs import user_cache_path

_ROOT = Path(__file__).parents[2]
_PACKAGES = "kst_core", "streams"
_CACHE = Path(numba.config.CACHE_DIR or user_cache_path("kst-tutor") / "kernels")
_COMPILER = Path(__file__).with_name("jit.py")  # with what it imports, it shapes all machine code
_IMPORT = re.compile(r"(?:\bfrom +(\.*)([\w.]*) +)?\bimport +(\([^)]*\)|(?:.*\\\n)*.*)")
_CONFIGURING = Lock()


def keep_machine_code(dispatcher: Any, imported_at: float) -> None:
    """Nothing is kept if a source has changed since the import, as in an upgrade in place."""
    files = _sources_of(Path(dispatcher.py_func.__code__.co_filename))
    digest = blake2b(b"".join(map(_source, files)), digest_size=8).hexdigest()
    if not any(imported_at < file.stat().st_mtime <= time() for file in files):
        with _CONFIGURING:
            _cache_in(dispatcher, _CACHE / digest)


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
def _sources_of(path: Path) -> list[Path]:
    """The file and all of this project that it imports, directly or not.

    numba notices a change to a function's own file only, yet it builds in the kernels, constants
    and tuple layouts of other files.
    """
    files, found = [path, _COMPILER], {path, _COMPILER}
    for file in files:
        files += sorted(_imports(file) - found)
        found |= _imports(file)
    return files


@cache
def _source(path: Path) -> bytes:
    return path.read_bytes()


@cache
def _imports(path: Path) -> set[Path]:
    """The project's files that this one's import statements can load, with their packages'.

    Naming a file too many only costs a compilation, so this reads the text and parses nothing.
    """
    modules: set[tuple[str, ...]] = set()
    for dots, origin, names in _IMPORT.findall(_source(path).decode()):
        base = path.parents[len(dots) - 1].parts[len(_ROOT.parts) :] if dots else ()
        for name in ["", *re.findall(r"\w[\w.]*", names)]:
            parts = *base, *filter(None, f"{origin}.{name}".split("."))
            if parts and parts[0] in _PACKAGES:
                modules.update(parts[:n] for n in range(1, len(parts) + 1))
    return {file for module in modules for file in _files_of(module)}


@cache
def _files_of(module: tuple[str, ...]) -> list[Path]:
    files = _ROOT.joinpath(*module[:-1], f"{module[-1]}.py"), _ROOT.joinpath(*module, "__init__.py")
    return [file for file in files if file.is_file()]

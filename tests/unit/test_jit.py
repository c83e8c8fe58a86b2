"""Cached machine code never outlives a change to its sources, and numba stays in one package."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from kst_core.compiled import jit
from kst_core.compiled.simd import divide

ROOT = Path(jit.__file__).parents[2]
SOURCES = {
    "__init__": "",
    "root": "ANSWER = 1\n",
    "limits": "from kst_core.root import ANSWER\n",
    "inner": """
from kst_core import (
    limits,
)
from kst_core.compiled import jit
@jit.unlocked
def inner():
    return limits.ANSWER
""",
    "outer": """
from kst_core.inner import inner
from kst_core.compiled.jit import kernel
@kernel
def outer():
    return inner()
""",
}
CALL = "from kst_core.outer import outer; print(outer(), len(outer.dispatcher.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "kst_core"
    shutil.copytree(Path(jit.__file__).parent, folder / "compiled")
    for name, source in SOURCES.items():
        (folder / f"{name}.py").write_text(source)
    return folder


def call(package, cache, program=CALL):
    """In a new process: the kernel's result, and whether its code came from the cache."""
    env = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    done = subprocess.run(
        [sys.executable, "-Bc", program],
        cwd=package.parent,
        env=env,
        capture_output=True,
        check=True,
    )
    result, cached = map(int, done.stdout.split())
    assert done.stderr.count(b"Compiling kernels") == (not cached)
    return result, cached


def test_the_cache_serves_until_a_distant_constant_or_the_compiler_changes(package, tmp_path):
    cache = tmp_path / "cache"
    assert [call(package, cache) for _ in range(2)] == [(1, False), (1, True)]
    (package / "root.py").write_text("ANSWER = 2\n")
    assert call(package, cache) == (2, False)
    (package / "compiled" / "box.py").write_text("")
    assert call(package, cache) == (2, False)


def test_code_that_was_imported_before_an_upgrade_is_not_kept_for_the_new_source(package, tmp_path):
    upgrade = "open('kst_core/root.py', 'w').write('ANSWER = 2')"
    assert call(package, tmp_path / "cache", CALL.replace(";", f"; {upgrade};")) == (1, False)
    assert call(package, tmp_path / "cache") == (2, False)


def test_without_a_usable_cache_folder_kernels_run_and_are_kept_nowhere_else(package):
    under_a_file = package / "root.py" / "cache"  # permissions would not stop root
    assert call(package, under_a_file) == (1, False)
    (package / "root.py").write_text("ANSWER = 2\n")
    assert call(package, under_a_file) == (2, False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statement", "constant"),
    [
        ("from .root import ANSWER", "ANSWER"),
        ("from . import root", "root.ANSWER"),
        ("import math, kst_core.root as root", "root.ANSWER"),
        ("from kst_core.package import ANSWER", "ANSWER"),
        ("if True:\n    from kst_core import \\\n        root", "root.ANSWER"),
    ],
)
def test_the_key_follows_every_form_of_import(package, tmp_path, statement, constant):
    (package / "package").mkdir()
    (package / "package" / "__init__.py").write_text("from ..root import ANSWER\n")
    (package / "limits.py").write_text(f"{statement}\nANSWER = {constant}\n")
    assert call(package, tmp_path / "cache") == (1, False)
    (package / "root.py").write_text("ANSWER = 2\n")
    assert call(package, tmp_path / "cache") == (2, False)


@jit.kernel
def divide_each(values, constant):
    for n in range(len(values)):
        values[n] = divide(values[n], constant)


@pytest.mark.parametrize("constant", [10.0, 65_535.0, 86_400.0])
def test_dividing_by_a_constant_gives_every_bit_of_the_true_quotient(constant):
    values = np.append(np.arange(2**16), np.random.default_rng(0).lognormal(0, 20, 10**6))
    expected = values / constant
    divide_each(values, constant)
    assert (values == expected).all()


def test_no_other_package_imports_numba_or_llvmlite():
    home = Path(jit.__file__).parent
    files = [file for name in ("kst_core", "streams") for file in (ROOT / name).rglob("*.py")]
    users = {file.parent for file in files if imported_packages(file) & {"numba", "llvmlite"}}
    assert users == {home}


def test_numba_is_not_loaded_until_a_kernel_is_called():
    program = "import streams.app, streams.cli.main, sys; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)


def imported_packages(file):
    modules = []
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules.append(node.module or "")
    return {module.partition(".")[0] for module in modules}

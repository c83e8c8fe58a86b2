"""Compiling a kernel as a part of its caller.

numba optimises every function and makes machine code of it, together with all that it calls. A
kernel ten calls deep would go through that ten times. So a kernel that another one calls only
becomes LLVM's intermediate code here, and the one that Python calls is optimised as a whole.
"""

from collections.abc import Callable
from typing import Any

from numba import int64, typeof, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher

from kst_core.compiled import intrinsics, pointer  # noqa: F401  # they teach numba their types

_ALWAYS = {"nopython": True, "no_cfunc_wrapper": True}


class EntryPoint(CPUDispatcher):  # type: ignore[misc]
    """A kernel as Python calls it."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=options | _ALWAYS)

    def for_arguments(self, *example: Any) -> Any:
        return self.compile(tuple(map(typeof, example)))


class Part(CPUDispatcher):  # type: ignore[misc]
    """A kernel as another one calls it."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        options = options | _ALWAYS | {"no_cpython_wrapper": True}
        super().__init__(function, targetoptions=options, pipeline_class=_PartCompiler)

    def get_call_template(self, args: Any, named: Any) -> Any:
        """How a call from another kernel finds its code."""
        return super().get_call_template(tuple(map(_widen, args)), named)

    def add_overload(self, result: Any) -> None:
        """Callers look a function up by its entry point. A part has none, so it gets a token."""
        token = object()
        self.overloads[tuple(result.signature.args)] = result._replace(entry_point=token)
        self.targetctx.insert_user_function(token, result.fndesc, [result.library])


class _PartCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.flags.no_compile = True
        self.state.library = _Unoptimised(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _Unoptimised(JITCodeLibrary):  # type: ignore[misc]
    """A library that is only ever linked into others."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _widen(kind: Any) -> Any:
    """The type as which one kernel passes an argument to another: int64 for a narrow integer.

    Otherwise each constant and each width of integer would get its own copy of a kernel.
    """
    kind = types.unliteral(kind)
    return int64 if isinstance(kind, types.Integer) and kind.bitwidth < 64 else kind

"""How the parts of the sweep are compiled.

Left to itself, Numba optimizes each part, and then again within everything that calls it. That
takes a quarter longer, and the process that compiles then runs the parts' own machine code, which
rounds differently from the cached sweep. So the parts go unoptimized into an engine of their own,
where nothing runs them, and only the whole sweep is optimized.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, cast

import numba
from numba.core import codegen, compiler

OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    # Sums may be reordered, so that they are vectorized. Infinities and NaN keep their meaning.
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "no_cfunc_wrapper": True,
}


def compiled[F: Callable[..., Any]](function: F) -> F:
    """It makes no arrays and counts no references, over which the chains' threads would contend."""
    jit = numba.njit(**OPTIONS, no_cpython_wrapper=True, _nrt=False, pipeline_class=_PartCompiler)
    return cast(F, jit(function))


class _PartLibrary(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass


class _PartEngine(codegen.JITCPUCodegen):
    _library_class = _PartLibrary

    def _customize_tm_options(self, options: dict[str, Any]) -> None:
        super()._customize_tm_options(options)
        options["opt"] = 0


_engine = cache(_PartEngine)


class _PartCompiler(compiler.Compiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _engine("shrinkzoo").create_library("part")

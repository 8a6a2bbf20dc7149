"""Numba's compiler, set up to spend less time on a kernel than it does by default.

Left to itself, Numba optimises each function and makes machine code of it, and does both again inside each caller.
Our helpers lie up to five deep, so that would be most of the work. Here only whole kernels are optimised.
"""

import functools
import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from llvmlite import binding as llvm
from numba import njit, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags
from numba.core.registry import CPUDispatcher
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes
from tqdm import tqdm

from .code_cache import CodeCache
from .terminal import on_a_terminal

_NOTICE = "Compiling a kernel. Each is compiled once, and kept for later runs."
_CACHE_LINE = 64  # bytes. On a stack that is aligned to less, the vectors that a loop spills straddle lines
_UNUSED_PASSES = InlineClosureLikes, NopythonRewrites  # kernels have no comprehensions or array expressions


class _Library(JITCodeLibrary):  # type: ignore[misc]
    """A function's LLVM code. Unless Python calls the function, its callers link the code in as it is."""

    _final_module: Any
    _called_from_python = False

    def add_ir_module(self, module: Any) -> None:
        is_wrapper = module.name == "wrapper"  # which only unpacks Python's arguments
        self._called_from_python |= is_wrapper
        for function in module.functions:
            if function.is_declaration:
                continue
            if is_wrapper:
                function.attributes.add("noinline")
                function.attributes.add("optnone")
            else:
                function.attributes.alignstack = _CACHE_LINE
                function.attributes.add("noredzone")  # llvmlite writes the alignment only beside a flag
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """Only shrink the code, since the kernel's own optimisation goes over all of it."""
        module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_dead_code_elimination_pass()
        passes.add_refprune_pass()
        passes.run(module, self._codegen._pass_builder())

    def _optimize_final_module(self) -> None:
        if self._called_from_python:
            super()._optimize_final_module()
            return
        self._shared_module = code = self._final_module
        for function in code.functions:
            if not function.is_declaration and function.linkage.name == "external":
                function.linkage = "linkonce_odr"  # several of a kernel's helpers may bring it along
        # Of a helper, Numba loads only the variable in which it keeps the helper's Python environment.
        variables = [str(variable) for variable in code.global_variables if "NumbaEnv" in variable.name]
        self._final_module = llvm.parse_assembly("\n".join(variables))


class _OutOfLineLibrary(_Library):
    """The code of a helper that LLVM may not inline."""

    def add_ir_module(self, module: Any) -> None:
        module.functions[0].attributes.add("noinline")  # the helper comes before whatever it calls
        super().add_ir_module(module)


@functools.cache
class _SharedFlags(Flags):
    """The one object for a set of options. Numba compares options for every operator, and its own do so slowly.

    Nothing may change it. Numba changes a copy of the options only in `_UNUSED_PASSES`.
    """

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def copy(self) -> Flags:
        return self


class _Compiler(Compiler):
    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [step for step in pipeline.passes if step[0] not in _UNUSED_PASSES]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        codegen = self.state.targetctx.codegen()
        self.state.flags = _SharedFlags(self.state.flags)
        if self.state.flags.no_cpython_wrapper:
            if not self.state.flags.forceinline:
                self.state.library = _OutOfLineLibrary(codegen, function.__qualname__)
            return super().compile_extra(function)
        with (
            _own_libraries(codegen),
            _no_collections(),
            _keeping_ctrl_c(),
            tqdm(bar_format=_NOTICE, leave=False, disable=not on_a_terminal()),
        ):
            return super().compile_extra(function)


@contextmanager
def _own_libraries(codegen: Any) -> Iterator[None]:
    """Use `_Library` for Numba's own helpers too, such as `np.empty`. Numba compiles on one thread at a time."""
    usual = codegen._library_class
    codegen._library_class = _Library
    try:
        yield
    finally:
        codegen._library_class = usual


@contextmanager
def _no_collections() -> Iterator[None]:
    """Pause the garbage collector, which would walk torch's objects again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def _keeping_ctrl_c() -> Iterator[None]:
    """Raise a Ctrl-C that landed in one of LLVM's callbacks, from which Python cannot raise it."""
    usual = sys.unraisablehook
    interrupts = []

    def keep(lost: Any) -> None:
        if lost.exc_type is KeyboardInterrupt:
            interrupts.append(lost.exc_value)
        else:
            usual(lost)

    sys.unraisablehook = keep
    try:
        yield
    finally:
        sys.unraisablehook = usual
    if interrupts:
        raise interrupts[0]


_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": _Compiler}

# These three are for functions that only compiled code calls, so they need no wrapper for Python. The first two
# count no references, so they may neither allocate nor return an array. A hot loop is best kept `out_of_line`,
# since inside a large function it spills its registers.
inline = njit(forceinline=True, _nrt=False, no_cpython_wrapper=True, **_OPTIONS)
out_of_line = njit(forceinline=False, _nrt=False, no_cpython_wrapper=True, **_OPTIONS)
allocating = njit(_nrt=True, no_cpython_wrapper=True, **_OPTIONS)


class _Kernel(CPUDispatcher):
    """A function that Python calls. To a compiled caller it is one more helper."""

    @functools.cached_property
    def _helper(self) -> Any:
        return allocating(self.py_func)

    @property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self._helper)


def jit(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the machine code on disk if there is anywhere to write it."""
    compiled = njit(function, nogil=True, **_OPTIONS)
    if compiled is function:  # under NUMBA_DISABLE_JIT
        return function
    compiled.__class__ = _Kernel
    with suppress(RuntimeError):  # a read-only install, and no writable home
        compiled._cache = CodeCache(function)
    return compiled

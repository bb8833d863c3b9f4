"""A shorter way through Numba's compiler.

Numba optimises every function twice and emits its machine code, then does all that again inside
each caller. Our helpers are never called from Python, and there are no reference counts to prune,
so one optimisation of the whole kernel is enough. That takes about half the time.

These are Numba's private hooks. If one is renamed, its override is unused and compiling is slower.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _KernelLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _HelperLibrary(_KernelLibrary):
    def _optimize_final_module(self) -> None:
        """Each kernel optimises its own copy."""

    def _finalize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for shared, own in zip(
            self._shared_module.functions, self._final_module.functions, strict=True
        ):
            if not own.is_declaration:
                if own.linkage.name == "external":
                    shared.linkage = "linkonce_odr"  # so that a kernel may link it many times
                own.linkage = "available_externally"  # so that no code is emitted here
        super()._finalize_final_module()


class KernelCompiler(Compiler):
    _library_class = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self._library_class(
            self.state.targetctx.codegen(), function.__qualname__
        )
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class HelperCompiler(KernelCompiler):
    _library_class = _HelperLibrary

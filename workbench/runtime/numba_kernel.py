"""What Numba's manual teaches of a dispatcher, beside launching it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from workbench.compiler.frontends.python.dialect import Definition
from workbench.compiler.frontends.python.signature import Signature, declared_from, parse
from workbench.errors import CompileError
from workbench.options import at_launch
from workbench.runtime.backends import backend_for
from workbench.runtime.module import Kernel
from workbench.runtime.shape import Dims
from workbench.runtime.specialisation import GenericKernel


class Overload(Kernel):
    """A Numba kernel for one set of types."""

    def max_cooperative_grid_blocks(self, blockdim: Dims, dynsmemsize: int = 0) -> int:
        """The simulator counts as one multiprocessor."""
        gpu = backend_for(at_launch(self.options)).hardware
        return self.occupancy(blockdim, dynsmemsize).blocks * (gpu.multiprocessors if gpu else 1)


class NumbaKernel(GenericKernel):
    @property
    def _definition(self) -> Definition:
        kernels: list[Definition] = self.module.build.request.script.kernels
        return next(each for each in kernels if each.name == self.name)

    def _overloads(self) -> dict[Signature, Overload]:
        signatures = [
            *(parse(each, self.knobs) for each in self._definition.signatures),
            *self.module.types_built(self.name),
        ]
        built = {each: self.module.built_for(self.name, each, aside=True) for each in signatures}
        return {each: Overload(kernel.module, kernel.entry) for each, kernel in built.items()}

    @property
    def overloads(self) -> dict[tuple[Any, ...], Overload]:
        """By a tuple of Numba's types: each that was declared, and each that a launch has built."""
        return {self._definition.dialect.own_types(each): kernel for each, kernel in self._overloads().items()}

    def _each(self, signature: Any, read: Callable[[Kernel], Any]) -> Any:
        """As Numba answers: for one signature, or with None for each."""
        if signature is None:
            return {types: read(kernel) for types, kernel in self.overloads.items()}
        wanted = parse(declared_from(signature), self.knobs).parameters
        for each, kernel in self._overloads().items():
            if each.parameters == wanted:
                return read(kernel)
        raise CompileError(f"{self.name} has not been built for {signature}. Its `overloads` has those that have.")

    def inspect_asm(self, signature: Any = None) -> Any:
        return self._each(signature, lambda kernel: kernel.ptx)

    def inspect_sass(self, signature: Any = None) -> Any:
        return self._each(signature, lambda kernel: kernel.sass)

    def get_regs_per_thread(self, signature: Any = None) -> Any:
        return self._each(signature, lambda kernel: kernel.resources.registers)

    def get_shared_mem_per_block(self, signature: Any = None) -> Any:
        return self._each(signature, lambda kernel: kernel.resources.shared_bytes)

    def get_local_mem_per_thread(self, signature: Any = None) -> Any:
        return self._each(signature, lambda kernel: kernel.resources.stack_bytes)

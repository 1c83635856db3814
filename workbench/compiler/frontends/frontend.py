"""The interface of a language."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Literal, Protocol, cast

from workbench.compiler.knobs import Knob
from workbench.compiler.model import Build, Code, Entry, KnobValue, Output, Parameter, Request, Source
from workbench.errors import OptionError, UnsupportedError


class Generic(Protocol):
    """A kernel that takes its types from its arguments. `called_with_shape` allows `kernel(grid, block, args)`.

    `convention` names the library whose own launches and methods it also answers to. `knob_names` can be knobs
    without being declared, and `points` are the values of knobs that the source itself offers for tuning.
    One that `is_template` is C++, and is launched only as any other C++ kernel is.
    """

    name: str
    parameters: tuple[str, ...]
    called_with_shape: bool = False
    convention: str = ""
    knob_names: tuple[str, ...] = ()
    points: Sequence[Mapping[str, KnobValue]] = ()
    is_template: bool = False

    def applies_to(self, build: Build) -> bool:
        """False where the build shows that the source has fixed this kernel's types itself."""
        return True

    def types_for(self, arguments: Sequence[Any], bind: Callable[[Sequence[Parameter]], object]) -> Hashable:
        """What `Request.types` must hold for a build that takes these arguments. Raises `LaunchError`.

        Each array comes as a `Strided`. `bind` raises `LaunchError` unless the arguments suit some parameters.
        """

    def moved(self, types: Any) -> Hashable:
        """Types that were learnt under other knobs, for this kernel's own. Raises `OptionError`."""
        return cast(Hashable, types)

    def alone(self, request: Request) -> tuple[Source, Any]:
        """As `FrontEnd.read`, for this kernel without the others of `request`."""


class FrontEnd(Protocol):
    """`language` is that of the sources it reads, and `syntax` says how to colour them.

    Only `read` and `build` are required. Subclass this for the other defaults.
    """

    language: str
    syntax: Literal["cuda", "ptx", "python"]

    def read(self, given: Any, knobs: Mapping[str, Knob]) -> tuple[Source, Any] | None:
        """What the user gave `wb.compile`, as the source to show and a picklable script; None if it is not ours."""

    def build(self, request: Request) -> Build:
        """Needs no GPU, and is thread-safe. The build's key covers all that decided its code. Raises `CompileError`."""

    def knobs(self, script: Any) -> dict[str, Knob]:
        """Those that the source brings with it. One that the user declares takes the place of its namesake."""
        return {}

    def declare(self, request: Request, sig: Any) -> Request:
        """The request to build for launching, with the types that `sig` gives. Raises `OptionError`."""
        if sig is not None:
            raise OptionError("sig gives a Python kernel its types. A C++ kernel's come from its declaration.")
        return request

    def compile_all(self, request: Request, output: Output, sig: Any, device: bool, abi: str | None) -> list[Code]:
        """The source's own code, then that of each item of `request.link`. The rest is as in `wb.compile_all`."""
        raise UnsupportedError(f"A {self.language} source cannot be compiled for linking.")

    def generics(self, request: Request) -> Sequence[Generic]:
        """The kernels that are built anew for each set of argument types."""
        return ()

    def parameters(self, request: Request, entry: Entry) -> tuple[Parameter, ...] | None:
        """Those of a kernel that `request` defines. With None they are read from the compiled code."""
        return None

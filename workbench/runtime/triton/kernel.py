"""A Triton kernel: `kernel[grid](*arguments, **constexprs)`, built anew for each specialisation."""

from __future__ import annotations

import copy
import dataclasses
import functools
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from workbench import compiler
from workbench.compiler import Parameter
from workbench.compiler.bounds import stores
from workbench.compiler.frontends.python.dialect import StandIn
from workbench.compiler.frontends.python.triton import arguments
from workbench.compiler.frontends.python.triton.arguments import Specialisation
from workbench.compiler.frontends.python.triton.interface import TritonGeneric
from workbench.errors import LaunchError, WorkbenchError
from workbench.imported import is_instance
from workbench.options import WITHOUT_CARD, Options, at_launch, stamp
from workbench.runtime import limits
from workbench.runtime.backends import backend_for
from workbench.runtime.backends.backend import PackedLaunch, warn_once
from workbench.runtime.binding.arguments import Binding, Reference, bind
from workbench.runtime.interop import ArrayView, Blank, as_dtype, dynamo, skips_launch, view_array
from workbench.runtime.interop.contexts import on_gpu
from workbench.runtime.launch import launch_bound
from workbench.runtime.module import Kernel
from workbench.runtime.relocations import Relocated
from workbench.runtime.shape import Dim3, Dims, Shape, checked_shape, dim3
from workbench.runtime.specialisation import GenericKernel, GenericModule
from workbench.runtime.triton import fast_launch, values
from workbench.runtime.triton.fast_launch import Form, Path

Grid = Dims | Callable[[dict[str, Any]], Dims]

_BYTE = np.dtype(np.uint8)
_KEPT_FORMS = 64


class Call(NamedTuple):
    """A call as its compiled kernel takes it. `named` has every parameter and option, for a grid that is a function."""

    kernel: Kernel
    types: Specialisation
    named: dict[str, Any]
    views: list[ArrayView]


class Launched:
    """What a launch gives back, with the names of Triton's `CompiledKernel`. `kernel` is the build that it ran."""

    def __init__(self, owner: TritonKernel, call: Call) -> None:
        self.kernel, self.name, entry = call.kernel, owner.name, call.kernel.entry
        self._owner, self._options = owner, dict(call.types.options)
        self.n_regs, self.n_spills = entry.resources.registers, entry.resources.stack_bytes // 4
        self.metadata = SimpleNamespace(
            name=entry.symbol,
            shared=entry.dynamic_shared,
            num_warps=(entry.max_threads or 0) // limits.WARP,
            num_stages=entry.metadata["num_stages"],
            num_ctas=_ctas(call.kernel),
        )

    @property
    def asm(self) -> dict[str, Any]:
        return {**self.kernel.stages, "ptx": self.kernel.ptx, "cubin": self.kernel.module.build.cubin}

    def _init_handles(self) -> None:
        """Triton's users call this before they read `n_regs`."""

    def __getitem__(self, grid: Grid) -> Callable[..., Any]:
        options = {name: value for name, value in self._options.items() if name not in self._owner.generic.parameters}
        return functools.partial(self._owner[grid], **options)

    def __repr__(self) -> str:
        return f"<Kernel {self.name}({self.kernel.module.build.types[self.name]}): {self.n_regs} registers>"


def _ctas(kernel: Kernel) -> int:
    return (kernel.entry.cluster or (1,))[0]


class TritonKernel(GenericKernel, StandIn):
    """A `@triton.jit` kernel. Launch it as Triton does: `kernel[grid](*arguments, BLOCK=512, num_warps=8)`.

    `grid` is up to three numbers, or a function of a dict of the arguments and knobs. A constexpr that the call
    leaves out comes from the knob of that name. `original` is Triton's own object, which launches through Triton.
    """

    generic: TritonGeneric

    def __init__(self, module: GenericModule, generic: TritonGeneric) -> None:
        super().__init__(module, generic)
        dynamo.mark_untraced()
        self.original = generic.original
        self._forms: dict[Hashable, list[Form]] = {}
        self._names_strides = any("stride" in name.lower() for name in generic.parameters)

    @functools.cached_property
    def _varies(self) -> bool:
        """Whether code of the user's has a say in each call."""
        host = self.generic.host
        return bool(host.before or host.after or host.prune or any(config.pre_hook for config in host.configs))

    @functools.cached_property
    def _fixed(self) -> dict[str, Any]:
        return {**self.generic.host.defaults, **self.generic.supplied}

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self._latest().parameters[:-2]

    def occupancy(self, block: Dims | None = None, shared: int | None = None) -> limits.Occupancy:
        """By default, with the block and the shared memory that Triton chose."""
        kernel = self._latest()
        own = kernel.entry.max_threads or 0, kernel.entry.dynamic_shared
        return kernel.occupancy(own[0] if block is None else block, own[1] if shared is None else shared)

    # From a call to its build.

    def _complete(self, given: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        return self.generic.complete(self.generic.bound(given, keywords), chosen=self.module.moved)

    def _call(self, named: dict[str, Any], options: Options | None, *, copied: bool, aside: bool = False) -> Call:
        """`options` are those under which it will run, if it will. A job's arrays are `copied`."""
        ordered = {name: named[name] for name in self.generic.parameters} | named
        seen, views = values.viewed(self.name, ordered)
        if copied or any(view.device is None for view in views):
            seen = values.as_copied(seen, views)
        types = self.generic.specialise(seen)
        kernel = self.module.built_for(self.name, types, aside=aside)
        if options and kernel.entry.metadata["needs_hardware"] and not backend_for(options).hardware:
            kernel = self._for_simulator.built_for(self.name, types)
            asked, built = self.module.options.arch, kernel.module.build.arch
            sentence = (
                f"The simulator lacks some of its instructions, so {self.name} runs as built for {built}, not {asked}."
            )
            warn_once(self.name, [sentence] * (not kernel.entry.metadata["needs_hardware"]))
        return Call(kernel, types, ordered, views)

    @functools.cached_property
    def _for_simulator(self) -> GenericModule:
        request = self.module.build.request
        options = request.options.replace({"arch": "sm_90"}, WITHOUT_CARD)
        return GenericModule(compiler.build(dataclasses.replace(request, options=options, types={})))

    def specialise(self, arguments: Sequence[Any]) -> Kernel:
        return self.planned(arguments, {}, {}, None).kernel

    def planned(
        self,
        given: Sequence[Any],
        shared: Mapping[str, Any],
        own: Mapping[str, Any],
        options: Options | None,
        aside: bool = False,
    ) -> Call:
        """For a case, whose arrays must stay as they are. The knobs come before `shared` values, and after `own`."""
        generic = self.generic
        named = {name: value for name, value in generic.bound(given, shared).items() if name not in generic.knobbed}
        named = {name: copy.copy(each) if values.is_descriptor(each) else each for name, each in named.items()}
        named |= generic.bound((), own)
        hooks = any(map(values.is_descriptor, named.values()))  # Such a hook sets the descriptors' block shapes.
        if not hooks and any(config.pre_hook for config in generic.host.configs):
            sentence = (
                f"A case does not run the pre_hook of {self.name}'s configs. Give its args as the hook leaves them."
            )
            warn_once(self.name, [sentence])
        try:
            named = generic.complete(named, chosen=self.module.moved, hooks=hooks)
        except WorkbenchError:
            raise
        except Exception as error:  # In a heuristic, which may expect tensors.
            raise LaunchError(f"{self.name}: a heuristic or hook raised {type(error).__name__}: {error}") from None
        return self._call(named, options, copied=True, aside=aside)

    # From a build to its launch.

    def shape_of(self, call: Call, grid: Grid, block: Dims | None = None) -> Shape:
        """The limits are those of the target that was asked for, even where the simulator runs another's code."""
        entry, arch = call.kernel.entry, self.module.options.arch
        threads, most = entry.max_threads or 0, limits.limits(arch).shared_per_block
        if block is not None and dim3(self.name, "block", block) != (threads, 1, 1):
            raise LaunchError(
                f"{self.name}: its block is 32 * num_warps = {threads} threads, not {block}. Leave it out."
            )
        if entry.dynamic_shared > most:
            raise LaunchError(
                f"{self.name}: Triton wants {entry.dynamic_shared} bytes of shared memory, and a block can have {most} "
                f"on {arch}. Use smaller tiles, or a lower num_stages."
            )
        if callable(grid):
            try:
                grid = grid(call.named)
            except KeyError as error:
                raise LaunchError(
                    f"{self.name}: the grid's function reads {error}, and has {', '.join(call.named)}."
                ) from None
        x, y, z = self._sizes(grid)
        if y > 1 and "y" not in entry.metadata["axes"]:
            sentence = (
                f"{self.name} never reads tl.program_id(1), so the second axis of its grid repeats the same work. "
                "The brackets of a Triton launch hold the grid alone, and no block."
            )
            warn_once(self.name, [sentence])
        return checked_shape(entry, arch, (x * _ctas(call.kernel), y, z), threads, entry.dynamic_shared)

    def _sizes(self, grid: Any) -> Dim3:
        if isinstance(grid, tuple) and len(grid) == 2 and (isinstance(grid[0], tuple) or callable(grid[0])):
            raise LaunchError(f"{self.name}: a Triton kernel takes no block. Launch it as {self.name}[grid](...).")
        return dim3(self.name, "grid", grid)

    def binding_of(self, call: Call, shape: Shape, allocate: Callable[[int], Any] | None = None) -> Binding:
        """`allocate` gives scratch memory of some bytes. By default it is left for a job to place."""
        kernel, size = call.kernel, call.kernel.entry.metadata["scratch"] * shape.blocks
        scratch = None if not size else allocate(size) if allocate else Blank((size,), _BYTE)
        given = values.passed(call.types, call.named)
        flat = [*values.spread(given, kernel.entry), scratch, None]
        described = {id(each.base) for each in given if values.is_descriptor(each)}
        parameters = list(kernel.parameters)
        pointers = tuple((at, 0) for at, each in enumerate(parameters) if each.kind == "pointer")
        for at, (parameter, value) in enumerate(zip(kernel.parameters, flat, strict=True)):
            if isinstance(value, Relocated):
                parameters[at] = dataclasses.replace(parameter, kind="value")
            elif parameter.kind == "pointer" and (view := view_array(value)):
                any_view = self._names_strides or id(value) in described
                dense = not any_view and (view.contiguous or not values.takes_view(view, call.named, call.views))
                unwritten = view.readonly and (at, 0) not in stores.written(kernel.ptx, kernel.entry.symbol, pointers)
                parameters[at] = dataclasses.replace(parameter, dense=dense, const=parameter.const or unwritten)
        return bind(self.name, parameters, flat)

    @dynamo.untraced
    def __getitem__(self, grid: Grid) -> Callable[..., Launched | None]:  # type: ignore[override]
        return functools.partial(self._launch, grid)

    @dynamo.untraced
    def _launch(self, grid: Any, /, *given: Any, **keywords: Any) -> Launched | None:
        if self._varies:
            given, keywords = (), self._complete(given, keywords)
        every = (*given, *keywords.values())
        for form in self._forms.get((*map(type, every), *keywords), ()):
            try:
                key, leaves = form.read(*every)
                options, launch, pick, stream_of, device, ctas, mark, result = form.paths[key]
            except (LookupError, AttributeError, TypeError, RuntimeError):
                continue
            sizes = grid(form.named(*every)) if callable(grid) else grid
            x, y, z = (*sizes, 1, 1)[:3] if type(sizes) is tuple and 0 < len(sizes) < 4 else (sizes, 1, 1)
            if not (type(x) is type(y) is type(z) is int):
                x, y, z = self._sizes(sizes)
            if options == stamp() and launch((x * ctas, y, z), stream_of(device), pick(leaves)):
                if mark and x and y and z:
                    mark(*every)
                return result  # type: ignore[no-any-return]
        return self._checked_launch(grid, given, keywords)

    def _checked_launch(self, grid: Grid, given: Sequence[Any], keywords: dict[str, Any]) -> Launched | None:
        named = keywords if self._varies else self._complete(given, keywords)
        dynamo.mark_untraced()
        if skips_launch(self.name, [values.array_of(each) for each in named.values()]):
            return None
        call = self._call(named, at_launch(self.module.options), copied=False)
        kernel, shape, allocate = call.kernel, self.shape_of(call, grid), _allocator(call.views)
        binding, result = self.binding_of(call, shape, allocate), Launched(self, call)
        if named.get("launch_pdl"):
            sentence = f"launch_pdl has no effect here: {self.name} starts when the kernel before it has ended."
            warn_once(self.name, [f"{sentence} For the overlap, launch {self.name}.original."])
        resident = launch_bound(kernel.module.loader, kernel.entry, shape, binding, None)
        written = _tracked_writes(kernel, binding)
        for each in written if shape.blocks else ():
            each.view.library.mark_written(each.view.owner)
        launch = resident and resident.packed_launch(kernel.entry, shape, kernel.parameters)
        if launch and len(given) <= len(self.generic.positional):
            launch = fast_launch.with_descriptors(launch, values.passed(call.types, call.named), kernel.entry)
            launch = fast_launch.with_scratch(launch, kernel.entry.metadata["scratch"], allocate)
            by_name = dict(zip(self.generic.positional, given, strict=False))
            self._remember(by_name, keywords, call, launch, [each.name for each in written], result)
        return result

    def _remember(
        self,
        given: Mapping[str, Any],
        keywords: Mapping[str, Any],
        call: Call,
        launch: PackedLaunch,
        written: Sequence[str],
        result: Launched,
    ) -> None:
        """Keeps the launch for later calls that have the same build."""
        named, passed = {**given, **keywords}, set(self.generic.parameters) - set(self.generic.constexprs)
        made = Form(named, passed, {} if self._varies else self._fixed, self._names_strides)
        pick = made.picker([place for pair in call.types.arguments for place, _ in arguments.passed(*pair)])
        homes = {(view.library, view.device) for view in call.views}
        if not made.usable or pick is None or len(homes) != 1:
            return
        if len(self._forms) >= _KEPT_FORMS:
            self._forms.clear()
        known = self._forms.setdefault((*map(type, named.values()), *keywords), [])
        if (form := next((each for each in known if each.identity == made.identity), made)) is made:
            known.append(made)
        ((library, device),) = homes
        mark = form.marker(written, library)
        path = Path(stamp(), launch, pick, library.stream_reader(), device or 0, _ctas(call.kernel), mark, result)
        form.remember(list(named.values()), path)

    def run(self, *given: Any, grid: Grid, warmup: bool = False, **keywords: Any) -> Launched | None:
        """As Triton's `run`."""
        return self.warmup(*given, **keywords) if warmup else self._launch(grid, *given, **keywords)

    def warmup(self, *given: Any, grid: Grid | None = None, **keywords: Any) -> Launched:
        """Builds the kernel for these arguments, and launches nothing. A dtype may stand for an array."""
        named = self.generic.bound(given, keywords)
        for name in named.keys() - set(self.generic.constexprs):
            if type(named[name]).__name__ == "dtype" or isinstance(named[name], np.dtype):
                named[name] = Blank((1,), as_dtype(named[name]))
        named = self.generic.complete(named, chosen=self.module.moved, hooks=False)
        return Launched(self, self._call(named, None, copied=False))

    def forall(self, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0) -> Callable[..., None]:
        raise LaunchError(f"forall is Numba's. Launch a Triton kernel as {self.name}[grid](...).")

    def __call__(self, *given: Any, **keywords: Any) -> None:
        raise LaunchError(f"A kernel needs a grid: launch it as {self.name}[grid](...).")


def _tracked_writes(kernel: Kernel, binding: Binding) -> list[Reference]:
    """The tensors that a store is traced to. Triton's inputs are seldom const, and autograd would refuse a backward
    pass for a weight that was only suspected.
    """
    if not (tracked := [each for each in binding.references if each.view.library.tracks_writes]):
        return []
    found, _ = stores.traced(kernel.ptx, kernel.entry.symbol, tuple((e.slot, e.at) for e in binding.references))
    return [each for each in tracked if (each.slot, each.at) in found]


def _allocator(views: Sequence[ArrayView]) -> Callable[[int], Any]:
    """Of scratch memory beside these arrays, from their own library, which orders its reuse on the stream."""
    first = next((view for view in views if view.device is not None), None)
    if first is None or (device := first.device) is None:
        return lambda size: np.empty(size, np.uint8)
    if is_instance(first.owner, "torch", "Tensor"):
        torch = sys.modules["torch"]
        return functools.partial(torch.empty, dtype=torch.uint8, device=first.owner.device)

    def allocate(size: int) -> Any:
        import cupy

        with on_gpu(device):
            return cupy.empty(size, np.uint8)

    return allocate

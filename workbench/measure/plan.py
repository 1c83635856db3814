"""Matches a case with a module: who the rivals are, and the job that each of them runs."""

from __future__ import annotations

import contextlib
import inspect
import numbers
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from workbench.compiler.frontends.python.dialect import Jitted
from workbench.compiler.host import Kind
from workbench.errors import LaunchError, UnknownNameError, explaining_memory
from workbench.measure.baselines import Baseline, Travelling, sent
from workbench.measure.case import Call, Case, CaseSource, Launch, Sampled, make_case, out
from workbench.measure.conform import conform
from workbench.measure.evaluation import Evaluation, Expectation
from workbench.measure.records import Size
from workbench.measure.reference import call_reference, is_output
from workbench.measure.tensors import TakesTensors
from workbench.options import Options, at_launch
from workbench.runtime import ArrayView, HostFunction, Kernel, Module, backend_for, view_array
from workbench.runtime.binding.arguments import Binding, bind
from workbench.runtime.binding.staging import Staging
from workbench.runtime.host import BoundCall
from workbench.runtime.interop import to_host
from workbench.runtime.job import HostStep, Job, Program, Step, Window
from workbench.runtime.launch import stored_to
from workbench.runtime.relocations import Named, Relocated
from workbench.runtime.shape import Shape, checked_shape, dim3
from workbench.runtime.triton.kernel import Call as TritonCall
from workbench.runtime.triton.kernel import TritonKernel

Target = Module | Kernel
_RESULT = "result"  # By this name a case speaks of what a host function returns.


def module_of(target: Target) -> Module:
    if isinstance(target, Kernel):
        return target.module
    if isinstance(target, Jitted):
        raise LaunchError(
            f"{target.function.__name__} is not built, since its cell has failed or is still running. "
            "Run that cell to its end, and use the kernel in a later one."
        )
    if not isinstance(target, Module):
        raise LaunchError(f"Give a module from wb.compile, or one of its kernels, not a {type(target).__name__}.")
    return target


def counterpart(kernel: Kernel, module: Module) -> Kernel:
    """The same kernel in a rebuild. A knob may be among its template arguments, and so in its name."""
    bare = kernel.name.partition("<")[0]
    return module[bare if kernel.name not in module and bare in module else kernel.name]


def _place(view: ArrayView) -> tuple[int | None, int]:
    return view.device, view.address or id(view.owner)


class _Expected(NamedTuple):
    """What `source`, the case's `expect` or `reference`, gave for one argument."""

    source: str
    key: str | int
    view: ArrayView
    values: Any
    rtol: float | None
    atol: float | None

    def at(self, window: Window, compare: Travelling | None) -> Expectation:
        name = self.key if isinstance(self.key, str) else f"args[{self.key}]"
        if isinstance(self.values, Sampled):
            values, positions = self.values.values, self.values.positions
        else:
            values, positions = self.values, None
        subject = f"expect[{name!r}]" if self.source == "expect" else f"What reference gave for {name}"
        try:
            values = to_host(values)
        except ValueError as error:
            raise LaunchError(f"{subject} is not an array: {error}") from None
        values = conform(subject, values, window.shape if positions is None else np.shape(positions), window.dtype)
        return Expectation(name, window, values, positions, self.rtol, self.atol, compare)


class _Prepared(NamedTuple):
    """A launch or a call with its arguments checked. An empty grid makes no `step`."""

    module: Module
    binding: Binding
    step: Callable[[Staging, Program], Step | HostStep] | None


def _with_results(references: Mapping[Any, Any]) -> tuple[dict[Any, Any], dict[str | int, Any]]:
    """The references with one for each value that is returned, and an output that stands for each."""
    others, result = {key: value for key, value in references.items() if key != _RESULT}, references[_RESULT]
    named = {f"{_RESULT}[{i}]": each for i, each in enumerate(result)} if type(result) is tuple else {_RESULT: result}
    arrays = {name: to_host(value) for name, value in named.items()}
    return others | arrays, {name: out(array.shape, array.dtype) for name, array in arrays.items()}


class Plan:
    """A `Launch` that holds a kernel of `stands_for` gets the target's kernel of that name: a sweep or a panel
    tests rebuilds of the module that the case was written against.

    `references` keeps what each case's `reference` gave. Plans that share one call it once. A Triton kernel is
    often built anew for each size: a plan `aside` leaves its module showing the build that it had.
    """

    def __init__(
        self,
        target: Target,
        case: Case,
        stands_for: Module | None = None,
        references: MutableMapping[Case, Any] | None = None,
        *,
        aside: bool = False,
    ) -> None:
        self._aside = aside
        self._references = {} if references is None else references
        self.target, self.module = target, module_of(target)
        self.case = case
        self._stands_for = stands_for
        self._arguments: dict[str | int, Any] = dict(
            case.args.items() if isinstance(case.args, Mapping) else enumerate(case.args)
        )
        self._arguments = {key: self._made(value) for key, value in self._arguments.items()}
        self.launches = self._rivals(target)
        self.baselines = dict(case.baselines or {})
        if shared := self.launches.keys() & self.baselines.keys():
            raise LaunchError(f"Case: {shared.pop()!r} names both a rival and a baseline.")

    @property
    def rivals(self) -> list[str]:
        return [*self.launches, *self.baselines]

    @property
    def bytes(self) -> int:
        """As the case says; else each array once, which undercounts one that is both read and written."""
        if self.case.bytes is not None:
            return round(self.case.bytes)
        arrays = (value.array if isinstance(value, Relocated) else value for value in self._arguments.values())
        views = {id(value): view_array(value) for value in arrays}
        return sum(view.size * view.dtype.itemsize for view in views.values() if view)

    @property
    def _is_empty(self) -> bool:
        return any(view and not view.size for view in map(view_array, self._arguments.values()))

    def owns(self, step: Step) -> bool:
        """Whether its lines are those of the module's source. A case may also launch kernels from others."""
        return step.program.build.request.source == self.module.build.request.source

    def kernel(self, launch: Launch) -> Kernel:
        if isinstance(launch.kernel, str):
            return self.module[launch.kernel]
        if launch.kernel.module is not self._stands_for:
            return launch.kernel
        return counterpart(launch.kernel, self.module)

    def function(self, call: Call) -> HostFunction:
        if isinstance(call.function, str):
            return self.module.host[call.function]
        return self.module.host[call.function.name] if call.function.module is self._stands_for else call.function

    def _callee(self, step: Launch | Call) -> Kernel | HostFunction:
        return self.kernel(step) if isinstance(step, Launch) else self.function(step)

    def module_for(self, step: Launch | Call) -> Module:
        return cast(Module, self._callee(step).module)

    def kernel_launches(self) -> list[Launch]:
        return [step for steps in self.launches.values() for step in steps if isinstance(step, Launch)]

    def _calls(self) -> list[Call]:
        return [step for steps in self.launches.values() for step in steps if isinstance(step, Call)]

    def _bound_call(self, call: Call, options: Options | None = None) -> BoundCall:
        function = self.function(call)
        return function.bind(self._values(call, function), options or at_launch(self.module.options))

    def specialised(self, launch: Launch) -> Kernel:
        """The launch's kernel, built for its arguments' types if it takes them from there."""
        if isinstance(kernel := self.kernel(launch), TritonKernel):
            return self._call(launch, kernel).kernel
        return kernel.specialise(self._values(launch, kernel))

    def _call(self, launch: Launch, kernel: TritonKernel, options: Options | None = None) -> TritonCall:
        """A name that the case has no argument for is text, which a constexpr may be."""
        given, own = self.case.args, launch.args or {}
        if isinstance(own, Mapping):
            own = {
                name: self._arguments.get(each, each) if isinstance(each, str) else each for name, each in own.items()
            }
        else:
            given, own = (
                (),
                kernel.generic.bound([self._arguments.get(e, e) if isinstance(e, str) else e for e in own], {}),
            )
        if not isinstance(given, Mapping):
            return kernel.planned(given, {}, own, options, self._aside)
        names = (*kernel.generic.parameters, *kernel.generic.knob_names)
        return kernel.planned((), {name: given[name] for name in names if name in given}, own, options, self._aside)

    def shape(self, launch: Launch) -> Shape:
        """As it is asked for, or as a Triton kernel's compiler chooses it. It is not held against the limits."""
        if isinstance(kernel := self.kernel(launch), TritonKernel):
            return kernel.shape_of(self._call(launch, kernel), launch.grid, launch.block)
        if callable(launch.grid):
            raise LaunchError(f"{kernel.name}: give grid= as numbers. Only a Triton kernel's grid can be a function.")
        if launch.block is None:
            raise LaunchError(
                f"{kernel.name}: its Case or Launch has no block=. Give the threads in a block, as in block=256. "
                "Only a Triton kernel chooses its own."
            )
        return Shape(dim3(kernel.name, "grid", launch.grid), dim3(kernel.name, "block", launch.block), launch.shared)

    def _bound(self, launch: Launch, options: Options | None = None) -> tuple[Kernel, Shape, Binding]:
        if isinstance(kernel := self.kernel(launch), TritonKernel):
            if launch.shared or launch.cluster or launch.cooperative:
                raise LaunchError(
                    f"{kernel.name}: Triton chooses the shared memory and the cluster. Give a grid alone."
                )
            call = self._call(launch, kernel, options)
            shape = kernel.shape_of(call, launch.grid, launch.block)
            return call.kernel, shape, kernel.binding_of(call, shape)
        values, kernel, asked = self._values(launch, kernel), self.specialised(launch), self.shape(launch)
        layout = asked.grid, asked.block, launch.shared, launch.cluster, launch.cooperative
        shape = checked_shape(kernel.entry, kernel.module.build.arch, *layout)
        return kernel, shape, bind(kernel.name, kernel.parameters, values)

    def _rivals(self, target: Target) -> dict[str, Sequence[Launch | Call]]:
        case = self.case
        if case.run is None:
            assert case.grid is not None
            kernels = [target] if isinstance(target, Kernel) else list(target.kernels.values())
            if not kernels:
                raise LaunchError(" ".join(["The module has no kernel to run.", *self.module.build.notes]))
            return {k.name: [Launch(k, case.grid, case.block, shared=case.shared)] for k in kernels}
        if isinstance(case.run, Mapping):
            return {str(name): [run] if isinstance(run, Launch | Call) else run for name, run in case.run.items()}
        launches = [case.run] if isinstance(case.run, Launch | Call) else case.run
        return {" + ".join(dict.fromkeys(self._callee(launch).name for launch in launches)): launches}

    def _named(self, name: str, user: str) -> Any:
        if name not in self._arguments:
            has = ", ".join(map(str, self._arguments)) if isinstance(self.case.args, Mapping) else "no names"
            raise LaunchError(f"{user} needs {name!r}, and the case's args have {has}.")
        return self._arguments[name]

    def _made(self, value: Any) -> Any:
        return value.make(self._named(value.name, "A tensor map or texture")) if isinstance(value, Named) else value

    def _values(self, launch: Launch | Call, kernel: Kernel | HostFunction) -> list[Any]:
        def real(value: Any) -> Any:
            return self._named(value, kernel.name) if isinstance(value, str) else self._made(value)

        if launch.args is not None and not isinstance(launch.args, Mapping):
            return [real(value) for value in launch.args]
        if launch.args is None and not isinstance(self.case.args, Mapping):
            return list(self._arguments.values())
        names, own = kernel.parameter_names, launch.args or {}
        if unknown := own.keys() - set(names):
            raise LaunchError(f"{kernel.name} has no parameter {unknown.pop()!r}. It has {', '.join(names)}.")
        for _ in kernel.signature.defaults if isinstance(kernel, HostFunction) else ():
            names = names if names[-1] in own or names[-1] in self._arguments else names[:-1]
        return [real(own.get(name, name)) for name in names]

    def _names(self) -> dict[str | int, str | int]:
        """Each name or position by which the case can speak of an argument, and that argument's key."""
        names: dict[str | int, str | int] = {key: key for key in self._arguments}
        names |= enumerate(self._arguments)
        if not isinstance(self.case.args, Mapping):
            for launches in self.launches.values():
                for launch in (launch for launch in launches if launch.args is None):
                    parameters = self._callee(launch).parameter_names[: len(self._arguments)]
                    names = {name: position for position, name in enumerate(parameters)} | names
        return names

    def _written(self) -> list[str | int]:
        """The arguments that are a `wb.out`, or that some kernel can write."""
        written = set()
        for launch in self.kernel_launches():
            kernel, _, binding = self._bound(launch)
            written |= {_place(each.view) for each in stored_to(kernel.module.build, kernel.entry, binding)}
        views = {key: view for key, value in self._arguments.items() if (view := view_array(value))}
        if not any(is_output(view.owner) for view in views.values()):  # Inputs are often not declared const.
            given = (each for call in self._calls() for each in self._bound_call(call).binding.references)
            written |= {_place(each.view) for each in given if each.written}
        return [key for key, view in views.items() if is_output(view.owner) or _place(view) in written]

    def referenced(self) -> Any:
        """What the case's `reference` gives; None if it has none."""
        if self.case.reference is not None and self.case not in self._references:
            named = {name: self._arguments[key] for name, key in self._names().items() if isinstance(name, str)}
            self._references[self.case] = call_reference(self.case.reference, named, self.case.arrays)
        return self._references.get(self.case)

    def _from_reference(self) -> Mapping[Any, Any]:
        names = self._names()
        if isinstance(result := self.referenced(), Mapping):
            return result
        returns = {self.function(call).signature.returns for call in self._calls()}
        scalar = isinstance(result, numbers.Number) or not getattr(result, "shape", True)
        returned = returns & {Kind.TENSOR, Kind.OPTIONAL_TENSOR, Kind.TENSORS} or (scalar and Kind.VALUE in returns)
        if returned and not any(map(is_output, self._arguments.values())):
            return {_RESULT: result}
        spelt = {key: name for name, key in names.items() if isinstance(name, str)}
        outputs = [spelt.get(key, key) for key in self._written()]
        if len(outputs) != 1:
            raise LaunchError(
                f"Case: reference gave one result, and the kernels may write {', '.join(map(repr, outputs)) or 'none'}"
                " of the arguments. Return a dict by name."
            )
        return {outputs[0]: result}

    def _expected(self) -> list[_Expected]:
        case, names = self.case, self._names()
        source = "expect" if case.reference is None else "reference"
        references = (case.expect or {}) if case.reference is None else self._from_reference()
        arguments, views = self._arguments, {}
        if _RESULT in references and _RESULT not in names and self._calls():
            references, results = _with_results(references)
            arguments, names = arguments | results, names | {name: name for name in results}
        for key in references:
            if key not in names or (view := view_array(arguments[names[key]])) is None:
                arrays = [repr(name) for name, at in names.items() if view_array(arguments[at])]
                raise LaunchError(f"Case: {source} names {key!r}, and the array arguments are {', '.join(arrays)}.")
            views[key] = view

        def by_output(setting: str) -> dict[str | int, float | None]:
            outputs = {names[key] for key in references}
            if not isinstance(given := getattr(case, setting), Mapping):
                return dict.fromkeys(outputs, given)
            if unknown := [key for key in given if names.get(key) not in outputs]:
                checked = ", ".join(map(repr, references)) or "none"
                raise LaunchError(f"Case: {setting} names {unknown[0]!r}, and the checked outputs are {checked}.")
            return {names[key]: value for key, value in given.items()}

        rtol, atol = by_output("rtol"), by_output("atol")
        return [
            _Expected(source, key, views[key], values, rtol.get(names[key]), atol.get(names[key]))
            for key, values in references.items()
        ]

    def _globals(self, module: Module) -> dict[str, Any]:
        modules = {self.module, *(self.module_for(each) for run in self.launches.values() for each in run)}
        values = self.case.globals or {}
        for name in values:
            if not any(name in other.globals for other in modules):
                known = ", ".join(self.module.globals) or "none"
                raise UnknownNameError(f"Case: globals names {name!r}, and the module's variables are: {known}.")
        return {name: value for name, value in values.items() if name in module.globals}

    def keeps_baselines_here(self, options: Options) -> bool:
        """Compiled functions, operators and Triton's kernels cannot be pickled, and a worker would lack PyTorch's
        settings, such as TF32.
        """
        return self.case.arrays is not None and options.isolate == "auto"

    def _prepared(self, step: Launch | Call, options: Options) -> _Prepared:
        if isinstance(step, Call):
            call = self._bound_call(step, options)
            return _Prepared(self.module_for(step), call.binding, call.step)
        kernel, shape, binding = self._bound(step, options)

        def staged(staging: Staging, program: Program) -> Step:
            return staging.step(program, kernel.entry, shape, binding)

        return _Prepared(kernel.module, binding, staged if shape.blocks else None)

    @explaining_memory("The case")
    def evaluation(self, rival: str, options: Options, *, counts: bool = False, checked: bool = True) -> Evaluation:
        """Checks every argument and shape; nothing has run when this raises. Unless `checked`, nothing is expected."""
        if rival in self.baselines and self.keeps_baselines_here(options):
            options = options.replace({"isolate": "never"}, 'arrays="torch"')
        bound = [self._prepared(each, options) for each in self.launches.get(rival, ())]
        for each in bound:
            if each.binding.raw_pointers:
                raise LaunchError(each.binding.raw_pointers[0])
        if bound and not any(each.step for each in bound) and not self._is_empty:
            # Launching nothing would be a sweep's fastest trial.
            raise LaunchError(
                f"{rival}: the grid is empty, and none of the case's arrays is. To round up, use wb.cdiv(n, block)."
            )

        expected = self._expected() if checked else []
        given = {key: view_array(value) for key, value in self._arguments.items()} if rival in self.baselines else {}
        staging = Staging(
            [
                *((r.view, r.written) for each in bound for r in each.binding.references),
                *((each.view, False) for each in expected),
                *((view, True) for view in given.values() if view),
            ]
        )
        programs = {each.module: each.module.globals.program(self._globals(each.module)) for each in bound}
        steps = tuple(each.step(staging, programs[each.module]) for each in bound if each.step)
        own = self.case.compare if checked else None
        compare = None if own is None else sent("compare", TakesTensors(own) if self.case.arrays else own, options)
        expectations = tuple(each.at(staging.window(each.view), compare) for each in expected)
        baseline = self._baseline(rival, given, staging, options) if rival in self.baselines else None
        job = backend_for(options).prepare(Job(options, staging.buffers(), steps, counts))
        return Evaluation(rival, job, expectations, baseline)

    def _baseline(
        self, name: str, views: Mapping[str | int, ArrayView | None], staging: Staging, options: Options
    ) -> Baseline:
        """A baseline gets the arguments that it names, if it names only arguments; else all, in order.

        A tuple's arguments go by the kernel's names for them only where the function cannot take them all.
        """
        function = self.baselines[name]
        values = {key: staging.window(view) if view else self._arguments[key] for key, view in views.items()}
        travelling = sent(f"The baseline {name!r}", function, options)
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:
            parameters = []
        required = [p.name for p in parameters if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
        too_few = len(parameters) < len(values) and all(p.kind is not p.VAR_POSITIONAL for p in parameters)
        if too_few and required and (names := self._names()).keys() >= set(required):
            values = {name: values[key] for name, key in names.items() if isinstance(name, str)}
        if parameters and all(parameter in values for parameter in required):
            every = parameters[-1].kind is inspect.Parameter.VAR_KEYWORD
            wanted = {parameter.name for parameter in parameters}
            named = {str(key): value for key, value in values.items() if every or key in wanted}
            return Baseline(name, travelling, (), named, self.case.arrays)
        return Baseline(name, travelling, tuple(values.values()), {}, self.case.arrays)


def give_types(target: Target, case: CaseSource, size: Size = None, *, stands_for: Module | None = None) -> None:
    """Builds any generic kernels of the target for the types that the case gives them. Nothing runs."""
    if (module := module_of(target)).typed is not module:
        plan = Plan(target, make_case(case, size, module.knobs), stands_for)
        for launch in plan.kernel_launches():
            with contextlib.suppress(LaunchError):  # One rival's failure, which running the case will show.
                plan.specialised(launch)


def launch_shape(
    target: Target, case: CaseSource, size: Size = None, *, stands_for: Module | None = None
) -> dict[str, tuple[int, int]]:
    """By kernel name, the threads in a block and the dynamic shared bytes of its first launch. Nothing runs."""
    plan = Plan(target, make_case(case, size, module_of(target).knobs), stands_for)
    shapes: dict[str, tuple[int, int]] = {}
    for launch in plan.kernel_launches():
        shape = plan.shape(launch)
        shapes.setdefault(plan.kernel(launch).name, (shape.threads, shape.shared))
    return shapes

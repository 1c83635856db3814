"""A case: arguments, how to launch on them, and what should come out."""

from __future__ import annotations

import importlib.util
import inspect
import math
import numbers
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from workbench.errors import LaunchError
from workbench.measure import limits
from workbench.measure.records import Size
from workbench.runtime import HostFunction, Kernel
from workbench.runtime.interop import Blank, as_dtype
from workbench.runtime.shape import Dims


def out(shape: Dims, dtype: Any) -> Blank:
    """An output or scratch array of a case. It starts poisoned, so an element that is not written fails.

    Raises:
        LaunchError: `shape` is not a length or a tuple of them, or `dtype` is not one of NumPy's or PyTorch's.
    Example:
        >>> wb.out((2, 3), np.float32).shape
        (2, 3)
    """
    try:
        lengths = tuple(map(operator.index, shape if isinstance(shape, Sequence) else (shape,)))
        element = as_dtype(dtype)
    except TypeError as error:
        raise LaunchError(
            f"wb.out({shape!r}, {dtype!r}) needs whole lengths and a NumPy or PyTorch dtype: {error}."
        ) from None
    if any(length < 0 for length in lengths):
        raise LaunchError(f"wb.out: the shape {shape!r} has a negative length.")
    return Blank(lengths, element)


@dataclass(frozen=True, eq=False)
class Launch:
    """One launch in a case's `run`.

    Args:
        kernel: A name in the module under test, or any kernel object.
        grid, block, shared, cluster, cooperative: The launch's shape; `shared` is in dynamic bytes. A Triton kernel
            takes a grid alone, which may be a function of a dict of its arguments and knobs.
        args: A tuple of all the kernel's arguments, or a dict of some by name. A string stands for the case's
            argument of that name. By default the kernel takes the case's.
    Example:
        >>> steps = [wb.Launch("add", 1, 32, args=("x", 1)), wb.Launch("add", 1, 32, args=("x", 2))]
        >>> case = wb.Case({"x": np.zeros(32, np.int32)}, run=steps, expect={"x": 3})
    """

    kernel: str | Kernel
    grid: Dims | Callable[[dict[str, Any]], Dims]
    block: Dims | None = None
    _: KW_ONLY
    args: Sequence[Any] | Mapping[str, Any] | None = None
    shared: int = 0
    cluster: Dims | None = None
    cooperative: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.kernel, str | Kernel):
            raise LaunchError(f"Launch needs a kernel or a kernel's name, not {self.kernel!r}.")
        if self.args is not None and not isinstance(self.args, tuple | list | Mapping):
            raise LaunchError(f"Launch: args must be a tuple or a dict, not a {type(self.args).__name__}.")


@dataclass(frozen=True, eq=False)
class Call:
    """A call of a host function in a case's `run`. It is checked, timed and tuned with all that it launches.

    What it returns is held against the expected outputs that it is not given, or against `expect={"result": ...}`.

    Args:
        function: A name in the module under test, or `m.host[name]` of any module.
        args: As for `wb.Launch`.
    Example:
        >>> case = wb.Case({"x": np.ones(32, np.float32), "n": 32}, run=wb.Call("solve"), expect={"x": 2})
    """

    function: str | HostFunction
    args: Sequence[Any] | Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.function, str | HostFunction):
            raise LaunchError(f"Call needs a host function or its name, not {self.function!r:.80}.")
        if self.args is not None and not isinstance(self.args, tuple | list | Mapping):
            raise LaunchError(f"Call: args must be a tuple or a dict, not a {type(self.args).__name__}.")


@dataclass(frozen=True, eq=False)
class Sampled:
    """In `expect`, for a dense output too large to check whole: the `values` at some flat `positions`."""

    positions: NDArray[np.int64]
    values: NDArray[Any]


Run = Launch | Call | Sequence[Launch | Call]


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """What to run and what to expect. Running a case never changes the arrays given to it.

    Args:
        args: A tuple, or a dict by parameter name.
        grid, block, shared: Launch each kernel of the module with this shape, as rivals. A Triton kernel takes a
            grid alone, which may be a function of a dict of its arguments and knobs.
        run: In their place: a `wb.Launch` or `wb.Call`, a list of them (one timed sequence), or a dict of rivals.
        expect: The values that arguments should end with, by name or position.
        reference: In its place: a function of the arguments that it names, which gives the one output or a dict.
        compare: A function of (got, want) that decides, such as `np.testing.assert_allclose`.
        rtol, atol: A number, or a dict by output. An output passes if `max|got - ref| <= atol + rtol * max|ref|`.
            Without either, each element is judged by its own magnitude.
        baselines: By name, functions of the arguments as CuPy arrays, checked and timed like the kernels.
        arrays: "torch" gives the baselines, `reference` and `compare` tensors.
        globals: Values of the module's variables.
        bytes, flops: The work of one run.
        limits: The most that a rival may use, or its check fails: a kernel's `registers`, `spill_bytes`,
            `stack_bytes` and `shared_bytes`; the run's `bank_conflicts`, `global_requests` and `global_atomics`; and
            the `sectors_per_request` of its worst access. The simulator counts the last four, beside a GPU too.
    Raises:
        LaunchError: The arguments do not go together.
    Example:
        >>> x = np.ones(64, np.float32)
        >>> wb.Case({"x": x, "y": wb.out(64, x.dtype)}, grid=1, block=64, reference=lambda x: 2 * x)
        <Case of x, y>
    """

    args: Sequence[Any] | Mapping[str, Any]
    _: KW_ONLY
    grid: Dims | Callable[[dict[str, Any]], Dims] | None = None
    block: Dims | None = None
    shared: int = 0
    run: Run | Mapping[str, Run] | None = None
    expect: Mapping[Any, Any] | None = None
    reference: Callable[..., Any] | None = None
    compare: Callable[[Any, Any], Any] | None = None
    baselines: Mapping[str, Callable[..., Any]] | None = None
    arrays: Literal["torch"] | None = None
    globals: Mapping[str, Any] | None = None
    bytes: float | None = None
    flops: float | None = None
    rtol: float | Mapping[Any, float] | None = None
    atol: float | Mapping[Any, float] | None = None
    limits: Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise LaunchError(f"Case: {problem}")

    @property
    def checked(self) -> bool:
        """Whether the case says what should come out, by `expect` or by `reference`."""
        return bool(self.expect) or self.reference is not None

    def _problem(self) -> str | None:
        if not isinstance(self.args, tuple | list | Mapping):
            return f"args must be a tuple or a dict, not a {type(self.args).__name__}. For one argument, write (x,)."
        if self.run is None and self.grid is None:
            return "give grid= and block=, or run=. A Triton kernel needs no block=."
        if self.run is not None and (self.grid is not None or self.block is not None or self.shared):
            return "with run=, each Launch has its own grid, block and shared; leave them out of the Case."
        runs = self.run.values() if isinstance(self.run, Mapping) else [] if self.run is None else [self.run]
        if self.run is not None and not ((runs or self.baselines) and all(map(_is_run, runs))):
            return "run must be a Launch or a Call, a list of them, or a dict of rivals that are such."
        for name in ("expect", "baselines", "globals", "limits"):
            if not isinstance(getattr(self, name), Mapping | None):
                return f"{name} must be a dict by name."
        for name, function in (self.baselines or {}).items():
            if not callable(function):
                return f"the baseline {name!r} is not a function."
        amounts = {"bytes": self.bytes, "flops": self.flops}
        for name in ("rtol", "atol"):
            given = getattr(self, name)
            amounts |= {f"{name}[{k!r}]": v for k, v in given.items()} if isinstance(given, Mapping) else {name: given}
        for name, value in amounts.items():
            if value is not None and not (isinstance(value, numbers.Real) and 0 <= float(value) < math.inf):
                return f"{name} must be a finite number of at least 0, not {value!r}."
        return limits.problem_with(self.limits or {}) or self._problem_with_functions()

    def _problem_with_functions(self) -> str | None:
        if self.arrays is not None and not (isinstance(self.arrays, str) and self.arrays == "torch"):
            return f'arrays cannot be {self.arrays!r:.40}. Give "torch" for tensors, or leave it out.'
        if self.arrays and not importlib.util.find_spec("torch"):
            return 'arrays="torch" needs PyTorch. Install it with: pip install torch'
        if self.reference is not None and not callable(self.reference):
            return "reference must be a function of the arguments. Values go in expect=, by name."
        if self.reference is not None and self.expect:
            return "give expect= or reference=, not both."
        if self.compare is None:
            return None
        if not callable(self.compare):
            return "compare must be a function of (got, want), such as np.testing.assert_allclose."
        if not self.checked:
            return "compare needs something to compare with: give expect= or reference=."
        if self.rtol is not None or self.atol is not None:
            return "compare takes the place of rtol and atol. Give them to the function, as with functools.partial."
        return None

    def __repr__(self) -> str:
        names = ", ".join(self.args) if isinstance(self.args, Mapping) else f"{len(self.args)} arguments"
        return f"<Case of {names}>"


def _is_run(run: object) -> bool:
    launches = run if isinstance(run, list | tuple) else [run]
    return bool(launches) and all(isinstance(launch, Launch | Call) for launch in launches)


CaseSource = Case | Callable[..., Case]


def knobs_named(source: CaseSource, knobs: Mapping[str, Any]) -> dict[str, Any]:
    """The knobs that a case function asks for."""
    if isinstance(source, Case):
        return {}
    parameters = _parameters(source)
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return dict(knobs)
    return {parameter.name: knobs[parameter.name] for parameter in parameters if parameter.name in knobs}


def _parameters(source: Callable[..., Case]) -> list[inspect.Parameter]:
    if not callable(source):
        raise LaunchError(f"The case must be a wb.Case or a function that returns one, not {type(source).__name__}.")
    return list(inspect.signature(source).parameters.values())


def make_case(source: CaseSource, size: Size, knobs: Mapping[str, Any]) -> Case:
    """Calls a case function with the size, then the knobs that it names.

    A tuple size is spread over the parameters if the function has that many which are not knobs.
    """
    if isinstance(source, Case):
        if size is not None:
            raise LaunchError("A fixed Case has one size. To vary it, pass a function of the size that returns one.")
        return source
    named, parameters = knobs_named(source, knobs), _parameters(source)
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    free = [p for p in positional if p.name not in knobs]
    required = sum(p.default is p.empty for p in free)
    spread = size if isinstance(size, tuple) and 1 < required <= len(size) <= len(free) else (size,)
    sized = () if size is None else spread
    if taken := next((p.name for p in positional[: len(sized)] if p.name in knobs), None):
        raise LaunchError(
            f"The case function {getattr(source, '__name__', '')}{inspect.signature(source)} would get the size in "
            f"{taken}, which is a knob. Put a parameter for the size before the knobs, or give no size."
        )
    try:
        inspect.signature(source).bind(*sized, **named)
    except TypeError as error:
        given = "no size (give one with sizes or size)" if size is None else f"the size {size!r}"
        raise LaunchError(
            f"The case function {getattr(source, '__name__', '')}{inspect.signature(source)} takes the size, then "
            f"any knobs by name. It got {given} and the knobs {', '.join(knobs) or '(none)'}: {error}."
        ) from None
    case = source(*sized, **named)
    if not isinstance(case, Case):
        raise LaunchError(f"The case function returned {type(case).__name__}, not a wb.Case.")
    return case

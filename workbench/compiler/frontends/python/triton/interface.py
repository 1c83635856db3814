"""How a Triton kernel is called: its parameters, and the values that knobs, configs and heuristics add to a call."""

from __future__ import annotations

import difflib
import functools
import re
import warnings
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.compiler.frontends.frontend import Generic
from workbench.compiler.frontends.python import capture
from workbench.compiler.frontends.python.dialect import Definition, Interface
from workbench.compiler.frontends.python.script import Script
from workbench.compiler.frontends.python.signature import Array, Pointer, Scalar, Signature, parse
from workbench.compiler.frontends.python.triton import arguments
from workbench.compiler.frontends.python.triton.arguments import Constant, Param, Passed, Specialisation
from workbench.compiler.frontends.python.triton.host import Deferred, HostCode, Named, taken_by
from workbench.compiler.frontends.python.triton.spelling import knob_meaning
from workbench.compiler.knobs import Knob, spell
from workbench.compiler.model import Entry, KnobValue, Parameter, Request, Source, Strided
from workbench.errors import LaunchError, OptionError, WorkbenchWarning, describe_value

# The options of a launch that can be knobs, and the others that Triton takes.
TUNABLE = ("num_warps", "num_stages", "num_ctas", "maxnreg")
OPTIONS = (
    *TUNABLE,
    *("enable_fp_fusion", "enable_reflect_ftz", "launch_cooperative_grid", "launch_pdl", "debug", "sanitize_overflow"),
    *("extern_libs", "ir_override", "ptx_options", "ptx_version", "default_dot_input_precision"),
)


@dataclass(frozen=True)
class TritonInterface(Interface):
    """`configs` are those of `triton.autotune` as knobs' values. Their knobs' names begin with `prefix`."""

    params: tuple[Param, ...]
    configs: tuple[Mapping[str, KnobValue], ...]
    host: Deferred = field(compare=False)
    calls: frozenset[str] = frozenset()  # The jitted functions that it names.
    prefix: str = ""

    def knobs(self, declared: Collection[str]) -> dict[str, Knob]:
        brought = {}
        for name in self.configs[0] if self.configs else ():
            values = tuple({spell(each[name]): each[name] for each in self.configs}.values())
            if name not in declared:
                brought[self.prefix + name] = Knob(self.prefix + name, values, values[0])
        return brought

    def generic(self, definition: Definition, request: Request) -> TritonGeneric:
        return TritonGeneric(definition, request)

    def types(self, definition: Definition, request: Request) -> Specialisation | None:
        return request.types.get(definition.name) or self.generic(definition, request).declared()

    def parameters(self, types: Any, entry: Entry) -> tuple[Parameter, ...]:
        return arguments.parameters(types, entry)

    def notes(self, definition: Definition, request: Request) -> list[str]:
        return self.generic(definition, request).notes()


class TritonGeneric(Generic):
    """One kernel under one request's knobs. `supplied` has the values that the knobs and the config give each call."""

    convention = "triton"

    def __init__(self, definition: Definition, request: Request) -> None:
        assert isinstance(definition.interface, TritonInterface)
        self._definition, self._interface, self._request = definition, definition.interface, request
        self.name, self.params = definition.name, self._interface.params
        self.parameters = tuple(each.name for each in self.params)
        self.positional = [each.name for each in self.params if each.kind.startswith("POSITIONAL")]
        self._variadic = next((each.name for each in self.params if each.kind == "VAR_POSITIONAL"), None)
        self.constexprs = tuple(each.name for each in self.params if each.constexpr)
        self._needed, self._accepted = frozenset(self.parameters), frozenset((*self.parameters, *OPTIONS))
        self.knob_names = (*self.constexprs, *TUNABLE)
        self._configured = tuple(self._interface.configs[0] if self._interface.configs else ())
        self.knobbed = self._knobs_taken(request.knobs)
        self._pruned: dict[Hashable, tuple[bool, Sequence[Any]]] = {}

    @functools.cached_property
    def host(self) -> HostCode:
        return self._interface.host.value

    @property
    def original(self) -> Any:
        return self._interface.host.original

    def _knobs_taken(self, knobs: Collection[str]) -> dict[str, str]:
        """By constexpr or option, the knob that gives it."""
        prefix = self._interface.prefix
        spellings = {name: (prefix + name, name) for name in (*self.knob_names, *self._configured)}
        found = {name: next((each for each in both if each in knobs), "") for name, both in spellings.items()}
        return {name: knob for name, knob in found.items() if knob}

    @property
    def points(self) -> list[dict[str, KnobValue]]:  # type: ignore[override]
        taken = self.knobbed
        return [{taken[name]: each[name] for name in each if name in taken} for each in self._interface.configs]

    # What the knobs give.

    @functools.cached_property
    def config(self) -> Any:
        """The `Config` that the knobs stand at, if any."""
        knobs = self._request.knobs
        matching = (all(spell(knobs[name]) == spell(v) for name, v in point.items()) for point in self.points)
        return next((each for each, matches in zip(self.host.configs, matching, strict=True) if matches), None)

    @functools.cached_property
    def supplied(self) -> Named:
        fixed = (self.config or self.host.configs[0]).all_kwargs() if self.host.configs else {}
        values = fixed | {name: self._value(name, self._request.knobs[knob]) for name, knob in self.knobbed.items()}
        return {name: value for name, value in values.items() if value is not ...}

    def _value(self, name: str, given: KnobValue) -> Any:
        """What a knob's value means to Triton; `...` where a config leaves it to the default."""
        for config, spelt in zip(self.host.configs, self._interface.configs, strict=True):
            if name in spelt and spell(spelt[name]) == spell(given):
                return config.all_kwargs().get(name, ...)
        return knob_meaning(given, self._request.script) if isinstance(given, str) else given

    # A call.

    def bound(self, given: Sequence[Any], keywords: Mapping[str, Any]) -> Named:
        """The call's own values by name. Raises `LaunchError`."""
        named = dict(zip(self.positional, given, strict=False))
        if self._variadic:
            named[self._variadic] = tuple(given[len(named) :])
        elif len(given) > len(named):
            raise LaunchError(
                f"{self.name}({', '.join(self.parameters)}) takes {len(named)} arguments, and got {len(given)}."
            )
        self._require_known(keywords)
        if keywords and (twice := named.keys() & keywords.keys()):
            raise LaunchError(f"{self.name}: {min(twice)} is given twice, by position and by keyword.")
        named.update(keywords)
        return named

    def _require_known(self, names: Collection[str], source: str = "") -> None:
        if not self._accepted.issuperset(names):
            name = next(name for name in names if name not in self._accepted)
            near = difflib.get_close_matches(name, [*self.parameters, *OPTIONS], n=1)
            known = f"Did you mean {near[0]}?" if near else f"It has {', '.join((*self.parameters, *TUNABLE))}."
            raise LaunchError(f"{self.name} has no parameter or option {name}{source}. {known}")

    def complete(self, given: Named, *, chosen: Collection[str] = (), hooks: bool = True) -> Named:
        """Every parameter's value, and the options. The call's own come before the knobs', and those before defaults.

        A config that the kernel prunes gives way to the first that it keeps, unless its knobs are among those `chosen`.
        """
        host, config = self.host, self.config
        named = {**host.defaults, **self.supplied, **given}
        try:
            if host.before:
                self._apply(host.before, named)
            if host.prune and config and not (pruned := self._prune(named))[0]:
                config = self._instead(pruned[1], chosen)
                own = {name: value for name, value in named.items() if name not in self._configured}
                named = {**host.defaults, **own, **config.all_kwargs(), **given}
            if hooks and host.configs and (hook := (config or host.configs[0]).pre_hook):
                hook(named)
            self._apply(host.after, named)
        except KeyError:  # A heuristic may have read a value that the call lacks.
            self._require(named | dict((*host.before, *host.after)))
            raise
        if not named.keys() >= self._needed:
            self._require(named)
        return named

    def _apply(self, heuristics: Sequence[tuple[str, Callable[[Named], Any]]], named: Named) -> None:
        for name, heuristic in heuristics:
            if name not in self.knobbed:
                named[name] = heuristic(named)

    def _prune(self, named: Named) -> tuple[bool, Sequence[Any]]:
        """Whether the knobs' config is kept, and all that are. As in Triton, it is asked once for each key."""
        host = self.host
        assert host.prune is not None
        key = (*map(named.get, host.key), *[getattr(each, "dtype", None) for each in named.values()])
        if key not in self._pruned:
            own = {name: value for name, value in named.items() if name not in self._configured}
            try:
                kept = list(host.prune(list(host.configs), own, **taken_by(host.prune, own)))
            except Exception as error:  # Most often it asks about a GPU that is not there.
                message = f"{self.name}: early_config_prune raised {type(error).__name__}, so no config is pruned."
                warnings.warn(f"{message} {error}", WorkbenchWarning, stacklevel=2)
                kept = list(host.configs)
            self._pruned[key] = self.config in kept, kept
        return self._pruned[key]

    def _instead(self, kept: Sequence[Any], chosen: Collection[str]) -> Any:
        if not kept or any(name in chosen for name in self.points[0]):
            raise LaunchError(
                f"{self.name}: early_config_prune rules out this config for these arguments, and keeps {len(kept)}."
            )
        return kept[0]

    def _require(self, named: Named) -> None:
        if missing := [name for name in self.parameters if name not in named]:
            if not (constexprs := [name for name in missing if name in self.constexprs]) or missing != constexprs:
                hint = " To take the knob, it must be a tl.constexpr." * (missing[0] in self._request.knobs)
                raise LaunchError(f"{self.name}({', '.join(self.parameters)}): {missing[0]} is missing.{hint}")
            near = difflib.get_close_matches(name := missing[0], self._request.knobs, n=1)
            raise LaunchError(
                f"{self.name}: the constexpr {name} has no value. Pass {name}=... in the launch or in the case's "
                f"args, or make it a knob.{f' There is a knob {near[0]}.' if near else ''}"
            )

    # The build.

    @functools.cached_property
    def _signatures(self) -> list[tuple[Param, ...]]:
        """The parameters as each `sig` types them."""
        return [self._typed(parse(each, self._request.knobs)) for each in self._definition.signatures]

    def _typed(self, signature: Signature) -> tuple[Param, ...]:
        types = {}
        for name, given in zip(self._definition.parameters, signature.parameters, strict=True):
            if not isinstance(given, Array | Pointer | Scalar) or given.dtype.name not in arguments.TYPES:
                raise OptionError(f"sig: {name} cannot be {given} in a Triton kernel. Give a number or a pointer.")
            types[name] = "*" * (not isinstance(given, Scalar)) + arguments.TYPES[given.dtype.name]
        return tuple(replace(each, type=types.get(each.name, each.type)) for each in self.params)

    def _capture(self, value: Any) -> Script:
        function = _function(self.original)
        return capture.capture({}, {}, {"value": value}, {}, function.__code__.co_filename if function else "")[0]

    def specialise(self, named: Named) -> Specialisation:
        """`named` is complete, with its arrays as `arguments.classify` takes them. Raises `LaunchError`."""
        self._require_known(self._configured, ", which a config sets")
        self._require_known(dict((*self.host.before, *self.host.after)), ", which a heuristic sets")
        found = self._classified(self.params, named)
        if declared := [self._classified(params, named) for params in self._signatures]:
            # With none that fits, the first will refuse an array by name.
            found = next((each for each in declared if _pointers(each) == _pointers(found)), declared[0])
        options = tuple((name, self._option(name, named[name])) for name in OPTIONS if named.get(name) is not None)
        return Specialisation(found, options, {name: _sample(value) for name, value in named.items()})

    def _classified(self, params: Sequence[Param], named: Named) -> tuple[tuple[str, arguments.Argument], ...]:
        found = []
        for number, param in enumerate(params, 1):
            try:
                found.append((param.name, arguments.classify(param, named[param.name], self._capture)))
            except LaunchError as error:
                raise LaunchError(f"{self.name}, argument {number} ({param.name}): {error}") from None
        return tuple(found)

    def _option(self, name: str, value: Any) -> Any:
        if name not in TUNABLE:
            return tuple(sorted(value.items())) if isinstance(value, Mapping) else value
        whole = int(value) if hasattr(value, "__index__") and not isinstance(value, bool) else -1
        allowed, valid = {
            "num_warps": ("a power of two from 1 to 32", whole in (1, 2, 4, 8, 16, 32)),
            "num_ctas": ("a power of two from 1 to 16", whole in (1, 2, 4, 8, 16)),
            "num_stages": ("a whole number from 0 to 64", 0 <= whole <= 64),
            "maxnreg": ("a whole number from 1 to 256", 1 <= whole <= 256),
        }[name]
        if not valid:
            raise LaunchError(f"{self.name}: {name} must be {allowed}, not {describe_value(value)}.")
        return whole

    def types_for(self, arguments: Sequence[Any], bind: Callable[[Sequence[Parameter]], object]) -> Specialisation:
        return self.specialise(self.complete(self.bound(arguments, {}), hooks=False))

    def declared(self) -> Specialisation | None:
        """What `sig` and the knobs build before any call: pointers count as aligned, and numbers as any."""
        named = {**self.host.defaults, **self.supplied}
        if not self._signatures or not named.keys() >= set(self.constexprs):
            return None
        named |= {p.name: Passed(p.type, p.type[0] == "*") for p in self._signatures[0] if not p.constexpr}
        try:
            return self.specialise(named)
        except LaunchError as error:
            raise OptionError(str(error)) from None

    def moved(self, types: Any) -> Specialisation:
        named = {**types.sample, **self.supplied}
        changed = dict(self.supplied)
        for name, heuristic in (*self.host.before, *self.host.after):
            try:
                named[name] = changed[name] = named[name] if name in self.knobbed else heuristic(named)
            except Exception:  # It needs more than the sample has. Its value stands until the next call.
                continue
        dropped = self.knobbed.keys() - self.supplied.keys()
        changed |= {name: self.host.defaults[name] for name in dropped & self.host.defaults.keys()}
        try:
            params = [each for each in self.params if each.name in changed]
            found = dict(types.arguments) | dict(self._classified(params, changed))
            options = {name: value for name, value in types.options if name not in dropped}
            options |= {name: self._option(name, changed[name]) for name in OPTIONS if changed.get(name) is not None}
        except LaunchError as error:
            raise OptionError(str(error)) from None
        ordered = tuple((name, options[name]) for name in OPTIONS if name in options)
        return Specialisation(tuple(found.items()), ordered, {name: _sample(value) for name, value in named.items()})

    def notes(self) -> list[str]:
        notes = []
        if (count := len(self._interface.configs)) > 1:
            notes.append(
                f"The {count} configs of {self.name} are the points that Tune tries. A launch takes the knobs' "
                "values, and searches nothing."
            )
        text = self._request.source.text
        for name in sorted(self._request.knobs.keys() - self.knobbed.values()):
            near = difflib.get_close_matches(name, self.knob_names, n=1, cutoff=0.8)
            if near and not re.search(rf"\b{name}\b", text) and name in self._request.script.knobs:
                notes.append(f"The knob {name} moves nothing in {self.name}. Did you mean {near[0]}?")
        if types := self._request.types.get(self.name):
            used = {**dict(types.options), **{n: e.value for n, e in types.arguments if isinstance(e, Constant)}}
            notes += [
                f"{self.name} is built with {name}={used[name]} from its last launch, in place of the knob's {value}."
                for name, value in self.supplied.items()
                if name in self.knobbed and isinstance(value, int | float) and used.get(name, value) != value
            ]
        return notes

    def alone(self, request: Request) -> tuple[Source, Any]:
        return request.source, replace(request.script, definitions=(self._definition,))


def _pointers(found: Sequence[tuple[str, arguments.Argument]]) -> list[str]:
    return [each.type.replace("*k", "*") for _, each in found if isinstance(each, Passed) and each.type[0] == "*"]


def _function(wrapped: Any) -> Any:
    while hasattr(wrapped, "fn"):
        wrapped = wrapped.fn
    return wrapped


def _sample(value: Any) -> Any:
    if isinstance(value, Strided):
        return Strided(value.shape, value.strides, value.dtype)
    return value if arguments.is_plain(value) else ...

"""The Python front end. A request is checked, each kernel that has types is compiled, and they are linked."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import FunctionType
from typing import Any

from workbench.compiler import cache, pool, report
from workbench.compiler.cpp import unit
from workbench.compiler.frontends.frontend import FrontEnd, Generic
from workbench.compiler.frontends.python import decorators, links, parts, requests, restore
from workbench.compiler.frontends.python.dialect import Compiled, Definition, dialects
from workbench.compiler.frontends.python.script import Script, signature_of, waiting
from workbench.compiler.frontends.python.signature import Signature, parse
from workbench.compiler.knobs import Knob
from workbench.compiler.link import linkables, linker
from workbench.compiler.model import Build, Code, Entry, KnobValue, Output, Parameter, Request, Source, Timings
from workbench.compiler.product import Product, make_build
from workbench.compiler.toolchain import cached, dependencies, toolkit
from workbench.errors import CompileError, LaunchError, OptionError, UnsupportedError, WorkbenchWarning, wrong_count
from workbench.options import Options

# These options act only in the link, so changing them recompiles no Python.
_AT_THE_LINK: dict[str, Any] = {"cuda_jit_opt_level": -1, "lto": False, "gpu_max_reg": 0}


class Python(FrontEnd):
    language, syntax = "python", "python"

    def read(self, given: Any, knobs: Mapping[str, Knob]) -> tuple[Source, Script] | None:
        jitted = decorators.from_plain(given) if isinstance(given, FunctionType) else decorators.as_jitted(given)
        return requests.read_function(jitted, knobs) if jitted else None

    def knobs(self, script: Script) -> dict[str, Knob]:
        return script.brought()

    def declare(self, request: Request, sig: Any) -> Request:
        if not request.script.kernels:
            name = request.script.definitions[0].name
            if request.script.definitions[0].dialect.standalone:
                raise OptionError(f"{name} returns a value, so it cannot be launched. Call it from a kernel.")
            raise OptionError(
                f"{name} is a device function, which cannot be launched. Call it from a kernel, or build it to be "
                f"linked with wb.compile_all({name}, sig=..., device=True)."
            )
        warn_of_options(request := requests.with_signatures(request, sig))
        return request

    def build(self, request: Request) -> Build:
        """A kernel that has no types yet is checked, and has no entry."""
        script, options = request.script, request.options
        toolkit.check_arch(options)
        notes = [*script.notes, *_check(request), *_unhonoured(request)]
        untyped = waiting(request)
        notes += [note for each in script.kernels if each.interface for note in each.interface.notes(each, request)]
        notes += untyped.values()
        if not script.kernels:
            notes.append("This source has no @triton.jit, @cuda.jit or @jit.rawkernel() kernel, so none is shown.")
        typed = [each for each in script.kernels if signature_of(request, each) is not None]
        if linked := [each for each in typed if not each.dialect.standalone]:
            built = self._link(request, linked)
        else:
            key = cache.digest("waiting", script.digest, dict(request.knobs), options.build_values())
            tools = ", ".join(dict.fromkeys(each.dialect.package.title for each in script.definitions))
            built = Build(request, key, tools or "Python", "", b"", (), Timings())
        built = parts.joined(built, {each.name: parts.assemble(request, each) for each in typed if each not in linked})
        return replace(built, notes=tuple(dict.fromkeys([*notes, *built.notes])), waiting=untyped)

    def _link(self, request: Request, typed: Sequence[Definition]) -> Build:
        script, options = request.script, request.options
        output = linker.output_for(options, (*request.link, *script.links))
        codes, steps, made = _codes(request, typed, output)
        shims = any(links.is_shim(link) for each in made.values() for link in each.links)
        if shims and output == "ptx" and not options.debug:
            # Numba does each float16 operation in a C++ function, and counts on LTO to inline them.
            first, (codes, steps, made) = steps, _codes(request, typed, "ltoir")
            steps += [replace(step, log="") for step in first]
        key, linked = linker.link_codes(replace(request, script=None, types={}), codes)
        built = make_build(request, key, steps, linked)
        built = replace(
            built,
            compiler=", ".join(dict.fromkeys(step.tool for step in steps[: len(typed)])),
            entries=_entries(linked.entries, typed, made),
            stages={name: each.stages for name, each in made.items()},
            types={each.name: signature_of(request, each) for each in typed},
        )
        report.announce(built, [*steps, linked])
        return built

    def compile_all(self, request: Request, output: Output, sig: Any, device: bool, abi: str | None) -> list[Code]:
        warn_of_options(request := requests.for_linking(request, sig, device, abi))
        toolkit.check_arch(request.options)
        _check(request)
        (definition,) = request.script.definitions
        if definition.dialect.standalone:
            name = definition.dialect.package.name
            raise UnsupportedError(f"{name} makes a whole cubin, which cannot be linked. Use wb.compile.")
        if signature_of(request, definition) is None:
            example = ", ".join(["float32[::1]", *["int32"] * len(definition.parameters)][: len(definition.parameters)])
            raise CompileError(f"compile_all needs the types of {definition.name}, as in sig='{example}'.")
        codes, steps, _ = _codes(request, [definition], output)
        report.announce_codes(request.options, codes, steps)
        return codes

    def generics(self, request: Request) -> list[Generic]:
        return [
            each.interface.generic(each, request) if each.interface else PythonKernel(each, request.knobs)
            for each in request.script.kernels
        ]

    def parameters(self, request: Request, entry: Entry) -> tuple[Parameter, ...] | None:
        script: Script = request.script
        for definition in script.kernels:
            if definition.interface and definition.name == entry.name:
                return definition.interface.parameters(signature_of(request, definition), entry)
            if definition.symbol == entry.symbol and (signature := signature_of(request, definition)):
                return definition.typed(signature)
        return None


PYTHON = Python()


class PythonKernel(Generic):
    """Chooses the types that a kernel is built for, from its arguments and any declared signatures."""

    def __init__(self, definition: Definition, knobs: Mapping[str, KnobValue]) -> None:
        self.name, self.parameters = definition.name, definition.parameters
        self.called_with_shape, self.convention = definition.dialect.called_with_shape, definition.dialect.convention
        self._definition, self._abi = definition, definition.dialect.abi
        self._declared = [parse(each, knobs) for each in definition.signatures]

    def types_for(self, arguments: Sequence[Any], bind: Callable[[Sequence[Parameter]], object]) -> Signature:
        """Declared types are binding: the signature that the arguments have, else the first that takes them."""
        if len(self._declared) == 1:
            return self._abi.widened(self._declared[0], arguments)
        exact = self._signature(arguments)
        if not self._declared or exact in self._declared:
            return exact
        refusals = []
        for signature in self._declared:
            try:
                bind(self._definition.typed(signature))
                return self._abi.widened(signature, arguments)
            except LaunchError as error:
                refusals.append(str(error))
        raise LaunchError("\n".join([f"No signature of {self.name} takes ({exact}).", *refusals]))

    def _signature(self, arguments: Sequence[Any]) -> Signature:
        if len(arguments) != len(self.parameters):
            raise wrong_count(self.name, self.parameters, len(arguments))
        types = []
        for number, (name, value) in enumerate(zip(self.parameters, arguments, strict=True), 1):
            try:
                types.append(self._abi.type_of(name, value, self._definition.narrow))
            except LaunchError as error:
                raise LaunchError(f"{self.name}, argument {number} ({name}): {error}") from None
        return Signature(tuple(types))

    def alone(self, request: Request) -> tuple[Source, Any]:
        learnt = request.types.get(self.name)
        signatures = self._definition.signatures or ((learnt.narrow(),) if learnt else ())
        definitions, links = (replace(self._definition, signatures=signatures),), (*request.script.links, *request.link)
        return request.source, replace(request.script, definitions=definitions, links=links)


def warm_up(options: Options, text: str) -> None:
    """Has a worker import the compiler that a cell seems to use, and waits for it."""
    *others, last = dialects()
    marks = {each: each.decorator[0 if each.standalone else 1] for each in others}  # `jit` could be anyone's.
    dialect = next((each for each, mark in marks.items() if re.search(rf"\b{mark}\b", text)), last)
    dialect.package.require()
    pool.call(options, dialect.load)


def _check(request: Request) -> list[str]:
    script, options = request.script, request.options
    if not options.check_undefined or all(each.dialect.standalone for each in script.definitions):
        return []
    key = cache.digest("assignments", script.digest, [each.name for each in script.definitions], dict(request.knobs))
    return cache.remember(options, key, list, lambda: pool.call(options, restore.check_assignments, request.bare()))


def _compile(request: Request, definition: Definition, signature: Signature, lto: bool) -> Compiled:
    options, dialect = request.options, definition.dialect
    dialect.package.require()
    # The key of an empty C++ source covers the toolkit, and the headers that flags bring in.
    blank = replace(request.for_linked(Source("")), options=replace(options, **_AT_THE_LINK))
    key = cache.digest(
        "python",
        request.script.digest,
        repr((replace(definition, signatures=()), signature, lto, request.forceinline)),
        [dict(request.knobs), options.gpu_max_reg > 0, options.include_dirs],  # A cap overrides a decorator's.
        [dialect.package.identity, cached.key_of(unit.prepare(blank), "ptx")],
    )
    compiled = cache.load(options, key, Compiled)
    if compiled is None or not dependencies.unchanged(*compiled.products):
        compiled = pool.call(options, dialect.compile, request.bare(), definition, signature, lto)
        cache.store(options, key, compiled)
    return compiled


def _codes(
    request: Request, definitions: Sequence[Definition], output: Output
) -> tuple[list[Code], list[Product], dict[str, Compiled]]:
    """The definitions' own code and then that of what they link with; the steps taken; and each one's result."""
    made: dict[str, Compiled] = {}
    own = []
    for definition in definitions:
        signature = signature_of(request, definition)
        assert signature is not None
        made[definition.name] = compiled = _compile(request, definition, signature, output == "ltoir")
        own += [Code(output, each.binary or each.ptx, definition.name, request.bare()) for each in compiled.products]
    asked = links.resolve((link for each in made.values() for link in each.links), request.files)
    items = linkables.read_linkables([*own, *request.link, *request.script.links, *asked])
    codes, steps = linker.compile_codes(replace(request, link=items, compiled=True), output)
    return codes, [*(each.products[0] for each in made.values()), *steps], made


def _entries(linked: Sequence[Entry], typed: Sequence[Definition], made: dict[str, Compiled]) -> tuple[Entry, ...]:
    """The script's in its own order, then any of the linked files'."""
    rest = {entry.symbol: entry for entry in linked}
    own = [
        replace(
            rest.pop(each.symbol),
            name=each.name,
            cooperative=made[each.name].cooperative,
            spellings=each.dialect.spellings,
        )
        for each in typed
    ]
    return (*own, *rest.values())


def _unhonoured(request: Request) -> list[str]:
    used = dict.fromkeys(each.dialect for each in request.script.definitions)
    return [note for dialect in used for note in dialect.unhonoured(request)]


def warn_of_options(request: Request) -> None:
    """Warns of the options that a compiler ignores, for callers that have no panel to show notes in."""
    for note in _unhonoured(request):
        warnings.warn(note, WorkbenchWarning, stacklevel=4)

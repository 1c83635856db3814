"""What a recording is of: a source, a case and its sizes, and at each point the settings.

A recording is made on one machine and read on another, so nothing here may depend on a path, on bytecode, on a
library's version or on the last bits of a float. Stored recordings hold these digests: a change here drops them.
"""

from __future__ import annotations

import ast
import dataclasses
import enum
import functools
import os
import pickle
import re
import sys
import zlib
from collections.abc import Iterator, Mapping, MappingView, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from workbench.compiler.frontends.python import decorators, syntax
from workbench.compiler.frontends.python.capture import current_lines, home_of, is_installed
from workbench.compiler.frontends.python.script import Script
from workbench.compiler.knobs import spell
from workbench.compiler.model import Code, Source
from workbench.measure import Call, Case, Launch
from workbench.measure.records import Size
from workbench.measure.tuning.fingerprint import Fingerprints, digest, names_file, values_read
from workbench.options import OPTIONS, Options, at_launch
from workbench.panels import controls
from workbench.runtime import ArrayView, HostFunction, Kernel, Module
from workbench.runtime.backends import untargeted

Settings = dict[str, str]

# The headers that these find are in the source's digests.
_PATHS = ("include_dirs", "nvcc_path")
_SLOWING = ("check_out_of_bound", "cuda_stack_limit")
_DEVICE = re.compile(r"cpu|cuda(:\d+)?")  # A notebook picks one by whether there is a GPU.
_MOST_SAMPLED = 1 << 22
_TOLERANCE = 1e-5

_CHANGES = {
    "source": "the source has been edited",
    "includes": "a header or linked file has changed",
    "macros": "the macros or template arguments have changed",
    "values": "a variable or function that the kernel reads has changed",
    "types": "the kernel has other types",
    "sizes": "the sizes have changed",
    "case": "the case, or something that it reads, has changed",
    "data": "the data has changed. If nobody changed it, seed what is random, and make outputs with wb.out",
}


@dataclass(frozen=True)
class Identity:
    """`parts` are digests. Arrays of floats count by their `moments`: a mean magnitude and a weighted mean of each.

    `unreadable` names a value that has no digest, and so matches nothing.
    """

    parts: dict[str, str]
    moments: tuple[tuple[float, ...], ...] = ()
    unreadable: str = field(default="", compare=False)

    def change_from(self, recorded: Identity) -> str:
        """The first way in which it differs, as a clause; or nothing."""
        names = [name for name in {**self.parts, **recorded.parts} if self.parts.get(name) != recorded.parts.get(name)]
        if len(self.moments) != len(recorded.moments) or not all(map(_close, self.moments, recorded.moments)):
            names.append("data")
        return _CHANGES.get(names[0], "it was made by another version") if names else ""


def _close(ours: Sequence[float], theirs: Sequence[float]) -> bool:
    return len(ours) == len(theirs) and np.allclose(ours, theirs, rtol=0, atol=_TOLERANCE * ours[0])


def changes_speed(option: str) -> bool:
    return (OPTIONS[option].builds or option in _SLOWING) and option not in _PATHS


def option_settings(options: Options) -> Settings:
    """Those that can change a speed, and are not at their default. A target that nobody chose is none."""
    options = untargeted(at_launch(options))
    changed = (name for name, row in OPTIONS.items() if changes_speed(name) and getattr(options, name) != row.default)
    return {name: controls.option_text(name, getattr(options, name)) for name in changed}


def settings_of(module: Module) -> Settings:
    return {name: spell(value) for name, value in module.knobs.items()} | option_settings(module.options)


def _lines(text: str) -> list[str]:
    """Editors differ in how they end lines and cells."""
    return [line.rstrip() for line in text.rstrip().splitlines()]


def _file(path: str) -> tuple[Any, ...]:
    with open(path, "rb") as file:
        return os.path.basename(path), os.path.getsize(path), zlib.crc32(file.read(_MOST_SAMPLED))


def _definitions(code: CodeType) -> list[syntax.Function]:
    return syntax.definitions_at(code, "".join(current_lines(code.co_filename)))


def _is_written(name: str, member: Any) -> bool:
    """Whether a class's member is the user's, and not one that Python, a dataclass or an enum has added."""
    if not (name.startswith("_") and name.endswith("_")):
        return not type(member).__name__.endswith(("_descriptor", "_tuplegetter"))
    return (
        isinstance(member, FunctionType) and not is_installed(home_of(member)) and bool(_definitions(member.__code__))
    )


def _tree(node: Any) -> Any:
    """Without what differs between Pythons, which add fields that are empty, nor docstrings."""
    if isinstance(node, list):
        kept = (each for each in node if not (isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant)))
        return [_tree(each) for each in kept if not (isinstance(each, ast.Constant) and each.value == "")]
    if isinstance(node, ast.Constant):
        return _file(node.value) if isinstance(node.value, str) and names_file(node.value) else repr(node.value)
    if not isinstance(node, ast.AST):
        return node
    fields = sorted((name, _tree(value)) for name, value in ast.iter_fields(node) if value not in (None, []))
    return type(node).__name__, fields


class _Portable(Fingerprints):
    """With `by_text`, the functions are a script's, whose files are digested whole.

    The panel's `own` module stands for whichever build its widgets describe.
    """

    def __init__(self, moments: list[tuple[float, ...]], *, own: Module | None = None, by_text: bool = False) -> None:
        super().__init__()
        self._moments, self._own, self._by_text = moments, own, by_text
        self._names: dict[int, str] = {}
        self.unreadable = ""

    def _unreadable(self, value: Any) -> str:
        kind = "which calls eval, exec or globals" if isinstance(value, FunctionType) else f"a {type(value).__name__}"
        name = self._names.get(id(value)) or getattr(value, "__name__", "something")
        self.unreadable = self.unreadable or f"{name}, {kind}"
        return super()._unreadable(value)

    def _atom(self, value: Any) -> tuple[Any, ...]:
        if isinstance(value, str) and names_file(value):
            return _file(value)
        if isinstance(value, str) and value.startswith(os.getcwd()) and Path(value).is_relative_to(Path.cwd()):
            return (os.path.relpath(value),)
        if isinstance(value, str) and _DEVICE.fullmatch(value):
            return ("device",)
        return (f"{value:.12g}" if isinstance(value, float | complex) else repr(value),)

    def _release(self, module: str) -> Any:
        return module.partition(".")[0]

    def _contents(self, value: Any) -> Any:
        if type(value) in (tuple, list):
            return self._all(*value)
        if isinstance(value, CodeType):
            if self._by_text:
                return value.co_name
            return _tree(found) if (found := _definitions(value)) else super()._contents(value)
        if isinstance(value, type) and not is_installed(sys.modules.get(value.__module__)):
            return self._class(value)
        return super()._contents(value)

    def _class(self, kind: type) -> Any:
        members = {name: member for name, member in vars(kind).items() if _is_written(name, member)}
        members.pop("_abc_impl", None)
        if issubclass(kind, enum.Enum):
            members |= {name: member.value for name, member in kind.__members__.items()}
        if dataclasses.is_dataclass(kind):
            members["fields"] = [(each.name, each.default, each.default_factory) for each in dataclasses.fields(kind)]
        return self._all(kind.__name__, kind.__bases__, sorted(members.items()))

    def _torch(self, torch: Any, value: Any) -> Any:
        """None for any other object. An operator that is reached through `torch.ops` counts by its name."""
        if isinstance(value, torch.nn.Module):
            # The attributes of PyTorch's own modules differ between its versions.
            own = {name: each for name, each in vars(value).items() if not name.startswith("_")}
            settings = value.extra_repr() if is_installed(sys.modules.get(type(value).__module__)) else own
            tensors = [*value.named_parameters(recurse=False), *value.named_buffers(recurse=False)]
            tensors = [(name, each.detach()) for name, each in tensors]
            return self._all(type(value), value.training, settings, tensors, [*value.named_children()])
        if isinstance(value, torch.library.CustomOpDef):
            return self._all(value._init_fn, value._backward_fn)
        return str(value) if isinstance(value, torch._ops.OpOverloadPacket | torch._ops.OpOverload) else None

    def _function(self, function: FunctionType) -> Any:
        if (home := home_of(function)) and is_installed(home):
            return function.__name__, self._release(home.__name__), self.of(getattr(function, "__wrapped__", None))
        outer = sorted(values_read(function).items())
        self._names |= {id(value): name for name, value in outer}
        return self._all(function.__code__, function.__defaults__, function.__kwdefaults__, outer)

    def _instance(self, value: Any) -> Any:
        if isinstance(value, Kernel | HostFunction):
            return value.name, self.of(value.module)
        if value is self._own:
            return None
        if isinstance(value, Module):
            return _source_parts(value, self._moments), sorted(settings_of(value).items())
        if isinstance(value, Case | Launch | Call):  # A later release may have more fields.
            given = ((each.name, getattr(value, each.name), each.default) for each in dataclasses.fields(value))
            return sorted((name, self.of(item)) for name, item, default in given if item is not default)
        if jitted := decorators.as_jitted(value):
            return self.of(jitted.function)
        if isinstance(value, np.generic):
            return self.of(value.item())
        if isinstance(value, np.dtype):
            return str(value)
        if type(value).__module__ == "torch" and type(value).__name__ in ("device", "Generator"):
            return None
        if (torch := sys.modules.get("torch")) and (found := self._torch(torch, value)):
            return found
        if isinstance(value, enum.Enum):
            return self._all(type(value), value.name)
        if isinstance(value, np.lib.npyio.NpzFile | MappingView):
            return self.of(dict(value) if isinstance(value, Mapping) else [*value])  # type: ignore[misc]
        return super()._instance(value)

    def _array(self, view: ArrayView, flat: Any) -> Any:
        elements = None if flat is None else self._elements(flat)
        return view.shape, str(view.dtype), elements, *([] if view.contiguous else [view.strides])

    def _elements(self, flat: Any) -> int | None:
        if flat.dtype.kind in "biuSU" or flat.dtype.names or not flat.size:
            return zlib.crc32(flat.view(np.uint8).data)
        sample = flat[:: flat.size // _MOST_SAMPLED | 1]
        reals = np.concatenate([sample.real, sample.imag]) if flat.dtype.kind == "c" else sample
        values = reals.astype(np.float64)
        # A mask's infinities, or its huge stand-ins for them, would hide every other element from the means.
        extreme = ~(np.abs(values) < 1e30)
        places = zlib.crc32(np.flatnonzero(extreme).data) if extreme.any() else None
        values[extreme] = 0
        self._moments.append((float(np.abs(values).mean()), float((values * _weights(values.size)).mean())))
        return places


@functools.lru_cache(maxsize=2)
def _weights(count: int) -> Any:
    return np.cos(np.arange(count))


def _linked(items: Sequence[Source | Code]) -> Iterator[Any]:
    for each in items:
        source = each if isinstance(each, Source) else each.origin and each.origin.source
        yield _lines(source.text) if source else zlib.crc32(each.data)  # type: ignore[union-attr]


def _source_parts(module: Module, moments: list[tuple[float, ...]]) -> dict[str, str]:
    request, script = module.build.request, module.build.request.script
    headers = sorted((os.path.basename(path), found) for path, found in module.build.headers.items())
    includes: list[Any] = [headers, *_linked(request.link)]
    values = [_Portable(moments).of(sorted(module.globals.assigned.items()))]
    if isinstance(script, Script):
        includes += _linked(script.links)
        scope, _, _, targets = pickle.loads(script.captured)
        read = {name: value for name, value in scope.items() if name not in module.knobs}
        values += [_Portable(moments, by_text=True).of([sorted(read.items()), sorted(targets.items())])]
        values += [digest(sorted(map(_lines, script.files.values())))]
    return {
        "source": digest(_lines(request.source.text), request.source.first_line),
        "includes": digest(includes),
        "macros": digest(sorted(request.defines.items()), list(request.instantiate)),
        "values": digest(values),
    }


def identify(module: Module, only: str | None, case: Any, sizes: Sequence[Size]) -> Identity:
    """`only` names the one kernel on show. A case decides the types of its kernels."""
    moments: list[tuple[float, ...]] = []
    parts = _source_parts(module, moments)
    types: Mapping[str, Any] = module.typed.build.types if case is None else {}
    parts["types"] = digest(only, sorted((name, str(each)) for name, each in types.items()))
    reader = _Portable(moments, own=module)
    parts |= {"sizes": digest(list(sizes)), "case": reader.of(case)}
    return Identity(parts, tuple(moments), reader.unreadable)

"""Records kernels as a `Script`: their code, and the globals and helpers that they reach, by value.

By value, because a worker cannot import a notebook, and would keep a stale copy of a module that was edited.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import hashlib
import io
import linecache
import marshal
import os
import pickle
import pkgutil
import site
import sys
import sysconfig
import threading
from collections.abc import Iterable, Iterator, Mapping
from types import CellType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from workbench.compiler import cache
from workbench.compiler.cpp.unit import file_name
from workbench.compiler.frontends.python import bytecode, decorators, links, syntax
from workbench.compiler.frontends.python.dialect import Definition, Jitted, dialects
from workbench.compiler.frontends.python.script import Script
from workbench.compiler.model import Code, KnobValue, Source
from workbench.compiler.toolchain import toolkit
from workbench.errors import CompileError

MAX_BYTES = 64 << 20

_MARSHAL_VERSION = 2  # Later ones depend on reference counts, and equal code must give equal bytes.
_UNPICKLABLE = pickle.PicklingError, TypeError, AttributeError, NotImplementedError
_HEAP_TYPE = 1 << 9  # A class that Python code made.
_registering = threading.Lock()
_INSTALLED = tuple(
    os.path.join(directory, "")
    for directory in (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
)


def is_installed(module: ModuleType | None) -> bool:
    """Such a module is the same in the worker, and is pickled by name."""
    if module is None or module.__name__ == "__main__" or sys.modules.get(module.__name__) is not module:
        return False
    compilers = (name for dialect in dialects() for name in dialect.modules)
    if module.__name__.partition(".")[0] in ("workbench", *compilers):  # Even in a checkout, or under `pip --target`.
        return True
    path = getattr(module, "__file__", None)
    return path.startswith(_INSTALLED) if path else module.__name__.partition(".")[0] in sys.stdlib_module_names


def home_of(function: FunctionType) -> ModuleType | None:
    return sys.modules.get(function.__globals__.get("__name__", ""))


# What the pickle calls in the worker.


def _function(code: bytes, scope: dict[str, Any], cells: tuple[CellType, ...] | None) -> FunctionType:
    return FunctionType(marshal.loads(code), scope, closure=cells)


def _fill(function: FunctionType, state: tuple[Any, ...]) -> None:
    values, members, function.__defaults__, function.__kwdefaults__ = state
    function.__globals__.update(values)
    for module, name, value in members:
        setattr(module, name, value)


def _fill_cell(cell: CellType, state: tuple[Any]) -> None:
    (cell.cell_contents,) = state


@contextlib.contextmanager
def _not_by_name(home: ModuleType | None) -> Iterator[None]:
    """Has cloudpickle take the members of `home` by value, if it is one of the user's modules."""
    with _registering, contextlib.ExitStack() as stack:
        if home and not is_installed(home) and home.__name__ not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(home)
            stack.callback(cloudpickle.unregister_pickle_by_value, home)
        yield


class _Recorder(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, main: str, label: str, knobs: Iterable[str]) -> None:
        super().__init__(file, protocol=5)
        self.labels = {main: label}
        self.functions: list[FunctionType] = []
        self.links: list[Any] = []
        self.stamps: list[Any] = []
        self.skipped = {decorators.HOOK, *knobs}
        self.main_scope: Mapping[str, Any] = {}
        self._sources: set[FunctionType] = set()  # Those that are compiled from their text, wherever they are from.
        self._scopes: dict[int, dict[str, Any]] = {}

    @classmethod
    def accepts(cls, value: Any) -> bool:
        try:
            cls(io.BytesIO(), "", "", ()).dump(value)
        except _UNPICKLABLE:
            return False
        return True

    def scope(self, namespace: Mapping[str, Any]) -> dict[str, Any]:
        """Functions that share their globals in this process share them in the worker too."""
        return self._scopes.setdefault(id(namespace), {"__name__": "__main__"})

    def _label(self, path: str) -> str:
        if path not in self.labels:
            stem = "earlier_cell" if is_cell(path) else file_name(path).removesuffix(".py")
            names = (f"{stem}{f'_{number}' * (number > 1)}.py" for number in range(1, len(self.labels) + 2))
            self.labels[path] = next(name for name in names if name not in self.labels.values())
        return self.labels[path]

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType | type):
            home = home_of(value) if isinstance(value, FunctionType) else sys.modules.get(value.__module__)
            # The kernel's own file goes by value even from an installed package, so that it keeps its lines.
            own = isinstance(value, FunctionType) and value.__code__.co_filename in self.labels
            if own or not is_installed(home) or value in self._sources:
                return self._by_value(value) if isinstance(value, FunctionType) else self._class_by_value(value, home)
            self.stamps.append(toolkit.stamp(getattr(home, "__file__", None)))
            with _not_by_name(sys.modules.get(value.__module__)):  # A library's wrapper takes the user's name.
                return super().reducer_override(value)
        if isinstance(value, functools.cached_property):  # It holds a lock, before Python 3.12.
            return property, (value.func,)
        if isinstance(value, CellType):
            try:
                return CellType, (), (value.cell_contents,), None, None, _fill_cell
            except ValueError:
                return CellType, ()
        if isinstance(value, ModuleType):
            if not is_installed(value):
                return ModuleType, (value.__name__,)
            self.stamps.append(toolkit.stamp(getattr(value, "__file__", None)))
        elif jitted := decorators.as_jitted(value):
            return self._jitted(value, jitted)
        elif reduced := next(filter(None, (dialect.reduce(value) for dialect in dialects())), None):
            self.links += reduced[1]
            return reduced[0]
        else:
            _refuse_if_on_device(value)
        return super().reducer_override(value)

    def _jitted(self, value: Any, jitted: Jitted) -> Any:
        home, name = home_of(jitted.function), jitted.function.__name__
        if jitted.dialect.standalone and (not home or home.__name__.partition(".")[0] not in jitted.dialect.modules):
            if jitted.dialect.is_edited(jitted):  # Its old lines may now hold another function.
                raise CompileError(
                    f"{file_name(jitted.function.__code__.co_filename)} has changed since {name} was defined. "
                    f"Reload it with importlib.reload, and import {name} from it again."
                )
            self._sources.add(jitted.function)
        elif home and is_installed(home) and getattr(home, name, None) is value:
            self.stamps.append(toolkit.stamp(home.__file__))
            return pkgutil.resolve_name, (f"{home.__name__}:{name}",)
        self.links += jitted.settings.get("link") or ()
        settings = {key: setting for key, setting in sorted(jitted.settings.items()) if key != "link"}
        # `Restored` gives these fields to the compiler's own decorator.
        return Jitted, (jitted.function, jitted.dialect, jitted.device, jitted.signatures, settings)

    def _class_by_value(self, kind: type, home: ModuleType | None) -> Any:
        if not kind.__flags__ & _HEAP_TYPE or getattr(home, "__file__", "").endswith(".so"):
            return super().reducer_override(kind)
        with _not_by_name(home):
            make, arguments, (members, slots), *rest = super().reducer_override(kind)
        # A method that holds a lock or a file is no use to a kernel, and must not keep the rest of its class back.
        members = {name: member for name, member in members.items() if _Probe.accepts(member)}
        # Without cloudpickle's random tag, equal classes give equal bytes, and the worker reuses no earlier one.
        return make, (*arguments[:-2], None, arguments[-1]), (members, slots), *rest

    def _by_value(self, function: FunctionType) -> Any:
        self.functions.append(function)
        scope = function.__globals__
        skipped = self.skipped if scope is self.main_scope else {decorators.HOOK}
        names = (name for name in bytecode.globals_read(function.__code__) if name in scope and name not in skipped)
        members = [member for member in bytecode.module_members(function) if not is_installed(member[0])]
        state = {name: scope[name] for name in names}, members, function.__defaults__, function.__kwdefaults__
        code = bytecode.relabelled(function.__code__, self._label(function.__code__.co_filename))
        arguments = marshal.dumps(code, _MARSHAL_VERSION), self.scope(scope), function.__closure__
        return _function, arguments, state, None, None, _fill


class _Probe(_Recorder):
    """Stops at each of the user's classes, since a method may name its own."""

    def _class_by_value(self, kind: type, home: ModuleType | None) -> Any:
        return object, ()


def _refuse_if_on_device(value: Any) -> None:
    if hasattr(type(value), "__cuda_array_interface__"):
        raise pickle.PicklingError("a device array must be passed as an argument")
    if type(value).__module__.startswith("workbench.runtime"):
        raise pickle.PicklingError("it is a kernel, and a function that kernels call needs device=True")


def is_cell(path: str) -> bool:
    return "ipykernel_" in path or not os.path.isfile(path)


def current_lines(path: str, scope: dict[str, Any] | None = None) -> list[str]:
    """As they are now: `linecache` would keep those from before a module was edited and reloaded."""
    linecache.checkcache(path)
    return linecache.getlines(path, scope)


def define(name: str, jitted: Jitted) -> Definition:
    code = jitted.function.__code__
    tree = syntax.find(code, "".join(current_lines(code.co_filename, jitted.function.__globals__)))
    returns = tree is not None and any(syntax.returns_value(node) for node in syntax.own_nodes(tree))
    parameters = code.co_varnames[: code.co_argcount]
    definition = Definition(
        name=name if name.isidentifier() else "kernel",
        dialect=jitted.dialect,
        parameters=parameters,
        signatures=jitted.signatures or (() if parameters else ("",)),
        device=jitted.device or isinstance(tree, ast.Lambda),
    )
    return jitted.dialect.define(definition, jitted, returns)


def capture(
    targets: Mapping[str, Any],
    scope: Mapping[str, Any],
    inputs: Mapping[str, Any],
    knobs: Mapping[str, KnobValue],
    path: str,
    starts: Mapping[str, Any] | None = None,
) -> tuple[Script, Source]:
    """The script of `targets`, which are decorated functions by name, and the lines of `path` that it covers.

    `scope` is the namespace whose globals the knobs are, and `inputs` are more of its values to take along.
    `starts` are values to put back before a cell's derivations run again.
    """
    label = "cell.py" if is_cell(path) else file_name(path)
    file = io.BytesIO()
    recorder = _Recorder(file, path, label, knobs)
    recorder.main_scope = scope
    try:
        recorder.dump((recorder.scope(scope), dict(inputs), dict(starts or {}), dict(targets)))
    except _UNPICKLABLE as error:
        culprit = _culprit(recorder.functions, inputs)
        raise CompileError(f"{culprit} cannot be sent to the compiler: {error}.") from None
    if file.tell() > MAX_BYTES:
        raise CompileError(
            f"The globals that {', '.join(targets)} reads are larger than the limit of {MAX_BYTES >> 20} MiB. "
            "Pass large arrays as arguments."
        )
    files = {name: "".join(current_lines(each)) for each, name in recorder.labels.items()}
    described = ((name, decorators.as_jitted(value)) for name, value in targets.items())
    definitions = [define(name, jitted) for name, jitted in described if jitted]
    for dialect in dict.fromkeys(each.dialect for each in definitions):
        definitions = dialect.settle(definitions)
    linked: tuple[Source | Code, ...] = links.resolve(map(links.describe, recorder.links), None)
    digest = cache.digest(hashlib.sha256(file.getvalue()).hexdigest(), files, recorder.stamps, sys.version)
    script = Script(tuple(definitions), file.getvalue(), files, dict(knobs), digest, linked)

    codes = [each.__code__ for each in recorder.functions if each.__code__.co_filename == path]
    first = min((code.co_firstlineno for code in codes), default=1)
    lines = linecache.getlines(path)[first - 1 : max(map(bytecode.last_line, codes), default=0)]
    return script, Source("".join(lines), label, "python", first, os.getcwd())


def _culprit(functions: Iterable[FunctionType], inputs: Mapping[str, Any]) -> str:
    """Names the innermost global that cannot be pickled."""
    candidates = [(f"`{name}`", value) for name, value in inputs.items()]
    for function in functions:
        values = bytecode.outer_values(function).items()
        candidates += [(f"`{name}`, which {function.__name__} reads,", value) for name, value in values]
    return next((name for name, value in reversed(candidates) if not _Recorder.accepts(value)), "A global")

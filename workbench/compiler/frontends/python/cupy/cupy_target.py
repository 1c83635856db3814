"""Compiles one function with CuPy: first to C++ with the Python's line numbers, then as any other C++."""

from __future__ import annotations

import ast
import copy
import json
import linecache
import os
import re
import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from types import FunctionType
from typing import TYPE_CHECKING

from workbench.compiler.cpp import unit
from workbench.compiler.frontends.python import bytecode, decorators, syntax
from workbench.compiler.frontends.python.cupy import cupy_adapter
from workbench.compiler.frontends.python.dialect import Compiled, Definition, Jitted
from workbench.compiler.frontends.python.messages import Place
from workbench.compiler.frontends.python.signature import Array, Signature
from workbench.compiler.model import Source, Stage, compute_capability
from workbench.compiler.product import Goal, Product
from workbench.compiler.symbols import shared_symbol
from workbench.compiler.toolchain import diagnostics, nvcc, nvrtc, translate
from workbench.errors import CompileError

if TYPE_CHECKING:
    from workbench.compiler.frontends.python.restore import Restored

_PRELUDE_DIRECTORY = os.path.join(os.path.dirname(__file__), "include")
_MARK = "//@"
_GENERATED = "<cupy>"
_ADVICE = {
    r'type specifiers|"C" linkage|already been declared|expected an identifier': (
        "A name here is taken in C++ (double, exp, new): choose another."
    ),
    r"Unbound name": "Globals are read when the kernel's cell runs, or at wb.compile: define it before then.",
    r"Invalid function call": "A kernel can call CuPy's ufuncs (cupy.exp), and functions with rawkernel(device=True).",
    r"Data type mismatch of variable|Cannot cast": "A variable keeps the type of its first assignment.",
}


def _installed_tree(function: FunctionType) -> syntax.Function | None:
    """A function of an installed package comes to the worker by name, without its file."""
    path = function.__code__.co_filename
    return syntax.find(function.__code__, "".join(linecache.getlines(path))) if os.path.isabs(path) else None


class _Trees:
    """Hands CuPy each function's tree, and remembers which file every node is from."""

    def __init__(self, restored: Restored, target: Jitted, symbol: str) -> None:
        self._restored, self._target, self._symbol = restored, target, symbol
        self._places: dict[ast.AST, Place] = {}
        self._owners: dict[ast.AST, ast.AST] = {}

    def tree_of(self, function: FunctionType) -> ast.FunctionDef:
        found = copy.deepcopy(self._restored.tree(function) or _installed_tree(function))
        if found is None:
            raise CompileError(
                f"CuPy needs the source of {function.__name__}. Define it in a file or a notebook, "
                "and reload a file that has been edited."
            )
        name = self._symbol if function is self._target.function else getattr(found, "name", "lambda_")
        tree = ast.copy_location(ast.parse("def f(): pass").body[0], found)
        assert isinstance(tree, ast.FunctionDef)
        tree.name, tree.args, tree.body = name, found.args, syntax.body_of(found)
        for node in ast.walk(tree):
            if line := getattr(node, "lineno", None):
                self._places[node], self._owners[node] = (function.__code__.co_filename, line), tree
        return tree

    def mark(self, node: ast.AST | None) -> str:
        return _MARK + json.dumps(node and self._places[node])

    def places(self, nodes: list[ast.AST]) -> list[Place]:
        """The innermost in each function."""
        known = [node for node in nodes if node in self._places]
        innermost = {self._owners[node]: self._places[node] for node in reversed(known)}
        return [*reversed(innermost.values())]


def _placed(code: str) -> Iterator[tuple[str, Place | None]]:
    place = None
    for text in code.split("\n"):
        if text.lstrip().startswith(_MARK):
            place = (found := json.loads(text.lstrip().removeprefix(_MARK))) and (found[0], found[1])
        elif text.strip():
            yield text, place


def _with_shared_names(code: str) -> str:
    """Names each shared array after the variable that it is assigned to, for errors to use."""

    def rename(function: str) -> str:
        for name, symbol, number in re.findall(r"\b(\w+) = (_smem(\d+));", function):
            function = re.sub(rf"\b{symbol}\b", shared_symbol(name, int(number)), function)
        return function

    return "".join(map(rename, re.split(r"(?=__device__|__global__)", code)))


def _numbered(lines: list[tuple[str, Place | None]]) -> Iterator[str]:
    """Every line of a statement's C++ is given the statement's number."""
    for number, (text, place) in enumerate(lines):
        if place or not number or lines[number - 1][1]:
            file, line = place or (_GENERATED, number + 1)
            yield f"#line {line} {json.dumps(file)}\n"
        yield f"{text}\n"


def _listing(lines: list[tuple[str, Place | None]], main: str) -> Stage:
    text = "\n".join(text for text, _ in lines)
    idle = {text.count("\n", 0, found.start()) for found in re.finditer(r"else \{\n *\}$", text, re.MULTILINE)}
    kept = [
        (row, place[1] if place and place[0] == main and row.strip() not in ("}", "else {") else None)
        for number, (text, place) in enumerate(lines)
        if number not in idle and number - 1 not in idle
        for row in text.split("\n")
    ]
    return Stage("cpp", "\n".join(row for row, _ in kept), tuple(line for _, line in kept))


def _refuse_writes(restored: Restored, function: FunctionType, const: set[str], calls: tuple[Place, ...] = ()) -> None:
    """CuPy has no const arrays, and what a kernel stored in one would never be copied back."""
    tree, outer = restored.tree(function), bytecode.outer_values(function)
    for node in syntax.own_nodes(tree) if tree and const else ():
        places = ((function.__code__.co_filename, getattr(node, "lineno", 0)), *calls)
        written = ""
        match node:
            case ast.Assign([ast.Name(alias)], value):
                const = const | {alias} if syntax.root_name(value) in const else const - {alias}
            case ast.Subscript(ctx=ast.Store()):
                written = syntax.root_name(node)
            case ast.Call(_, [first, *_]) if syntax.last_name(node).startswith("atomic_"):
                written = syntax.root_name(first)
            case ast.Call(ast.Name(name), arguments) if places[0] not in calls:
                if callee := decorators.as_jitted(outer.get(name)):
                    given = zip(callee.function.__code__.co_varnames, arguments, strict=False)
                    passed = {parameter for parameter, argument in given if syntax.root_name(argument) in const}
                    _refuse_writes(restored, callee.function, passed, places)
        if written in const:
            raise restored.error([*places], f"`{written}` is read-only.", advice="Pass a writable array: x.copy().")


def compile_function(restored: Restored, definition: Definition, signature: Signature, lto: bool) -> Compiled:
    request, jitted = restored.request, restored.target(definition.name)
    started = time.perf_counter()
    restored.reachable(jitted)
    types = zip(definition.parameters, signature.parameters, strict=True)
    _refuse_writes(restored, jitted.function, {name for name, each in types if isinstance(each, Array) and each.const})
    trees = _Trees(restored, jitted, definition.symbol)
    attributes = f'extern "C" {"__device__" if definition.device else "__global__"}'
    attributes += " __forceinline__ __attribute__((used))" * request.forceinline
    capability = compute_capability(request.options.arch)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            made = cupy_adapter.transpile(jitted, signature, attributes, capability, trees.tree_of, trees.mark)
        except cupy_adapter.Refusal as refusal:
            raise _explain(restored, jitted, signature, str(refusal), trees.places(refusal.nodes)) from None
    lines = list(_placed(_with_shared_names(made.code)))
    product = _compile(restored, definition, made, "".join(_numbered(lines)), "ltoir" if lto else "ptx")
    log = "\n".join(filter(None, [*(f"warning: {each.message}" for each in caught), diagnostics.tidy(product.log)]))
    if product.failed:
        errors = diagnostics.errors_in(log)
        named = [(os.path.basename(each.file), each.line) for each in errors if each.file and each.line]
        places = [place for place in named if place[0] in restored.script.files][:1]
        reason = f"CuPy's C++ for this does not compile: {errors[0].text if errors else log[:300]}"
        raise _explain(restored, jitted, signature, reason, places, log)
    product = replace(
        product,
        tool=f"{cupy_adapter.PACKAGE.title}, {product.tool}",
        ptx=_private_but(definition.symbol, translate.relative_files(product.ptx)),
        log=log,
        seconds=time.perf_counter() - started,
    )
    return Compiled((product,), stages={"C++": _listing(lines, request.source.name)}, cooperative=made.cooperative)


def _private_but(symbol: str, ptx: str) -> str:
    """A ufunc brings helpers and tables of its own, which another kernel of the same link may bring too."""
    return re.sub(rf"(?m)^\.visible (?=\.const|\.global|\.func(?!.*\s{re.escape(symbol)}\())", "", ptx)


def _needs_libcudacxx(definition: Definition, code: str) -> bool:
    """A tuple that a device function takes or returns must be the one that C++ callers know."""
    return bool(re.search(r"\bstd::|#include <(cub|thrust)/", code)) or (definition.device and "STD::" in code)


def _compile(
    restored: Restored, definition: Definition, made: cupy_adapter.Transpiled, body: str, goal: Goal
) -> Product:
    request, options = restored.request, restored.request.options
    with_nvcc = options.compiler == "nvcc" or (made.needs_nvcc and options.compiler == "auto")
    own = "-DCUPY_JIT_NVCC" if with_nvcc else "--device-as-default-execution-space"
    options = replace(
        options,
        cpp_standard=cupy_adapter.CPP_STANDARD,
        include_dirs=(*options.include_dirs, cupy_adapter.include_directory(), _PRELUDE_DIRECTORY),
        # A Python variable that is set and never read needs no warning, and CuPy adds some of its own.
        compiler_flags=(*made.flags, own, "--diag-suppress=177,550", *options.compiler_flags),
    )
    # CuPy's version stands for its headers in the cache's key, so they need no search.
    blank = unit.prepare(replace(request.for_linked(Source("", request.source.name)), options=options))
    headers = ("cupy_prelude.cuh", *cupy_adapter.HEADERS)
    includes = "".join(f"#include <{header}>\n" for header in headers)
    prepared = replace(blank, body=includes + body)
    if with_nvcc:
        return nvcc.compile_unit(prepared, goal)
    if not _needs_libcudacxx(definition, body):
        light = replace(prepared, kept={cupy_adapter.TUPLE_HEADER: "#include <cupy_tuples.cuh>\n"})
        product = nvrtc.compile_unit(light, goal)
        if not product.failed or not re.search(r"(?i)\bstd\b|tuple", product.log):
            return product
    return nvrtc.compile_unit(replace(prepared, heavy=headers), goal)


def _explain(
    restored: Restored, jitted: Jitted, signature: Signature, reason: str, places: list[Place], log: str = ""
) -> CompileError:
    reason = re.sub(r"Not supported: type <class 'ast\.(\w+)'>", r"CuPy does not support a \1 expression.", reason)
    reason = "CuPy does not support this construct." if reason in ("AssertionError", "Not implemented.") else reason
    advice = next((advice for pattern, advice in _ADVICE.items() if re.search(pattern, reason)), "")
    context = f"CuPy was compiling {jitted.function.__name__}({signature})."
    return restored.error(
        places or [restored.place(jitted.function)],
        reason[:400],
        advice=f"{advice}\n{context}".strip(),
        log=log or reason,
    )

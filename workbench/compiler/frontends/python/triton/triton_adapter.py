"""All that reads or calls Triton's private names. Only `decorate` and `Pipeline` import it."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import os
import sys
import tokenize
from collections.abc import Iterator, Mapping
from typing import Any

from workbench.compiler.frontends.python.dialect import Jitted, StandIn
from workbench.compiler.frontends.python.triton.arguments import Param
from workbench.compiler.frontends.python.triton.host import HostCode
from workbench.compiler.frontends.python.versions import Package
from workbench.imported import is_instance

PACKAGE = Package("Triton", "Triton", ("triton", "pytorch-triton"), (3, 6), (4, 0), disabled_by="TRITON_INTERPRET")

_JIT, _AUTOTUNER = "triton.runtime.jit", "triton.runtime.autotuner"
_VARIABLES = ("TRITON_", "PTXAS_OPTIONS", "DISABLE_LLVM_OPT", "DISABLE_PTXAS_OPT", "DISABLE_MMA_V", "DISABLE_FAST_")


def layers(value: Any) -> list[Any]:
    """`triton.autotune`'s and `triton.heuristics`'s objects, outermost first, and last the `JITFunction`; or none."""
    found: list[Any] = []
    while True:
        if isinstance(value, StandIn):
            value = value.original
        elif is_instance(value, _JIT, "JITFunction"):
            return [*found, value]
        elif is_instance(value, "triton.runtime.interpreter", "InterpretedFunction"):
            PACKAGE.require()
            return []
        elif is_instance(value, _JIT, "KernelInterface") and hasattr(value, "fn"):
            found.append(value)
            value = value.fn
        else:
            return []


def settings(function: Any) -> dict[str, Any]:
    """What `decorate` needs to make the `JITFunction` again."""
    return {
        "annotations": {each.name: each.annotation for each in function.params},
        "do_not_specialize": list(function.do_not_specialize),
        "do_not_specialize_on_alignment": list(function.do_not_specialize_on_alignment),
        "debug": function.debug,
        "noinline": function.noinline,
        "gluon": function.is_gluon(),
        "globals": _named_in_source(function),
    }


@functools.lru_cache(maxsize=256)
def _names(source: str) -> tuple[frozenset[str], frozenset[str]]:
    """Those that a function's text reads, and of them those in an annotation or a default."""
    nodes = list(ast.walk(ast.parse(source)))
    unrun: list[ast.expr | None] = [
        node.annotation for node in nodes if isinstance(node, ast.arg | ast.AnnAssign) and node.annotation
    ]
    unrun += [each for node in nodes if isinstance(node, ast.arguments) for each in node.defaults + node.kw_defaults]
    hidden = (node for each in unrun if each for node in ast.walk(each))
    every, unread = ({node.id for node in found if isinstance(node, ast.Name)} for found in (nodes, hidden))
    return frozenset(every), frozenset(unread)


def _named_in_source(function: Any) -> dict[str, Any]:
    """Triton compiles the text, so it also reads the annotations and defaults, which the bytecode does not name."""
    scope = function.fn.__globals__
    return {name: scope[name] for name in sorted(_names(function.src)[1]) if name in scope}


def is_edited(function: Any) -> bool:
    """Whether its file no longer has, at the same lines, the text that it was decorated with."""
    try:
        return inspect.getsourcelines(function.fn) != (function.raw_src, function.starting_line_number)
    except (OSError, SyntaxError, tokenize.TokenError):
        return True


def callees(function: Any) -> frozenset[str]:
    return _names(function.src)[0] - {*function.arg_names, function.__name__}


def params(function: Any) -> tuple[Param, ...]:
    return tuple(
        Param(
            each.name,
            each.is_constexpr,
            each.annotation_type,
            each.is_const,
            not each.do_not_specialize,
            not each.do_not_specialize_on_alignment,
            function.signature.parameters[each.name].kind.name,
        )
        for each in function.params
    )


def host_code(found: list[Any]) -> HostCode:
    *wrappers, function = found
    defaults = {name: p.default for name, p in function.signature.parameters.items() if p.default is not p.empty}
    tuner = next((each for each in wrappers if is_instance(each, _AUTOTUNER, "Autotuner")), None)
    at = wrappers.index(tuner) if tuner else 0
    before, after = (
        tuple(item for each in part if is_instance(each, _AUTOTUNER, "Heuristics") for item in each.values.items())
        for part in (wrappers[:at], wrappers[at:])
    )
    if tuner is None:
        return HostCode(defaults, before, after)
    return HostCode(defaults, before, after, tuple(tuner.configs), tuner.early_config_prune, tuple(tuner.keys))


def reduce(value: Any) -> Any:
    """A `__reduce__` value for a `triton.constexpr_function`, which holds a lock."""
    if not is_instance(value, _JIT, "ConstexprFunction"):
        return None
    if value.__module__.partition(".")[0] == "triton":
        return _member, (value.__module__, value.__name__)
    return _constexpr_function, (value.fn,)


def _member(module: str, name: str) -> Any:
    __import__(module)
    return getattr(sys.modules[module], name)


def _constexpr_function(function: Any) -> Any:
    import triton

    return triton.constexpr_function(function)


def decorate(jitted: Jitted) -> Any:
    import triton

    function, given = jitted.function, dict(jitted.settings)
    function.__annotations__ = {name: text for name, text in given.pop("annotations").items() if text}
    for name, value in given.pop("globals").items():
        function.__globals__.setdefault(name, value)
    if given.pop("gluon"):
        from triton.experimental import gluon

        return gluon.jit(function, **given)
    return triton.jit(function, **given)


def environment() -> dict[str, str]:
    """The variables through which Triton's compiler is steered."""
    return {name: value for name, value in sorted(os.environ.items()) if name.startswith(_VARIABLES)}


@contextlib.contextmanager
def steered(variables: Mapping[str, str], *, lineinfo: bool) -> Iterator[None]:
    """In a worker, which has the environment of the time when it started. The assembler's report is printed."""
    from triton import knobs

    for name in environment().keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)
    with knobs.nvidia.scope(), knobs.compilation.scope():
        knobs.nvidia.dump_ptxas_log = True
        knobs.compilation.disable_line_info = not lineinfo
        yield


class Pipeline:
    """`triton.compile` a stage at a time, without its disk cache, whose key takes a second to hash Triton itself.

    `constants` and `divisible` are by path: a parameter's position, then any positions inside a tuple.
    """

    def __init__(
        self,
        function: Any,
        signature: Mapping[str, Any],
        constants: Mapping[tuple[int, ...], Any],
        divisible: list[tuple[int, ...]],
        capability: int,
        options: Mapping[str, Any],
    ) -> None:
        from triton._C.libtriton import ir
        from triton.backends.compiler import GPUTarget
        from triton.compiler import ASTSource, make_backend

        if function.is_gluon():
            from triton.experimental.gluon._runtime import GluonASTSource as ASTSource

        target = GPUTarget("cuda", capability, 32)
        backend = make_backend(target)
        debug = options.get("debug", function.debug) or os.environ.get("TRITON_DEBUG", "0") != "0"
        parsed = backend.parse_options({**options, "debug": bool(debug)})
        source = ASTSource(function, signature, constants, {path: backend.parse_attr("D") for path in divisible})
        self._context = ir.context()
        ir.load_dialects(self._context)
        backend.load_dialects(self._context)
        self._stages: dict[str, Any] = {}
        backend.add_stages(self._stages, parsed, source.language)
        self.metadata: dict[str, Any] = {"target": target, **vars(parsed)}
        functions = backend.get_codegen_implementation(parsed)
        self.module = source.make_ir(target, parsed, functions, backend.get_module_map(), self._context)

    def run(self) -> Iterator[str]:
        """Gives each stage's name once `module` holds its result. The caller may replace that."""
        from triton.compiler.compiler import parse

        for name, stage in self._stages.items():
            self.module = stage(self.module, self.metadata)
            if (path := self.metadata.get("ir_override")) and path.endswith(f".{name}"):
                self.module = parse(path, name, self._context)
            yield name


def nvdisasm() -> str:
    """Where Triton keeps its own."""
    import triton

    return os.path.join(os.path.dirname(triton.__file__), "backends", "nvidia", "bin", "nvdisasm")


def descriptor_flags() -> list[str]:
    """The booleans that a host descriptor passes where there is no TMA."""
    from triton.tools.tensor_descriptor import TensorDescriptor

    return [name for name in ("padding", "round_f32_to_tf32") if name in TensorDescriptor.__dataclass_fields__]


def failures(error: BaseException) -> list[tuple[str, int, str]]:
    """For each function in a `CompilationError`, the callee first: its text, the line in that, and the message."""
    from triton.compiler.errors import CompilationError

    found = []
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, CompilationError):
            found.append((cause.src or "", getattr(cause.node, "lineno", 1), cause.error_message or ""))
        cause = cause.__cause__
    return found[::-1]

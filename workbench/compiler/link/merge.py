"""Several PTX modules as one, for the viewer, the simulator and the bounds check. nvJitLink gives only a cubin."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from workbench import ptx
from workbench.compiler import symbols
from workbench.compiler.model import compute_capability
from workbench.errors import CompileError

Item = ptx.Function | ptx.Variable


def _defines(item: Item) -> bool:
    return item.body is not None if isinstance(item, ptx.Function) else item.linkage != "extern"


def _parse(name: str, text: str) -> ptx.Module:
    try:
        return ptx.parse(text, bodies=False)
    except ptx.PtxError as error:
        raise CompileError(f"{name}, {error}") from None


def _with_unique_names(module: ptx.Module, number: int, uses: Mapping[str, int], files: dict[str, int]) -> str:
    """The module's text, with its private names and its file numbers made distinct from the other modules'."""
    private = {item.name for item in module.items if item.linkage is None and uses[item.name] > 1}
    numbers = {str(own): str(files.setdefault(path, len(files) + 1)) for own, path in module.files.items()}
    text = re.sub(r"(\.loc\s+|inlined_at\s+)(\d+)", lambda m: m[1] + numbers.get(m[2], m[2]), module.text)
    names = "|".join([r"\$L__info_string\d+", *map(re.escape, sorted(private))])
    return re.sub(rf"(?<![\w$%.])(?:{names})(?![\w$.])", rf"\g<0>$__{number}", text) if number else text


def merge(parts: Sequence[tuple[str, str]]) -> str:
    """Each part is a name and PTX. Debug data is left out, but for the lines."""
    modules = [_parse(name, text) for name, text in parts]
    if len(modules) < 2:
        return modules[0].text if modules else ""
    uses = Counter(name for module in modules for name in {*module.functions, *module.variables})
    files: dict[str, int] = {}
    # The first module keeps its names, unless one that is private there is public in another.
    public = {item.name for module in modules for item in module.items if item.linkage}
    first = 1 if any(item.linkage is None and item.name in public for item in modules[0].items) else 0
    modules = [
        _parse(name, _with_unique_names(module, number, uses, files))
        for number, ((name, _), module) in enumerate(zip(parts, modules, strict=True), first)
    ]

    chosen: dict[str, tuple[str, ptx.Module, Item]] = {}
    declared = set()
    for (name, _), module in zip(parts, modules, strict=True):
        for item in module.items:
            declared |= set() if _defines(item) else {item.name}
            other, _, before = chosen.setdefault(item.name, (name, module, item))
            if before is item or not _defines(item):
                continue
            if _defines(before) and before.linkage == item.linkage == "visible":
                raise CompileError(f"{symbols.demangle(item.name)} is defined in both {other} and {name}.")
            if not _defines(before) or item.linkage == "visible":
                chosen[item.name] = (name, module, item)

    # A name must be declared before it is used, and initialisers may use both functions and variables.
    prototypes, bodies = [], []
    plain: list[str] = []
    referring: list[str] = []
    for _, module, item in chosen.values():
        text = module.text_of(item.span)
        if isinstance(item, ptx.Variable):
            refers = any(isinstance(value, ptx.Reference) for value in item.initialiser or ())
            (referring if refers else plain).append(text)
        elif item.body is None:
            prototypes.append(text)
        else:
            bodies.append(text)
            if item.kind == "func" or item.name in declared:
                prototypes.append(module.text[item.span.start : item.body.span.start].rstrip() + ";")

    version = ".".join(map(str, max(module.version for module in modules)))
    target = max((module.target[0] for module in modules), key=lambda arch: (compute_capability(arch), arch))
    strings = [module.sections["debug_str"] for module in modules if "debug_str" in module.sections]
    blocks = [
        f"// Linked from {', '.join(json.dumps(name) for name, _ in parts)}",
        f".version {version}\n.target {target}\n.address_size 64",
        *prototypes,
        *dict.fromkeys([*plain, *referring]),
        *bodies,
        *(f".alias {alias}, {name};" for module in modules for alias, name in module.aliases.items()),
        "\n".join(f".file {number} {json.dumps(path, ensure_ascii=False)}" for path, number in files.items()),
        ".section .debug_str\n{" + "".join(strings) + "}" if strings else "",
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"

"""A build's kernels: their names, what they use, and how a typed name finds one."""

from __future__ import annotations

import difflib
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from workbench import ptx
from workbench.compiler import symbols
from workbench.compiler.knobs import spell
from workbench.compiler.model import Build, Entry, Request, Resources
from workbench.errors import UnknownNameError

_LEAST_CAP = 24  # ptxas raises a lower one to this, with a warning.
# Kernels that a program gets from calling a library's host functions.
_LIBRARY = re.compile(r"(cub|thrust)::")
# Not worth parsing here: NVRTC emits every constexpr of libcu++ as a variable, about a thousand of them.
_VARIABLE = re.compile(r"^(?:\.\w+ )?\.(?:global|const) [^;\n]*;$", re.MULTILINE)


def read_report(log: str) -> dict[str, Resources]:
    """From `ptxas -v`. It lists each kernel, then the functions that it calls, whose spills count too."""
    found = {}
    for report in re.split(r"Compiling entry function '", log)[1:]:

        def numbers(pattern: str, report: str = report) -> list[int]:
            return [int(number) for number in re.findall(pattern, report)] or [0]

        found[report.partition("'")[0]] = Resources(
            registers=numbers(r"Used (\d+) registers")[0],
            spill_stores=sum(numbers(r"(\d+) bytes spill stores")),
            spill_loads=sum(numbers(r"(\d+) bytes spill loads")),
            stack_bytes=max(numbers(r"(\d+) bytes (?:stack frame|cumulative stack size)")),
            shared_bytes=numbers(r"(\d+) bytes smem")[0],
        )
    return found


def make_entries(
    text: str, resources: Mapping[str, Resources], request: Request, instances: Sequence[str]
) -> tuple[Entry, ...]:
    """In the order of the PTX. `instances` are the symbols of `request.instantiate`, where they are known."""
    kernels = ptx.parse(_VARIABLE.sub("", text), bodies=False).kernels if text else {}
    declared = {symbol: symbols.declaration(symbol) for symbol in [*kernels, *resources] if symbol in resources}
    declared = {symbol: each for symbol, each in declared.items() if not _LIBRARY.match(each.name)}
    spellings = {symbol: _spellings(symbol, each) for symbol, each in declared.items()}
    for number, typed in enumerate(request.instantiate):
        filled = re.sub(r"\w+", lambda word: spell(request.knobs.get(word[0], word[0])), typed)
        for symbol, known in spellings.items():
            if symbol in instances[number : number + 1] or symbols.normal(filled) in map(symbols.normal, known):
                known += [each for each in {typed, filled} if each not in known]
    owners = Counter(spelling for known in spellings.values() for spelling in known)
    names = Counter(each.name for each in declared.values())

    entries = []
    for symbol, known in spellings.items():
        # `k` beside `ns::k` is the global one; overloads are told apart by their parameters.
        name = declared[symbol].name
        unique = [each for each in known if owners[each] == 1 or (each == name and names[name] == 1)]
        directives = kernels[symbol].directives if symbol in kernels else {}
        threads = directives.get("maxntid") or directives.get("reqntid")
        x, y, z = (*directives.get("reqnctapercluster", ()), 1, 1, 1)[:3]
        entries.append(
            Entry(
                name=unique[0],
                symbol=symbol,
                resources=resources[symbol],
                aliases=tuple(unique[1:]),
                max_threads=math.prod(threads) if threads else None,
                cluster=(x, y, z) if "reqnctapercluster" in directives else None,
            )
        )
    return tuple(entries)


def _spellings(symbol: str, declared: symbols.Declaration) -> list[str]:
    """The best name first."""
    bare = symbols.without_arguments(declared.name)
    arguments = declared.name[len(bare) :]
    scopes = bare.split("::")
    shorter = ["::".join(scopes[start:]) for start in range(len(scopes))]
    listed = [] if declared.parameters is None else [f"({', '.join(declared.parameters)})"]
    full = [name + arguments + tail for name in shorter for tail in ["", *listed]]
    return list(dict.fromkeys([*full, *shorter, symbol]))


def over_cap(entries: Sequence[Entry], cap: int) -> list[Entry]:
    """The kernels whose `__launch_bounds__` let them use more registers than `gpu_max_reg`."""
    return [each for each in entries if cap and each.max_threads and each.resources.registers > max(cap, _LEAST_CAP)]


def find_entry(build: Build, name: str) -> Entry:
    """The kernel that `name` means, however it is spaced; or an error that lists the kernels."""
    wanted = symbols.normal(name)
    for entry in build.entries:
        if name == entry.name or wanted in map(symbols.normal, (entry.name, *entry.aliases)):
            return entry
    bare = symbols.bare_name(name).strip()
    kin = [e.name for e in build.entries if symbols.bare_name(e.name) == bare]
    if bare in build.templates or (kin and "<" in name):
        typed = name if "<" in name else f"{bare}<...>"
        built = f" Built so far: {', '.join(kin)}." if kin else ""
        raise UnknownNameError(f"{name} has no instantiation. {how_to_instantiate(typed)}{built}")
    if len(kin) > 1:
        raise UnknownNameError(f"{name!r} could be {' or '.join(map(repr, kin))}. Give the whole name.")
    names = [entry.name for entry in build.entries]
    nearest = difflib.get_close_matches(name, names, n=1)
    listed = f"The kernels are: {', '.join(names)}." if names else "This module has no __global__ function."
    guess = f" Did you mean {nearest[0]!r}?" if nearest and len(names) > 1 else ""
    raise UnknownNameError(f"There is no kernel {name!r}.{guess} {listed}")


def how_to_instantiate(example: str) -> str:
    return f"Give one with --instantiate '{example}', or instantiate=['{example}']."

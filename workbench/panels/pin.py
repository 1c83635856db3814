"""What in a pinned build answers to the build on show: its kernels, its source lines, and how the two differ."""

from __future__ import annotations

import dataclasses
import difflib
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping

from workbench.compiler.model import Build, Code, Request, Source
from workbench.measure.records import Bench
from workbench.panels import controls
from workbench.panels.code import diff
from workbench.panels.inspection import Inspection, family

_RENAMED_LIKENESS = 0.8  # Of two kernels' tokens, for one to count as the other under a new name.


def _tokens(build: Inspection, name: str) -> list[str]:
    lines = {row.line for row in build.ptx[name] if row.instruction}
    text = " ".join(row.text for row in build.source_rows if row.line in lines)
    return [token for token in re.findall(r"\w+|\S", text) if token != family(name)][:2000]


def counterparts(shown: Inspection, pinned: Inspection) -> dict[str, str]:
    """By the name of a kernel on show, the pinned one to compare it with. A kernel with none is left out."""
    requests = [build.build.request for build in (shown, pinned)]
    same_kernels = len({(each.source.text, each.instantiate) for each in requests}) == 1
    pairs: dict[str, str] = {}

    def unpaired() -> tuple[list[str], list[str]]:
        taken = set(pairs.values())
        return [n for n in shown.kernels if n not in pairs], [n for n in pinned.kernels if n not in taken]

    def pair_by(ours: Mapping[str, str], theirs: Mapping[str, str]) -> None:
        new, old = unpaired()
        counts = Counter(ours[name] for name in new), Counter(theirs[name] for name in old)
        by_key = {theirs[name]: name for name in old}
        pairs.update({name: by_key[key] for name in new if counts[0][key := ours[name]] == counts[1][key] == 1})

    if same_kernels:
        pair_by(shown.slots, pinned.slots)
    for key in (str, family):
        pair_by(*({name: key(name) for name in build.kernels} for build in (shown, pinned)))
    new, old = unpaired()
    if len(new) == len(old) == 1:
        tokens = _tokens(shown, new[0]), _tokens(pinned, old[0])
        if 2 * len(diff.common(*tokens)) > _RENAMED_LIKENESS * sum(map(len, tokens)):
            pairs[new[0]] = old[0]
    return pairs


def note(name: str, other: str | None) -> str:
    if other is None:
        return f"The pinned build has no kernel like {name}, so there is nothing to compare it with."
    return "" if other == name else f"Compared with the pinned {other}."


def _moved_lines(old: Source, new: Source) -> dict[int, int]:
    """Where each of the old source's lines now stands, if it was kept or edited in place."""
    before, after = ([line.strip() for line in source.text.split("\n")] for source in (old, new))
    moved: dict[int, int] = {}
    for kind, i, i_end, j, j_end in difflib.SequenceMatcher(None, before, after).get_opcodes():
        if kind == "equal" or i_end - i == j_end - j:
            moved |= {old.first_line + i + step: new.first_line + j + step for step in range(i_end - i)}
    return moved


def on_present_lines(bench: Bench, old: Source, new: Source) -> Bench:
    """With its counts at the lines of the new source. A line that is gone keeps its number, negated."""
    if old == new:
        return bench
    moved = _moved_lines(old, new)
    points = (
        dataclasses.replace(
            point,
            counts=tuple(dataclasses.replace(c, line=c.line and moved.get(c.line, -c.line)) for c in point.counts),
        )
        for point in bench.points
    )
    return dataclasses.replace(bench, points=tuple(points))


def _linked(request: Request) -> dict[str, object]:
    return {each.name: each.code if isinstance(each, Code) else each.text for each in request.link}


def _earlier_files(old: Mapping[str, object], new: Mapping[str, object]) -> Iterator[str]:
    for path in dict.fromkeys([*old, *new]):
        if old.get(path) != new.get(path):
            when = "without" if path not in old else "the earlier" if path in new else "with"
            yield f"{when} {os.path.basename(path)}"


def _differences(old: Build, new: Build) -> Iterator[str]:
    before, now = old.request, new.request
    if before.source.text != now.source.text:
        yield "the earlier source"
    yield from _earlier_files({**old.headers, **_linked(before)}, {**new.headers, **_linked(now)})
    yield from (
        f"{name}={controls.spell(v)}" for name, v in before.knobs.items() if repr(now.knobs.get(name)) != repr(v)
    )
    yield from (f"no knob {name}" for name in now.knobs if name not in before.knobs)
    yield from (f"-D {name}={text}" for name, text in before.defines.items() if now.defines.get(name) != text)
    yield from (f"no -D {name}" for name in now.defines if name not in before.defines)
    yield from controls.differences(before.options, now.options)
    if before.instantiate != now.instantiate:
        yield f"instantiating {'; '.join(before.instantiate) or 'nothing'}"
    if before.knobs == now.knobs:  # Else the knobs say it, and more briefly.
        retyped = ((name, str(types)) for name, types in old.types.items() if new.types.get(name, types) != types)
        yield from (types if types.startswith(f"{name}<") else f"{name}({types})" for name, types in retyped)


def description(shown: Inspection, pinned: Inspection) -> str:
    """The pinned build, by how it differs from the one on show."""
    old, new = pinned.build, shown.build
    same_code = [old.of(e).cubin for e in old.entries] == [new.of(e).cubin for e in new.entries]
    return ", ".join(_differences(old, new)) or (
        "this build" if same_code else "before a change to what the source uses"
    )

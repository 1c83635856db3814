"""The dataflow state of the definite-assignment analysis, at one point of a function."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple


class Step(NamedTuple):
    """One branch or jump along a path, as the error message describes it."""

    node: ast.AST
    line: int
    text: str


class Fact(NamedTuple):
    """A variable's value or a condition's truth, which holds until one of `names` is assigned."""

    names: frozenset[str]
    value: Any


@dataclass(frozen=True)
class State:
    """The join of the paths on which the variable is `missing`, or is not: the shortest, and their common facts."""

    missing: bool
    steps: tuple[Step, ...] = ()
    facts: Mapping[str, Fact] = field(default_factory=dict)


Flow = tuple[State, ...]  # Empty where no path of interest arrives.


def _agree(one: Fact, other: Fact | None) -> bool:
    return other is not None and repr(one.value) == repr(other.value)  # 1, 1.0 and True differ.


def join(*flows: Flow) -> Flow:
    merged: dict[bool, State] = {}
    for state in (state for flow in flows for state in flow):
        other = merged.setdefault(state.missing, state)
        if other is not state:
            shared = {key: fact for key, fact in state.facts.items() if _agree(fact, other.facts.get(key))}
            merged[state.missing] = State(state.missing, min(other.steps, state.steps, key=len), shared)
    return tuple(merged.values())


def same(widened: Flow, before: Flow) -> bool:
    """`widened` is a join with `before`, so it can only have gained states or lost facts."""
    return {s.missing: len(s.facts) for s in widened} == {s.missing: len(s.facts) for s in before}


def stepped(flow: Flow, step: Step) -> Flow:
    return tuple(replace(state, steps=(*state.steps, step)) for state in flow)


def learn(flow: Flow, key: str, fact: Callable[[State], Fact | None]) -> Flow:
    return tuple(replace(s, facts={**s.facts, key: known}) if (known := fact(s)) else s for s in flow)


def forget(flow: Flow, names: Collection[str]) -> Flow:
    return tuple(
        replace(state, facts={key: fact for key, fact in state.facts.items() if fact.names.isdisjoint(names)})
        for state in flow
    )

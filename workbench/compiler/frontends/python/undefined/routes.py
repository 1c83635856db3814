"""The state of the definite-assignment analysis: the ways to reach one point of a function."""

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
class Route:
    """All the paths on which the variable is `missing`, or is not: the shortest, and what holds on every one."""

    missing: bool
    steps: tuple[Step, ...] = ()
    facts: Mapping[str, Fact] = field(default_factory=dict)


Flow = tuple[Route, ...]  # Empty where no path of interest arrives.


def _agree(one: Fact, other: Fact | None) -> bool:
    return other is not None and repr(one.value) == repr(other.value)  # 1, 1.0 and True differ.


def join(*flows: Flow) -> Flow:
    merged: dict[bool, Route] = {}
    for route in (route for flow in flows for route in flow):
        other = merged.setdefault(route.missing, route)
        if other is not route:
            shared = {key: fact for key, fact in route.facts.items() if _agree(fact, other.facts.get(key))}
            merged[route.missing] = Route(route.missing, min(other.steps, route.steps, key=len), shared)
    return tuple(merged.values())


def same(widened: Flow, before: Flow) -> bool:
    """`widened` is a join with `before`, so it can only have gained routes or lost facts."""
    return {r.missing: len(r.facts) for r in widened} == {r.missing: len(r.facts) for r in before}


def stepped(flow: Flow, step: Step) -> Flow:
    return tuple(replace(route, steps=(*route.steps, step)) for route in flow)


def learn(flow: Flow, key: str, fact: Callable[[Route], Fact | None]) -> Flow:
    return tuple(replace(r, facts={**r.facts, key: known}) if (known := fact(r)) else r for r in flow)


def forget(flow: Flow, names: Collection[str]) -> Flow:
    return tuple(
        replace(route, facts={key: fact for key, fact in route.facts.items() if fact.names.isdisjoint(names)})
        for route in flow
    )

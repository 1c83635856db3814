"""Definite assignment: finds the reads of a local variable that some path reaches without assigning it.

Each variable is followed alone, along the paths on which it is still unassigned. Those paths carry known facts
(constants, and conditions already tested), so `if i < n: v = ...` followed by `if i < n: use(v)` is not reported.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.compiler.frontends.python import syntax
from workbench.compiler.frontends.python.undefined import constants
from workbench.compiler.frontends.python.undefined.constants import UNKNOWN
from workbench.compiler.frontends.python.undefined.dataflow import (
    Fact,
    Flow,
    State,
    Step,
    forget,
    join,
    learn,
    same,
    stepped,
)

_MOST_PASSES = 300  # For one variable. Each level of a nest of loops can triple them.


@dataclass(frozen=True)
class Finding:
    """`path` has the relevant branches of one path to `read`; `assignments` are the lines that it avoids."""

    function: str
    read: ast.Name
    path: tuple[Step, ...]
    assignments: tuple[int, ...]


def undefined_reads(function: syntax.Function, outer: Mapping[str, Any]) -> list[Finding]:
    """In order of their lines. `outer` holds the globals and closure variables."""
    names = syntax.locals_of(function)
    own = {*names, *syntax.parameters_of(function)}
    visible = {name: value for name, value in {**vars(builtins), **outer}.items() if name not in own}
    findings = [finding for name in names for finding in _Analysis(function, name, visible).run()]
    for node in syntax.own_nodes(function):
        if isinstance(node, syntax.Function):
            findings += undefined_reads(node, visible | dict.fromkeys(own, UNKNOWN))
    return sorted(findings, key=lambda finding: (finding.read.lineno, finding.read.col_offset))


def _names_bound(node: ast.AST) -> set[str]:
    return {name for each in ast.walk(node) if (name := syntax.name_bound(each))}


def _free_reads(function: syntax.Function, name: str) -> list[ast.Name]:
    """Where a nested function reads its parent's variable."""
    if name in syntax.parameters_of(function) or name in _names_bound(function) - {getattr(function, "name", "")}:
        return []
    return [node for node in ast.walk(function) if isinstance(node, ast.Name) and node.id == name]


@dataclass
class _Loop:
    breaks: list[Flow] = field(default_factory=list)
    continues: list[Flow] = field(default_factory=list)


class _Analysis:
    def __init__(self, function: syntax.Function, name: str, outer: Mapping[str, Any]) -> None:
        self._function, self._name, self._outer = function, name, outer
        nodes = list(syntax.own_nodes(function))
        self._bindings = [node for node in nodes if syntax.name_bound(node) == name]
        # Unless it can be deleted, a path that has assigned the variable is of no more interest.
        self._deletable = any(isinstance(getattr(node, "ctx", None), ast.Del) for node in self._bindings)
        self._nested = {node.name: node for node in nodes if isinstance(node, ast.FunctionDef)}
        self._loops: list[_Loop] = []
        self._passes = 0
        self._found: dict[ast.Name, tuple[Step, ...]] = {}

    def run(self) -> list[Finding]:
        missing = self._name not in syntax.parameters_of(self._function)
        if missing or self._deletable:
            self._block(syntax.body_of(self._function), (State(missing),))
        assigning = (node for node in self._bindings if not isinstance(getattr(node, "ctx", None), ast.Del))
        lines = tuple(sorted({getattr(node, "lineno", 0) for node in assigning}))
        title = getattr(self._function, "name", "a lambda")
        return [Finding(title, read, tuple(filter(self._matters, path)), lines) for read, path in self._found.items()]

    def _matters(self, step: Step) -> bool:
        jumps = (ast.Break, ast.Continue)
        return any(isinstance(node, jumps) or syntax.name_bound(node) == self._name for node in ast.walk(step.node))

    def _look_up(self, state: State) -> constants.LookUp:
        return lambda name: state.facts[name].value if name in state.facts else self._outer.get(name, UNKNOWN)

    # Names

    def _read(self, node: ast.Name, flow: Flow) -> Flow:
        """In Python the read would raise, so a path that is reported ends here."""
        for state in flow:
            if state.missing:
                self._found.setdefault(node, state.steps)
        return tuple(state for state in flow if not state.missing)

    def _bind(self, name: str, flow: Flow) -> Flow:
        if name == self._name:
            flow = join(tuple(replace(state, missing=False) for state in flow)) if self._deletable else ()
        return forget(flow, (name,))

    def _store(self, target: ast.expr, flow: Flow, values: Mapping[bool, Any] | None = None) -> Flow:
        """`values` has the constant that is stored, if any, by each state's `missing`."""
        if isinstance(target, ast.Name):
            flow = self._bind(target.id, flow)
            known = {} if target.id == self._name else {k: v for k, v in (values or {}).items() if v is not UNKNOWN}
            names = frozenset([target.id])
            return learn(flow, target.id, lambda s: Fact(names, known[s.missing]) if s.missing in known else None)
        if isinstance(target, ast.Starred):
            return self._store(target.value, flow)
        if isinstance(target, ast.Tuple | ast.List):
            fitting = {k: v for k, v in (values or {}).items() if isinstance(v, tuple) and len(v) == len(target.elts)}
            for position, item in enumerate(target.elts):
                flow = self._store(item, flow, {key: value[position] for key, value in fitting.items()})
            return flow
        return self._evaluate(target, flow)

    def _values(self, node: ast.expr, flow: Flow) -> dict[bool, Any]:
        return {state.missing: constants.value_of(node, self._look_up(state)) for state in flow}

    # Expressions

    def _evaluate_all(self, nodes: Iterable[ast.AST | None], flow: Flow) -> Flow:
        for node in nodes:
            flow = self._evaluate(node, flow) if node and flow else flow
        return flow

    def _evaluate(self, node: ast.AST, flow: Flow) -> Flow:
        match node:
            case ast.Name(name):
                return self._read(node, flow) if name == self._name else flow
            case ast.NamedExpr(target, value):
                return self._store(target, self._evaluate(value, flow))
            case ast.BoolOp() | ast.Compare(ops=[_, _, *_]):
                return join(*self._test(node, flow, node))
            case ast.IfExp(test, body, orelse):
                true, false = self._test(test, flow, node)
                return join(self._evaluate(body, true), self._evaluate(orelse, false))
            case ast.Lambda():
                return flow
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                flow = self._evaluate(node.generators[0].iter, flow)
                if any(self._name in _names_bound(each.target) for each in node.generators):
                    return flow
                inner = [part for each in node.generators for part in (each.iter, *each.ifs)][1:]
                inner += [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
                hidden = forget(flow, _names_bound(node))
                return join(hidden, self._evaluate_all(inner, hidden))
            case ast.Call(ast.Name(name)) if name in self._nested:
                return self._call(self._nested[name], self._evaluate_all(ast.iter_child_nodes(node), flow))
        return self._evaluate_all(ast.iter_child_nodes(node), flow)

    def _call(self, nested: ast.FunctionDef, flow: Flow) -> Flow:
        for read in _free_reads(nested, self._name)[:1]:
            flow = self._read(read, flow)
        for node in ast.walk(nested):
            for name in node.names if isinstance(node, ast.Nonlocal) else ():
                flow = self._bind(name, flow)
        return flow

    def _test(self, test: ast.expr, flow: Flow, owner: ast.AST) -> tuple[Flow, Flow]:
        """The states in which `test` holds, and those in which it does not. `owner` is what it decides."""
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            false, true = self._test(test.operand, flow, owner)
            return true, false
        true, false = self._split(test, flow, owner)
        if not constants.is_stable(test):
            return true, false
        # `a != b` is known from `a == b`. Not so `a >= b` from `a < b`, which a NaN fails alike.
        negated = isinstance(test, ast.Compare) and len(test.ops) == 1 and isinstance(test.ops[0], ast.NotEq)
        key = "?" + (ast.dump(test).replace("NotEq()", "Eq()") if negated else ast.dump(test))
        names = frozenset(node.id for node in ast.walk(test) if isinstance(node, ast.Name))

        def given(states: Flow, holds: bool) -> Flow:
            possible = tuple(s for s in states if key not in s.facts or s.facts[key].value is holds)
            return learn(possible, key, lambda _: Fact(names, holds))

        return given(true, not negated), given(false, negated)

    def _split(self, test: ast.expr, flow: Flow, owner: ast.AST) -> tuple[Flow, Flow]:
        if isinstance(test, ast.BoolOp):
            conjunction, early = isinstance(test.op, ast.And), []
            for operand in test.values:
                true, false = self._test(operand, flow, owner)
                flow = true if conjunction else false
                early.append(false if conjunction else true)
            return (flow, join(*early)) if conjunction else (join(*early), flow)
        if isinstance(test, ast.IfExp):
            branches = zip((test.body, test.orelse), self._test(test.test, flow, owner), strict=True)
            (true, false), (other_true, other_false) = (self._test(node, states, owner) for node, states in branches)
            return join(true, other_true), join(false, other_false)
        stopped: Flow = ()
        if isinstance(test, ast.Compare):  # A chain stops at its first false link.
            stopped = flow = self._evaluate_all([test.left, test.comparators[0]], flow)
            flow = self._evaluate_all(test.comparators[1:], flow)
        else:
            flow = self._evaluate(test, flow)
        outcomes = []
        for holds, states in ((True, flow), (False, join(flow, stopped))):
            values = self._values(test, states)
            possible = tuple(s for s in states if values[s.missing] is UNKNOWN or bool(values[s.missing]) is holds)
            text = f"`{ast.unparse(test)}` is {str(holds).lower()}" if possible else ""
            outcomes.append(stepped(possible, Step(owner, test.lineno, text)))
        return outcomes[0], outcomes[1]

    # Statements

    def _block(self, statements: Iterable[ast.stmt], flow: Flow) -> Flow:
        for statement in statements:
            flow = self._statement(statement, flow) if flow else flow
        return flow

    def _statement(self, node: ast.stmt, flow: Flow) -> Flow:
        match node:
            case ast.Assign(targets, value):
                flow = self._evaluate(value, flow)
                values = self._values(value, flow)
                for target in targets:
                    flow = self._store(target, flow, values)
                return flow
            case ast.AnnAssign(target, _, annotated):
                return self._statement(ast.Assign([target], annotated), flow) if annotated else flow
            case ast.AugAssign(target, _, value):
                flow = self._evaluate_all([target, value], flow)
                return self._store(target, flow) if isinstance(target, ast.Name) else flow
            case ast.If(test, body, orelse):
                true, false = self._test(test, flow, node)
                return join(self._block(body, true), self._block(orelse, false))
            case ast.For() | ast.While():
                return self._loop(node, flow)
            case ast.Break():
                self._loops[-1].breaks.append(stepped(flow, Step(node, node.lineno, "leaves the loop")))
            case ast.Continue():
                self._loops[-1].continues.append(stepped(flow, Step(node, node.lineno, "skips the rest of the pass")))
            case ast.Return() | ast.Raise():
                self._evaluate_all(ast.iter_child_nodes(node), flow)
            case ast.Assert(test, message):
                true, false = self._test(test, flow, node)
                self._evaluate_all([message], false)
                return true
            case ast.Delete(targets):
                return self._delete(targets, flow)
            case ast.With(items, body):
                for item in items:
                    flow = self._evaluate(item.context_expr, flow)
                    flow = self._store(item.optional_vars, flow) if item.optional_vars else flow
                return self._block(body, flow)
            case ast.Try():
                return self._try(node, flow)
            case ast.Match():
                return self._match(node, flow)
            case ast.FunctionDef(name) | ast.ClassDef(name):
                return self._bind(name, flow)
            case _:
                return self._bind_all(node, self._evaluate_all(ast.iter_child_nodes(node), flow), ast.alias)
        return ()

    def _bind_all(self, node: ast.AST, flow: Flow, kinds: type | tuple[type, ...]) -> Flow:
        for each in ast.walk(node):
            if isinstance(each, kinds) and (name := syntax.name_bound(each)):
                flow = self._bind(name, flow)
        return flow

    def _delete(self, targets: Iterable[ast.expr], flow: Flow) -> Flow:
        for target in targets:
            flow = forget(self._evaluate(target, flow), _names_bound(target))
            if self._name in _names_bound(target):
                gone = tuple(replace(state, missing=True, steps=()) for state in flow)
                flow = stepped(gone, Step(target, target.lineno, "deletes it"))
        return flow

    def _is_irrelevant(self, loop: ast.For | ast.While) -> bool:
        """Whether the loop exits normally and never touches the variable. Skipping it saves much in a nest."""
        for node in ast.walk(loop):
            name = node.id if isinstance(node, ast.Name) else syntax.name_bound(node)
            if name == self._name or name in self._nested or isinstance(node, ast.Return | ast.Raise | ast.Assert):
                return False
            if isinstance(node, ast.For | ast.While) and node.orelse:
                return False
            if isinstance(node, ast.While) and isinstance(node.test, ast.Constant):
                return False
        return True

    def _loop(self, node: ast.For | ast.While, flow: Flow) -> Flow:
        """The first pass is traced alone, since more is known there; then the rest, to a fixed point."""
        if self._is_irrelevant(node):
            return forget(flow, _names_bound(node))
        if isinstance(node, ast.For):
            flow = self._evaluate(node.iter, flow)
        ends: list[Flow] = []
        later: Flow = ()
        self._loops.append(loop := _Loop())
        while flow:
            if isinstance(node, ast.While):
                entering, ending = self._test(node.test, flow, node)
            else:
                entering, ending = self._next_item(node, flow, first=not ends)
            ends.append(ending)
            self._passes += 1
            if self._passes > _MOST_PASSES and not self._deletable:
                # Knowing nothing of what the loop assigns, one pass stands for them all.
                bound = _names_bound(node)
                ends.append(forget(join(self._block(node.body, forget(entering, bound)), *loop.continues), bound))
                break
            widened = join(later, self._block(node.body, entering), *loop.continues)
            flow, later = () if same(widened, later) else widened, widened
        self._loops.pop()
        return join(self._block(node.orelse, join(*ends)), *loop.breaks)

    def _next_item(self, node: ast.For, flow: Flow, *, first: bool) -> tuple[Flow, Flow]:
        passes = {
            s.missing: constants.first_pass(node.iter, self._look_up(s)) if first else (None, UNKNOWN) for s in flow
        }
        entering = tuple(state for state in flow if passes[state.missing][0] is not False)
        ending = tuple(state for state in flow if passes[state.missing][0] is not True)
        entering = stepped(entering, Step(node, node.lineno, "its first pass" if first else "a later pass"))
        ending = stepped(ending, Step(node, node.lineno, "the loop does not run" if first else "the loop ends"))
        return self._store(node.target, entering, {missing: item for missing, (_, item) in passes.items()}), ending

    def _try(self, node: ast.Try, flow: Flow) -> Flow:
        done = self._block(node.body, flow)
        raised = stepped(forget(join(flow, done), _names_bound(node)), Step(node, node.lineno, "the block raises"))
        ends = [self._block(node.orelse, done)]
        for handler in node.handlers:
            ends.append(self._block(handler.body, self._bind(handler.name, raised) if handler.name else raised))
        self._block(node.finalbody, raised)
        return self._block(node.finalbody, join(*ends))

    def _match(self, node: ast.Match, flow: Flow) -> Flow:
        flow, ends = self._evaluate(node.subject, flow), []
        for case in node.cases:
            pattern = case.pattern
            matched = self._bind_all(pattern, flow, (ast.MatchAs, ast.MatchStar))
            matched, guarded = self._test(case.guard, matched, node) if case.guard else (matched, ())
            ends.append(self._block(case.body, stepped(matched, Step(node, pattern.lineno, "matches"))))
            always = isinstance(pattern, ast.MatchAs) and pattern.pattern is None
            flow = join(() if always else stepped(flow, Step(node, pattern.lineno, "does not match")), guarded)
        return join(flow, *ends)

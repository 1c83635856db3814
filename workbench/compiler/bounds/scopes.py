"""What a name means at each place in a function. Inline assembly and calls open scopes of their own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from workbench import ptx


class Names:
    """The declarations that one scope sees."""

    def __init__(self, declared: Iterable[ptx.Variable], outer: Names | None = None) -> None:
        self._declared = {each.name + ("" if each.count is None else "<>"): each for each in declared}
        self._outer = outer
        self._found: dict[str, ptx.Variable | None] = {}

    @classmethod
    def around(cls, module: ptx.Module, function: ptx.Function) -> Names:
        return cls((*function.parameters, *function.results), cls(module.variables.values()))

    def inside(self, scope: ptx.Scope) -> Names:
        return Names((each for each in scope.statements if isinstance(each, ptx.Variable)), self)

    def find(self, name: str) -> ptx.Variable | None:
        """None for labels, functions and special registers."""
        if name not in self._found:
            self._found[name] = self._own(name) or (self._outer.find(name) if self._outer else None)
        return self._found[name]

    def _own(self, name: str) -> ptx.Variable | None:
        if name in self._declared:
            return self._declared[name]
        for cut in range(len(name.rstrip("0123456789")), len(name)):
            family = self._declared.get(name[:cut] + "<>")
            if family and int(name[cut:]) < (family.count or 0):
                return family
        return None


def instructions(scope: ptx.Scope, outer: Names) -> Iterator[tuple[ptx.Instruction, Names]]:
    names = outer.inside(scope)
    for statement in scope.statements:
        if isinstance(statement, ptx.Scope):
            yield from instructions(statement, names)
        elif isinstance(statement, ptx.Instruction):
            yield statement, names


def destinations(instruction: ptx.Instruction) -> list[str]:
    """The names in the first operand, which is where every instruction that has results puts them."""
    first = ptx.members(instruction.operands[0]) if instruction.operands else ()
    return [item.name for item in first if isinstance(item, ptx.Name)]


def callee(instruction: ptx.Instruction) -> int:
    """Which operand of a call is its target."""
    return int(isinstance(instruction.operands[0], ptx.Group))

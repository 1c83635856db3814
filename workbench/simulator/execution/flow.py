"""Control flow: basic blocks, the order in which divergent threads run them, and which registers are live."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterator

from workbench.simulator.machine.threads import BasicBlock, Op


def _components(nodes: list[int], edges: dict[int, list[int]]) -> list[list[int]]:
    """Strongly connected components (Kosaraju), without recursion, since a kernel can have thousands of blocks."""
    finished: list[int] = []
    seen: set[int] = set()
    for root in nodes:
        stack: list[tuple[int, Iterator[int]]] = [] if root in seen else [(root, iter(edges[root]))]
        seen.add(root)
        while stack:
            following = next((node for node in stack[-1][1] if node not in seen), None)
            if following is None:
                finished.append(stack.pop()[0])
            else:
                seen.add(following)
                stack.append((following, iter(edges[following])))
    sources: dict[int, list[int]] = {node: [] for node in nodes}
    for node in nodes:
        for target in edges[node]:
            sources[target].append(node)
    components = []
    for root in reversed(finished):
        if root in seen:
            seen.remove(root)
            components.append(members := [root])
            for node in members:
                found = seen.intersection(sources[node])
                seen -= found
                members += found
    return components


def _in_order(blocks: list[BasicBlock], nodes: list[int]) -> list[int]:
    """Topological, with ties in text order, and each loop in one stretch that ends with a block that repeats it."""
    inside = set(nodes)
    edges = {node: [target for target in blocks[node].successors if target in inside] for node in nodes}
    components = {min(members): members for members in _components(nodes, edges)}
    owner = {node: name for name, members in components.items() for node in members}
    crossings = [(node, target) for node in nodes for target in edges[node] if owner[node] != owner[target]]
    entered = {target for _, target in crossings}
    awaited = Counter(owner[target] for _, target in crossings)
    free = sorted(name for name in components if not awaited[name])
    order: list[int] = []
    while free:
        name = heapq.heappop(free)
        members = components[name]
        if len(members) == 1 and name not in edges[name]:
            order.append(name)
        else:
            head, end = min(entered.intersection(members), default=name), len(blocks)
            blocks.append(BasicBlock(successors=[head], repeats=True))
            for node in members:
                blocks[node].successors = [end if target == head else target for target in blocks[node].successors]
            order += [*_in_order(blocks, members), end]
        for target in (owner[target] for node in members for target in edges[node] if owner[target] != name):
            awaited[target] -= 1
            if not awaited[target]:
                heapq.heappush(free, target)
    return order


def reachable(blocks: list[BasicBlock], start: int) -> set[int]:
    found, queue = {start}, [start]
    for node in queue:
        fresh = set(blocks[node].successors) - found
        found |= fresh
        queue += fresh
    return found


def arrange(blocks: list[BasicBlock]) -> list[BasicBlock]:
    """Renumbers the blocks so that running the lowest waiting one first makes divergent threads reconverge.

    Text order would not do: compilers put cold paths and whole loops after the `ret`.
    """
    order = _in_order(blocks, sorted(reachable(blocks, 0)))
    number = {old: new for new, old in enumerate(order)}
    for old in order:
        blocks[old].successors = [number[target] for target in blocks[old].successors]
    return [blocks[old] for old in order]


def _bits(registers: set[int]) -> int:
    return sum(1 << register for register in registers)


def mark_live_registers(blocks: list[BasicBlock]) -> None:
    summaries = []
    for block in blocks:
        needed: set[int] = set()
        written: set[int] = set()
        for op in (*block.ops, block.last or Op()):
            needed |= op.reads - written
            written |= op.writes | op.companions
        summaries.append((block, _bits(needed), ~_bits(written)))
    changed = True
    while changed:
        changed = False
        for block, needs, keeps in reversed(summaries):
            for target in block.successors:
                block.live_out |= blocks[target].live_in
            live = needs | block.live_out & keeps
            changed |= live != block.live_in
            block.live_in = live
    for block in blocks:
        live = block.live_at_end = block.live_out | _bits(block.last.reads if block.last else set())
        for op in reversed(block.ops):
            written = op.writes | op.companions
            op.dead = tuple(register for register in op.reads | written if not live >> register & 1)
            live = live & ~_bits(written) | _bits(op.reads)

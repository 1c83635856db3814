"""What threads have learnt through releases and acquires, as a graph that only grows.

A fact is a leaf: "all that this agent did before this time". Any other node stands for all the facts below it, and
node 0 for none. These are vector clocks that share their common parts, so n threads that take one lock in turn need
O(n) memory and not O(n²). Every method serves a whole array of nodes.
"""

from __future__ import annotations

import numpy as np

from workbench.simulator.checks import Checks
from workbench.simulator.values import Array

_AGENT, _TIME, _FIRST, _COUNT = range(4)  # A join has no agent, and the time at which it was made.
_NO_AGENT = -1
_NODE_BITS = 32
_NODE = (1 << _NODE_BITS) - 1
_SHALLOW = 8
_MOST_VISITS = 1 << 22


def distinct(keys: Array) -> tuple[Array, Array]:
    """As `np.unique` with its inverse, and quicker on the long runs that neighbouring threads make."""
    leads = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=leads[1:])
    values, places = np.unique(keys[leads], return_inverse=True)
    return values, places.take(np.cumsum(leads) - 1)


class History:
    def __init__(self, checks: Checks) -> None:
        self._checks = checks
        self._nodes, self._size = np.zeros((4, 1), np.int64), 1
        self._nodes[_AGENT] = _NO_AGENT
        self._edges, self._edge_count = np.zeros(1, np.int64), 1
        self._root, self._visits = 0, 0  # The node that the latest searches began at alone, and what they have cost.
        self._flat: tuple[Array, Array] | None = None  # Its agents in order, and the latest time for each.

    def _grown(self, table: Array, size: int) -> Array:
        if size <= table.shape[-1]:
            return table
        larger = np.zeros((*table.shape[:-1], 2 * size), np.int64)
        larger[..., : table.shape[-1]] = table
        self._checks.spend(larger.nbytes - table.nbytes)
        return larger

    def facts(self, agents: Array, times: Array | int) -> Array:
        start, self._size = self._size, self._size + len(agents)
        self._nodes = self._grown(self._nodes, self._size)
        self._nodes[_AGENT, start : self._size], self._nodes[_TIME, start : self._size] = agents, times
        return np.arange(start, self._size)

    def _link(self, nodes: Array, counts: Array, members: Array) -> None:
        start, self._edge_count = self._edge_count, self._edge_count + len(members)
        self._edges = self._grown(self._edges, self._edge_count)
        self._edges[start : self._edge_count] = members
        self._nodes[_FIRST, nodes], self._nodes[_COUNT, nodes] = start + np.cumsum(counts) - counts, counts

    def _below(self, labels: Array, nodes: Array) -> tuple[Array, Array]:
        counts = self._nodes[_COUNT].take(nodes)
        starts = self._nodes[_FIRST].take(nodes) - (np.cumsum(counts) - counts)
        return labels.repeat(counts), self._edges.take(starts.repeat(counts) + np.arange(counts.sum()))

    def join(self, labels: Array, members: Array, now: int) -> tuple[Array, Array]:
        """The labels that have any member, and for each a node for all of its members."""
        pairs = distinct((labels << _NODE_BITS | members)[members != 0])[0]
        labels, starts, counts = np.unique(pairs >> _NODE_BITS, return_index=True, return_counts=True)
        members = pairs & _NODE
        nodes, several = members[starts], counts > 1
        nodes[several] = self.facts(np.full(np.count_nonzero(several), _NO_AGENT), now)
        self._link(nodes[several], counts[several], members[several.repeat(counts)])
        return labels, nodes

    def merge(self, known: Array, news: Array, now: int) -> Array:
        """A node for each pair. Equal pairs share one, and a loop that polls makes none after its first."""
        pairs, which = distinct(known << _NODE_BITS | news)
        known, news = pairs >> _NODE_BITS, pairs & _NODE
        nodes = np.where(known == 0, news, known)
        last = self._edges.take(self._nodes[_FIRST].take(known) + self._nodes[_COUNT].take(known) - 1, mode="clip")
        fresh = (news != 0) & (nodes != news) & (last != news)
        nodes[fresh] = made = self.facts(np.full(np.count_nonzero(fresh), _NO_AGENT), now)
        self._link(made, np.full(len(made), 2), np.stack([known[fresh], news[fresh]], axis=1).reshape(-1))
        return nodes.take(which)

    def covers(self, known: Array, agents: Array, times: Array) -> Array:
        """For each node, whether it has a fact about an agent in its row of `agents` that is later than its time.

        The search goes breadth first from all the nodes at once, and no further back than the earliest open question.
        """
        roots, root_of = np.unique(known, return_inverse=True)
        if len(roots) > 1 or roots[0] != self._root:
            self._root, self._visits, self._flat = int(roots[0]) * (len(roots) == 1), 0, None
        elif self._visits > self._size // 4:
            names, latest = self._flat = self._flat or self._flattened(self._root)
            places = np.searchsorted(names, agents) % len(names)
            return np.asarray(((names[places] == agents) & (latest[places] > times[:, None])).any(axis=1))
        names, name_of = np.unique(agents, return_inverse=True)
        asked, asked_of = np.unique(root_of[:, None] * len(names) + name_of.reshape(agents.shape), return_inverse=True)
        latest, covered = np.zeros(len(asked), np.int64), np.zeros(len(known), bool)
        earliest = np.full(len(roots), times.min())
        owners, nodes, depth = np.arange(len(roots)), roots, 0
        seen: set[int] = set()
        while len(nodes):
            about, until = self._nodes[_AGENT].take(nodes), self._nodes[_TIME].take(nodes)
            name = np.searchsorted(names, about) % len(names)
            place = np.searchsorted(asked, question := owners * len(names) + name) % len(asked)
            if (hits := (names[name] == about) & (asked[place] == question)).any():
                np.maximum.at(latest, place[hits], until[hits])
                covered[:] = (latest[asked_of.reshape(agents.shape)] > times[:, None]).any(axis=1)
                earliest[:] = np.iinfo(np.int64).max
                np.minimum.at(earliest, root_of[~covered], times[~covered])
            going = (about == _NO_AGENT) & (until > earliest[owners])
            if len(seen) + self._nodes[_COUNT].take(nodes[going]).sum() > _MOST_VISITS:
                self._checks.give_way(f"would have to follow over {_MOST_VISITS:,} synchronisations for one access")
                return np.ones(len(known), bool)
            owners, nodes = self._below(owners[going], nodes[going])
            seen |= (fresh := set((owners << _NODE_BITS | nodes).tolist()) - seen)
            pairs = np.fromiter(fresh, np.int64, len(fresh))
            owners, nodes, depth = pairs >> _NODE_BITS, pairs & _NODE, depth + 1
        self._visits += len(seen)
        if depth > _SHALLOW:
            found = asked[latest > 0]
            self._shorten(roots[found // len(names)], self.facts(names[found % len(names)], latest[latest > 0]))
        return covered

    def _flattened(self, root: int) -> tuple[Array, Array]:
        """For a loop that asks one node about many agents, as the last block of a reduction does."""
        reached, nodes = np.zeros(self._size, bool), np.array([root])
        while len(nodes):
            reached[nodes] = True
            below = self._below(nodes, nodes)[1]
            nodes = np.unique(below[~reached[below]])
        agents, times = self._nodes[: _TIME + 1, : self._size][:, reached]
        names, name_of = np.unique(agents, return_inverse=True)
        np.maximum.at(latest := np.zeros(len(names), np.int64), name_of, times)
        return names, latest

    def _shorten(self, roots: Array, facts: Array) -> None:
        """Hangs facts that lay deep right below their roots, so that a loop's next search stops there."""
        joins = self._nodes[_AGENT].take(roots) == _NO_AGENT
        changed = np.unique(roots[joins])
        labels, members = self._below(changed, changed)
        labels, members = np.concatenate([roots[joins], labels]), np.concatenate([facts[joins], members])
        self._link(changed, np.unique(labels, return_counts=True)[1], members[np.argsort(labels, kind="stable")])

"""Queued work, the order it runs in, and the clock.

Nothing runs until the host waits. Then only what that wait depends on runs, the newest first, so work that lacks an
event or a synchronisation overtakes what it should have followed. Times come from the dependencies and the costs
alone: they are those of a card that starts everything as early as it may.
"""

import itertools

_serials = itertools.count()


class Clock:
    """The host's time. Calls move it on, and a wait moves it to the end of the awaited work."""

    def __init__(self):
        self.now = 0.0


class Work:
    """`run` does the work and returns its seconds. `end` is None until then."""

    def __init__(self, run, after, issued):
        self.serial = next(_serials)
        self.run = run
        self.after = after
        self.issued = issued
        self.end = None


def finish(works, clock):
    """Runs `works` and all that they depend on."""
    stack = _unfinished(works)
    while stack:
        if stack[-1].end is not None:
            stack.pop()
        elif before := _unfinished(stack[-1].after):
            stack += before
        else:
            work = stack.pop()
            run, start = work.run, max([work.issued, *(each.end for each in work.after)])
            # Ended before it runs, so that a kernel that the simulator refuses fails one wait and not all later ones.
            work.run, work.after, work.end = None, None, start
            work.end += run()
    clock.now = max([clock.now, *(work.end for work in works)])


def _unfinished(works):
    return sorted((work for work in works if work.end is None), key=lambda work: work.serial)


def finished(works):
    return not _unfinished(works)


class Stream:
    """The legacy default stream and the blocking streams of its context wait for each other's earlier work."""

    def __init__(self, context, *, blocking):
        self.context = context
        self.blocking = blocking
        self.last = None
        self.polls = 0

    def earlier(self):
        """The work that anything queued now would wait for."""
        legacy = self.context.legacy
        if self is legacy:
            streams = [stream for stream in self.context.streams if stream.blocking]
        else:
            streams = [self, legacy] if self.blocking else [self]
        return [stream.last for stream in streams if stream.last]

    def queue(self, run, issued, after=()):
        self.last, self.polls = Work(run, [*self.earlier(), *after], issued), 0
        return self.last


class Event:
    """`work` is its latest record. A wait takes the record of that moment, and is free if there is none."""

    def __init__(self, context, *, timed):
        self.context = context
        self.timed = timed
        self.work = None

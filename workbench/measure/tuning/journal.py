"""Keeps a running sweep on disk. Each write adds to what the file holds then, so no writer drops another's trials."""

from __future__ import annotations

import contextlib
import fcntl
import os
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from workbench import compiler
from workbench.errors import WorkbenchError, WorkbenchWarning
from workbench.measure.records import Size
from workbench.measure.tuning import keys
from workbench.measure.tuning.fingerprint import digest
from workbench.measure.tuning.sweep import StrPath, Sweep, Trial, TrialKey, load_sweep, point_key
from workbench.measure.tuning.trials import Experiment
from workbench.runtime import backend_for

_WRITING_SHARE = 0.05  # Of the sweep's time, at most.


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Locks the file itself. A writer replaces it, so one that waited may hold the old file, and must lock again."""
    if path.exists() and not path.is_file():
        yield
        return
    while True:
        with path.open("ab") as file:
            with contextlib.suppress(OSError):  # Some cluster file systems have no locks.
                fcntl.flock(file, fcntl.LOCK_EX)
            if path.exists() and os.path.samestat(os.fstat(file.fileno()), path.stat()):
                yield
                return


def _label(trial: Trial) -> tuple[str, TrialKey | None]:
    return point_key(trial.knobs), trial.key


class Journal:
    """A file that the user names is kept. One in the cache serves only to resume, and goes when the sweep ends.

    `identity` says which sweep a file is for. Whether one of its `stored` trials still stands is for its key to say.
    A file of `several` sizes takes any others too.
    """

    def __init__(self, experiment: Experiment, path: StrPath | None, several: bool = False) -> None:
        self._several, build = several, experiment.module.build
        # Types are those of the latest launch or size. Without them, a C++ build's key still covers its whole source.
        if build.request.types and (several or build.request.script is None):
            build = compiler.build(replace(build.request, types={}))
        self.identity = {
            "workbench": keys.own_code(),
            "build": digest(build.key, experiment.kernel and experiment.kernel.name),
            "device": backend_for(experiment.options).name,
            "size": "several" if several else repr(experiment.size),
            "l2": experiment.l2,
        }
        self._named = path is not None
        self._path = None if path is None else Path(path).expanduser()
        if path is None and experiment.options.offline_cache:
            name = digest(self.identity, getattr(experiment.case, "__qualname__", None))
            self._path = Path(experiment.options.cache_dir, "sweeps", f"{name}.json")
        self._next_write = 0.0
        self._unwritten: list[Trial] = []
        self._stale: set[tuple[str, TrialKey | None]] = set()
        try:
            self._last = self._read()
        except WorkbenchError as error:
            raise WorkbenchError(f"{error} It was left as it is: delete it, or save to another path.") from None
        self._resumable = self._last is not None and self._last.identity == self.identity

    def _held(self, size: Size) -> list[Trial]:
        trials = self._last.trials if self._last else ()
        return [trial for trial in trials if trial.size == size or not (self._several and self._resumable)]

    def stored(self, size: Size) -> list[Trial]:
        return self._held(size) if self._resumable else []

    @property
    def superseded(self) -> tuple[Sweep, ...]:
        return self._last.superseded if self._last else ()

    def _read(self) -> Sweep | None:
        """Raises for another sweep's file. What another version measured cannot be told apart, and is let in."""
        if self._path is None or not self._path.is_file() or not self._path.stat().st_size:
            return None
        try:
            found = load_sweep(self._path)
        except WorkbenchError:
            if self._named:
                raise
            return None
        differing = [kind for kind, part in self.identity.items() if found.identity.get(kind) != part]
        if differing and "workbench" not in differing:
            raise WorkbenchError(f"{self._path} holds a sweep with another {' and '.join(differing)}.")
        return found

    def keep(self, size: Size, standing: Iterable[Trial]) -> list[str]:
        """Marks the file's other trials at this size as stale, and gives a note on them if there are any."""
        self._stale = {*map(_label, self._held(size))} - {*map(_label, standing)}
        if not self._stale:
            return []
        cause = "their build, case or options have changed" if self._resumable else "another version measured them"
        return [f"{len(self._stale)} saved points were not resumed, as {cause}. They are kept in .superseded."]

    def _merged(self, found: Sweep, ours: Sweep) -> Sweep:
        fresh = {trial.point for trial in self._unwritten}
        outdated = found.identity != self.identity
        kept: list[Trial] = []
        old: list[Trial] = []
        for trial in found.trials:
            replaced = outdated or _label(trial) in self._stale or trial.point in fresh
            (old if replaced else kept).append(trial)
        earlier = [replace(found, trials=tuple(old), superseded=())] if old or outdated else []
        measured = {point.size for point in ours.baselines} | {trial.size for trial in old}
        others = (point for point in found.baselines if point.size not in measured and not outdated)
        baselines = (*others, *ours.baselines)
        trials = (*kept, *self._unwritten)
        merged = replace(ours, trials=trials, baselines=baselines, superseded=(*found.superseded, *earlier))
        if not kept:
            return merged
        names = (name for name in ours.space | found.space if all(name in trial.knobs for trial in trials))
        space = {name: tuple(dict.fromkeys(ours.space.get(name, ()) + found.space.get(name, ()))) for name in names}
        sizes = (*(size for size in found.sizes if size not in ours.sizes), *ours.sizes)
        return replace(merged, space=space, sizes=sizes, planned=max(merged.planned, merged.done))

    def write(self, sweep: Callable[[], Sweep], new: Iterable[Trial] = (), *, force: bool = False) -> None:
        """`sweep` gives all but the trials, of which `new` are those since the last call."""
        self._unwritten += new
        began = time.monotonic()
        if self._path is None or (began < self._next_write and not force):
            return
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with _locked(self._path):
                found = self._read() or self._last  # It may have been deleted meanwhile.
                merged = self._merged(found, sweep()) if found else sweep()
                merged.to_json(self._path)
                self._last, self._unwritten, self._stale, self._resumable = merged, [], set(), True
        except (OSError, WorkbenchError) as error:
            message = f"The sweep goes on, but cannot be saved: {str(error).rstrip('.')}."
            warnings.warn(message, WorkbenchWarning, stacklevel=3)
            self._path = None
        self._next_write = began + (time.monotonic() - began) / _WRITING_SHARE

    def finish(self) -> None:
        if self._path is not None and not self._named:
            self._path.unlink(missing_ok=True)

"""Runs guarded PTX in the simulator, as a GPU would run it.

The simulator has a bounds check of its own, which here would mean that a guard had let a bad access through.
"""

import contextlib
from unittest import mock

import workbench as wb
from workbench.runtime.backends.cuda import bounds
from workbench.runtime.backends.simulator import session
from workbench.runtime.backends.simulator.session import SimulatedSession
from workbench.runtime.job import Program, Report


class GuardedSession(SimulatedSession):
    def __init__(self, job):
        super().__init__(job)
        self._values = {step.program.build.key: dict(step.program.values) for step in job.steps}

    def run(self):
        guards, unchecked = bounds.guards_for(self._job.steps), []
        for step in self._job.steps:
            guard, values = guards[step.program.build.key], self._values[step.program.build.key]
            check = bounds.BoundsCheck(guard, step, self.addresses)
            checked = Program(guard.build, step.program.variables, values | check.before(values))
            self._programs.clear()
            loaded = self._program(checked)
            try:
                self._device.launch(loaded, self._launch(step, self._arguments(step)))
            except wb.OutOfBoundsError as error:
                raise AssertionError(f"A guard missed this: {error}") from None
            unchecked += check.after(lambda symbol, loaded=loaded: loaded.current(symbol) or loaded.initial(symbol))
            values |= super().read_variables(checked)
        return Report(self._device.output, modelled=self._device.modelled, unchecked=tuple(unchecked))

    def read_variables(self, program):
        return self._values[program.build.key]


@contextlib.contextmanager
def guarded(device):
    """Launches in the block run guarded PTX, on the GPU or in the simulator."""
    if device == "gpu":
        with wb.using(check_out_of_bound=True):
            yield
    else:
        with wb.using(isolate="never"), mock.patch.object(session, "SimulatedSession", GuardedSession):
            yield

"""The processes of a job's host steps: one for each build, so that its calls share their state."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from workbench.runtime.backends.simulator.host.kernel_calls import Launcher
from workbench.runtime.backends.simulator.host.memory import SharedMemory
from workbench.runtime.backends.simulator.host.program import HostProgram
from workbench.runtime.job import HostStep, Job
from workbench.runtime.relocations.tensor import Tensor
from workbench.simulator import device


class HostPrograms:
    def __init__(self, job: Job, gpu: device.Device, addresses: Sequence[int], launch: Launcher) -> None:
        self._job, self._gpu, self._addresses, self._launch = job, gpu, addresses, launch
        self._shared = SharedMemory()
        self._offsets: dict[int, int] = {}  # Of the buffers that are in the shared file.
        self._running: dict[str, HostProgram] = {}

    def close(self) -> None:
        for program in self._running.values():
            program.close()
        self._shared.close()

    def call(self, step: HostStep, loaded: device.Program, slots: Sequence[bytearray], poll: Callable[[], None]) -> Any:
        if (program := self._running.get(key := step.code.build.key)) is None or program.ended:
            if program:
                program.close()
            checked = self._job.options.sim_checks != "off"
            program = HostProgram(step, self._gpu, loaded, self._shared, checked, self._launch, poll)
            self._running[key] = program

        def lend_arguments() -> None:
            for patch in step.patches:
                buffer, is_tensor = patch.window.buffer, isinstance(patch.relocation, Tensor)
                region = self._gpu.region(self._addresses[buffer])
                if is_tensor and buffer not in self._offsets:  # PyTorch's operators work on it from the host.
                    data, self._offsets[buffer] = self._shared.take(region.size)
                    data[:], region.definedness = region.data, None
                    region.move(data)
                program.memory.adopt("argument", region, patch.name, self._offsets.get(buffer))

        return program.call(step, slots, lend_arguments)

"""An NVIDIA GPU, through the CUDA driver and CuPy. CuPy is imported only once there is work for a card."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from contextlib import AbstractContextManager

from workbench.compiler.host import Function, HostCode
from workbench.runtime.backends.backend import Backend, Hardware, HardwareSession, Resident, ResidentCall, Work
from workbench.runtime.backends.cuda import bounds, driver, instruments
from workbench.runtime.backends.cuda.cards import Card, cards, why_too_old
from workbench.runtime.backends.simulator import SIMULATOR
from workbench.runtime.binding.arguments import Binding
from workbench.runtime.job import Job, Program


@dataclasses.dataclass(unsafe_hash=True)
class Gpu(Backend, Hardware):
    card: Card
    preload = "workbench.runtime.backends.cuda.session"

    def __post_init__(self) -> None:
        card = self.card
        self.kind, self.name, self.arch, self.driver = "gpu", card.name, card.arch, card.driver
        self.index, self.memory_bytes, self.multiprocessors = card.index, card.memory_bytes, card.multiprocessors
        self.exclusive, self.too_old = card.exclusive, why_too_old(card)

    @property
    def hardware(self) -> Hardware:
        return self

    def refusal(self, arch: str) -> str | None:
        if self.card.runs(arch):
            return None
        return (
            f"This build is for {arch}, which {self.name} ({self.arch}) cannot run: it can be viewed, not launched. "
            f'Build with arch="{self.arch}", or run it with device="sim".'
        )

    def prepare(self, job: Job) -> Job:
        return (
            dataclasses.replace(job, guards=bounds.guards_for(job.launches)) if job.options.check_out_of_bound else job
        )

    def serving(self) -> AbstractContextManager[object]:
        from workbench.runtime.backends.cuda import session

        return session.serving(self.card)

    def open(self, job: Job) -> AbstractContextManager[HardwareSession]:
        from workbench.runtime.backends.cuda import session

        return session.open_session(job, self.card)

    def initial_variables(self, program: Program) -> dict[str, bytes]:
        from workbench.runtime.backends.cuda import session

        if self.refusal(program.build.arch):
            return SIMULATOR.initial_variables(program)
        return session.load(program, self.card).initial

    def load(self, program: Program) -> float:
        from workbench.runtime.backends.cuda import session

        return session.load(program, self.card).seconds

    def resident(self, program: Program) -> Resident:
        from workbench.runtime.backends.cuda.fast_launch import ResidentModule

        return ResidentModule(program, self.card)

    def link_host(self, code: HostCode) -> bytes:
        from workbench.runtime.backends.cuda import host_library

        return host_library.link(code)

    def resident_call(self, code: HostCode, binary: bytes, function: Function, binding: Binding) -> ResidentCall:
        from workbench.runtime.backends.cuda import host_call

        return host_call.ResidentCall(self.card, code, binary, function, binding)

    def stopwatch(self, cold: bool) -> Callable[[Work], float]:
        return instruments.stopwatch(self.card, cold)

    def peak_workload(self, kind: str) -> tuple[Work, int]:
        return instruments.copy_workload() if kind == "copy" else instruments.fma_workload(self.card, kind)

    def raised(self, error: BaseException) -> bool:
        return driver.status_of(error) is not None


@functools.cache
def gpus() -> tuple[Gpu, ...]:
    """Every visible GPU. Raises `UnsupportedError` if the driver is there but unusable."""
    return tuple(map(Gpu, cards()))

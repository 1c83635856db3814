"""The error for a launch that stopped: the kernel, the line and the thread, then the cause."""

from __future__ import annotations

import os

from workbench.compiler.bounds.message import out_of_bounds, quote_line
from workbench.errors import DeviceFault, UnsupportedError, WorkbenchError
from workbench.simulator.faults import Fault, OutOfBounds, Unsupported
from workbench.simulator.machine.batch import Batch


def _place(batch: Batch, line: int | None) -> str:
    if line:
        return f"{batch.launch.name}, line {line}"
    location = batch.op.instruction.location if batch.op.instruction else None
    if location and location.line and (path := batch.run.image.module.files.get(location.file)):
        return f"{batch.launch.name}, {os.path.basename(path)} line {location.line}"
    return batch.launch.name


def device_fault(fault: Fault, batch: Batch, line: int | None) -> DeviceFault:
    who = f"thread {batch.thread_of(fault.thread)} of block {batch.block_of(fault.thread)}"
    return DeviceFault(f"{_place(batch, line)}, {who}: {fault}{quote_line(batch.run.source, line)}", line=line)


def explain(stop: Fault | Unsupported, batch: Batch, line: int | None) -> WorkbenchError:
    place, quoted = _place(batch, line), quote_line(batch.run.source, line)
    if isinstance(stop, Unsupported):
        what = batch.op.instruction.mnemonic if batch.op.instruction else "an instruction"
        what += f" ({stop})" if stop.args else ""
        return UnsupportedError(f"{place}: the simulator cannot run {what}. This kernel needs a GPU.{quoted}")
    if not isinstance(stop, OutOfBounds):
        return device_fault(stop, batch, line)
    return out_of_bounds(
        kernel=batch.launch.name,
        line=line,
        block=batch.block_of(stop.thread),
        thread=batch.thread_of(stop.thread),
        verb=stop.verb,
        target=stop.target,
        offset=stop.offset,
        source=batch.run.source,
    )

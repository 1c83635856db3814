"""Runs one PTX instruction in the simulator, a thread for each element of its operands."""

import numpy as np

from workbench.compiler.model import Source
from workbench.simulator.device import Device, Launch, Program


def execute(mnemonic, result, *operands):
    arrays = [np.zeros(len(operands[0]), result), *map(np.ascontiguousarray, operands)]
    names = range(len(arrays))
    lines = [".reg .b32 i;", "mov.u32 i, %tid.x;"]
    for k, array in enumerate(arrays):
        lines += [f".reg .b64 at{k};", f".reg .b{8 * array.itemsize} v{k};", f"ld.param.u64 at{k}, [p{k}];"]
        lines += [f"mad.wide.u32 at{k}, i, {array.itemsize}, at{k};", f"ld.b{8 * array.itemsize} v{k}, [at{k}];"]
    lines += [f"{mnemonic} {', '.join(f'v{k}' for k in names)};", f"st.b{8 * arrays[0].itemsize} [at0], v0;"]
    parameters, body = ", ".join(f".param .u64 p{k}" for k in names), "\n".join(lines)
    text = f".version 8.0\n.target sm_90\n.address_size 64\n.entry k({parameters}) {{\n{body}\n}}"
    device = Device()
    pointers = tuple(device.attach(array.view(np.uint8)).to_bytes(8, "little") for array in arrays)
    device.launch(Program(text, Source("")), Launch("k", "k", (1, 1, 1), (len(arrays[0]), 1, 1), pointers))
    return arrays[0]

"""Runs one pickled launch with nothing but the driver, for compute-sanitizer to watch. See `bounds.py`.

Each buffer is an allocation of its exact size, since the sanitizer knows nothing of what is inside one.
"""

import ctypes
import pickle
import struct
import sys

from cuda.bindings import driver


def call(name, *arguments):
    status, *results = getattr(driver, name)(*arguments)
    if status:
        sys.exit(f"{name}: {status.name}")
    return results[0] if results else None


def main(path: str) -> None:
    with open(path, "rb") as file:
        cubin, symbol, shape, buffers, slots, pointers = pickle.load(file)
    call("cuInit", 0)
    call("cuCtxSetCurrent", call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", 0)))
    function = call("cuModuleGetFunction", call("cuModuleLoadData", cubin), symbol.encode())
    addresses = [int(call("cuMemAlloc", len(data))) for data in buffers]
    for address, data in zip(addresses, buffers, strict=True):
        call("cuMemcpyHtoD", address, data, len(data))
    parameters = [ctypes.create_string_buffer(slot) for slot in slots]
    for name, slot, at, buffer, offset in pointers:
        struct.pack_into("<Q", parameters[slot], at, addresses[buffer] + offset)
        print(f"{name} is at {addresses[buffer] + offset:#x}", flush=True)
    table = (ctypes.c_void_p * len(parameters))(*map(ctypes.addressof, parameters))
    call("cuLaunchKernel", function, *shape, 0, ctypes.addressof(table), 0)
    call("cuCtxSynchronize")


if __name__ == "__main__":
    main(sys.argv[1])

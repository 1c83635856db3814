"""The functions of `cuda.bindings.driver`. Its enums and structs need no driver, so they stay the real ones."""

import functools

from cuda.bindings import driver as cuda

from tests.support.mockgpu import card, driver
from tests.support.mockgpu.modules import Function, Module, Shape
from tests.support.mockgpu.status import Failure, Status, require

FUNCTIONS = {}


def _binding(results=0):
    """A binding returns its status, and then its results: None for each, if it failed."""

    def register(function):
        @functools.wraps(function)
        def bound(*arguments):
            try:
                with driver.call():
                    value = function(*arguments)
            except Failure as failure:
                return cuda.CUresult(failure.status), *[None] * results
            return cuda.CUresult.CUDA_SUCCESS, *(value if results > 1 else [value] * results)

        FUNCTIONS[function.__name__] = bound
        return bound

    return register


@_binding(1)
def cuDriverGetVersion():
    return card.DRIVER_VERSION


@_binding(1)
def cuDeviceGetCount():
    return card.COUNT


@_binding(1)
def cuDeviceGet(index):
    return cuda.CUdevice(driver.card_at(index).index)


@_binding(1)
def cuDeviceGetName(length, device):
    return card.name(driver.card_at(int(device)).index).encode().ljust(length, b"\0")


@_binding(1)
def cuDeviceGetAttribute(attribute, device):
    driver.card_at(int(device))
    attributes = {
        "COMPUTE_CAPABILITY_MAJOR": card.CAPABILITY[0],
        "COMPUTE_CAPABILITY_MINOR": card.CAPABILITY[1],
        "COMPUTE_MODE": card.COMPUTE_MODE,
        "MULTIPROCESSOR_COUNT": card.MULTIPROCESSORS,
        "L2_CACHE_SIZE": card.L2_BYTES,
    }
    return attributes[attribute.name.removeprefix("CU_DEVICE_ATTRIBUTE_")]


@_binding(1)
def cuDeviceTotalMem(device):
    driver.card_at(int(device))
    return card.MEMORY_BYTES


@_binding(1)
def cuCtxGetCurrent():
    return cuda.CUcontext(driver.thread.stack[-1].index + 1 if driver.thread.stack else 0)


@_binding(1)
def cuDevicePrimaryCtxRetain(device):
    return cuda.CUcontext(driver.card_at(int(device)).create().index + 1)


@_binding()
def cuCtxSetCurrent(context):
    driver.thread.stack[-1:] = [driver.contexts[int(context) - 1]] if int(context) else []


@_binding()
def cuCtxPushCurrent(context):
    require(1 <= int(context) <= card.COUNT, Status.INVALID_CONTEXT)
    driver.thread.stack.append(driver.contexts[int(context) - 1])


@_binding(1)
def cuCtxPopCurrent():
    require(driver.thread.stack, Status.INVALID_CONTEXT)
    return cuda.CUcontext(driver.thread.stack.pop().index + 1)


@_binding()
def cuCtxSynchronize():
    driver.synchronize(driver.current())


@_binding()
def cuStreamQuery(stream):
    driver.query(driver.stream_at(stream))


@_binding(1)
def cuPointerGetAttribute(attribute, address):
    assert attribute == cuda.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    driver.memory.bytes_at(int(address), 1)
    return driver.memory.near(int(address)).context.index


@_binding(1)
def cuModuleLoadData(image):
    return cuda.CUmodule(driver.load(image))


@_binding()
def cuModuleUnload(module):
    driver.current()
    driver.unload(module)


def _loaded(kind, handle):
    driver.current()
    return driver.find(kind, handle)


@_binding(1)
def cuModuleGetFunction(module, symbol):
    function = _loaded(Module, module).functions.get(symbol.decode())
    require(function, Status.NOT_FOUND)
    return cuda.CUfunction(driver.register(function))


@_binding(2)
def cuModuleGetGlobal(module, symbol):
    variable = _loaded(Module, module).variables.get(symbol.decode())
    require(variable, Status.NOT_FOUND)
    return cuda.CUdeviceptr(variable.address), variable.data.size


@_binding()
def cuFuncLoad(function):
    if card.DRIVER_VERSION < 12040:
        raise RuntimeError('Function "cuFuncLoad" not found')
    _loaded(Function, function)


@_binding()
def cuFuncSetAttribute(function, attribute, value):
    match attribute.name.removeprefix("CU_FUNC_ATTRIBUTE_"):
        case "MAX_DYNAMIC_SHARED_SIZE_BYTES":
            _loaded(Function, function).allow_shared(value)
        case "NON_PORTABLE_CLUSTER_SIZE_ALLOWED":
            _loaded(Function, function).large_clusters = bool(value)
        case other:
            raise NotImplementedError(f"The stand-in driver has no function attribute {other}.")


@_binding(1)
def cuOccupancyMaxActiveBlocksPerMultiprocessor(function, threads, shared):
    return _loaded(Function, function).blocks_per_multiprocessor(threads, shared)


@_binding()
def cuLaunchKernelEx(config, function, table, extra):
    assert not extra
    cluster, cooperative = None, False
    for attribute in config.attrs[: config.numAttrs]:
        match attribute.id.name.removeprefix("CU_LAUNCH_ATTRIBUTE_"):
            case "CLUSTER_DIMENSION":
                size = attribute.value.clusterDim
                cluster = size.x, size.y, size.z
            case "COOPERATIVE":
                cooperative = bool(attribute.value.cooperative)
            case "PROGRAMMATIC_STREAM_SERIALIZATION":  # It allows an overlap, and promises none.
                assert attribute.value.programmaticStreamSerializationAllowed == 1
            case other:
                raise NotImplementedError(f"The stand-in driver has no launch attribute {other}.")
    grid = config.gridDimX, config.gridDimY, config.gridDimZ
    block = config.blockDimX, config.blockDimY, config.blockDimZ
    driver.launch(function, Shape(grid, block, config.sharedMemBytes, cluster, cooperative), config.hStream, table)

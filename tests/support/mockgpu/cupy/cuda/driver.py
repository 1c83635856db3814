"""CuPy's calls to the driver API. Unlike the runtime's, they need a context to be current already."""

from tests.support.mockgpu import driver
from tests.support.mockgpu.modules import Shape
from tests.support.mockgpu.status import Failure, Status


class CUDADriverError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"CUDA_ERROR_{Status(status).name}")
        self.status = int(status)

    def __reduce__(self):
        return type(self), (self.status,)


def launchKernel(function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, stream, table, extra):
    assert not extra
    try:
        with driver.call():
            driver.launch(function, Shape((grid_x, grid_y, grid_z), (block_x, block_y, block_z), shared), stream, table)
    except Failure as failure:
        raise CUDADriverError(failure.status) from failure.__cause__

"""CUDA's error codes. The driver and the runtime give these the same numbers."""

import enum


class Status(enum.IntEnum):
    INVALID_VALUE = 1
    OUT_OF_MEMORY = 2
    DEVICE_UNAVAILABLE = 46
    INVALID_DEVICE = 101
    INVALID_IMAGE = 200
    INVALID_CONTEXT = 201
    NO_BINARY_FOR_GPU = 209
    INVALID_HANDLE = 400
    NOT_FOUND = 500
    NOT_READY = 600
    ILLEGAL_ADDRESS = 700
    LAUNCH_OUT_OF_RESOURCES = 701
    ASSERT = 710
    HARDWARE_STACK_ERROR = 714
    MISALIGNED_ADDRESS = 716
    LAUNCH_FAILED = 719
    COOPERATIVE_LAUNCH_TOO_LARGE = 720
    INVALID_CLUSTER_SIZE = 912


class Failure(Exception):
    """Each interface reports this in its own way: the bindings as a result, CuPy as an exception."""

    def __init__(self, status):
        super().__init__(status.name)
        self.status = status


def require(condition, status=Status.INVALID_VALUE):
    if not condition:
        raise Failure(status)

"""The card: a small sm_90, so that copying a quarter of its memory is cheap. Times are in seconds."""

COUNT = 2
CAPABILITY = 9, 0
DRIVER_VERSION = 13000
MULTIPROCESSORS = 2
COMPUTE_MODE = 0
HELD_ELSEWHERE = ()  # The cards that another process has to itself.
MEMORY_BYTES = 32 << 20
L2_BYTES = 256 << 10

# What the host spends on a call. The device cannot start work before the call that queues it has ended.
CALL_SECONDS = 1e-6
LAUNCH_CALL_SECONDS = 6e-6

# What GPU 0 spends. GPU 1 takes twice as long over everything.
EVENT_SECONDS = 2e-6
KERNEL_SECONDS = 5e-6
THREAD_SECONDS = 1e-8
BYTES_PER_SECOND = 1e10  # A copy pays for what it reads and writes; a kernel, for each allocation that is not in L2.
CYCLES_PER_SECOND = 1.5e9
FLOPS = {"float16": 4e12, "float32": 2e12, "float64": 1e12}


def name(index):
    return f"NVIDIA Stand-in {index}"


def kernel_seconds(threads, missed_bytes=0):
    return KERNEL_SECONDS + threads * THREAD_SECONDS + missed_bytes / BYTES_PER_SECOND

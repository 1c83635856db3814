"""Functions for worker tests to call. A child can import only what lives in a real module."""

import ctypes
import os
import subprocess
import time

from workbench import worker


def count_to(n):
    for i in range(n):
        worker.emit(i)
    return n


def print_from_c(text):
    ctypes.CDLL(None).printf(b"%s", text.encode())


def fail_unpicklably():
    raise ValueError(lambda: None)


def retire():
    worker.retire()
    return os.getpid()


def limited(outside, inside, limit):
    time.sleep(outside)
    with worker.time_limit(limit):
        time.sleep(inside)
    time.sleep(outside)


def hoard(size):
    held = b"x" * size
    time.sleep(20)
    return len(held)


def sleep_with_a_child():
    worker.emit(subprocess.Popen(["sleep", "30"]).pid)
    time.sleep(30)


def take_last(*arrays):
    taken = [array[-1].item() for array in arrays if array.flags.aligned]
    for array in arrays:
        array[-1] = 0
    return taken

"""Kernels that talk over Unix sockets. Over TCP, two that start at once may be given the same free port."""

import contextlib
import tempfile

from jupyter_client.manager import KernelManager


@contextlib.contextmanager
def sockets():
    """A kernel manager's keywords. The folder is not pytest's, since a socket's path is limited to 107 bytes."""
    with tempfile.TemporaryDirectory() as folder:
        yield {"transport": "ipc", "ip": f"{folder}/kernel"}


@contextlib.contextmanager
def started(cwd):
    """Gives the manager and a client."""
    with sockets() as keywords:
        kernel = KernelManager(kernel_name="python", **keywords)
        kernel.start_kernel(cwd=cwd)
        client = kernel.client()
        client.start_channels()
        try:
            client.wait_for_ready(timeout=60)
            yield kernel, client
        finally:
            client.stop_channels()
            kernel.shutdown_kernel(now=True)

"""Device arrays of other libraries. Each queues its owner's work on a stream of its own, and offers one protocol."""

import cupy


class _Foreign:
    def __init__(self, values, stream=None):
        self._device = cupy.cuda.Device()
        self.stream = stream or cupy.cuda.Stream(non_blocking=True)
        with self._device, self.stream:
            self._array = cupy.asarray(values)

    def fill(self, value):
        with self._device, self.stream:
            self._array.fill(value)

    def tolist(self):
        with self._device, self.stream:
            return self._array.tolist()


class InterfaceArray(_Foreign):
    """Exports its stream, as version 3 of `__cuda_array_interface__` allows. The consumer must order against it."""

    @property
    def __cuda_array_interface__(self):
        with self._device, self.stream:
            return self._array.__cuda_array_interface__


class DLPackArray(_Foreign):
    """Makes the stream that the consumer names wait for its own."""

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()

    def __dlpack__(self, **keywords):
        with self._device, self.stream:
            return self._array.__dlpack__(**keywords)

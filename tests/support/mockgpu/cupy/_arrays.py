"""`cupy.ndarray`. Each operation is NumPy's, queued on the current stream like one of CuPy's kernels."""

import math
import operator
from dataclasses import dataclass

import numpy as np

from tests.support.mockgpu import card, driver

from . import cuda
from .cuda import runtime


def _operator(function, *, reflected=False):
    return lambda self, other: apply(function, other, self) if reflected else apply(function, self, other)


def _in_place(function):
    return lambda self, other: apply(function, self, other, out=self)


class ndarray:
    __array_ufunc__ = None

    def __init__(self, shape, dtype=float, memptr=None, strides=None):
        self.shape = tuple(map(int, shape if np.iterable(shape) else [shape]))
        self.dtype = np.dtype(dtype)
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self.itemsize, self.nbytes = self.dtype.itemsize, self.size * self.dtype.itemsize
        self.data = cuda.alloc(self.nbytes) if memptr is None else memptr
        dense = (self.itemsize * math.prod(self.shape[axis + 1 :]) for axis in range(self.ndim))
        self.strides = tuple(dense if strides is None else strides)
        self._place = _Place(self.data.ptr, self.shape, self.dtype, self.strides)
        self.flags = self._place.elements().flags

    def _view(self, function):
        whole = self._place.elements()
        part = function(whole)
        if part.size and not np.may_share_memory(whole, part):
            raise NotImplementedError("The stand-in for CuPy can index and reshape only where that gives a view.")
        offset = part.ctypes.data - whole.ctypes.data if part.size else 0
        return ndarray(part.shape, part.dtype, self.data + offset, part.strides)

    def __getitem__(self, key):
        key = key if isinstance(key, tuple) else (key,)
        return self._view(lambda a: a[key if any(part is ... for part in key) else (*key, ...)])

    def __setitem__(self, key, value):
        apply(lambda same: same, value, out=self[key])

    def reshape(self, *shape):
        return self._view(lambda a: a.reshape(*shape))

    def view(self, dtype):
        return self._view(lambda a: a.view(dtype))

    @property
    def T(self):
        return self._view(np.transpose)

    def astype(self, dtype):
        return apply(lambda a: a.astype(dtype), self)

    def copy(self):
        return apply(np.copy, self)

    def fill(self, value):
        self[...] = value

    def take(self, indices, axis=None):
        return apply(lambda a, at: a.take(at, axis, mode="wrap"), self, indices)

    def all(self):
        return apply(np.all, self)

    def sum(self):
        return apply(np.sum, self)

    __add__, __radd__, __iadd__ = _operator(np.add), _operator(np.add, reflected=True), _in_place(np.add)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, reflected=True)
    __sub__, __eq__ = _operator(np.subtract), _operator(operator.eq)

    def get(self):
        dense, host = self if self.flags.c_contiguous else self.copy(), np.empty(self.shape, self.dtype)
        with cuda.Device(self.data.device_id):
            stream = cuda.get_current_stream()
            runtime.memcpyAsync(host.ctypes.data, dense.data.ptr, host.nbytes, runtime.memcpyDefault, stream.ptr)
            stream.synchronize()
        return host

    def tolist(self):
        return self.get().tolist()

    def __len__(self):
        return self.shape[0]

    def __bool__(self):
        return bool(self.get())

    def __float__(self):
        return float(self.get())

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    @property
    def __cuda_array_interface__(self):
        return {
            "shape": self.shape,
            "typestr": self.dtype.str,
            "descr": self.dtype.descr,
            "stream": cuda.get_current_stream().ptr or runtime.streamLegacy,
            "version": 3,
            "strides": None if self.flags.c_contiguous else self.strides,
            "data": (self.data.ptr if self.size else 0, False),
        }

    def __dlpack_device__(self):
        return _DLPACK_CUDA, self.data.device_id

    def __dlpack__(self, *, stream=None, **versions):
        """The producer makes the consumer's stream wait for its own current one."""
        own = cuda.get_current_stream()
        if stream != -1 and (stream := stream or runtime.streamLegacy) != (own.ptr or runtime.streamLegacy):
            event = own.record()
            runtime.streamWaitEvent(stream, event.ptr)
        return _Capsule(self)


_DLPACK_CUDA = 2


@dataclass(frozen=True)
class _Capsule:
    array: ndarray


@dataclass(frozen=True)
class _Place:
    """Where an array's elements are. Queued work holds this, and so, like a kernel, keeps no array alive."""

    address: int
    shape: tuple
    dtype: np.dtype
    strides: tuple

    def elements(self):
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        spans = [(length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True)]
        below = -sum(span for span in spans if span < 0)
        data = driver.memory.bytes_at(self.address - below, sum(map(abs, spans)) + self.dtype.itemsize)
        return np.ndarray(self.shape, self.dtype, data, below, self.strides)


def apply(function, *arguments, out=None):
    """Queues `out[...] = function(*arguments)`, and returns `out`."""
    if any(isinstance(each, np.ndarray) for each in arguments):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    given = [each._place if isinstance(each, ndarray) else each for each in arguments]

    def evaluate(read):
        with np.errstate(all="ignore"):
            return function(*(read(each) if isinstance(each, _Place) else each for each in given))

    if out is None:
        model = evaluate(lambda place: np.zeros(place.shape, place.dtype))
        out = ndarray(model.shape, model.dtype)
    target = out._place

    def run():
        target.elements()[...] = evaluate(_Place.elements)
        return card.kernel_seconds(math.prod(target.shape))

    runtime.queue_kernel(cuda.get_current_stream().ptr, run)
    return out


def empty(shape, dtype=float):
    return ndarray(shape, dtype)


def asarray(a, dtype=None):
    if isinstance(a, ndarray):
        return a if dtype in (None, a.dtype) else a.astype(dtype)
    host = np.asarray(a, dtype, order="C")
    array, stream = ndarray(host.shape, host.dtype), cuda.get_current_stream()
    runtime.memcpyAsync(array.data.ptr, host.ctypes.data, host.nbytes, runtime.memcpyDefault, stream.ptr)
    return array


def from_dlpack(a):
    if a.__dlpack_device__() != (_DLPACK_CUDA, runtime.getDevice()):
        raise RuntimeError("The array is not on the current device.")
    return a.__dlpack__(stream=cuda.get_current_stream().ptr or runtime.streamLegacy).array[...]

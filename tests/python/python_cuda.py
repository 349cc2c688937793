"""GPU tensors and streams for tests, through the CUDA driver's double in the build tree."""

import ctypes
from pathlib import Path

import ferry

DOUBLE = Path(ferry.__file__).parents[2] / "fake-cuda"
NOT_READY = 600
NON_BLOCKING = 1
LEGACY_STREAM = 1
DLPACK_CUDA = 2
DLPACK_UNSIGNED = 1

wide = ctypes.c_uint64


class DLManagedTensor(ctypes.Structure):
    _fields_ = (
        ("data", wide),
        ("device", ctypes.c_int32 * 2),
        ("dimensions", ctypes.c_int32),
        ("type", ctypes.c_uint8 * 2),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("unused", wide * 4),
    )


class Gpu:
    """The first GPU, whose context is made current."""

    def __init__(self):
        self.driver = ctypes.CDLL("libcuda.so.1")
        self.call("cuInit", 0)
        self.call("cuCtxSetCurrent", wide(self.create("cuDevicePrimaryCtxRetain", 0)))

    def call(self, name, *arguments):
        assert getattr(self.driver, name)(*arguments) == 0, name

    def create(self, name, *arguments):
        result = wide()
        self.call(name, ctypes.byref(result), *arguments)
        return result.value


class Stream:
    def __init__(self, gpu):
        self.gpu = gpu
        self.handle = gpu.create("cuStreamCreate", NON_BLOCKING)
        self.gate = ctypes.c_uint32.from_address(gpu.create("cuMemHostAlloc", wide(4), 0))

    def __cuda_stream__(self):
        return (0, self.handle)

    def fill_slowly(self, memory, value):
        """Queue a fill that runs after `let_run`."""
        self.gate.value = 0
        gate = wide(ctypes.addressof(self.gate))
        self.gpu.call("cuStreamWaitValue32_v2", wide(self.handle), gate, 1, 0)
        address, size = wide(memory.address), wide(memory.size)
        self.gpu.call("cuMemsetD8Async", address, value, size, wide(self.handle))

    def let_run(self):
        self.gate.value = 1

    def is_busy(self):
        return self.gpu.driver.cuStreamQuery(wide(self.handle)) == NOT_READY


class DeviceMemory:
    def __init__(self, gpu, data, stream=None):
        """`stream` is where its library would queue work on it."""
        self.gpu, self.size, self.stream = gpu, len(data), stream
        self.address = gpu.create("cuMemAlloc_v2", wide(self.size))
        gpu.call("cuMemcpyHtoD_v2", wide(self.address), data, wide(self.size))

    def tobytes(self):
        data = ctypes.create_string_buffer(self.size)
        self.gpu.call("cuMemcpyDtoH_v2", data, wide(self.address), wide(self.size))
        return data.raw


class DLPackTensor(DeviceMemory):
    """A producer from before DLPack had versions, which follows the rules for streams."""

    def __dlpack_device__(self):
        return (DLPACK_CUDA, 0)

    def __dlpack__(self, *, stream=None):
        assert stream != 0
        self.consumer = stream
        if self.stream is not None and stream != -1:
            event = wide(self.gpu.create("cuEventCreate", 0))
            self.gpu.call("cuEventRecord", event, wide(self.stream.handle))
            self.gpu.call("cuStreamWaitEvent", wide(stream or LEGACY_STREAM), event, 0)
        shape = (ctypes.c_int64 * 1)(self.size)
        self.layout = DLManagedTensor(
            self.address, (DLPACK_CUDA, 0), 1, (DLPACK_UNSIGNED, 8), 1, shape
        )
        new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, wide, ctypes.c_char_p, wide)(
            ("PyCapsule_New", ctypes.pythonapi)
        )
        return new_capsule(ctypes.addressof(self.layout), b"dltensor", 0)


class CudaArray(DeviceMemory):
    def __init__(self, gpu, data, stream=None, /, **changes):
        super().__init__(gpu, data, stream)
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": (2, self.size // 4),
            "typestr": "<f2",
            "data": (self.address, False),
            "stream": stream and stream.handle,
        } | changes

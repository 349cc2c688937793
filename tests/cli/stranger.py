"""An engine that is not `ferry serve`: stranger.py LIBRARY REGION_NAME...

Each region is 1 MiB of zeroes whose two halves are the same memory, so it does not keep what is
written to it. Prints the address; when stdin closes, prints whether anything was written.
"""

import ctypes
import mmap
import os
import sys

HALF = 1 << 19
MAP_FIXED = 0x10
pointer, size = ctypes.c_void_p, ctypes.c_uint64


class RegionOptions(ctypes.Structure):
    _fields_ = (("size", size), ("name", ctypes.c_char_p), ("access", size))


def folded_memory():
    libc = ctypes.CDLL(None)
    libc.mmap.restype = pointer
    file = os.memfd_create("stranger")
    os.ftruncate(file, 2 * HALF)
    access = mmap.PROT_READ | mmap.PROT_WRITE
    base = libc.mmap(None, size(2 * HALF), access, mmap.MAP_SHARED, file, size(0))
    libc.mmap(pointer(base + HALF), size(HALF), access, mmap.MAP_SHARED | MAP_FIXED, file, size(0))
    return base


def main(library_path, *names):
    library = ctypes.CDLL(library_path)
    library.ferry_engine_channel.restype = pointer
    library.ferry_engine_address.restype = ctypes.c_char_p
    engine = pointer()
    assert library.ferry_engine_open(None, ctypes.byref(engine)) == 0
    channel = pointer(library.ferry_engine_channel(engine))
    bases = [folded_memory() for _ in names]
    for name, base in zip(names, bases, strict=True):
        options = ctypes.byref(RegionOptions(ctypes.sizeof(RegionOptions), name.encode(), 0))
        assert library.ferry_register(channel, pointer(base), size(2 * HALF), options) == 0
    print(library.ferry_engine_address(engine).decode(), flush=True)
    sys.stdin.read()
    library.ferry_engine_close(engine)
    print("written" if any(any(ctypes.string_at(base, HALF)) for base in bases) else "untouched")


if __name__ == "__main__":
    main(*sys.argv[1:])

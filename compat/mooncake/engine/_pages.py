"""Batches that are given as pages and fields: one entry for each field of each page."""

from array import array

from ferry import _mooncake as native

from ._inner import Integers

# A field is a local base and stride, a remote base and stride, and a length.
_FIELD = 5


def _numbers(name: str, buffer: object, row: tuple[int, ...] = ()) -> "array[int]":
    view = memoryview(buffer)  # type: ignore[arg-type]  # It raises the TypeError.
    if view.itemsize != 8 or view.format.lstrip("@=<") not in ("l", "L", "q", "Q"):
        raise TypeError(f"{name} must be an array of int64 or uint64")
    if not view.shape or view.shape[1:] != row:
        raise TypeError(f"{name} must have the shape {('N', *row)}, not {view.shape}")
    numbers = array("Q", view.tobytes())
    if max(numbers, default=0) >= 1 << 63:
        raise ValueError(f"{name} has a number that is negative, or too large")
    return numbers


def _spread(pages: "array[int]", bases: "array[int]", strides: "array[int]") -> Integers:
    return memoryview(native.spread(pages, bases, strides)).cast("Q")


def columns_of_pages(
    src_pages: object, dst_pages: object, fields: object
) -> tuple[Integers, Integers, Integers]:
    """Local addresses, remote addresses and lengths. `src` is the local side in both directions."""
    local, remote = _numbers("src_pages", src_pages), _numbers("dst_pages", dst_pages)
    table = _numbers("fields", fields, (_FIELD,))
    if len(local) != len(remote):
        raise ValueError(f"there are {len(local)} src_pages, but {len(remote)} dst_pages")
    lengths = table[4::_FIELD]
    return (
        _spread(local, table[0::_FIELD], table[1::_FIELD]),
        _spread(remote, table[2::_FIELD], table[3::_FIELD]),
        _spread(local, lengths, array("Q", [0]) * len(lengths)),
    )

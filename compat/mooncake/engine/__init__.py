"""`mooncake.engine` on Ferry. Calls return Mooncake's codes, and log Ferry's message.

Addresses are integers, and `buffer` is the local side in both directions. The two hints are
accepted and ignored. Any thread may call, and none holds the GIL while it waits.
"""

from __future__ import annotations

import ctypes
import enum
import itertools
import json
from collections.abc import Sequence
from functools import partialmethod

from ferry import _mooncake as native

from .._installation import refuse_other_mooncakes
from ._inner import DONE, FAILED, FOREVER, InnerTransferEngine, Integers, size_of, text_of
from ._pages import columns_of_pages
from ._scatter import ScatterTransferCompletionStatus, ScatterTransferTicket, addresses_in

# A Mooncake that is installed later replaces mooncake/__init__.py. Its engine.so cannot hide this
# module, which is a package for that reason.
refuse_other_mooncakes()

__all__ = [
    "SUPPORT_CUDA",
    "SUPPORT_EFA",
    "SUPPORT_HIP",
    "SUPPORT_INTRA_NVLINK",
    "SUPPORT_MNNVL",
    "SUPPORT_MULTI_PROTOCOL",
    "SUPPORT_MUSA",
    "InnerTransferEngine",
    "Read",
    "ScatterTransferCompletionStatus",
    "ScatterTransferTicket",
    "TransferEngine",
    "TransferNotify",
    "TransferOpcode",
    "Write",
]

SUPPORT_CUDA = native.is_built("cuda")
SUPPORT_EFA = native.is_built("efa")
SUPPORT_MULTI_PROTOCOL = True
SUPPORT_HIP = SUPPORT_INTRA_NVLINK = SUPPORT_MNNVL = SUPPORT_MUSA = False


class TransferOpcode(enum.Enum):
    Read = 0
    Write = 1

    def __index__(self) -> int:
        return self.value


Read = TransferOpcode.Read
Write = TransferOpcode.Write


class TransferNotify:
    """A message that the peer's `get_notifies` returns once the transfer has arrived."""

    __slots__ = ("msg", "name")

    def __init__(self, name: str | bytes | None = None, msg: str | bytes | None = None) -> None:
        if (name is None) != (msg is None):
            raise TypeError("TransferNotify takes both a name and a msg, or neither")
        self.name = "" if name is None else name
        self.msg = "" if msg is None else msg

    def __setattr__(self, field: str, value: str | bytes) -> None:
        super().__setattr__(field, _decode(value))

    def __repr__(self) -> str:
        return f"TransferNotify({self.name!r}, {self.msg!r})"


def _decode(value: str | bytes) -> str:
    return value if isinstance(value, str) else str(value, "utf-8", "surrogateescape")


def _encode(value: str | bytes) -> bytes:
    if isinstance(value, str):
        return value.encode("utf-8", "surrogateescape")
    return memoryview(value).tobytes()


def _is_write(opcode: TransferOpcode) -> bool:
    if not isinstance(opcode, TransferOpcode):
        raise TypeError(f"opcode must be TransferOpcode.Read or .Write, not {opcode!r}")
    return opcode is Write


class TransferEngine:
    """One engine. It has no `close`: it stops when nothing refers to it, or at exit."""

    _inner: InnerTransferEngine | None = None

    def __init__(self) -> None:
        """Nothing starts until `initialize`."""

    def _running(self) -> InnerTransferEngine | None:
        if self._inner is None:
            native.log_error("the engine is not running; call initialize() first")
        return self._inner

    def _peer(self, name: str) -> native._Peer | int:
        return inner._peer(name) if (inner := self._running()) else FAILED

    # Starting

    def initialize(
        self, local_hostname: str, metadata_server: str, protocol: str, device_name: str, /
    ) -> int:
        """Start the engine, in place of any that runs. Returns 0 or -1."""
        return self.initialize_ext(local_hostname, metadata_server, protocol, device_name, "etcd")

    def initialize_ext(
        self,
        local_hostname: str,
        metadata_server: str,
        protocol: str,
        device_name: str,
        metadata_type: str,
        /,
    ) -> int:
        """As `initialize`; `metadata_type` is the scheme of a server that has none."""
        server = text_of(metadata_server)
        if "://" not in server and server.strip().upper() != "P2PHANDSHAKE":
            server = f"{text_of(metadata_type)}://{server.strip()}"
        self._inner = None
        opened = native.open_engine(
            text_of(local_hostname), server, text_of(protocol), text_of(device_name)
        )
        if opened is None:
            return FAILED
        self._inner = InnerTransferEngine(*opened)
        return 0

    def get_rpc_port(self) -> int:
        return inner._port if (inner := self._running()) else FAILED

    def get_engine(self) -> InnerTransferEngine | None:
        return self._inner

    def get_engine_ptr(self) -> int:
        """The address of the `struct ferry_engine`, or 0. It is not Mooncake's C++ object."""
        return self._inner._pointer if self._inner else 0

    def get_local_topology(self, device_name: str | None = None) -> str:
        """JSON that gives each location its nearest NICs and its others. Needs no engine."""
        matrix = {
            location: [names.split(",") if names else [] for names in nics]
            for location, *nics in native.locations(text_of(device_name))
            if location
        }
        return json.dumps(matrix, indent=2) + "\n"

    # Memory

    def register_memory(
        self, buffer_addr: int, capacity: int, location: str = "*", remote_accessible: bool = True
    ) -> int:
        """Offer memory to peers. Returns 0, -7 for an overlap, or another negative code."""
        return self._register([buffer_addr], [capacity], location, remote_accessible)

    def batch_register_memory(
        self, buffer_addresses: Integers, capacities: Integers, location: str = "*"
    ) -> int:
        """All or nothing."""
        return self._register(buffer_addresses, capacities, location, offered=True)

    def _register(
        self, addresses: Integers, lengths: Integers, location: str, offered: bool
    ) -> int:
        inner = self._running()
        return (
            native.register(inner._handle, addresses, lengths, _decode(location), offered)
            if inner
            else FAILED
        )

    def unregister_memory(self, buffer_addr: int, /) -> int:
        """Nothing lands in the memory afterwards. Returns 0, or -3 if no buffer starts there."""
        return self._unregister([buffer_addr])

    def batch_unregister_memory(self, buffer_addresses: Integers, /) -> int:
        """Tries every one, and returns the first failure."""
        return self._unregister(buffer_addresses)

    def _unregister(self, addresses: Integers) -> int:
        return native.unregister(inner._handle, addresses) if (inner := self._running()) else FAILED

    def allocate_managed_buffer(self, length: int, /) -> int:
        """The address of registered memory, or 0."""
        return inner._managed.allocate(size_of(length)) if (inner := self._running()) else 0

    def free_managed_buffer(self, buffer_addr: int, length: int, /) -> int:
        """Returns 0, or -1 if no managed buffer starts there. `length` is not needed."""
        inner = self._running()
        return 0 if inner and inner._managed.free(size_of(buffer_addr)) else FAILED

    def write_bytes_to_buffer(self, buffer_addr: int, data: bytes | str, length: int, /) -> int:
        """Copy into this process's host memory. Returns 0, or -1 if `data` is too short."""
        source = data if isinstance(data, bytes) else _encode(data)
        if size_of(length) > len(source):
            native.log_error(f"cannot copy {length} bytes from data that has {len(source)}")
            return FAILED
        ctypes.memmove(size_of(buffer_addr), source, size_of(length))
        return 0

    def read_bytes_from_buffer(self, buffer_addr: int, length: int, /) -> bytes:
        """Copy from this process's host memory."""
        # Not string_at(), whose length is a C int.
        return (ctypes.c_char * size_of(length)).from_address(size_of(buffer_addr)).raw

    # Peers

    def send_probe(self, peer_server_name: str) -> int:
        """0 if the peer answers, else a negative code."""
        peer = self._peer(peer_server_name)
        return peer if isinstance(peer, int) else native.probe(peer)

    def get_first_buffer_address(self, segment_name: str, /) -> int:
        """The oldest buffer that the peer has registered, or 0."""
        peer = self._peer(segment_name)
        return 0 if isinstance(peer, int) else native.first_buffer(peer)

    def warmup_efa_segment(self, segment_name: str) -> int:
        """Always 0: rails open with the first transfer."""
        return 0

    def get_notifies(self) -> list[TransferNotify]:
        """Take the notifications that have arrived, oldest first."""
        notifies = []
        inner = self._running()
        while inner and (pair := native.receive(inner._handle)):
            notifies.append(TransferNotify(*pair))
        return notifies

    # Transfers that block. 0 means that the bytes are visible at their destination, and -1 that
    # the transfer failed. After either, nothing more is written to local memory.

    def _transfer(
        self,
        target: str,
        opcode: TransferOpcode,
        local: Integers,
        remote: Integers,
        lengths: Integers,
        notify: TransferNotify | None = None,
    ) -> int:
        if notify is not None and not isinstance(notify, TransferNotify):
            raise TypeError(f"notify must be a TransferNotify or None, not {notify!r}")
        notice = () if notify is None else (_encode(notify.name), _encode(notify.msg))
        peer = self._peer(target)
        if isinstance(peer, int):
            return FAILED
        return native.transfer(peer, _is_write(opcode), local, remote, lengths, *notice)

    def transfer_sync(
        self,
        target_hostname: str,
        buffer: int,
        peer_buffer_address: int,
        length: int,
        opcode: TransferOpcode,
        notify: TransferNotify | None = None,
        transport_hint: str = "",
        nic_hint: str = "",
    ) -> int:
        return self._transfer(
            target_hostname, opcode, [buffer], [peer_buffer_address], [length], notify
        )

    def transfer_sync_write(
        self,
        target_hostname: str,
        buffer: int,
        peer_buffer_address: int,
        length: int,
        transport_hint: str = "",
        nic_hint: str = "",
    ) -> int:
        return self._transfer(target_hostname, Write, [buffer], [peer_buffer_address], [length])

    def transfer_sync_read(
        self,
        target_hostname: str,
        buffer: int,
        peer_buffer_address: int,
        length: int,
        transport_hint: str = "",
        nic_hint: str = "",
    ) -> int:
        return self._transfer(target_hostname, Read, [buffer], [peer_buffer_address], [length])

    def batch_transfer_sync(
        self,
        target_hostname: str,
        buffers: Integers,
        peer_buffer_addresses: Integers,
        lengths: Integers,
        opcode: TransferOpcode,
        notify: TransferNotify | None = None,
        transport_hint: str = "",
        nic_hint: str = "",
    ) -> int:
        return self._transfer(
            target_hostname, opcode, buffers, peer_buffer_addresses, lengths, notify
        )

    def batch_transfer_sync_write(
        self,
        target_hostname: str,
        buffers: Integers,
        peer_buffer_addresses: Integers,
        lengths: Integers,
        transport_hint: str = "",
        nic_hint: str = "",
    ) -> int:
        return self._transfer(target_hostname, Write, buffers, peer_buffer_addresses, lengths)

    def batch_transfer_sync_read(
        self,
        target_hostname: str,
        buffers: Integers,
        peer_buffer_addresses: Integers,
        lengths: Integers,
        transport_hint: str = "",
        nic_hint: str = "",
    ) -> int:
        return self._transfer(target_hostname, Read, buffers, peer_buffer_addresses, lengths)

    # Transfers in the background. Each returns a batch id, or 0 if nothing was started.

    def _start(
        self,
        target: str,
        opcode: TransferOpcode,
        local: Integers,
        remote: Integers,
        lengths: Integers,
    ) -> int:
        inner = self._running()
        if inner is None or isinstance(peer := inner._peer(target), int):
            return 0
        batch = native.start(peer, _is_write(opcode), local, remote, lengths)
        return 0 if batch is None else inner._keep(batch)

    def transfer_submit_write(
        self,
        target_hostname: str,
        buffer: int,
        peer_buffer_address: int,
        length: int,
        transport_hint: str = "",
        nic_hint: str = "",
    ) -> int:
        return self._start(target_hostname, Write, [buffer], [peer_buffer_address], [length])

    def batch_transfer_async(
        self,
        target_hostname: str,
        buffers: Integers,
        peer_buffer_addresses: Integers,
        lengths: Integers,
        opcode: TransferOpcode,
        transport_hint: str = "",
        nic_hint: str = "",
    ) -> int:
        return self._start(target_hostname, opcode, buffers, peer_buffer_addresses, lengths)

    def batch_transfer_async_write(
        self,
        target_hostname: str,
        buffers: Integers,
        peer_buffer_addresses: Integers,
        lengths: Integers,
        transport_hint: str = "",
        nic_hint: str = "",
    ) -> int:
        return self._start(target_hostname, Write, buffers, peer_buffer_addresses, lengths)

    def batch_transfer_async_read(
        self,
        target_hostname: str,
        buffers: Integers,
        peer_buffer_addresses: Integers,
        lengths: Integers,
        transport_hint: str = "",
        nic_hint: str = "",
    ) -> int:
        return self._start(target_hostname, Read, buffers, peer_buffer_addresses, lengths)

    def transfer_check_status(self, batch_id: int, /) -> int:
        """0 while it runs. Then, once: 1 if it arrived, -2 after its deadline, or else -1."""
        return (
            inner._outcome(size_of(batch_id), waits=False) if (inner := self._running()) else FAILED
        )

    def get_batch_transfer_status(self, batch_ids: Sequence[int], /) -> int:
        """Wait until all have ended, and forget them. Returns 0, or -1 if any failed."""
        if (inner := self._running()) is None:
            return FAILED
        outcomes = {inner._outcome(each, waits=True) for each in set(map(size_of, batch_ids))}
        return 0 if outcomes <= {DONE} else FAILED

    # Every batch call takes arrays. vLLM passes them only if these names exist.
    batch_transfer_sync_write_arrays = batch_transfer_sync_write
    batch_transfer_sync_read_arrays = batch_transfer_sync_read
    batch_transfer_async_write_arrays = batch_transfer_async_write
    batch_transfer_async_read_arrays = batch_transfer_async_read

    # Batches in other shapes

    def _transfer_pages(
        self,
        opcode: TransferOpcode,
        target_hostname: str,
        src_pages: object,
        dst_pages: object,
        fields: object,
        max_batch_size: int = 0,
        transport_hint: str = "",
        nic_hint: str = "",
    ) -> int:
        """Each row of `fields` is a local base and stride, a remote base and stride, and a length.

        One batch takes them all, whatever `max_batch_size` is.
        """
        size_of(max_batch_size)
        columns = columns_of_pages(src_pages, dst_pages, fields)
        return self._transfer(target_hostname, opcode, *columns)

    batch_transfer_sync_write_pages = partialmethod(_transfer_pages, Write)
    batch_transfer_sync_read_pages = partialmethod(_transfer_pages, Read)

    def _scatter(
        self,
        opcode: TransferOpcode,
        wait_ms: int,
        endpoint: str,
        local_base_addresses: Integers,
        local_capacities: Integers,
        remote_base_addresses: Integers,
        remote_capacities: Integers,
        local_offsets: Sequence[Integers],
        remote_offsets: Sequence[Integers],
        lengths: Sequence[Integers],
    ) -> ScatterTransferTicket:
        """Each pair of buffers has a list of offsets on either side, and one of lengths."""
        near = addresses_in("local", local_base_addresses, local_capacities, local_offsets, lengths)
        far = addresses_in(
            "remote", remote_base_addresses, remote_capacities, remote_offsets, lengths
        )
        inner, batch = self._running(), None
        if (
            inner is not None
            and near is not None
            and far is not None
            and not isinstance(peer := inner._peer(endpoint), int)
        ):
            sizes = list(itertools.chain.from_iterable(lengths))
            batch = native.start(peer, _is_write(opcode), near, far, sizes)
        ticket = ScatterTransferTicket(inner, batch)
        ticket.drain(wait_ms)
        return ticket

    submit_scatter_write = partialmethod(_scatter, Write, 0)
    submit_scatter_read = partialmethod(_scatter, Read, 0)
    scatter_transfer_sync_write_with_ticket = partialmethod(_scatter, Write, FOREVER)
    scatter_transfer_sync_read_with_ticket = partialmethod(_scatter, Read, FOREVER)

    # Transfers in the order of a CUDA stream. One that cannot start raises RuntimeError, and one
    # that fails later ends the process.

    def _enqueue(
        self,
        target: str,
        opcode: TransferOpcode,
        local: Integers,
        remote: Integers,
        lengths: Integers,
        stream: int,
    ) -> None:
        peer = self._peer(target)
        if isinstance(peer, int):
            raise RuntimeError(
                f"cannot open the segment {target!r} (code {peer}); the log says why"
            )
        native.start_on_stream(peer, _is_write(opcode), local, remote, lengths, stream)

    def transfer_write_on_cuda(
        self,
        target_hostname: str,
        buffer: int,
        peer_buffer_address: int,
        length: int,
        stream_ptr: int = 0,
        transport_hint: str = "",
        nic_hint: str = "",
    ) -> None:
        self._enqueue(target_hostname, Write, [buffer], [peer_buffer_address], [length], stream_ptr)

    def transfer_read_on_cuda(
        self,
        target_hostname: str,
        buffer: int,
        peer_buffer_address: int,
        length: int,
        stream_ptr: int = 0,
        transport_hint: str = "",
        nic_hint: str = "",
    ) -> None:
        self._enqueue(target_hostname, Read, [buffer], [peer_buffer_address], [length], stream_ptr)

    def batch_transfer_write_on_cuda(
        self,
        target_hostname: str,
        buffers: Integers,
        peer_buffer_addresses: Integers,
        lengths: Integers,
        stream_ptr: int = 0,
        transport_hint: str = "",
        nic_hint: str = "",
    ) -> None:
        self._enqueue(target_hostname, Write, buffers, peer_buffer_addresses, lengths, stream_ptr)

    def batch_transfer_read_on_cuda(
        self,
        target_hostname: str,
        buffers: Integers,
        peer_buffer_addresses: Integers,
        lengths: Integers,
        stream_ptr: int = 0,
        transport_hint: str = "",
        nic_hint: str = "",
    ) -> None:
        self._enqueue(target_hostname, Read, buffers, peer_buffer_addresses, lengths, stream_ptr)

    # Last, so that the annotations above name the class.
    TransferOpcode = TransferOpcode

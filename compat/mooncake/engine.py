"""`mooncake.engine` on Ferry. Calls return Mooncake's codes, and log Ferry's message."""

import logging
from collections.abc import Sequence

import ferry

_log = logging.getLogger(__name__)

_FAILED = -1
_OVERLAP = -7


def _fail(call: str, reason: object, code: int = _FAILED) -> int:
    _log.error("%s failed: %s", call, reason)
    return code


def _without_port(name: str) -> str:
    if name.startswith("["):
        return name[1:].partition("]")[0]
    return name.partition(":")[0] if name.count(":") == 1 else name


class TransferEngine:
    """One engine, which any thread may use."""

    def __init__(self) -> None:
        self._opened: ferry.Engine | None = None
        self._peers: dict[str, ferry.Peer] = {}

    @property
    def _engine(self) -> ferry.Engine:
        if self._opened is None:
            raise ferry.InvalidArgumentError("the engine is not running; call initialize() first")
        return self._opened

    def initialize(
        self, local_hostname: str, metadata_server: str, protocol: str, device_name: str, /
    ) -> int:
        """Listen on a free port of `local_hostname`.

        As in Mooncake, `protocol` does not choose the transport. FERRY_TRANSPORTS does.
        """
        if self._opened is not None:
            return _fail("initialize", f"the engine already runs at {self._opened.address}")
        if metadata_server != "P2PHANDSHAKE":
            return _fail("initialize", f"no registry serves {metadata_server!r}; use P2PHANDSHAKE")
        if protocol == "xgmi":
            return _fail("initialize", "the protocol 'xgmi' is not supported; use 'rdma' or 'tcp'")
        try:
            self._opened = ferry.Engine(_without_port(local_hostname))
        except ferry.Error as error:
            return _fail("initialize", error)
        return 0

    def get_rpc_port(self) -> int:
        """The port that peers name this engine by."""
        try:
            return int(self._engine.address.rpartition(":")[2])
        except ferry.Error as error:
            return _fail("get_rpc_port", error)

    def register_memory(self, buffer_addr: int, capacity: int, location: str = "*") -> int:
        """Offer memory to peers. `location` decides which NICs it prefers."""
        try:
            try:
                self._engine.register(buffer_addr, capacity, location=location)
            except ferry.FaultError:
                # Callers cannot say that memory is read-only, as mapped weights often are.
                self._engine.register(
                    buffer_addr, capacity, location=location, access=ferry.Access.READ_ONLY
                )
        except ferry.ExistsError as error:
            return _fail("register_memory", error, _OVERLAP)
        except ferry.Error as error:
            return _fail("register_memory", error)
        return 0

    def batch_transfer_sync_write(
        self,
        target_hostname: str,
        buffers: Sequence[int],
        peer_buffer_addresses: Sequence[int],
        lengths: Sequence[int],
        transport_hint: str = "",
    ) -> int:
        """Copy to the peer. 0 means that the bytes are visible there."""
        return self._transfer(ferry.WRITE, target_hostname, buffers, peer_buffer_addresses, lengths)

    def batch_transfer_sync_read(
        self,
        target_hostname: str,
        buffers: Sequence[int],
        peer_buffer_addresses: Sequence[int],
        lengths: Sequence[int],
        transport_hint: str = "",
    ) -> int:
        """Copy from the peer."""
        return self._transfer(ferry.READ, target_hostname, buffers, peer_buffer_addresses, lengths)

    def _transfer(
        self,
        op: ferry.Op,
        target: str,
        local: Sequence[int],
        remote: Sequence[int],
        lengths: Sequence[int],
    ) -> int:
        try:
            peer = self._peers.get(target)
            if peer is None:
                peer = self._peers[target] = self._engine.peer(target)
            peer.transfer(op, local, remote, lengths)
        except ferry.Error as error:
            return _fail(f"batch_transfer_sync_{op.name.lower()}", error)
        return 0

"""Ferry moves KV cache and model weights between the memory of two processes.

Open an `Engine`, `register` memory for peers to use, and `read` or `write` through a `Peer`.
"""

from typing import Final

from . import _native
from ._batch import Batch, Queue
from ._engine import Channel, Engine, Region, address_of, alloc, settings
from ._errors import (
    AccessError,
    AddressError,
    AuthError,
    BusyError,
    CancelledError,
    ClosedError,
    DeadlineError,
    DeviceError,
    Error,
    ExistsError,
    FaultError,
    ForkedError,
    InvalidArgumentError,
    LimitError,
    NoMemoryError,
    NotFoundError,
    NoTransportError,
    ProtocolError,
    RangeError,
    RegistryError,
    ResourceError,
    RevokedError,
    SettingError,
    StaleError,
    Status,
    UnreachableError,
    VersionError,
    WithdrawnError,
    WrapError,
)
from ._peer import Peer
from ._types import (
    Access,
    Counter,
    Device,
    Memory,
    Notification,
    Op,
    PeerInfo,
    Priority,
    RemoteRegion,
    Session,
    Setting,
)

__version__: Final = _native.version

READ: Final = Op.READ
WRITE: Final = Op.WRITE

__all__ = [
    "READ",
    "WRITE",
    "Access",
    "AccessError",
    "AddressError",
    "AuthError",
    "Batch",
    "BusyError",
    "CancelledError",
    "Channel",
    "ClosedError",
    "Counter",
    "DeadlineError",
    "Device",
    "DeviceError",
    "Engine",
    "Error",
    "ExistsError",
    "FaultError",
    "ForkedError",
    "InvalidArgumentError",
    "LimitError",
    "Memory",
    "NoMemoryError",
    "NoTransportError",
    "NotFoundError",
    "Notification",
    "Op",
    "Peer",
    "PeerInfo",
    "Priority",
    "ProtocolError",
    "Queue",
    "RangeError",
    "Region",
    "RegistryError",
    "RemoteRegion",
    "ResourceError",
    "RevokedError",
    "Session",
    "Setting",
    "SettingError",
    "StaleError",
    "Status",
    "UnreachableError",
    "VersionError",
    "WithdrawnError",
    "WrapError",
    "address_of",
    "alloc",
    "settings",
]

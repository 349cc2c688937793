"""The RDMA devices of the two ends, and the kernel's count of their packets."""

import os
from pathlib import Path

from parity_node import PROTOCOL

SYSFS = Path("/sys/class/infiniband")
LARGEST_PACKET = 4096


def _devices():
    if PROTOCOL != "rdma":
        return []
    allowed = os.environ.get("PARITY_DEVICES")
    devices = allowed.split(",") if allowed else sorted(path.name for path in SYSFS.iterdir())
    assert len(devices) >= 2, "each end needs an RDMA device of its own"
    return devices


_ALL = _devices()
NEAR = ",".join(_ALL[: len(_ALL) // 2])
FAR = ",".join(_ALL[len(_ALL) // 2 :])


def packets_sent(devices):
    """RDMA packets only: TCP over the same port does not count."""
    total = 0
    for device in filter(None, devices.split(",")):
        port = SYSFS / device / "ports/1"
        soft = port / "hw_counters/sent_pkts"
        total += int((soft if soft.exists() else port / "counters/port_xmit_packets").read_text())
    return total

"""What the tests and the clients' processes share."""

import contextlib
import pkgutil
import time
from pathlib import Path

import numpy as np
import torch
from parity_remote import Remote

HOST = "127.0.0.1"
PATIENCE = 60


class Network:
    """Starts clients that use one transport, and checks that they did."""

    def __init__(self, transport):
        self.transport = transport

    def start(self, name, *arguments):
        """An instance of `module:Class`, in a process that alone imports the client."""
        environment = {
            # Unset, so that the same-host path is the one that users get unasked.
            "FERRY_TRANSPORTS": "tcp" if self.transport == "tcp" else None,
            "SGLANG_HOST_IP": HOST,
            "VLLM_HOST_IP": HOST,
            "VLLM_TARGET_DEVICE": "cpu",
            "HF_HUB_OFFLINE": "1",
        }
        return Remote(_make, name, *arguments, environment=environment)

    @contextlib.contextmanager
    def carrying(self, payload):
        """The kernel's count tells the paths apart: nothing else uses this namespace."""
        before = _loopback_bytes()
        yield
        carried = _loopback_bytes() - before
        if self.transport == "tcp":
            assert carried >= payload
        else:
            assert carried < payload / 2


def _make(name, *arguments):
    return pkgutil.resolve_name(name)(*arguments)


def _loopback_bytes():
    counters = Path("/proc/net/dev").read_text().partition(" lo:")[2]
    return int(counters.split()[0])


def scramble(tensor):
    """Fill a tensor's whole storage with random bytes."""
    storage = torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage()).numpy()
    storage[:] = np.frombuffer(np.random.default_rng().bytes(len(storage)), np.uint8)
    return tensor


def bytes_of(tensor):
    """An array with the bytes of the last dimension, so that NaNs compare equal too."""
    return tensor.detach().contiguous().view(torch.uint8).numpy()


def scattered(count, among, seed):
    """Distinct page numbers. Both serving frameworks reserve page 0."""
    return 1 + np.random.default_rng(seed).permutation(among - 1)[:count]


def wait_for(poll):
    deadline = time.monotonic() + PATIENCE
    while not (result := poll()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"nothing came of {poll.__qualname__} in {PATIENCE} s")
        time.sleep(0.005)
    return result

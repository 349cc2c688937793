"""One rank of checkpoint-engine. Its search for a GPU, a NIC and an address is replaced."""

import os
from types import SimpleNamespace

import torch
from checkpoint_engine import P2PStore, p2p_store
from clients_support import HOST, bytes_of, scramble

# The real DeviceManager refuses a host that has no GPU.
DEVICES = SimpleNamespace(
    device_module=torch.cpu, rdma_device=lambda rank: "", transfer_engine_protocol="rdma"
)


class Rank:
    def __init__(self, rank):
        os.environ["RANK"] = str(rank)
        # The real one asks for the route to a public address, and has no setting.
        p2p_store.get_ip = lambda: HOST
        self.store = P2PStore(DEVICES)
        # They outlive their registration, so that a late read would find them.
        self._tensors = {}

    def register(self, layouts):
        """Offers random tensors, and returns the address and length of each."""
        tensors = {
            name: scramble(torch.empty(shape, dtype=dtype))
            for name, (shape, dtype) in layouts.items()
        }
        self._tensors |= tensors
        self.store.register_named_tensors(tensors)
        return {name: (tensor.data_ptr(), tensor.nbytes) for name, tensor in tensors.items()}

    def contents(self, name):
        return bytes_of(self._tensors[name]).ravel()

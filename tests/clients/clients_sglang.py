"""One rank of SGLang. The test stands in for the scheduler, and CPU tensors for the KV pool."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from clients_support import HOST, bytes_of, scramble, wait_for
from sglang.srt.disaggregation.base.conn import KVArgs, KVPoll
from sglang.srt.disaggregation.mode import DisaggregationMode
from sglang.srt.disaggregation.mooncake import (
    MooncakeKVBootstrapServer,
    MooncakeKVManager,
    MooncakeKVReceiver,
    MooncakeKVSender,
)
from sglang.srt.distributed import parallel_state
from sglang.srt.distributed.device_communicators.mooncake_transfer_engine import (
    get_mooncake_transfer_engine,
    maybe_init_shared_mooncake_transfer_engine,
)
from sglang.srt.runtime_context import SpawnRanks, publish
from sglang.srt.server_args import ServerArgs
from sglang.srt.utils.network import get_free_port

REQUEST_SLOTS = 16


class Pool:
    """Separate buffers of equal pages, with random contents."""

    def __init__(self, buffers, pages, page_bytes):
        self._tensors = [
            scramble(torch.empty(pages, page_bytes // 2, dtype=torch.bfloat16))
            for _ in range(buffers)
        ]
        self.addresses = [tensor.data_ptr() for tensor in self._tensors]
        self.lengths = [tensor.nbytes for tensor in self._tensors]
        self.page_lengths = [page_bytes] * buffers

    def contents(self):
        return np.stack([bytes_of(tensor) for tensor in self._tensors])

    def scramble(self):
        for tensor in self._tensors:
            scramble(tensor)


class Rank:
    def __init__(self, mode, buffers, pages, page_bytes):
        port = get_free_port()
        self.bootstrap_address = f"{HOST}:{port}"
        server_args = ServerArgs(
            model_path="dummy",
            device="cpu",
            host=HOST,
            page_size=1,
            disaggregation_mode=mode,
            disaggregation_bootstrap_port=port,
        )
        publish(server_args, role="scheduler", ranks=SpawnRanks(world_rank=0, gpu_id=0))
        parallel_state.init_distributed_environment(
            1, 0, f"tcp://{HOST}:{get_free_port()}", local_rank=0, backend="gloo"
        )
        parallel_state.initialize_model_parallel()
        maybe_init_shared_mooncake_transfer_engine(gpu_id=0)
        self.engine = get_mooncake_transfer_engine()

        self.kv = Pool(buffers, pages, page_bytes)
        self.aux = Pool(3, REQUEST_SLOTS, 64)
        if mode == "prefill":
            self._server = MooncakeKVBootstrapServer(HOST, port)
        self.manager = MooncakeKVManager(self._kv_args(), DisaggregationMode(mode), server_args)
        self._rooms = {}

    def _kv_args(self):
        args = KVArgs()
        args.kv_data_ptrs, args.aux_data_ptrs = self.kv.addresses, self.aux.addresses
        args.kv_data_lens, args.aux_data_lens = self.kv.lengths, self.aux.lengths
        args.kv_item_lens, args.aux_item_lens = self.kv.page_lengths, self.aux.page_lengths
        args.engine_rank = args.pp_rank = args.system_dp_rank = args.gpu_id = 0
        args.prefill_start_layer = 0
        args.page_size = args.kv_head_num = args.total_kv_head_num = 1
        args.kv_cache_dtype_str = "bfloat16"
        args.ib_device = args.rust_http_port = args.prefill_end_layer = None
        args.kv_layer_ids = []
        for name in KVArgs.__annotations__:
            if name.startswith("state_"):
                setattr(args, name, [])
        return args

    def write(self, session, batches):
        """Send each batch from a thread of its own, through the engine's wrapper alone."""
        with ThreadPoolExecutor(len(batches)) as threads:
            return list(
                threads.map(lambda each: self.engine.batch_transfer_sync(session, *each), batches)
            )

    def receive(self, room, bootstrap_address, pages, slot):
        wait_for(lambda: self.manager.try_ensure_parallel_info(bootstrap_address))
        receiver = self._rooms[room] = MooncakeKVReceiver(self.manager, bootstrap_address, room)
        receiver.init(prefill_dp_rank=0)
        receiver.send_metadata(pages.astype(np.int32), aux_index=slot)

    def accept(self, room):
        sender = self._rooms[room] = MooncakeKVSender(self.manager, self.bootstrap_address, room)
        wait_for(lambda: sender.poll() != KVPoll.Bootstrapping)

    def send(self, room, chunks, slot):
        self._rooms[room].init(sum(map(len, chunks)), aux_index=slot)
        for pages in chunks:
            self._rooms[room].send(pages.astype(np.int32))

    def succeeds(self, room):
        request = self._rooms.pop(room)
        wait_for(lambda: request.poll() in (KVPoll.Success, KVPoll.Failed))
        succeeded = request.poll() == KVPoll.Success
        request.clear()
        return succeeded

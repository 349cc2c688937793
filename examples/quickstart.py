import ferry

# Two engines in one process; between processes or hosts the calls are the same.
with ferry.Engine() as prefill, ferry.Engine() as decode:
    cache = bytearray(4096)  # or a NumPy array, a CPU or GPU tensor, ferry.alloc(4096)
    decode.register(cache, name="kv")

    peer = prefill.peer(decode.address)
    peer.write(b"keys and values", peer.region("kv"), notify=b"request 1")
    print(decode.receive(), cache[:15])

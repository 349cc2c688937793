"""Prefill a prompt in one process, hand its KV cache over, and decode in another.

    pip install -r tests/clients/requirements.txt
    python examples/handover.py "The ferry leaves at"

The decode process never sees the prompt. Its tokens are checked against those that one process
produces, and the exit status is 1 if they differ.
"""

import argparse
import json
import multiprocessing
import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache, PreTrainedModel

import ferry

PATIENCE = 300  # Seconds, for a process that may have to download the model.


def load_model(name: str) -> PreTrainedModel:
    torch.set_grad_enabled(False)
    return AutoModelForCausalLM.from_pretrained(name).eval()


def decode_process(prefill_address: str, model_name: str) -> None:
    """Offer an empty cache, wait for it to be filled, and answer with the tokens that follow."""
    model = load_model(model_name)
    config = model.config
    heads = config.num_attention_heads
    # Layer, keys or values, head, position, channel.
    shape = (config.num_hidden_layers, 2, heads, config.max_position_embeddings)
    pool = torch.zeros(*shape, config.hidden_size // heads, dtype=model.dtype)

    with ferry.Engine() as engine:
        engine.register(pool, name="kv")
        prefill = engine.peer(prefill_address)
        prefill.notify(json.dumps({"stride": pool.stride(2) * pool.element_size()}).encode())

        request = json.loads(receive(engine).data)  # It never overtakes the cache.
        cache = DynamicCache(config=config)
        for layer, (keys, values) in enumerate(pool[..., : request["positions"], :]):
            cache.update(keys[None], values[None], layer)
        tokens = [request["first_token"]]
        while len(tokens) < request["tokens"]:
            logits = model(torch.tensor([tokens[-1:]]), cache=cache).logits
            tokens.append(int(logits[0, -1].argmax()))
        prefill.notify(json.dumps(tokens).encode())


def receive(engine: ferry.Engine) -> ferry.Notification:
    return engine.receive(PATIENCE) or sys.exit("the other process did not answer")


def hand_over(
    engine: ferry.Engine, model: PreTrainedModel, prompt: torch.Tensor, count: int
) -> list[int]:
    """Prefill here, and return the tokens that the decode process makes of it."""
    output = model(prompt, use_cache=True)
    pages = [
        head.contiguous()
        for layer in output.cache.layers
        for tensor in (layer.keys, layer.values)
        for head in tensor[0]
    ]
    request = {
        "positions": prompt.shape[1],
        "first_token": int(output.logits[0, -1].argmax()),
        "tokens": count,
    }

    offer = receive(engine)
    stride = json.loads(offer.data)["stride"]
    decode = engine.peer(offer.sender)
    batch = decode.submit(
        ferry.WRITE,
        pages,
        range(0, len(pages) * stride, stride),
        remote_base=decode.region("kv"),
        notify=json.dumps(request).encode(),
    )
    batch.wait()
    print(f"moved {batch.progress} bytes in {len(pages)} pages by {batch.path}")
    return list(json.loads(receive(engine).data))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "prompt", nargs="?", default="The ferry crosses the river every morning, and"
    )
    parser.add_argument("--model", default="distilbert/distilgpt2", help="one of the GPT-2 family")
    parser.add_argument("--tokens", type=int, default=24, help="how many to generate")
    arguments = parser.parse_args()

    model = load_model(arguments.model)
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    prompt = tokenizer(arguments.prompt, return_tensors="pt").input_ids
    room = model.config.max_position_embeddings - prompt.shape[1]
    if prompt.shape[1] == 0 or not 1 <= arguments.tokens <= room:
        parser.error(f"give a prompt, and from 1 to {room} tokens")

    with ferry.Engine() as engine:
        decoder = multiprocessing.get_context("spawn").Process(
            target=decode_process, args=(engine.address, arguments.model), daemon=True
        )
        decoder.start()
        tokens = hand_over(engine, model, prompt, arguments.tokens)
        decoder.join()

    alone = model.generate(
        prompt, max_new_tokens=arguments.tokens, do_sample=False, eos_token_id=None
    )[0, prompt.shape[1] :].tolist()
    print(f"two processes: {tokenizer.decode(tokens)!r}")
    print(f"one process:   {tokenizer.decode(alone)!r}")
    if tokens != alone:
        sys.exit("the tokens differ")
    print(f"all {len(tokens)} tokens are the same")


if __name__ == "__main__":
    main()

"""A real model's KV cache, handed from one process to another."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/handover.py"


@pytest.mark.parametrize("transport", ["tcp", "local"])
def test_decode_process_produces_the_tokens_of_one_process(transport):
    output = subprocess.check_output(
        [sys.executable, EXAMPLE, "--tokens", "32"],
        env=os.environ | {"FERRY_TRANSPORTS": transport},
        text=True,
        timeout=600,
    )
    assert f"pages by {transport}" in output
    assert "all 32 tokens are the same" in output

"""The wheel and the drop-in meet by mistake. Ferry's side must say so, and promptly."""

import ast
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from parity_node import HOST
from parity_remote import PATIENCE

# Well inside the deadline of a transfer, which is 30 s.
PROMPT = 10
DROP_IN = """
import sys
from parity_node import Node
node = Node()
print((node.name, node.base), flush=True)
for line in sys.stdin:
    print(node.engine.transfer_sync_write(line.strip(), node.base, node.base, 8), flush=True)
"""


@pytest.fixture
def ferry_side(drop_in_python):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*drop_in_python, "-c", DROP_IN], text=True, **pipes) as process:
        process.name, process.base = ast.literal_eval(process.stdout.readline())
        yield process
        process.kill()


@pytest.mark.difference("Mixed peers")
def test_ferry_dials_mooncake(ferry_side, target):
    code, log = ferry_side.communicate(f"{target.name}\n", timeout=PROMPT)
    assert code == "-1\n"
    assert f"{target.name}: it is Mooncake" in log
    assert "run Ferry on both ends" in log


@pytest.mark.difference("Mixed peers")
def test_mooncake_dials_ferry(ferry_side, node):
    start = time.monotonic()
    assert node.engine.transfer_sync_write(ferry_side.name, node.base, ferry_side.base, 8) == -1
    assert time.monotonic() - start < PROMPT
    (line, *_) = [line for line in ferry_side.communicate()[1].splitlines() if "warn" in line]
    assert HOST in line
    assert "it is Mooncake" in line


def test_drop_in_refuses_to_share_an_environment_with_the_wheel():
    compat = Path(__file__).parents[2] / "compat"
    result = subprocess.run(
        [sys.executable, "-c", "import mooncake.engine"],
        env=os.environ | {"PYTHONPATH": str(compat)},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert result.returncode == 1
    assert "-m pip uninstall --yes mooncake-transfer-engine-non-cuda " in result.stderr

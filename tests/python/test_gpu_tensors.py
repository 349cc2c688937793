"""A process looks for the CUDA driver once, so the cases that need its double get their own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from python_cuda import DOUBLE


@pytest.mark.slow
@pytest.mark.skipif(not (DOUBLE / "libcuda.so.1").exists(), reason="the CUDA double is not built")
def test_gpu_tensors_and_streams():
    cases = Path(__file__).with_name("gpu_cases.py")
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", cases],
        env=os.environ | {"LD_LIBRARY_PATH": str(DOUBLE)},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert run.returncode == 0, run.stdout + run.stderr

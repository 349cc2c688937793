"""Fixtures that run the `ferry` program named by FERRY_PROGRAM."""

import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


class Program:
    """Runs `ferry`, with none of the caller's settings, and ends what it started."""

    def __init__(self, path):
        self.path = path
        self.started = []

    def built(self, name):
        """A folder of test libraries, in the program's build tree."""
        folder = self.path.parents[1] / name
        if not folder.exists():
            pytest.skip(f"{folder} was not built")
        return folder

    def start(self, *words, env=None, **options):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("FERRY_")}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        process = subprocess.Popen([self.path, *words], env=inherited | (env or {}), **options)
        self.started.append(process)
        return process

    def run(self, *words, **options):
        process = self.start(*words, **options)
        output, errors = process.communicate(timeout=60)
        return subprocess.CompletedProcess(words, process.returncode, output, errors)

    def json(self, *words, **options):
        result = self.run(*words, "--json", **options)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def serve(self, *words, **options):
        """A running `ferry serve`, with the `address` that it printed."""
        process = self.start("serve", "--json", "--size=4MiB", *words, **options)
        line = process.stdout.readline()
        assert line, process.stderr.read()
        process.address = json.loads(line)["address"]
        return process


@pytest.fixture
def ferry():
    path = Path(os.environ.get("FERRY_PROGRAM", ROOT / "build/release/bin/ferry")).resolve()
    assert path.exists(), f"{path} is missing: run `make`, or set FERRY_PROGRAM"
    program = Program(path)
    yield program
    for process in program.started:
        with process:
            process.kill()

"""Second processes and other helpers. Run as a program, this is the target."""

import os
import select
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import ferry

ROOT = Path(__file__).resolve().parents[2]
PATIENCE = 20
PATTERN = bytes(range(1, 252)) * 4200


class Target:
    """Offers PATTERN as "pattern", and zeros as "scratch". Echoes notifications."""

    def __enter__(self):
        self.process = subprocess.Popen(
            [sys.executable, __file__], stdout=subprocess.PIPE, text=True
        )
        self.address = self.process.stdout.readline().strip()
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.communicate()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)


class Tracked(bytearray):
    """A buffer that can have weak references."""


class OnlyDLPack:
    """Hides an array's buffer protocol, as a torch tensor has none."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


def run_script(source, *arguments):
    return subprocess.run(
        [sys.executable, "-c", textwrap.dedent(source), *arguments],
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )


def eventually(holds):
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


def readable(source, timeout=0):
    return bool(select.select([source], [], [], timeout)[0])


def is_mapped(address):
    """Whether a shared mapping, such as ferry.alloc() makes, starts at the address."""
    lines = Path("/proc/self/maps").read_text().splitlines()
    return any(line.startswith(f"{address:x}-") and "memfd" in line for line in lines)


def serve():
    parent = os.getppid()
    with ferry.Engine() as engine:
        engine.register(PATTERN, name="pattern", access=ferry.Access.READ_ONLY)
        engine.register(ferry.alloc(len(PATTERN)), name="scratch")
        print(engine.address, flush=True)
        while os.getppid() == parent:
            if (note := engine.receive(1)) and note.data.startswith(b"echo"):
                engine.peer(note.sender).notify(note.data)


if __name__ == "__main__":
    serve()

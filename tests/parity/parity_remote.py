"""An object that lives in another process."""

import contextlib
import functools
import multiprocessing
import os
import resource
import signal

# Longer than any deadline under test, with room for an emulated machine.
PATIENCE = 120


class Crashed(Exception):
    """The process ended in the middle of a call."""


def outcome(call, *arguments):
    try:
        return call(*arguments)
    except Crashed:
        return "crash"


class Remote:
    """Runs `make(*arguments)` in a new process. None in `environment` removes a variable.

    `remote.a.b(x)` calls there and gives the result here. `remote.a.b.fetch()` gives the value.
    """

    def __init__(self, make, *arguments, environment=None, **keywords):
        # Children of the fork server inherit no engine, and need not import everything anew. But
        # some variables are read on import.
        context = multiprocessing.get_context("spawn" if environment else "forkserver")
        self._pipe, far = context.Pipe()
        start = functools.partial(make, *arguments, **keywords)
        self._process = context.Process(target=_serve, args=(far, start), daemon=True)
        with _variables(environment or {}):
            self._process.start()
        far.close()
        self._answer()

    def __getattr__(self, name):
        return _Path(self, (name,))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        self._process.kill()
        self._process.join()

    def freeze(self):
        """Stop the process, and return once each of its threads stands still."""
        os.kill(self._process.pid, signal.SIGSTOP)
        tasks = f"/proc/{self._process.pid}/task"
        while any(_is_running(f"{tasks}/{task}/stat") for task in os.listdir(tasks)):
            os.sched_yield()

    def thaw(self):
        os.kill(self._process.pid, signal.SIGCONT)

    def _ask(self, *question):
        self._pipe.send(question)
        return self._answer()

    def _answer(self):
        if not self._pipe.poll(PATIENCE):
            self.kill()
            raise TimeoutError(f"the other process was silent for {PATIENCE} s")
        try:
            value, error = self._pipe.recv()
        except EOFError:
            self._process.join()
            raise Crashed(f"exit code {self._process.exitcode}") from None
        if error:
            raise error
        return value


class _Path:
    def __init__(self, remote, names):
        self._remote, self._names = remote, names

    def __getattr__(self, name):
        return _Path(self._remote, (*self._names, name))

    def __call__(self, *arguments, **keywords):
        return self._remote._ask(self._names, arguments, keywords)

    def fetch(self):
        return self._remote._ask(self._names, None, None)


def _is_running(stat):
    try:
        with open(stat) as file:
            return file.read().rpartition(") ")[2][0] != "T"
    except (FileNotFoundError, ProcessLookupError):
        return False


@contextlib.contextmanager
def _variables(changes):
    def apply(values):
        for name, value in values.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in changes}
    apply(changes)
    try:
        yield
    finally:
        apply(before)


def _serve(pipe, start):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Some crashes are expected.
    served = start()
    pipe.send((None, None))
    while True:
        names, arguments, keywords = pipe.recv()
        try:
            value = functools.reduce(getattr, names, served)
            pipe.send((value if arguments is None else value(*arguments, **keywords), None))
        except Exception as error:
            pipe.send((None, error))

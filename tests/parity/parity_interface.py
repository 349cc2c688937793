"""Print the public names of whichever `mooncake.engine` is found, with their parameters."""

import inspect
import json
import re

from mooncake import engine


def parameters(method):
    """Each parameter as "name" or "name=default", or "" where it can only be given by position."""
    try:
        found = list(inspect.signature(method).parameters.values())[1:]
    except ValueError:
        # pybind11 states the signature in the docstring only, and numbers what has no name.
        stated = re.findall(r", (\w+): [^,=)]+(?:= ([^,)]+))?", method.__doc__.splitlines()[0])
        return [
            "" if re.fullmatch(r"arg\d", name) else f"{name}={default}" if default else name
            for name, default in stated
        ]
    return [
        ""
        if each.kind is each.POSITIONAL_ONLY
        else each.name + ("" if each.default is each.empty else f"={each.default!r}")
        for each in found
    ]


def public(thing):
    names = getattr(thing, "__all__", None) or dir(thing)
    return sorted(name for name in names if not name.startswith("_"))


def describe():
    members = {name: getattr(engine.TransferEngine, name) for name in public(engine.TransferEngine)}
    return {
        "module": public(engine),
        "TransferNotify": public(engine.TransferNotify()),
        "TransferEngine": {
            name: [] if inspect.isclass(member) else parameters(member)
            for name, member in members.items()
        },
    }


if __name__ == "__main__":
    print(json.dumps(describe()))

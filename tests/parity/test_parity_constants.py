"""The module's constants."""

import pickle

import pytest

from mooncake import engine
from mooncake.engine import Read, TransferEngine, TransferOpcode, Write


@pytest.mark.parametrize(("opcode", "name", "value"), [(Read, "Read", 0), (Write, "Write", 1)])
def test_opcode(opcode, name, value):
    assert (opcode.name, opcode.value, int(opcode), [0, 1][opcode]) == (name, value, value, value)
    assert opcode == getattr(TransferOpcode, name) == TransferOpcode(value)
    assert opcode == pickle.loads(pickle.dumps(opcode))
    assert opcode != TransferOpcode(1 - value)
    assert repr(opcode) == f"<TransferOpcode.{name}: {value}>"


def test_opcodes():
    assert TransferEngine.TransferOpcode is TransferOpcode
    assert dict(TransferOpcode.__members__) == {"Read": Read, "Write": Write}


@pytest.mark.parametrize("feature", ["CUDA", "EFA", "HIP", "MNNVL", "MUSA", "INTRA_NVLINK"])
def test_features_are_booleans(feature):
    assert type(getattr(engine, f"SUPPORT_{feature}")) is bool

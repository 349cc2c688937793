import os

import pytest


@pytest.fixture(autouse=True)
def no_variables_of_mooncake(monkeypatch):
    for name in [name for name in os.environ if name.startswith("MC_")]:
        monkeypatch.delenv(name)

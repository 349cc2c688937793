"""The README shows the examples that the tests run."""

import pytest
from python_support import ROOT


@pytest.mark.parametrize("name", ["quickstart.py", "quickstart.c"])
def test_readme_shows_the_example(name):
    assert (ROOT / "examples" / name).read_text() in (ROOT / "README.md").read_text()

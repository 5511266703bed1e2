"""For the tables of cases that tests run through."""

import pytest


def slow(*values):
    """A further case of what the quick ones cover, which runs under `pytest -m slow`."""
    return pytest.param(*values, marks=pytest.mark.slow)

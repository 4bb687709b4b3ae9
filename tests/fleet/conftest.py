import tempfile
from pathlib import Path

import pytest

from .fleet import Fleet


@pytest.fixture
def folder():
    """A short path, since a socket's may have only 107 bytes."""
    with tempfile.TemporaryDirectory(prefix="castsign-") as made:
        yield Path(made)


@pytest.fixture
def fleet(castsign, folder):
    with Fleet(castsign, folder / "plant") as made:
        yield made


@pytest.fixture
def other_fleet(castsign, folder):
    (folder / "other").mkdir()
    with Fleet(castsign, folder / "other/plant") as made:
        yield made

import pytest

from log.keeper import Keeper, numbered


@pytest.fixture
def keeper(castsign, tmp_path):
    return Keeper(castsign, tmp_path / "kept")


@pytest.fixture
def kept(keeper):
    """Forty lines in four epochs."""
    for first in (1, 11, 21, 31):
        keeper.append(numbered(first, first + 9))
    return keeper

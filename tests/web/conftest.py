from contextlib import ExitStack

import pytest
from argon2 import PasswordHasher

from freshline.web import accounts
from tests.web.rig import Shop


@pytest.fixture
def open_shop(tmp_path, monkeypatch):
    # The real algorithm at its lowest cost. test_serve.py uses the real cost.
    monkeypatch.setattr(accounts, "_hasher", PasswordHasher(1, 8, 1))
    with ExitStack() as exits:
        yield lambda *config, **listening: Shop(tmp_path, exits, *config, **listening)


@pytest.fixture
def shop(open_shop):
    return open_shop()

import pytest

from tests.services.fake_powerbi import FakePowerBi
from tests.services.fake_tableau import FakeTableau
from tests.services.shop import Shop
from tests.services.smtp_server import PrivateAuthority


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return PrivateAuthority(tmp_path_factory.mktemp("authority"))


@pytest.fixture
def tableau():
    with FakeTableau() as fake:
        fake.minute = 0.02
        yield fake


@pytest.fixture
def powerbi():
    with FakePowerBi() as fake:
        yield fake

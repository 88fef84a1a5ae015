import contextlib

import pytest

from tests.examples.estate import open_estate
from tests.servers import MissingProgram
from tests.support import missing


@pytest.fixture(scope="module")
def estate(tmp_path_factory):
    with contextlib.ExitStack() as exits:
        try:
            opened = exits.enter_context(open_estate(tmp_path_factory.mktemp("estate")))
        except MissingProgram as error:
            missing(str(error))
        yield opened

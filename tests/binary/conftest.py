import contextlib

import pytest

from perflab.binary.apart import Apart
from tests.support.native import unpacked


@pytest.fixture(scope="session")
def native(tmp_path_factory):
    return unpacked(tmp_path_factory.mktemp("native"))


@pytest.fixture(scope="package")
def apart():
    with Apart() as shared:
        yield shared


@pytest.fixture
def one_process(apart, monkeypatch):
    """Every call of `size` uses the same process apart, which spares an import of lief each time."""
    monkeypatch.setattr("perflab.commands.size.result.Apart", lambda: contextlib.nullcontext(apart))

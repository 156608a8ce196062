import contextlib

import pytest

from perflab.binary.isolation import IsolatedProcess
from tests.support.native import unpacked


@pytest.fixture(scope="session")
def native(tmp_path_factory):
    return unpacked(tmp_path_factory.mktemp("native"))


@pytest.fixture(scope="package")
def isolated():
    with IsolatedProcess() as shared:
        yield shared


@pytest.fixture
def one_process(isolated, monkeypatch):
    """Every call of `size` uses the same isolated process, which spares an import of lief each time."""
    monkeypatch.setattr("perflab.commands.size.result.IsolatedProcess", lambda: contextlib.nullcontext(isolated))

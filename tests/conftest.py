import gc
import os
import shutil
import signal

import pytest
from hypothesis import settings

import perflab
from perflab.store.history import history
from tests.support import environments
from tests.support.kernel import Kernel

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# A shell starts a background job with interrupts ignored, and the processes that tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_ignore_collect(collection_path, config):
    """These import a browser's driver, which `make test` doesn't install."""
    return (collection_path.parts[-2:] == ("tests", "system") and "not system" in config.option.markexpr) or None


@pytest.fixture(autouse=True)
def fresh_folder(tmp_path, monkeypatch):
    """Each test has its own working folder, and so its own store and an empty history."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PERFLAB_HOME", raising=False)
    history.__init__()


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    """The tests share one, and leave the developer's alone."""
    os.environ["PERFLAB_CACHE"] = str(folder := tmp_path_factory.mktemp("cache"))
    yield
    shutil.rmtree(folder)


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_pyfunc_call():
    """pytest names each test in the environment, which is part of the key of the cache and of the ready workers."""
    os.environ.pop("PYTEST_CURRENT_TEST", None)
    return (yield)


@pytest.fixture(autouse=True)
def no_collector_callbacks():
    """hypothesis leaves one behind, which would turn up in later tests' profiles."""
    gc.callbacks.clear()


@pytest.fixture(scope="session")
def transformer(tmp_path_factory):
    return perflab.example(tmp_path_factory.mktemp("models") / "transformer.onnx")


@pytest.fixture(scope="session")
def old_environment(tmp_path_factory):
    """Only an older onnxruntime and, where this Python has a wheel of it, NumPy 1."""
    packages = f"onnxruntime=={environments.OLD}", environments.OTHER_NUMPY
    return environments.made(tmp_path_factory.mktemp("old"), *packages)


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("kernel")) as started:
        started.run("%load_ext perflab\nimport asyncio, threading, time\nimport perflab")
        yield started

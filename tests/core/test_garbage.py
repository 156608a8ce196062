import gc

import pytest

from perflab.core.garbage import without_collections


@pytest.fixture(params=[True, False])
def collecting(request):
    (gc.enable if request.param else gc.disable)()
    yield request.param
    gc.enable()


def test_the_collector_is_off_inside_and_as_it_was_afterwards(collecting):
    assert without_collections(gc.isenabled)() is False
    assert gc.isenabled() is collecting


def test_an_error_leaves_the_collector_as_it_was(collecting):
    with pytest.raises(ValueError, match="invalid literal"):
        without_collections(int)("x")
    assert gc.isenabled() is collecting

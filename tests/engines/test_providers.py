import pytest

import perflab


@pytest.mark.system
def test_a_provider_that_takes_no_node_is_reported(transformer):
    # Every build has this provider. It runs only operators of its own, so it contacts nothing here.
    result = perflab.run(transformer, {"other": {"options": {"provider": "azure"}}}, budget=0.01, check=False)
    assert any("fell back to the CPU for the whole model" in finding for finding in result.findings)


@pytest.mark.system
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"provider": "CANNExecutionProvider"}, "would run on the CPU without a word"),
        ({"provider": "cppu"}, "Did you mean 'cpu'"),
        ({"provider.device_id": 1}, "would ignore"),
    ],
)
def test_a_provider_that_would_be_ignored_is_refused(transformer, options, cause):
    with pytest.raises(perflab.PerflabError, match=cause):
        perflab.run(transformer, options=options)

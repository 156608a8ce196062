import pandas as pd
import pytest

from perflab import Result
from perflab.commands.diff.circumstances import hardware_by_host, other_hardware, warnings_on


def measured_on(processor):
    machine = {"architecture": "aarch64", "processor": processor, "cores": 2}
    return Result("sweep", "", {"hosts": pd.DataFrame([machine | {"host": "ci"}])}, {"machine": machine})


@pytest.mark.parametrize(
    ("before", "after", "same"),
    [
        ("Arm Neoverse-N1", "Arm Neoverse-N1", True),
        ("Arm Neoverse-N1", "Arm Neoverse-V1", False),
        ("aarch64", "Arm Neoverse-N1", False),
        ("aarch64", "aarch64", False),
        ("arm", "arm", False),
    ],
)
def test_only_a_chips_name_shows_that_the_hardware_is_the_same(before, after, same):
    a, b = measured_on(before), measured_on(after)
    assert (not other_hardware(a, b), not warnings_on(a, b), hardware_by_host(a) == hardware_by_host(b)) == (same,) * 3
    assert not other_hardware(a, a)

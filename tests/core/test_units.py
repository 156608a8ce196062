import math

import pytest

from perflab.core import units


@pytest.mark.parametrize(
    ("value", "digits", "text"),
    [
        (0.0123456, 3, "12.3 ms"),
        (0.00099996, 3, "1.00 ms"),
        (5e-8, 2, "50 ns"),
        (1234.5, 2, "1200 s"),
        (math.nan, 3, ""),
    ],
)
def test_seconds(value, digits, text):
    assert units.seconds(value, digits) == text


@pytest.mark.parametrize(("doubt", "digits"), [(0.3, 2), (0.03, 3), (0.003, 4), (1e-9, 4), (math.nan, 2)])
def test_digits_end_at_the_first_doubtful_one(doubt, digits):
    assert units.supported_digits(1.23456, 1.23456 - doubt, 1.23456 + doubt) == digits


def test_sizes_and_shares():
    assert (units.size(90_387_630), units.percent(0.005), units.percent(0.837)) == ("90.4 MB", "0.5%", "84%")

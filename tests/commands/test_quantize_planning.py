"""The arithmetic of `quantize`, with no model."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflab.commands.quantize.planning import Costs, additive, front

LAYERS = range(6)
SECONDS = st.integers(0, 100).map(lambda each: each / 100)
BY_LAYER = st.fixed_dictionaries(dict.fromkeys(LAYERS, SECONDS))
BORDERS = st.lists(st.tuples(st.sampled_from(LAYERS), st.sampled_from(LAYERS), SECONDS), max_size=8)
EVERY_CHOICE = [frozenset(each) for count in range(7) for each in itertools.combinations(LAYERS, count)]


@given(BY_LAYER, BY_LAYER, BORDERS)
def test_the_best_choice_is_the_best_of_all(saved, charges, borders):
    costs = Costs(10, saved, borders)

    def total(choice):
        return costs.seconds(choice) + sum(charges[each] for each in choice)

    assert total(costs.best(charges)) == pytest.approx(min(map(total, EVERY_CHOICE)), abs=1e-5)


@given(BY_LAYER, BY_LAYER, BORDERS)
def test_along_the_front_time_falls_to_the_least_and_error_grows(saved, errors, borders):
    found = front(costs := Costs(10, saved, borders), errors)
    seconds = [10, *map(costs.seconds, found)]
    assert (np.diff(seconds) < 0).all()
    assert (np.diff([sum(errors[n] for n in each) for each in found]) > -1e-9).all()
    assert seconds[-1] == pytest.approx(min(map(costs.seconds, EVERY_CHOICE)), abs=1e-5)


def test_dear_borders_make_a_region_of_an_island():
    saved, charges = dict.fromkeys(LAYERS, 1.0), {1: 9.0}
    assert Costs(10, saved).best(charges) == {0, 2, 3, 4, 5}
    assert Costs(10, saved, [(n, n + 1, 1.5) for n in range(5)]).best(charges) == {2, 3, 4, 5}


def test_errors_that_are_lengths_add_up_in_their_squares():
    assert additive({0: 3, 1: 4}, 5.2) == {0: 9, 1: 16}
    assert additive({0: 3, 1: 4}, 6.8) == {0: 3, 1: 4}

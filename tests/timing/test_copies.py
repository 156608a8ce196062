import functools
import sys

import perflab
from perflab.timing.benchmarks import fresh_copy


class Counter:
    total = 0

    def add(self, amount=2, *, times=3):
        self.total += amount * times * 0.5
        return self.total


def test_a_copy_has_its_own_code_and_constants_and_the_same_behaviour():
    counter = Counter()
    copy = fresh_copy(functools.partial(counter.add, 4))
    assert (copy(), fresh_copy(counter.add)(), counter.total) == (6, 9, 9)
    ours, theirs = copy.func.__code__.co_consts[-1], Counter.add.__code__.co_consts[-1]
    assert ours == theirs == 0.5
    assert ours is not theirs


def test_what_cannot_be_copied_stays():
    def odd():
        return 1

    odd.__code__ = odd.__code__.replace(co_consts=(None, Counter()))
    assert (fresh_copy(odd), fresh_copy(len)) == (odd, len)


def test_a_race_runs_many_copies_that_share_one_closure():
    codes = []
    perflab.time(lambda: codes.append(sys._getframe().f_code), budget=1e-9)
    assert len(set(map(id, codes))) >= 4


def test_a_block_calls_copies_unless_it_uses_the_function_as_a_value(kernel):
    kernel.run("import sys\nseen = {'f': set(), 'g': set()}")
    kernel.run("\n".join(f"def {name}(): seen['{name}'].add(id(sys._getframe().f_code))" for name in "fg"))
    kernel.run("%%perflab compare --budget 1e-9\n# --- a\nf()\n# --- b\ng(); keep = [g]")
    assert kernel.value("len(seen['f'])") >= 4
    assert kernel.value("len(seen['g'])") == 1

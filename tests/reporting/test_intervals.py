import numpy as np
import pytest
from scipy import stats

from beliefnets.reporting.intervals import holm, paired_test, student_interval, wilson_interval


@pytest.mark.parametrize("count", [2, 3, 30])
def test_the_t_interval_and_the_paired_test_are_scipys(count):
    first, second = np.random.default_rng(count).normal(size=(2, count))
    assert student_interval(first.tolist()) == pytest.approx(stats.ttest_1samp(first, 0).confidence_interval())
    ours, theirs = paired_test(first.tolist(), second.tolist()), stats.ttest_rel(first, second)
    assert (ours.difference, ours.p) == pytest.approx(((first - second).mean(), theirs.pvalue))
    assert ours.interval == pytest.approx(theirs.confidence_interval())
    assert (ours.lower, ours.equal, ours.higher) == ((first < second).sum(), 0, (first > second).sum())


@pytest.mark.parametrize("wrong", [0, 3, 40])
def test_the_binomial_interval_is_scipys(wrong):
    assert wilson_interval(wrong / 40, 40) == pytest.approx(stats.binomtest(wrong, 40).proportion_ci(method="wilson"))


def test_values_that_do_not_vary_give_no_interval_and_no_test():
    assert student_interval([0.2]) is student_interval([0, 0]) is student_interval([0.3, 0.1 + 0.2]) is None
    assert paired_test([0.5], [0.25]) == (0.25, None, None, 0, 0, 1)
    assert paired_test([0.3, 0], [0.1 + 0.2, 0]) == (0, None, None, 0, 2, 0)
    # The two differences are unequal only by rounding, which a t-test would find very significant.
    assert paired_test([0.3, 0.2], [0.2, 0.1]) == (pytest.approx(0.1), None, None, 0, 0, 2)


def test_holms_correction_steps_down_and_keeps_the_order():
    assert holm([0.04, None, 0.01, 0.03, 0.6, 0.7]) == pytest.approx([0.12, None, 0.05, 0.12, 1, 1])

import numpy as np
import pytest
from scipy import stats

from beliefnets.metrics import wilson_interval
from beliefnets.reporting.intervals import holm, paired_test, student_interval


@pytest.mark.parametrize(("count", "t"), [(2, 12.706205), (3, 4.302653), (30, 2.045230)])
def test_the_t_interval_and_the_paired_test_follow_their_formulas(count, t):
    first, second = np.random.default_rng(count).normal(size=(2, count))
    mean, error = (first - second).mean(), (first - second).std(ddof=1) / count**0.5
    test = paired_test(first.tolist(), second.tolist())
    assert test.interval == pytest.approx((mean - t * error, mean + t * error), abs=1e-5)
    assert student_interval((first - second).tolist()) == pytest.approx(test.interval)
    assert (test.difference, test.p) == pytest.approx((mean, 2 * stats.t.sf(abs(mean) / error, count - 1)))
    assert (test.lower, test.equal, test.higher) == ((first < second).sum(), 0, (first > second).sum())


@pytest.mark.parametrize("wrong", [0, 3, 40])
def test_the_ends_of_wilsons_interval_solve_the_score_equation(wrong):
    low, high = wilson_interval(wrong / 40, 40)
    assert low < high
    for end in (low, high):
        assert 40 * (wrong / 40 - end) ** 2 == pytest.approx(1.959964**2 * end * (1 - end))


def test_values_that_do_not_vary_give_no_interval_and_no_test():
    assert student_interval([0.2]) is student_interval([0, 0]) is student_interval([0.3, 0.1 + 0.2]) is None
    assert paired_test([0.5], [0.25]) == (0.25, None, None, 0, 0, 1)
    assert paired_test([0.3, 0], [0.1 + 0.2, 0]) == (0, None, None, 0, 2, 0)
    # The two differences are unequal only by rounding, which a t-test would find very significant.
    assert paired_test([0.3, 0.2], [0.2, 0.1]) == (pytest.approx(0.1), None, None, 0, 0, 2)


def test_holms_correction_steps_down_and_keeps_the_order():
    assert holm([0.04, None, 0.01, 0.03, 0.6, 0.7]) == pytest.approx([0.12, None, 0.05, 0.12, 1, 1])

"""In a large batch only some lanes are reviewed, which must give the statistics that a review of all would."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from envspec.stages.moments import Moments, one_device
from envspec.stats.host_updates import update_on_host
from envspec.stats.probation import no_probation, review

LANES = 512
COLUMNS = 8


def fresh():
    return Moments.of(np.zeros(COLUMNS), np.ones(COLUMNS), 0)


@pytest.mark.parametrize("seed", range(3))
def test_blow_ups_plateaus_and_heavy_tails_are_judged_as_in_a_review_of_every_lane(seed):
    rng = np.random.default_rng(seed)
    samples = rng.standard_t(4, (150, LANES, COLUMNS)).astype(np.float32)
    failed = np.zeros((150, LANES), bool)
    for start in range(30, 120, 15):
        lane, column = rng.integers([LANES, COLUMNS])
        samples[start : start + 10, lane, column] = 4.0 ** np.arange(10)
        failed[start + 10, lane] = True
    samples[60:, :3, 0] += 1e4

    moments, probation = fresh(), None
    expected = fresh()
    in_full = no_probation(np, expected, LANES)
    for batch, lanes in zip(samples, failed, strict=True):
        moments, probation = update_on_host(moments, probation, batch, None, lanes)
        expected, in_full = review(np, expected, in_full, batch, None, lanes, one_device)
        assert moments.count == expected.count
        assert_allclose([moments.mean, moments.variance], [expected.mean, expected.variance], rtol=1e-9, atol=1e-12)
    assert moments.variance.max() < 4


def test_honest_outliers_in_a_few_lanes_give_the_plain_moments():
    rng = np.random.default_rng(0)
    samples = rng.normal(3, 1, (80, LANES, COLUMNS))
    samples[30:40, 5] += 50
    samples[..., -1] = 9.81
    moments, probation = fresh(), None
    for batch in samples:
        moments, probation = update_on_host(moments, probation, batch, None, None)
    assert_allclose([moments.mean, moments.variance], [samples.mean((0, 1)), samples.var((0, 1))], atol=1e-12)
    assert moments.mean[-1] == 9.81

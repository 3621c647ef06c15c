"""Each family's draws, against NumPy's and SciPy's own inverse CDFs."""

import numpy as np
import pytest
from helpers import Rig, only_diagnostic
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from envspec.episodes.host_random import HOST
from envspec.episodes.samplers import DrawEntry, make_sampler
from envspec.episodes.sampling import sample
from envspec.spec.distributions import Distribution
from envspec.spec.families import FAMILIES

LEVELS = (np.arange(200) + 0.5) / 200
ORACLES = {
    "uniform": ([1, 3], stats.uniform(1, 2).ppf),
    "log_uniform": ([1, 3], stats.loguniform(1, 3).ppf),
    "integers": ([2, 5], stats.randint(2, 6).ppf),
    "normal": ({"mean": 1, "std": 2, "bounds": [0, 5]}, stats.truncnorm(-0.5, 2, 1, 2).ppf),
    "choice": ([7, 3], lambda level: np.where(level < 0.5, 3, 7)),
    "quantiles": ([0.5, 1, 1, 4], lambda level: np.quantile([0.5, 1, 1, 4], level)),
}


def draws(*distributions):
    entries = [DrawEntry((), 1, Distribution.model_validate(each)) for each in distributions]
    return sample(HOST, make_sampler(entries), LEVELS[:, None].repeat(len(entries), axis=1))


def test_every_family_is_its_inverse_cdf_also_beside_the_others():
    found = draws(*({key: ORACLES[key][0]} for key in FAMILIES))
    assert_allclose(found.T, [ORACLES[key][1](LEVELS) for key in FAMILIES], rtol=1e-9)


@given(st.lists(st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=9).map(sorted), min_size=1, max_size=3))
def test_quantiles_are_joined_by_lines(lists):
    found = draws(*({"quantiles": values} for values in lists))
    assert_allclose(found.T, [np.quantile(values, LEVELS) for values in lists], atol=1e-6)


def test_an_env_draws_from_quantiles(load, kind):
    rig = Rig(load(kind, "randomize: {m: {target: body.mass, scale: {quantiles: [0.5, 0.9, 1, 1.1, 3]}}}"), 400)
    cdf = lambda value: np.interp(value, [0.5, 0.9, 1, 1.1, 3], np.linspace(0, 1, 5))  # noqa: E731
    assert stats.kstest(rig.first.params["m"][:, 0], cdf).pvalue > 0.01
    assert_allclose(rig.first.obs[:, 1], 2 * rig.first.params["m"][:, 0], rtol=1e-6)


@pytest.mark.parametrize(
    ("values", "path", "words"),
    [("[1]", "quantiles", "two values"), ("[1, 3, 2]", "quantiles[2]", "cannot fall"), ("[0, 1]", "scale", "positive")],
)
def test_bad_quantiles_are_refused(load, values, path, words):
    found = only_diagnostic(
        lambda: load("gymnasium", f"randomize: {{m: {{target: body.mass, scale: {{quantiles: {values}}}}}}}")
    )
    assert found.path.endswith(path) and words in found.message

"""The section `actions`: its bias, its calibration by name, and its clip."""

import numpy as np
from numpy.testing import assert_allclose
from support import Rig, only_diagnostic, series

import envspec


def test_a_bias_is_drawn_for_each_episode_and_added_after_the_scale(load, kind):
    body = "episode: {length: 3}\nactions: {scale: 2, bias: {uniform: [0.1, 0.2]}}\neval: {far: {actions: {bias: 5}}}"
    pipeline, action = load(kind, body), np.array([[1, 0]] * 4, np.float32)

    def arrived(variant=None):
        rig = Rig(pipeline, 4, variant)
        return series([rig.step(action) for _ in range(6)], "final_obs")[:, :, 3].reshape(2, 3, 4) - 2

    bias = arrived()
    assert_allclose(bias, bias[:, :1].repeat(3, axis=1))
    assert len(np.unique(bias)) == 8 and (bias > 0.1).all() and (bias < 0.2).all()
    assert_allclose(arrived("far"), 5)
    assert_allclose(arrived("nominal"), 0)
    assert_allclose(pipeline.make_runtime().act([1, 0]), [2, 0])
    assert pipeline.layout.fingerprint == load(kind, "actions: {scale: 2}").layout.fingerprint


def test_a_bias_is_checked_and_needs_continuous_actions(load):
    verdicts = envspec.check(load("gymnasium", "episode: {length: 3}\nactions: {bias: {uniform: [0.1, 0.2]}}"))
    assert (verdicts[-1].subject, verdicts[-1].status) == ("actions.bias", "pass")
    assert "needs continuous" in only_diagnostic(lambda: load("gymnasium", "actions: {bias: 1}", "Game")).message

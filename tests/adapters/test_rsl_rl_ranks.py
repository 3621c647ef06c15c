"""Two real ranks of rsl_rl, joined by gloo on loopback, are one run. Each plays 800 steps, on each engine."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from helpers import SUPPORT, spec_text
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.slow

BODY = """
episode: {length: 2}
rewards: {normalize: true}
commands: {goal: {values: {x: {uniform: [0, 1]}, y: {uniform: [0, 1]}, z: {uniform: [3, 5]}}}}
observations:
  policy: {normalize: true, terms: [{name: z, from: "command.goal[2]"}]}
  raw: {terms: [{name: z, from: "command.goal[2]"}]}
curriculum:
  ramp: {of: commands.goal.values.x, schedule: [{step: 0, level: 0}, {step: 1600, level: 1}]}
  frontier: {of: commands.goal.values.y, adaptive: {metric: length, above: 1, episodes: 190, boundary: 1}}
"""
RAMP, FRONTIER = "commands.goal.values.x", "commands.goal.values.y"


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    for kind in ("gymnasium", "brax"):
        (folder / f"{kind}.yaml").write_text(spec_text(kind, BODY, "Toy"))
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    shared = {"WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": loopback, "PYTHONPATH": str(SUPPORT)}
    shared |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    command = [sys.executable, SUPPORT / "rsl_rl_rank.py", folder]
    processes = [subprocess.Popen(command, env=os.environ | shared | {"RANK": n, "LOCAL_RANK": n}) for n in "01"]
    try:
        assert [process.wait(600) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    return [pickle.loads((folder / f"rank{rank}.pkl").read_bytes()) for rank in (0, 1)]


def test_the_ranks_play_other_episodes_and_share_the_statistics_of_all(ranks, kind):
    first, second = (rank[kind] for rank in ranks)
    assert not (first["raw"] == second["raw"]).any()
    samples = np.concatenate([first["raw"], second["raw"]]).reshape(-1, 1).astype(float)
    for own in (first, second):
        moments = own["stats"].observations["policy"]
        assert (moments.count, own["stats"].returns.count) == (len(samples), 1600)
        assert_allclose([moments.mean, moments.variance], [samples.mean(0), samples.var(0)], rtol=1e-4)
        expected = (own["raw"][-1] - samples.mean(0)) / np.sqrt(samples.var(0) + 1e-8)
        assert_allclose(own["policy"][-1], expected, atol=1e-3)
    assert_array_equal(first["stats"].observations["policy"].mean, second["stats"].observations["policy"].mean)


def test_the_ranks_count_their_steps_and_their_results_together(ranks, kind):
    # A move takes 200 episodes and wastes the 40 under way. So 800 make three, where one rank's 400 would make one.
    for own in (rank[kind] for rank in ranks):
        assert own["stats"].steps == 1600
        assert_allclose(list(own["levels"].values()), [(1, 1), (0, 0.15)], 1e-6)
        assert own["stats"].levels == {RAMP: (1, 1), FRONTIER: (0, 0.15)}


def test_each_rank_has_its_own_device(ranks):
    assert [rank["brax"]["device"] for rank in ranks] == [0, 1]


def test_all_ranks_go_on_from_what_the_first_has_loaded(ranks):
    for own in (rank["gymnasium"] for rank in ranks):
        assert own["later"].steps == 2000 and own["later"].levels[FRONTIER] == (0, 0.2)
        assert own["later"].observations["policy"].count == own["stats"].observations["policy"].count + 400

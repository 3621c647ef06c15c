"""`env.truncations` on a puck whose motion has a closed form."""

import json

import numpy as np
import pytest
from bare_models import spec, task
from helpers import Rig, cli, only_diagnostic, series
from numpy.testing import assert_allclose

FIELD = """
env:
  substeps: 2
  reward: {alive: not terminated}
  terminations: {crash: "q[1] > 0.005"}
  truncations: {far: "q[0] > 0.005"}
signals: {q: {from: joint.position}, over: {from: done}}
episode: {length: 4}
metrics: {done: {from: signal.over, reduce: sum}}
"""
# In its third step the first lane is far, the second is far and crashes, and the third has not moved.
FORCES = np.array([[3, 0], [3, 3], [0, 0]], np.float32)
FAR = 3e-4 * 21


def test_a_truncation_ends_an_episode_as_the_time_limit_does_and_a_termination_goes_first(backend):
    rig = Rig(task(FIELD, backend=backend), 3)
    views = [rig.step(FORCES) for _ in range(4)]
    assert series(views, "truncated").tolist() == [[0, 0, 0], [0, 0, 0], [1, 0, 0], [0, 0, 1]]
    assert series(views, "terminated").tolist() == [[0, 0, 0], [0, 0, 0], [0, 1, 0], [0, 0, 0]]
    last = views[2]
    assert last.reward.tolist() == [1, 0, 1]
    assert [last.metrics[name][:2].tolist() for name in ("ended/far", "ended/crash", "done")] == [
        [1, 0],
        [0, 1],
        [1, 1],
    ]
    assert views[3].metrics["ended/far"][2] == 0
    assert_allclose([last.final_obs[0, 0], last.obs[0, 0]], [FAR, 0], 1e-5)


def test_a_truncation_needs_no_reward():
    rig = Rig(task("env: {truncations: {late: time >= 2}}"), 1)
    assert series(rig.run(4), "truncated")[:, 0].tolist() == [0, 1, 0, 1]


def test_show_and_check_list_a_truncation(tmp_path):
    path = tmp_path / "spec.yaml"
    path.write_text(json.dumps(spec("env: {truncations: {soon: time > 0}}")))
    assert json.loads(cli("show", path, "--format", "json").stdout)["truncations"] == {"soon": "time > 0"}
    checked = cli("check", path)
    assert checked.exit_code == 1 and "it fires at the start of" in checked.output


@pytest.mark.parametrize(
    ("env", "code", "words"),
    [
        ("truncations: {far: terminated}", "unknown-name", "only a reward"),
        ("truncations: {far: action > 1}", "wrong-shape", "a truncation is one number"),
        ("truncations: {far: time > 1}, terminations: {far: time > 2}", "conflict", "are called far"),
    ],
)
def test_a_mistake_in_a_truncation_is_named(env, code, words):
    diagnostic = only_diagnostic(lambda: task(f"env: {{{env}}}"))
    assert diagnostic.code == code and words in diagnostic.message


@pytest.mark.slow
def test_the_trainers_are_told_to_bootstrap():
    import torch

    from envspec.adapters import rsl_rl, sb3

    vector, _ = sb3.make_pair(task(FIELD), 3)
    vector.reset()
    infos = [vector.step(FORCES)[3] for _ in range(3)][-1]
    assert [info["TimeLimit.truncated"] for info in infos] == [True, False, False]
    assert infos[0]["terminal_observation"][0] == pytest.approx(FAR)

    batch = rsl_rl.make_env(task(FIELD), 3)
    _, _, done, extras = [batch.step(torch.from_numpy(FORCES)) for _ in range(3)][-1]
    assert (done.tolist(), extras["time_outs"].tolist()) == ([1, 1, 0], [1, 0, 0])

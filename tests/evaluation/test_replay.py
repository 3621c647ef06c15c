"""`envspec replay`, and videos that need no OpenGL. tests/rendering.py has those that do."""

import base64
import csv
import io
import math
import os
import re
import subprocess
import sys

import av
import imageio.v3 as imageio
import numpy as np
import pytest
import yaml
from bare_models import spec
from helpers import EXAMPLES, SUPPORT, TESTS, cli, python
from verdicts import text_of_page

NOISY = """
episode: {length: 12}
randomize: {mass: {target: body.mass, set: {uniform: [2, 9]}}}
observations: {policy: {terms: [{name: all, from: obs, noise: {normal: {std: 0.1}}, delay: {integers: [0, 2]}}]}}
eval: {heavier: {randomize: {mass: {set: {uniform: [5, 11]}}}}}
"""


def rows_of(path):
    return list(csv.DictReader(path.open(newline="")))


def replayed(path, row, *flags):
    result = cli("replay", path, "--variant", row["variant"], "--episode", row["episode"], *flags)
    assert result.exit_code == 0, result.output
    return yaml.safe_load(result.stdout.partition("wrote")[0])


def assert_rows_come_again(path, folder, *flags, policy="random"):
    flags = ("--policy", policy, "--seed", 4, "--episodes", 5, *flags)
    assert cli("eval", path, *flags, "--out", folder).exit_code == 0
    rows = rows_of(folder / "episodes.csv")
    assert len({row["return"] for row in rows}) > 1
    for row in (rows[3], rows[-1]):
        found = replayed(path, row, *flags)
        assert (found["return"], found["length"]) == (float(row["return"]), int(row["length"]))
        drawn = {
            key.removeprefix("param."): float(value) for key, value in row.items() if key[:6] == "param." and value
        }
        assert drawn.items() <= found.get("draws", {}).items()


def test_a_row_of_the_report_comes_again(write, kind, tmp_path):
    assert_rows_come_again(write(kind, NOISY, ends_at="mass"), tmp_path / "out", "--num-envs", 2)


def test_an_episode_in_the_middle_of_a_trial_comes_again(tmp_path):
    assert_rows_come_again(EXAMPLES / "point.yaml", tmp_path, "--set", "tasks.episodes=2")


@pytest.mark.slow
def test_a_checkpoints_episode_comes_again_to_the_bit_without_the_size_of_its_evaluation(tmp_path):
    path, policy = TESTS / "samples/every_key.yaml", ("--policy", TESTS / "samples/v1/sb3.zip")
    assert cli("eval", path, *policy, "--episodes", 3, "--variant", "default", "--out", tmp_path).exit_code == 0
    row = rows_of(tmp_path / "episodes.csv")[1]
    assert replayed(path, row, *policy)["return"] == float(row["return"])


def test_the_trace_has_each_steps_observation_action_and_reward(tmp_path):
    body = """
    env: {reward: {speed: "v[0]", alive: {value: "1", weight: 2, rare: true}}}
    episode: {length: 6}
    signals: {v: {from: joint.velocity}}
    observations: {policy: {terms: [{name: v, from: joint.velocity}]}}
    """
    (path := tmp_path / "spec.yaml").write_text(yaml.safe_dump(spec(body)))
    found = replayed(path, {"variant": "default", "episode": 2}, "--policy", "random", "--trace", tmp_path / "t.csv")
    rows = rows_of(tmp_path / "t.csv")
    column = {key: np.array([float(row[key]) for row in rows]) for key in rows[0]}
    speed = 0.01 * column["action.x"].cumsum()
    np.testing.assert_allclose(column["obs.policy.v[x]"], [0, *speed[:-1]], atol=1e-6)
    np.testing.assert_allclose([column["reward"] - 2, column["reward/speed"]], [speed] * 2, atol=1e-6)
    assert column["reward"].sum() == pytest.approx(found["return"]) and column["truncated"].tolist() == [0] * 5 + [1]


def frames_of(content):
    with av.open(io.BytesIO(content)) as video:
        return [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]


@pytest.mark.parametrize("suffix", ["mp4", "webm", "gif"])
def test_an_env_with_its_own_renderer_is_filmed(suffix, tmp_path):
    video = tmp_path / f"pole.{suffix}"
    found = replayed(EXAMPLES / "cartpole.yaml", {"variant": "default", "episode": 1}, "--policy", "random", "--video", video)  # fmt: skip
    frames = imageio.imread(video) if suffix == "gif" else frames_of(video.read_bytes())
    assert len(frames) == 1 + math.ceil(found["length"] / 2)  # 50 steps a second make 25 frames
    assert frames[0].shape == (400, 600, 3) and np.abs(frames[0] - frames[-1].astype(int)).max() > 100


def test_the_report_holds_the_worst_and_the_median_episode_of_each_named_variant(tmp_path):
    result = cli(
        "eval", EXAMPLES / "cartpole.yaml", "--policy", "random", "--episodes", 5, "--video", "--out", tmp_path
    )
    assert result.exit_code == 0, result.output
    page, rows = (tmp_path / "report.html").read_text(), rows_of(tmp_path / "episodes.csv")
    clips = re.findall(r'base64,([^"]+)" controls.*\n.*<b>(.*)</b>: the (\w+) episode \((\d+)\)', page)
    clips = [(content, text_of_page(name), *rest) for content, name, *rest in clips]
    named = sorted({row["variant"] for row in rows if "=" not in row["variant"]})
    assert sorted((name, rank) for _, name, rank, _ in clips) == [(n, r) for n in named for r in ("median", "worst")]
    for content, name, rank, episode in clips:
        lengths = [int(row["length"]) for row in rows if row["variant"] == name]
        assert lengths[int(episode)] == (min(lengths) if rank == "worst" else np.median(lengths))
        assert len(frames_of(base64.b64decode(content))) == 1 + math.ceil(lengths[int(episode)] / 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "env", [spec()["env"], {"kind": "gymnasium", "id": "InvertedPendulum-v5"}], ids=["bare", "env"]
)
def test_without_opengl_the_rest_is_still_written(env, tmp_path):
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump(spec("episode: {length: 1}") | {"env": env}))
    code = """
    import sys, helpers
    result = helpers.cli(*sys.argv[1].split(), "spec.yaml", "--policy", "random")
    print(int(result.exit_code), "apt install libosmesa6" in result.stderr)
    """
    for command, exit_code in (("eval --episodes 2 --video", 0), ("replay --video a.mp4 --trace a.csv", 1)):
        assert (
            python(code, command, cwd=tmp_path, MUJOCO_GL="glfw", DISPLAY="", WAYLAND_DISPLAY="")
            == f"{exit_code} True\n"
        )
    assert "libosmesa6" in (tmp_path / "task_report/report.html").read_text()
    assert len(rows_of(tmp_path / "a.csv")) == 1 and not (tmp_path / "a.mp4").exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--variant", "haevier"), "did you mean 'heavier'"),
        (("--video", "a.avi"), "use .mp4, .webm, .gif"),
        (("--trace", "spec0.yaml"), "--trace"),
        (("--video", "a.mp4"), "a.mp4 was not written"),
    ],
)
def test_a_replay_that_cannot_be_done_says_why(write, flags, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli("replay", write("gymnasium", NOISY), "--policy", "random", *flags)
    assert result.exit_code and words in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["spec0.yaml"]


def test_a_render_that_changes_the_episode_or_fails_in_one_variant_is_named(write, tmp_path):
    body = "randomize: {a: {target: attr.a, set: 1}}\neval: {big: {randomize: {a: {set: 9}}}, small: {randomize: {a: {set: 0.1}}}}"
    path = write("gymnasium", body, "tool_envs:Sketched")
    result = cli("eval", path, "--policy", "random", "--episodes", 2, "--video", "--out", tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "lacks videos of big: ValueError: off the screen" in result.stderr
    assert re.search(r"<b>small</b>: the worst episode.*render must not use its random generator", page)
    result = cli("replay", path, "--policy", "random", "--video", tmp_path / "a.gif")
    assert f"return: {rows_of(tmp_path / 'episodes.csv')[0]['return']}\n" in result.stdout
    assert "warning: the video has a return of" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("command", "file"), [("eval --out .", "results.json"), ("replay --trace a.csv", "a.csv")])
def test_a_closed_pipe_costs_no_file(write, command, file, tmp_path):
    arguments = *command.split(), write("gymnasium", "", "tool_envs:Counter"), "--policy", "random", "--episodes", "2"
    reading, writing = os.pipe()
    os.close(reading)
    variables = os.environ | {"PYTHONPATH": str(SUPPORT)}
    subprocess.run([sys.executable, "-m", "envspec", *arguments], stdout=writing, cwd=tmp_path, env=variables)
    os.close(writing)
    assert (tmp_path / file).exists()

"""What the report says of a terrain, and of other truncations."""

import base64
import csv
import re

import numpy as np
import pytest
import terrains
import yaml
from bare_models import task
from helpers import EXAMPLES, cli
from verdicts import verdict_of

import envspec
from envspec.evaluation import plots, tile_pictures
from envspec.evaluation.draws import associations
from envspec.pipeline import program_of

TRUNCATED = "may get the smaller return: an episode that %s is truncated. To judge by a metric instead, use --by."

# The walker stands still, and the metric is the ground 1.15 m ahead: on the first step, or 15 cm up a slope.
PROBED = """
episode: {length: 1}
signals:
  ahead: {from: terrain.height, select: trunk, grid: {x: [1.15, 1.15], y: [0, 0], step: 1}}
  below: {from: terrain.height, select: trunk}
  rough: maximum(ahead - below, (below - ahead) / 2)
metrics: {rough: {from: signal.rough, better: lower}}
"""


@pytest.fixture(scope="module")
def probed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probed")
    spec = terrains.spec_of(folder, ["flat", "slope", "stairs"], **yaml.safe_load(PROBED))
    (folder / "spec.yaml").write_text(yaml.safe_dump(spec))
    return folder / "spec.yaml"


def judged(pipeline, **options):
    return verdict_of(envspec.evaluate(pipeline, "zero", 2, variants=["nominal"], **options))


def test_the_verdict_warns_of_a_tiles_edge_unless_it_goes_by_a_metric(probed):
    pipeline = envspec.load(probed)
    assert TRUNCATED % "leaves its tile" in judged(pipeline)
    assert "truncated" not in judged(pipeline, by="rough")


def test_the_verdict_names_only_the_truncations_that_have_ended_an_episode():
    text = "{env: {reward: {alive: 1}, truncations: {late: time > %d, never: time > 99}}, episode: {length: 5}}"
    assert TRUNCATED % "meets the condition of late" in judged(task(text % 2))
    assert "truncated" not in judged(task(text % 9))


def test_the_verdict_says_how_high_a_step_and_how_steep_a_grade(probed):
    verdict = judged(envspec.load(probed), by="rough", margins=0.15)
    steps = re.search(
        r"stairs: it climbs steps of up to about (\S+) cm, and descends steps of up to about (\S+) cm", verdict
    )
    assert [*map(float, steps.groups())] == pytest.approx([15, 30], abs=2.4)
    grades = re.search(r"slope: it climbs grades of up to about (\S+)%, and descends grades of 150%, the most", verdict)
    assert float(grades[1]) == pytest.approx(100, abs=6)


def test_the_verdict_names_the_tile_that_goes_with_bad_episodes(tmp_path):
    tiles = {"low": {"shape": "flat"}, "high": {"shape": "stairs", "height": 0.2}}
    report = envspec.evaluate(terrains.load(tmp_path, tiles, **yaml.safe_load(PROBED)), "zero", 40, by="rough")
    verdict = verdict_of(report)
    assert re.search(r"Worse on the tile high: .* 0.200\] higher there", verdict)
    assert "Worse where it is not on the tile low" in verdict
    assert "terrain.tile" not in verdict


def test_the_verdict_judges_a_tiles_value_among_the_episodes_of_that_tile(tmp_path):
    tiles = {
        "high": {"shape": "stairs", "height": 0.5},
        "low": {"shape": "stairs", "height": {"uniform": [0.05, 0.1]}, "width": {"uniform": [0.3, 0.4]}},
    }
    pipeline = terrains.load(tmp_path, tiles, **yaml.safe_load(PROBED))
    verdict = verdict_of(envspec.evaluate(pipeline, "zero", 40, variants=["default"], by="rough"))
    assert "Worse on the tile high" in verdict and "terrain.tiles.low" not in verdict

    random = np.random.default_rng(0)
    heights = np.where(random.random(300) < 0.5, random.random(300), np.nan)
    (found,) = associations({"height": heights, "unplayed": heights * np.nan}, -np.nan_to_num(heights, nan=0.9), 0)
    assert found.is_high and [found.edge, found.loss.value] == pytest.approx([0.75, 0.5], abs=0.1)


def test_a_policy_that_is_broken_on_flat_ground_climbs_nothing(probed):
    verdict = judged(envspec.load(probed), by="rough", margins=-1)
    assert "It has no margins" in verdict and "climbs" not in verdict


@pytest.mark.parametrize("shape", ["slope", "stairs", "waves", "image"])
def test_a_picture_shows_the_ground_that_mujoco_has_at_the_tiles_roughest(tmp_path, shape):
    program = program_of(terrains.load(tmp_path, ["flat", shape]))
    tile = next(each for each in tile_pictures.samples(program, []) if each.name == shape)
    key, roughest = next(iter(tile.values.items()))
    assert roughest == terrains.TILES[shape][key]["uniform"][1]

    env = terrains.load(tmp_path, {shape: {"shape": shape} | tile.values}).make_train()
    env.reset(seed=0)
    side = np.linspace(-3.75, 3.75, 16)
    by_rays = terrains.profile(terrains.lanes_of(env)[0], side, side[:, None])
    assert tile.heights(16) == pytest.approx(by_rays, abs=0.01 if shape == "waves" else 1e-3)


def test_the_page_draws_the_tiles_of_training_and_of_the_variants_that_were_played(tmp_path):
    added = {name: {"terrain": {"tiles": {name: terrains.TILES["stones"]}}} for name in ("<b>$pit$", "unplayed")}
    pipeline = terrains.load(tmp_path, ["stairs"], episode={"length": 1}, eval=added)
    envspec.evaluate(pipeline, "zero", 1, variants=["<b>$pit$"]).save(tmp_path / "report")
    page = (tmp_path / "report" / "report.html").read_text()
    svg = base64.b64decode(re.search(r'base64,([^"]*)" alt="Terrain"', page)[1]).decode()
    assert "<!-- stairs -->" in svg and "height 0.2, width 0.4" in svg
    assert "&lt;b&gt;$pit$ (stones)" in svg and "unplayed" not in svg


def test_a_tiles_value_is_plotted_for_the_episodes_of_that_tile_alone(probed, tmp_path, monkeypatch):
    plotted = {}
    draw = plots.against_draws
    monkeypatch.setattr(plots, "against_draws", lambda drawn, *rest: plotted.update(drawn) or draw(drawn, *rest))
    report = envspec.evaluate(envspec.load(probed), "zero", 12, variants=["default"])
    report.save(tmp_path)
    widths = report["default"].episodes.params["terrain.tiles.stairs.width"][:, 0]
    assert 0 < np.count_nonzero(widths) < 12
    np.testing.assert_array_equal(plotted["width on the tile stairs"], np.where(widths, widths, np.nan))


def test_the_baseline_of_the_rough_example_is_the_walking_task_on_the_same_ground():
    rough, baseline = (
        yaml.safe_load((EXAMPLES / f"quadruped_rough{end}.yaml").read_text()) for end in ("", "_baseline")
    )
    assert baseline["terrain"] == rough["terrain"] and baseline["metrics"] == rough["metrics"]
    assert baseline["signals"].items() <= rough["signals"].items()
    assert not {"commands", "start", "episode"} & {*rough, *baseline}
    walking = envspec.load(EXAMPLES / "quadruped.yaml")
    assert envspec.load(EXAMPLES / "quadruped_rough_baseline.yaml").layout.fingerprint == walking.layout.fingerprint


def test_episodes_csv_and_replay_give_a_tiles_values_by_path(probed, tmp_path):
    cli("eval", probed, "--policy", "zero", "--variant", "default", "--episodes", 12, "--out", tmp_path)
    with (tmp_path / "episodes.csv").open() as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        rise = float(row["param.terrain.tiles.stairs.height"]) + 0.15 * float(row["param.terrain.tiles.slope.grade"])
        assert float(row["metric.rough"]) == pytest.approx(max(rise, -rise / 2), abs=1e-4)
        assert (row["tile"] == "stairs") == (float(row["param.terrain.tiles.stairs.height"]) != 0)

    row = next(row for row in rows if row["tile"] == "stairs")
    printed = cli("replay", probed, "--policy", "zero", "--episode", row["episode"]).output
    assert "tile: stairs\n" in printed
    for path in ("terrain.tiles.stairs.height", "terrain.tiles.slope.grade"):
        assert float(re.search(rf"{path}: (\S+)", printed)[1]) == pytest.approx(float(row[f"param.{path}"]))

"""A tile's values as distributions: in training, variants, sweeps, curricula, margins and `check`."""

import pickle

import numpy as np
import pytest
from helpers import only_diagnostic
from terrains import FLOOR, TILES, lanes_of, load, profile, seeing, spec_of, walker

import envspec
from envspec.checks.verdicts import CheckError
from envspec.episodes.host_random import HOST, lane_keys
from envspec.episodes.sampling import draw_episodes
from envspec.pipeline import program_of
from envspec.plan.plan import params_of

STEPS = "terrain.tiles.steps.height"
HILL = "terrain.tiles.hill.grade"
MIXED = {
    "hill": {"shape": "slope", "grade": {"uniform": [-0.4, 0.4]}},
    "level": {"shape": "flat"},
    "steps": {"shape": "stairs", "share": 2, "height": {"uniform": [0.02, 0.1]}},
}
AHEAD = {"from": "terrain.height", "select": "trunk", "grid": {"x": [1.15, 1.15], "y": [0, 0], "step": 1}}


def drawn(pipeline, variant=None, count=2000):
    program = program_of(pipeline)
    plan = program.plan(program.variant_or_training(variant))
    draws = draw_episodes(HOST, plan, plan.values, lane_keys(0, 0, np.arange(count)), np.zeros(count, int), None)
    return {path: values[:, 0] for path, values in params_of(plan, draws.columns).items()}


def test_tiles_are_drawn_by_their_shares_and_the_others_values_are_zero(tmp_path):
    draws = drawn(load(tmp_path, MIXED))
    tile = draws["terrain.tile"].astype(int)
    np.testing.assert_allclose(np.bincount(tile) / len(tile), [0.25, 0.25, 0.5], atol=0.04)
    assert not draws[HILL][tile != 0].any()
    assert ((draws[STEPS] >= 0.02) == (tile == 2)).all()


def test_a_field_rounds_a_draw_by_at_most_two_percent_of_its_range(tmp_path):
    ranges = {"height": {"uniform": [0.03, 0.08]}, "width": {"uniform": [0.4, 0.9]}}
    exact, rounded = (drawn(load(tmp_path, {"tile": {"shape": shape} | ranges})) for shape in ("stairs", "bumps"))
    for key, span in (("height", 0.05), ("width", 0.5)):
        error = np.abs(exact[f"terrain.tiles.tile.{key}"] - rounded[f"terrain.tiles.tile.{key}"])
        assert 0.015 * span < error.max() <= 0.02 * span


def test_tiles_with_several_drawn_values_share_the_data_of_their_fields(tmp_path):
    height = {"uniform": [0, 0.1]}
    tiles = {
        "a": {"shape": "blocks", "height": height, "width": {"uniform": [0.3, 0.8]}},
        "b": {"shape": "bumps", "height": height, "width": {"uniform": [0.1, 0.4]}},
    }
    program = program_of(load(tmp_path, tiles))
    model = program.opened_env(program.training).model
    assert model.nhfield > 2 * 27 * 27
    assert model.nbuffer < 25e6


def test_neither_the_order_of_the_tiles_nor_a_variant_changes_training(tmp_path):
    tiles = {name: TILES[name] for name in ("bumps", "slope", "stairs")}
    sweeps = {"a": {"sweep": {"terrain.tiles.slope.grade": [0.013], "terrain.tiles.bumps.width": [0.07]}}}
    grounds = []
    for pipeline in (load(tmp_path, tiles), load(tmp_path, dict(reversed(tiles.items())), eval=sweeps)):
        env = pickle.loads(pickle.dumps(pipeline.make_train(6)))
        env.reset(seed=0)
        grounds.append([drawn(pipeline), [profile(lane, np.linspace(1, 4, 9)) for lane in lanes_of(env)]])
    np.testing.assert_equal(*grounds)


def test_nominal_is_flat_and_a_sweep_plays_its_tile_alone_at_the_very_value(tmp_path):
    variants = {
        "steep": {"held_out": True, "sweep": {HILL: [0.4321, -2.5]}},
        "both": {"sweep": {HILL: [0.1], STEPS: [0.3]}},
        "tall": {"held_out": True, "terrain": {"tiles": {"steps": {"height": 0.2}, "level": None}}},
        "plain": {"terrain": None},
    }
    pipeline = load(tmp_path, MIXED, eval=variants)
    program = program_of(pipeline)
    assert len({program.env_key(each) for each in program.training_and_variants if each.name != "plain"}) == 1
    for name, grade in {"nominal": 0, f"steep/{HILL}=0.4321": 0.4321, f"steep/{HILL}=-2.5": -2.5}.items():
        env = pipeline.make_eval(name, 4)
        assert (env.reset(seed=0)[1]["params"][HILL] == grade).all()
        np.testing.assert_allclose([profile(lane, 3.0) for lane in lanes_of(env)], 2 * grade, atol=2e-6)
    assert "terrain.tile" not in drawn(pipeline, "plain")
    for name in (f"both/{HILL}=0.1,{STEPS}=0.3", "tall"):
        assert set(drawn(pipeline, name)["terrain.tile"]) == {0, 2}


def test_a_variant_may_bring_a_terrain_that_training_lacks(tmp_path):
    rough = {"held_out": True, "terrain": {"size": 4, "tiles": {"steps": {"shape": "stairs", "height": 0.1}}}}
    pipeline = load(tmp_path, [], observations=seeing(ahead=AHEAD), eval={"rough": rough})
    for env, height in ((pipeline.make_train(), 0), (pipeline.make_eval("rough"), 0.1)):
        env.reset(seed=0)
        assert env.step([[0.0]])[0].item() == pytest.approx(height - 0.24, abs=1e-3)


def test_an_adaptive_curriculum_judges_each_end_on_its_own_tile(tmp_path):
    """An episode succeeds while the ground just beyond the platform is within 4.5 cm of it."""
    sections = {
        "episode": {"length": 1},
        "signals": {"ahead": AHEAD, "fine": "abs(ahead + 0.24) < 0.045"},
        "metrics": {"success": {"from": "signal.fine"}},
        "curriculum": {"rough": {"of": [STEPS, HILL], "adaptive": {"metric": "success", "above": 0.5, "episodes": 10}}},
    }
    env = load(tmp_path, MIXED | {"level": {"shape": "flat", "share": 30}}, **sections).make_train(64)
    first = env.reset(seed=0)[1]["params"]
    assert set(first[STEPS][:, 0]) == {0, 0.02}
    assert not first[HILL].any()
    seen = [env.step(np.zeros((64, 1)))[4]["params"] for _ in range(120)][-20:]
    assert 0.045 < np.max([each[STEPS] for each in seen]) < 0.05
    assert 0.3 < np.max([each[HILL] for each in seen]) < 0.33
    assert 0.3 < -np.min([each[HILL] for each in seen]) < 0.33


def test_margins_find_the_step_and_the_grade_far_outside_training(tmp_path):
    task = {"reward": {"alive": "abs(ahead + 0.24) < 0.13"}}
    pipeline = load(tmp_path, MIXED, env=task, episode={"length": 1}, signals={"ahead": AHEAD})
    report = envspec.evaluate(pipeline, lambda obs: np.zeros((len(obs), 1)), episodes=4, margins=0.5)
    found = {margin["path"]: margin for margin in report.margins}
    assert set(found) == {STEPS, HILL}
    assert found[STEPS]["high"] == pytest.approx(0.13, abs=0.01)
    assert [found[HILL]["low"], found[HILL]["high"]] == pytest.approx([-0.13 / 0.15, 0.13 / 0.15], abs=0.08)
    steps_of_the_bank = found[HILL]["high"] / (0.8 / 26)
    assert steps_of_the_bank == pytest.approx(round(steps_of_the_bank))


@pytest.mark.parametrize(
    ("tiles", "world", "words"),
    [
        (MIXED | {"hill": MIXED["hill"] | {"share": 0}}, FLOOR, "the share of hill is 0"),
        ({"steps": {"shape": "stairs", "height": 0}}, FLOOR, "steps is flat"),
        (MIXED, FLOOR.replace("/>", ' contype="2" conaffinity="2"/>'), "nothing that moves can touch"),
    ],
)
def test_check_finds_dead_tiles(tmp_path, tiles, world, words):
    with pytest.raises(CheckError, match=words):
        envspec.check(load(tmp_path, tiles, walker(world), env={"reward": {"time": "time"}}))


def test_check_sees_each_value_also_of_a_tile_that_only_a_sweep_plays(tmp_path):
    tiles = {"a": TILES["stones"], "b": TILES["waves"], "c": TILES["image"] | {"share": 0}}
    sweep = {"later": {"sweep": {"terrain.tiles.c.height": [0, 0.2]}}}
    verdicts = envspec.check(load(tmp_path, tiles, size=4, env={"reward": {"time": "time"}}, eval=sweep))
    seen = {
        verdict.subject.removeprefix("terrain.tiles.") for verdict in verdicts if "changes the model" in str(verdict)
    }
    assert seen == {"a.gap", "a.depth", "b.height", "b.width", "c.height"}


def changing(**tiles):
    return {"eval": {"other": {"terrain": {"tiles": tiles}}}}


UNBOUNDED = {"normal": {"mean": 0, "std": 0.1}}
MOVED = {"moved": {"target": "model.geom_pos", "select": "floor", "add": 0.1}}
CYLINDER = '<geom name="wheel" type="cylinder" size="0.05 0.02"/>'


@pytest.mark.parametrize(
    ("tiles", "more", "path", "words"),
    [
        (MIXED, {"size": 2}, "terrain.size", "no room around its platform"),
        (MIXED, {"size": 1e9}, "terrain.size", "100"),
        ({"a": {"shape": "flat", "share": 0}}, {}, "terrain", "no tile to draw"),
        ({"a": {"height": 0.1}}, {}, "terrain.tiles.a", "`shape` is missing"),
        ({"a": {"shape": "stairs"}}, {}, "terrain.tiles.a", "`height` is missing"),
        ({"a": {"shape": "slope", "height": 1}}, {}, "terrain.tiles.a.height", "slope has no `height`"),
        ({"a": {"shape": "slope", "grade": UNBOUNDED}}, {}, "terrain.tiles.a.grade", "give it bounds"),
        ({"a": {"shape": "bumps", "height": -0.1}}, {}, "terrain.tiles.a.height", "cannot be built"),
        ({"a": {"shape": "stairs", "height": 0.1, "width": 0}}, {}, "terrain.tiles.a.width", "cannot be built"),
        ({"a": {"shape": "stones", "gap": 0.1, "width": 0.1}}, {}, "terrain.tiles.a", "the limit is 1,024"),
        ({"a": {"shape": "bumps", "height": 0.1, "width": 0.05}}, {"size": 90}, "terrain.tiles.a", "points"),
        ({"a": {"shape": "image", "height": 1, "file": "no.png"}}, {}, "terrain.tiles.a.file", "cannot read"),
        ({"a": {"shape": "image", "height": 1, "file": __file__}}, {}, "terrain.tiles.a.file", "cannot read"),
        (MIXED, {"xml": walker("")}, "terrain", "scene: {ground: true}"),
        (MIXED, {"xml": walker(FLOOR.replace("/>", ' euler="5 0 0"/>'))}, "terrain", "tilted"),
        (MIXED, {"xml": walker(foot=CYLINDER), "env": {"backend": "mjx"}}, "terrain", "such as wheel"),
        (MIXED, {"randomize": MOVED}, "randomize.moved.add", "`exclude` the ground"),
        ([], {"eval": {"a": {"terrain": {"size": 5}}}}, "eval.a.terrain", "no tile to draw"),
        (MIXED, changing(step={"height": 1}), "eval.other.terrain.tiles.step", "did you mean"),
        (MIXED, changing(steps={"shape": "bumps"}), "eval.other.terrain.tiles.steps.shape", "cannot change"),
        (MIXED, {"eval": {"a": {"sweep": {HILL: [9]}}}}, f"eval.a.sweep.{HILL}", "cannot be built"),
        (MIXED, {"eval": {"a": {"held_out": True, "sweep": {HILL: [0.3]}}}}, "eval.a.held_out", "not held out"),
    ],
)
def test_bad_input_is_refused_with_its_place_and_the_fix(tmp_path, tiles, more, path, words):
    diagnostic = only_diagnostic(lambda: load(tmp_path, tiles, **more))
    assert diagnostic.path.startswith(path)
    assert words in f"{diagnostic.message}; {diagnostic.hint}"


def test_only_a_bare_model_takes_a_terrain(tmp_path):
    spec = spec_of(tmp_path, MIXED) | {"env": {"kind": "gymnasium", "id": "Ant-v5"}}
    assert "kind: mujoco" in only_diagnostic(lambda: envspec.load(spec)).hint


def test_stones_of_drawn_widths_fit_the_usual_tile(tmp_path):
    stones = {"shape": "stones", "gap": {"uniform": [0.05, 0.2]}, "width": {"uniform": [0.3, 0.6]}}
    widths = drawn(load(tmp_path, {"ford": stones}), count=200)["terrain.tiles.ford.width"]
    assert [widths.min(), widths.max()] == pytest.approx([0.3, 0.6], abs=0.02)


def test_a_warning_names_the_ground_and_none_of_its_boxes(tmp_path):
    slippery = {"feet": {"target": "geom.friction", "exclude": "floor", "set": 0.2}}
    with pytest.warns(UserWarning, match="outranked by floor\n"):
        load(tmp_path, ["stairs"], randomize=slippery)

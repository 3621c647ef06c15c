"""No key is accepted and then ignored: each changes what both engines do, and every adapter shows what its engine does."""

import itertools
import json
from functools import cache

import numpy as np
import pytest
import scenes
import start_models
import touching
import yaml
from bare_models import PUCK, TUMBLER
from helpers import TESTS, Rig
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import envspec
from envspec.adapters.gymnasium import make_env
from envspec.engines.random_policy import random_policy
from envspec.frontend.places import keys_at
from envspec.frontend.schema import schema_text
from envspec.pipeline import compiled_spec, program_of
from envspec.sections.table import Spec
from envspec.stats.statistics import fresh_stats
from envspec.tasks import make_collector

EVERY_KEY = yaml.safe_load((TESTS / "samples/every_key.yaml").read_text())
# What the capitals below stand for on each engine.
WORDS = {
    "gymnasium": {
        "ENVS": "host_envs",
        "OTHER": "brax",
        "SMALLER": "InvertedPendulum-v5",
        "BIGGER": "Hopper-v5",
        "BACKEND": "native",
        "ELSEWHERE": "mjx",
    },
    "brax": {
        "ENVS": "jax_envs",
        "OTHER": "gymnasium",
        "SMALLER": "inverted_pendulum",
        "BIGGER": "hopper",
        "BACKEND": "mjx",
        "ELSEWHERE": "native",
    },
}


def specs(kind):
    def on(env, kwargs=(), **sections):
        return {
            "version": 1,
            "name": "x",
            "env": {"kind": kind, "factory": f"ENVS:{env}", "kwargs": dict(kwargs)},
        } | sections

    hopper = EVERY_KEY | {"wrappers": [{"factory": "ENVS:Bonus", "train_only": True}]}
    if kind == "brax":
        hopper["env"] = on("SketchOfHopper", EVERY_KEY["env"]["kwargs"])["env"]
    mask = {"from": "info.action_mask", "on_illegal": "allow", "on_empty": "allow"}
    unseen = {"randomize": {"t": {"target": "joint.damping", "scale": 2}}}
    ranges = {name: {"target": "body.mass", "scale": {"uniform": [0.5, 2]}} for name in ("mass", "other")}
    easy = {"episode": {"length": 2}, "randomize": ranges, "metrics": {"high": {"from": "obs[0]", "reduce": "sum"}}}
    seen = [{"name": "q", "from": "signal.q"}, {"name": "goal", "from": "command.goal"}]
    bare = {"kind": "mujoco", "backend": "BACKEND", "model": "puck.xml", "reward": {"r": {"value": "time"}}}
    kick = {"target": "joint.velocity", "select": "*", "add": {"uniform": [0, 1]}}
    moved = {"target": "joint.position", "select": "cube"}
    speed = {"from": "joint.velocity"}
    speeds = [{"name": "own"} | speed, {"name": "signal", "from": "signal.v"}]
    load = {"from": "contact.force", "select": ["foot", "ball"], "element": "geom"}
    loads = [{"name": "own"} | load, {"name": "signal", "from": "signal.v"}]
    hopping = touching.spec("BACKEND", {"kwargs": {"heel": "foot"}, "reward": {"r": "time"}})["env"]
    with_cube = bare | {"model": "cube.xml"}
    scene = {
        "floating": True,
        "ground": True,
        "servos": {"s": {"select": "*", "kp": 20, "kd": 0.1, "effort": 9}},
        "pose": {"joints": {"knee": -1}},
        "edits": {"e": {"element": "body", "select": ["trunk", "thigh"], "set": {"pos": [0.1, 0, -0.1]}}},
        "sites": {"imu": {"body": "trunk"}},
        "objects": {"ball": {"shape": "capsule", "size": [0.1, 0.1], "position": [1, 0, 0.09]}},
    }
    in_scene = [{"name": source, "from": source} for source in ("obs", "site.position", "site.orientation")]
    staged = on("", episode={"length": 9}, eval={"heavy": {}}, observations={"policy": {"terms": in_scene}})
    staged["env"] = bare | {"model": "leg.xml", "substeps": 4}
    tiles = {
        "a": {"shape": "stairs", "height": 0.1},
        "b": {"shape": "slope", "grade": 0.1},
        "c": {"shape": "stones", "gap": 0.4, "width": 1},
        "d": {"shape": "image", "file": "dark.png", "height": 0.1},
    }
    scan = {"from": "terrain.height", "select": "trunk", "grid": {"x": [0, 2.4], "y": [0, 2.4], "step": 0.4}}
    scans = [{"name": "own"} | scan, {"name": "signal", "from": "signal.v"}]
    rough = staged | {
        "scene": scene | {"objects": {}},
        "terrain": {"size": 4, "tiles": tiles},
        "episode": {"length": 2},
    }
    return {
        "rough": rough | {"signals": {"v": scan}, "observations": {"policy": {"terms": scans}}},
        "scene": staged | {"scene": scene},
        "pushed": staged | {"scene": scene, "pushes": {"p": {"select": "ball", "force": 9, "every": 2}}},
        "unpushed": staged
        | {"scene": scene, "pushes": {"p": {"select": "ball", "force": 9, "every": 2}}}
        | {"eval": {"heavy": {"pushes": {"p": None}}}},
        "finer": staged | {"scene": scene, "eval": {"heavy": {"scene": {"options": {"timestep": 0.001}}}}},
        "furnished": staged | {"scene": scene | {"objects": {"ball": {"model": "leg.xml", "position": [1, 0, 0]}}}},
        "ramp": on(
            "Toy",
            **easy,
            curriculum={"c": {"of": ["mass"], "schedule": [{"step": 0, "level": 0}, {"step": 60, "level": 1}]}},
        ),
        "adaptive": on(
            "Toy",
            **easy,
            curriculum={"c": {"of": ["mass"], "level": 0.5, "adaptive": {"above": 9, "below": 2, "episodes": 2}}},
        ),
        "rising": on("Toy", **easy, curriculum={"c": {"of": ["mass"], "adaptive": {"above": 9, "episodes": 2}}}),
        "bare": on("", episode={"length": 9}, eval={"heavy": {}}) | {"env": bare},
        "flat": on("", episode={"length": 2}) | {"env": bare | {"reward": {"r": {"value": "time > 9"}}}},
        "signals": on(
            "Robot" if kind == "gymnasium" else "SketchOfHopper",
            {"xml": "SERVOS"},
            episode={"length": 9},
            signals={"q": {"from": "joint.velocity"}},
            commands={"goal": {"values": {"x": {"uniform": [1, 2]}}}},
            start={"kick": kick},
            observations={"policy": {"terms": seen}},
            eval={"heavy": {}},
        ),
        "thrown": on("", episode={"length": 9}, start={"kick": kick | {"select": "trunk"}})
        | {"env": bare | {"model": "tumbler.xml"}},
        "twice": on(
            "",
            episode={"length": 2},
            start={"s": {"target": "joint.velocity", "scale": 2}, "t": {"target": "joint.velocity", "set": 1}},
        )
        | {"env": bare},
        "unset": on("", start={"t": {"target": "joint.velocity", "set": 1}}, eval={"heavy": {"start": {"t": None}}})
        | {"env": bare},
        "logged": on("", logs={"control": "u_{}", "position": "q_{}"}) | {"env": bare},
        "unseen_start": on("", episode={"length": 2}, start={"s": {"target": "joint.velocity", "scale": 2}})
        | {"env": bare},
        "two_goals": on(
            "Toy",
            commands={"goal": {"values": {"x": {"uniform": [1, 2]}, "y": 5}}},
            observations={"policy": {"terms": seen[1:]}},
        ),
        "unseen_goal": on(
            "Toy",
            episode={"length": 2},
            commands={"goal": {"values": {"x": {"uniform": [1, 2]}}}},
            signals={"q": "where(time > 99, goal.x, 0)"},
            observations={"policy": {"terms": seen[:1]}},
        ),
        "measured": on(
            "Toy",
            episode={"length": 9},
            signals={"t": "time", "m": {"from": "signal.t"}},
            observations={"policy": {"terms": [{"name": "m", "from": "signal.m"}]}},
            eval={"heavy": {}},
        ),
        "unseen_bias": on(
            "Toy",
            episode={"length": 2},
            signals={"t": "time", "m": {"from": "signal.t", "bias": 1}, "q": "m > 99"},
            observations={"policy": {"terms": seen[:1]}},
        ),
        "peaks": on("", episode={"length": 9}, signals={"v": speed}, observations={"policy": {"terms": speeds}})
        | {"env": bare | {"substeps": 4}},
        "touches": on("", episode={"length": 9}, signals={"v": load}, observations={"policy": {"terms": loads}})
        | {"env": hopping},
        "dropped": on("", episode={"length": 9}, start={"s": moved | {"add": {"x": 1}}}) | {"env": with_cube},
        "turned": on(
            "",
            episode={"length": 9},
            commands={"goal": {"orientation": 1}},
            start={"s": moved | {"orientation": 1}},
            observations={"policy": {"terms": [seen[1], {"name": "obs", "from": "obs"}]}},
            eval={"heavy": {}},
        )
        | {"env": with_cube},
        "sinking": on("", episode={"length": 9}, start={"s": moved | {"add": {"z": {"uniform": [-4, 0]}}}})
        | {"env": with_cube},
        "sunk": on("", episode={"length": 2}, start={"s": moved | {"add": {"z": -1}}}) | {"env": with_cube},
        "board": on("", eval={"heavy": {}}) | {"env": {"kind": "pgx", "id": "tic_tac_toe"}},
        "hopper": hopper,
        "unswept": hopper | {"eval": {"grid": {}}},
        "failing": on("Toy", wrappers=[{"factory": "builtins:int"}]),
        "by_id": on("", observations={"policy": {"terms": [{"name": "o", "from": "obs[4]"}]}})
        | {"env": {"kind": kind, "id": "SMALLER"}},
        "game": on("Game", {"stuck_at": 2}, episode={"length": 9}, actions={"mask": mask}),
        "toy": on("Toy"),
        "additions": on(
            "Toy",
            episode={"length": 9},
            randomize={
                "wear": {"target": "body.mass", "scale": {"quantiles": [1, 2]}},
                "shift": {"target": "host_envs:set_shift", "nominal": 1, "scale": 2},
            },
        ),
        "shaped": on(
            "Toy", observations={"policy": {"flatten": False, "history": 2, "terms": [{"name": "o", "from": "obs"}]}}
        ),
        "nan": on("Toy", {"shift": 1e39}),
        "point": on("Point", episode={"length": 5}, tasks={"from": "ENVS:goals"}),
        "robot": on(
            "Robot" if kind == "gymnasium" else "SketchOfHopper",
            {"xml": "SERVOS"},
            actions={"offset": {"keyframe": "home"}},
        ),
        "unseen_term": on("Toy", episode={"length": 3}, **unseen),
        "unseen_push": on(
            "Robot" if kind == "gymnasium" else "SketchOfHopper",
            {"xml": "ONE_SERVO"},
            episode={"length": 3},
            pushes={"p": {"select": 1, "force": 1e-40, "every": 1}},
        ),
    }


SPEED, ANGLES, HEAVY = "observations.policy.terms.0.", "observations.policy.terms.1.", "eval.heavy."

# Another value for each key, in "hopper" unless another spec is named with it.
OTHER_VALUES = {
    "version": 2,
    "name": "other",
    "extends": ("point", "parent.yaml"),
    "env.kind": "OTHER",
    "env.id": ("by_id", "BIGGER"),
    "env.factory": ("toy", "ENVS:Point"),
    "env.kwargs": {"healthy_reward": 0.1},
    "env.opponent": ("board", "library_envs:first_legal"),
    HEAVY + "env.opponent": ("board", "library_envs:first_legal"),
    "env.model": ("bare", "tumbler.xml"),
    "env.backend": ("bare", "ELSEWHERE"),
    "env.substeps": ("bare", 2),
    "env.keyframe": ("bare", "away"),
    "env.reward.r.value": ("bare", "-time"),
    "env.reward.r.weight": ("bare", 2),
    "env.reward.r.rare": ("flat", True),
    "env.terminations.late": ("bare", "time > 3"),
    "env.truncations.late": ("bare", "time > 3"),
    "actions.select": ("bare", "y"),
    "actions.relative_to": ("scene", "control"),
    "signals.m.noise": ("measured", {"uniform": [0, 1]}),
    "signals.m.bias": ("measured", 1),
    "signals.m.delay": ("measured", 1),
    "signals.m.rare": ("unseen_bias", True),
    HEAVY + "signals.m.noise": ("measured", {"uniform": [0, 1]}),
    HEAVY + "signals.m.bias": ("measured", 1),
    HEAVY + "signals.m.delay": ("measured", 1),
    "scene.floating": ("scene", False),
    "scene.ground": ("scene", False),
    "scene.options.timestep": ("scene", 0.001),
    "scene.servos.s.select": ("scene", "hip"),
    "scene.servos.s.exclude": ("scene", "hip"),
    "scene.servos.s.kp": ("scene", 10),
    "scene.servos.s.kd": ("scene", 0.2),
    "scene.servos.s.effort": ("scene", 1),
    "scene.servos.s.speed": ("scene", 5),
    "scene.servos.s.armature": ("scene", 0.1),
    "scene.pose.joints.knee": ("scene", -0.5),
    "scene.pose.height": ("scene", 1),
    "scene.edits.e.element": ("scene", "inertial"),
    "scene.edits.e.select": ("scene", "calf"),
    "scene.edits.e.exclude": ("scene", "thigh"),
    "scene.edits.e.set.pos": ("scene", [0, 0, 0]),
    "scene.sites.imu.body": ("scene", "calf"),
    "scene.sites.imu.position": ("scene", [1, 0, 0]),
    "scene.sites.imu.orientation": ("scene", [0, 1, 0, 0]),
    "scene.objects.ball.shape": ("scene", "cylinder"),
    "scene.objects.ball.size": ("scene", [0.1, 0.2]),
    "scene.objects.ball.mass": ("pushed", 9),
    "scene.objects.ball.model": ("furnished", "tumbler.xml"),
    "scene.objects.ball.position": ("scene", [2, 0, 1]),
    "scene.objects.ball.orientation": ("scene", [0, 1, 0, 0]),
    "scene.objects.ball.fixed": ("scene", True),
    HEAVY + "scene.options.viscosity": ("scene", 1),
    HEAVY + "scene.objects.ball.position": ("scene", [2, 0, 1]),
    HEAVY + "env.substeps": ("finer", 8),
    "terrain.size": ("rough", 3),
    "terrain.tiles.a.shape": ("rough", "waves"),
    "terrain.tiles.a.share": ("rough", 9),
    "terrain.tiles.a.height": ("rough", 0.2),
    "terrain.tiles.a.width": ("rough", 0.5),
    "terrain.tiles.b.grade": ("rough", 0.2),
    "terrain.tiles.c.gap": ("rough", 0.8),
    "terrain.tiles.c.depth": ("rough", 0.2),
    "terrain.tiles.d.file": ("rough", "light.png"),
    HEAVY + "terrain.tiles.a.height": ("rough", 0.2),
    "signals.v.grid.x": ("rough", [-0.4, 2]),
    "signals.v.grid.y": ("rough", [-0.4, 2]),
    "signals.v.grid.step": ("rough", 0.8),
    "observations.policy.terms.0.grid.step": ("rough", 0.8),
    "signals.q.from": ("signals", "joint.position"),
    "signals.q.select": ("signals", 0),
    "signals.q.offset": ("signals", 1),
    "signals.q.scale": ("signals", 2),
    "signals.v.over": ("peaks", "mean"),
    "observations.policy.terms.0.over": ("peaks", "mean"),
    "signals.v.against": ("touches", "wall"),
    "signals.v.element": ("touches", "body"),
    "observations.policy.terms.0.against": ("touches", "wall"),
    "observations.policy.terms.0.element": ("touches", "body"),
    "commands.goal.values.x": ("signals", 3),
    "commands.goal.every": ("signals", 2),
    "commands.goal.zero": ("signals", 0.5),
    "commands.goal.order": ("two_goals", ["y", "x"]),
    "commands.goal.rare": ("unseen_goal", True),
    "commands.goal.when": ("signals", "time == 2"),
    "commands.goal.marker": ("turned", "nobody"),
    "commands.goal.orientation": ("turned", 2),
    HEAVY + "commands.goal.orientation": ("turned", 2),
    "start.s.orientation": ("turned", 2),
    "start.s.apart": ("sinking", True),
    "start.s.rest": ("dropped", True),
    "env.allow_starts": ("sunk", ["overlap"]),
    "actions.range": [-0.1, 0.1],
    "start.kick.target": ("signals", "joint.position"),
    "start.kick.select": ("signals", 0),
    "start.kick.exclude": ("signals", 0),
    "start.kick.add": ("signals", 2),
    "start.kick.shared": ("signals", True),
    "start.kick.per": ("signals", "env"),
    "start.kick.axes": ("thrown", ["z"]),
    "start.s.scale": ("twice", 3),
    "start.t.set": ("twice", 3),
    "start.t.nominal": ("unset", 3),
    "pushes.p.nominal": ("unpushed", 3),
    "logs.time": ("logged", "t"),
    "logs.control": ("logged", "sent_{}"),
    "logs.position": ("logged", "read_{}"),
    "start.s.rare": ("unseen_start", True),
    "curriculum.c.of": ("ramp", ["other"]),
    "curriculum.c.from": ("ramp", 2),
    "curriculum.c.schedule.1.step": ("ramp", 30),
    "curriculum.c.schedule.1.level": ("ramp", 0.5),
    "curriculum.c.level": ("adaptive", 1),
    "curriculum.c.adaptive.metric": ("adaptive", "high"),
    "curriculum.c.adaptive.above": ("rising", 1),
    "curriculum.c.adaptive.below": ("adaptive", 1),
    "curriculum.c.adaptive.episodes": ("adaptive", 4),
    "curriculum.c.adaptive.step": ("adaptive", 0.2),
    "curriculum.c.adaptive.boundary": ("adaptive", 1),
    "actions.latency": ("bare", 0.01),
    HEAVY + "actions.latency": ("bare", 0.01),
    HEAVY + "commands.goal.values.x": ("signals", 3),
    HEAVY + "commands.goal.every": ("signals", 2),
    HEAVY + "commands.goal.zero": ("signals", 0.5),
    HEAVY + "start.kick.add": ("signals", 2),
    "wrappers.0.name": ("failing", "mine"),
    "wrappers.0.factory": "ENVS:Doubled",
    "wrappers.0.kwargs": {"amount": 3},
    "wrappers.0.train_only": False,
    "episode.length": 3,
    "episode.action_repeat": 2,
    "episode.stagger": True,
    "episode.on_nan": ("nan", "error"),
    "randomize.damping.target": "joint.armature",
    "randomize.payload.select": "leg",
    "randomize.damping.exclude": ["root*", "leg_joint"],
    "randomize.damping.scale.log_uniform": [0.5, 3],
    "randomize.wear.scale.quantiles": ("additions", [1, 2, 3]),
    "randomize.shift.nominal": ("additions", 2),
    "randomize.damping.shared": False,
    "randomize.damping.per": "episode",
    "randomize.payload.add.uniform": [0, 2],
    "randomize.payload.inertia": "scaled",
    "randomize.gravity.axes": ["x"],
    "randomize.gravity.set.normal.mean": -10,
    "randomize.gravity.set.normal.std": 2,
    "randomize.gravity.set.normal.bounds": [-10, -9],
    "randomize.t.rare": ("unseen_term", True),
    "pushes.shove.select": "leg",
    "pushes.shove.force": 1,
    "pushes.shove.axes": ["z"],
    "pushes.shove.every.integers": [1, 2],
    "pushes.shove.duration": 1,
    "pushes.kick.velocity.choice": [0.3],
    "pushes.kick.direction": None,
    "pushes.p.rare": ("unseen_push", True),
    "observations.policy.history.length": 3,
    "observations.policy.history.order": "frame",
    "observations.critic.history.axis": None,
    "observations.policy.flatten": ("shaped", True),
    "observations.policy.normalize.clip": 0.5,
    "observations.policy.normalize.epsilon": 1,
    ANGLES + "name": "other",
    SPEED + "from": "obs[0:6]",
    SPEED + "noise": 0,
    SPEED + "bias": 0,
    SPEED + "delay": 2,
    SPEED + "dropout": 0.5,
    ANGLES + "select": ["leg_joint", "foot_joint"],
    ANGLES + "offset": 0,
    ANGLES + "scale": 30,
    ANGLES + "clip": [-0.2, 1],
    "actions.order": ["leg_joint", "thigh_joint", "foot_joint"],
    "actions.scale": 0.4,
    "actions.offset.keyframe": ("robot", "away"),
    "actions.clip": [0, 0.1],
    "actions.noise": 0,
    "actions.bias": 0.05,
    "actions.delay": 2,
    "actions.mask.from": ("game", "ENVS:everything"),
    "actions.mask.on_illegal": ("game", "terminate"),
    "actions.mask.on_empty": ("game", "terminate"),
    "rewards.clip": [0, 0.1],
    "rewards.scale": 3,
    "rewards.normalize.gamma": 0.5,
    "rewards.normalize.clip": 0.1,
    "metrics.distance.from": "info.x_velocity",
    "metrics.distance.reduce": "sum",
    "metrics.distance.better": "lower",
    HEAVY + "extends": "default",
    "eval.grid.held_out": ("unswept", True),
    HEAVY + "split": "test",
    HEAVY + "env.kwargs": {"healthy_reward": 5},
    HEAVY + "episode.length": 2,
    HEAVY + "randomize.payload.add": 4,
    HEAVY + "pushes.shove.force": 9,
    HEAVY + "observations.policy.speed.dropout": 0,
    HEAVY + "observations.policy.angles.noise": 0.1,
    HEAVY + "observations.policy.angles.bias": 0.1,
    HEAVY + "observations.policy.angles.delay": 1,
    HEAVY + "actions.delay": 0,
    HEAVY + "actions.bias": 0.1,
    HEAVY + "actions.noise": 0.1,
    "eval.grid.sweep": {"payload": [5]},
    "tasks.train": 9,
    "tasks.test": 9,
    "tasks.seed": 2,
    "tasks.episodes": 1,
    "tasks.from": ("point", "ENVS:other_goals"),
}


# These decide whether there is an error, or what it says. All the others must change a run that works.
REFUSALS = {
    "version", "env.kind", "env.id", "wrappers.0.name", "episode.on_nan", "randomize.t.rare", "pushes.p.rare",
    "eval.grid.held_out", "env.reward.r.rare", "start.s.rare", "commands.goal.rare", "env.allow_starts",
    HEAVY + "env.substeps",
    "signals.m.rare", "commands.goal.marker",
}  # fmt: skip
NOT_ON_MJX = {"scene.servos.s.speed", "scene.objects.ball.shape"}  # a dcmotor, and a cylinder against a box
NAMES = {"name", ANGLES + "name", "eval.grid.sweep"}


def steps_of(path):
    return tuple(int(key) if key.isdigit() else key for key in path.split("."))


def test_every_key_of_the_schema_has_another_value_above():
    schema = json.loads(schema_text())
    everything = {
        (tuple(model["properties"]), key)
        for model in [schema, *schema["$defs"].values()]
        for key in model["properties"]
    }
    paths = [steps_of(path) for path in OTHER_VALUES]
    assert (
        everything - {(tuple(keys_at(Spec, path[:depth])), path[depth]) for path in paths for depth in range(len(path))}
        == set()
    )


def loaded(spec, kind, folder):
    text = yaml.safe_dump(spec)
    for word, meaning in WORDS[kind].items():
        text = text.replace(word, meaning)
    (folder / "parent.yaml").write_text("rewards: {scale: 5}")
    (folder / "leg.xml").write_text(scenes.leg())
    (folder / "puck.xml").write_text(PUCK)
    (folder / "tumbler.xml").write_text(TUMBLER)
    (folder / "cube.xml").write_text(start_models.scene(start_models.FLOOR + start_models.cube(pos="0 0 1")))
    for name, grey in (("dark.png", 50), ("light.png", 200)):
        Image.new("L", (2, 2), grey).save(folder / name)
    (folder / "spec.yaml").write_text(text)
    return envspec.load(folder / "spec.yaml")


def only_for(key, spec):
    """Without the sections that a key has nothing to do with, which JAX would take long to compile."""
    section = key.removeprefix(HEAVY).partition(".")[0]
    drawn = ["randomize", "tasks"] * (section in ("randomize", "tasks", "extends", "split", "eval") or "critic" in key)
    kept = ["version", "name", "env", "episode", section, *drawn, *["actions"] * (section in ("extends", "eval"))]
    spec = {name: part for name, part in spec.items() if name in kept} | {"episode": {"length": 9, "action_repeat": 1}}
    if section == "observations" and not drawn:
        spec[section] = {"policy": spec[section]["policy"]}
    if key.startswith(HEAVY):
        spec["eval"] = {"heavy": {name: part for name, part in EVERY_KEY["eval"]["heavy"].items() if name in kept}}
    return spec | ({"eval": {"grid": EVERY_KEY["eval"]["grid"]}} if section == "eval" else {})


def actions(pipeline, lanes, steps):
    policy = random_policy(program_of(pipeline).plan(program_of(pipeline).training).wiring.action_space)
    keys = np.arange(2 * lanes * steps, dtype=np.uint32).reshape(steps, lanes, 2)
    return [policy.act(None, None, key, None)[0] for key in keys]


def behaviour(pipeline, aspect):
    """One of the things that a user can see of a spec."""
    if aspect == "names":
        return pipeline.name, pipeline.variants, pipeline.layout.slots("policy")
    if aspect == "check":
        return envspec.check(pipeline) and None
    if aspect == "evaluate":
        return envspec.evaluate(pipeline, lambda obs: np.zeros((1, 2)), 1, variants=["default"]) and None
    if aspect == "judge":
        return envspec.evaluate(pipeline, "random", 1, variants=["default"], by="distance").to_data()["better"]
    if aspect == "logs":  # tests/fitting reads logs by these columns
        columns = program_of(pipeline).binding(program_of(pipeline).training).sections["logs"]
        return program_of(pipeline).spec.logs.time, columns.controls, columns.positions
    if aspect == "load":
        return None
    rig = Rig(pipeline, 3, None if aspect == "train" else aspect, stats=fresh_stats(pipeline.layout))
    views = map(rig.step, actions(pipeline, 3, 25))
    return [(view.obs, view.reward, view.done, view.metrics, view.task, view.action_mask) for view in views]


def aspect_of(key):
    if key in REFUSALS:
        return "check" if key.endswith(("rare", "allow_starts")) else "evaluate" if key.endswith("on_nan") else "load"
    if key.endswith("better"):
        return "judge"
    if key in NAMES:
        return "names"
    if key.startswith("logs."):
        return "logs"
    if key.startswith(HEAVY) or key in ("start.t.nominal", "pushes.p.nominal"):
        return "heavy"
    return "default" if key.endswith(("train_only", "tasks.test")) else "train"


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    folder = tmp_path_factory.mktemp("specs")

    @cache
    def outcome(text, kind, aspect, run=0):
        try:
            return repr(behaviour(loaded(json.loads(text), kind, folder), aspect))
        except envspec.EnvspecError as error:
            return f"error: {error}"

    return lambda spec, *arguments: outcome(json.dumps(spec), *arguments)


def cases():
    """On JAX each key compiles up to three programs, and on a bare model those programs hold real physics."""
    for kind, (key, other) in itertools.product(WORDS, OTHER_VALUES.items()):
        env = specs(kind)[other[0]]["env"] if isinstance(other, tuple) else {}
        if kind == "brax" and key in NOT_ON_MJX:
            continue
        if kind == "brax":
            mark = pytest.mark.all_envs if env.get("kind") == "mujoco" else pytest.mark.long
            yield pytest.param(kind, key, marks=mark)
        elif env.get("kind") != "pgx":  # a game has only one engine
            yield pytest.param(kind, key)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("kind", "key"), cases())
def test_every_key_changes_something(key, kind, outcome):
    name, value = OTHER_VALUES[key] if isinstance(OTHER_VALUES[key], tuple) else ("hopper", OTHER_VALUES[key])
    base = only_for(key, specs(kind)[name]) if name == "hopper" else specs(kind)[name]
    changed = parent = json.loads(json.dumps(base))
    *path, last = steps_of(key)
    for step in path:
        parent = parent[step] if isinstance(step, int) else parent.setdefault(step, {})
    parent[last] = value
    before, after = (outcome(spec, kind, aspect_of(key)) for spec in (base, changed))
    assert before == outcome(base, kind, aspect_of(key), 1)  # or any two runs would differ
    assert before != after
    assert any(text.startswith("error") for text in (before, after)) == (key in REFUSALS), (before[:500], after[:500])


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """The spec with every key, on each engine."""
    return cache(lambda kind: loaded(specs(kind)["hopper"], kind, tmp_path_factory.mktemp(kind)))


def follow(obs):
    return 0.5 * obs["policy"][:, :3]


@pytest.mark.slow
@pytest.mark.parametrize("variant", ["default", "heavy"])
def test_evaluate_and_the_collector_play_the_eval_envs_episodes(kind, variant, whole):
    pipeline = whole(kind)
    stats = fresh_stats(pipeline.layout)
    rig = Rig(pipeline, 3, variant, seed=4, stats=stats)
    views = [rig.first]
    for _ in range(100):
        views.append(rig.step(follow(views[-1].obs)))
    trials = [[view.episode_return[lane] for view in views if view.done[lane]][:2] for lane in range(3)]

    report = envspec.evaluate(pipeline, follow, 6, seed=4, stats=stats, variants=[variant])
    assert_allclose(report[variant].episodes.returns, np.ravel(trials), rtol=1e-4)
    batch = make_collector(pipeline, lambda _: follow, 2, variant=variant)(None, rig.first.task, 4, stats)
    assert_allclose(batch.episodes.returns, trials, rtol=1e-4)


@pytest.mark.slow
def test_the_brax_adapter_shows_what_the_engine_does(whole):
    import jax

    from envspec.adapters import brax

    pipeline, keys = whole("brax"), jax.random.split(jax.random.PRNGKey(0), 3)
    arguments = brax.ppo(pipeline, "heavy").arguments
    engines = pipeline.make_pair(3, 3, "heavy", stats=fresh_stats(pipeline.layout))
    for engine, env in zip(engines, (arguments["environment"], arguments["eval_env"]), strict=True):
        expected, found, ends = engine.reset(keys[0]), env.reset(keys), 0
        for action in actions(pipeline, 3, 55):
            expected, found = engine.step(expected, action), env.step(found, action)
            moments = expected.stats.observations["policy"]  # Brax's trainer normalizes, not its env
            once = np.clip((found.obs["policy"] - moments.mean) / np.sqrt(moments.variance + 1e-4), -5, 5)
            assert_allclose(once, expected.obs["policy"], atol=1e-4)
            assert_allclose(found.obs["critic"], expected.obs["critic"], rtol=1e-6)
            assert_allclose([found.reward, found.done], [expected.reward, expected.done], rtol=1e-5)
            assert_allclose(found.metrics["distance"], expected.metrics["distance"] * expected.done, atol=1e-6)
            ends += found.done.sum()
        assert ends >= 3


@pytest.mark.slow
def test_the_sb3_adapter_shows_what_the_engine_does(whole):
    from envspec.adapters import sb3

    pipeline = whole("gymnasium")
    for variant, env in zip((None, "heavy"), sb3.make_pair(pipeline, 3, 3, "heavy", group="policy"), strict=True):
        rig, ends = Rig(pipeline, 3, variant, stats=env.stats), 0
        env.seed(0)
        assert_array_equal(env.reset(), rig.first.obs["policy"])
        for action in actions(pipeline, 3, 55):
            view, (obs, reward, done, infos) = rig.step(action), env.step(action)
            assert_array_equal(obs, view.obs["policy"])
            assert_allclose([reward, done], [view.reward, view.done], rtol=1e-6)
            for lane, info in enumerate(infos):
                if done[lane]:
                    assert_array_equal(info["terminal_observation"], view.final_obs["policy"][lane])
                    assert info["metrics"]["distance"] == view.metrics["distance"][lane]
                else:
                    assert (info["task"], info["params"]["gravity"]) == (view.task[lane], view.params["gravity"][lane])
            ends += done.sum()
        assert ends >= 3


@pytest.mark.parametrize("variant", [None, "heavy"])
def test_a_single_gymnasium_env_shows_what_the_engine_does(variant, whole):
    pipeline = whole("gymnasium")
    stats = fresh_stats(pipeline.layout)
    env, engine = make_env(pipeline, variant, stats=stats), compiled_spec(pipeline).make_env(variant, stats=stats)
    env.reset(seed=0), engine.reset(seed=0)
    done, ends = False, 0
    for action in actions(pipeline, 1, 110):
        expected = engine.step(action)
        obs, reward, *flags = (env.reset()[0], 0, False, False) if done else env.step(action[0])[:4]
        assert_array_equal(obs["policy"], expected[0]["policy"][0])
        assert [reward, *flags] == [values[0] for values in expected[1:4]]
        ends += (done := any(flags))
    assert ends >= 2

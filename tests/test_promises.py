"""What later releases must keep: the public surface, the stored formats, and a meaning for every key."""

import inspect
import json
import shutil

import numpy as np
import pytest
import typer.main
import yaml
from numpy.testing import assert_allclose
from support import TESTS, Rig, cli, python

import envspec
from envspec.cli import app
from envspec.spec.explain import keys_at
from envspec.spec.models import Spec
from envspec.spec.schema import schema_text

SAMPLES = TESTS / "samples"
MODULES = ["envspec", "envspec.tasks", *(f"envspec.adapters.{name}" for name in ("brax", "gymnasium", "sb3", "rllib"))]


def surface():
    """A line for each exported name, with its arguments or members, and for each command with its flags."""

    def arguments(function):
        parameters = [
            p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values() if p.name[0] != "_"
        ]
        return str(
            inspect.Signature(
                [
                    p.replace(default="...") if callable(p.default) and p.default is not p.empty else p
                    for p in parameters
                ]
            )
        )

    for module in MODULES:
        for name in sorted(__import__(module, fromlist=["__all__"]).__all__):
            value = getattr(__import__(module, fromlist=[name]), name)
            yield f"{module}.{name}" + (arguments(value) if inspect.isfunction(value) else "")
            members = {**getattr(value, "__annotations__", {}), **vars(value)} if inspect.isclass(value) else {}
            for key in sorted(key for key in members if key[0] != "_"):
                yield f"{module}.{name}.{key}" + (arguments(members[key]) if inspect.isfunction(members[key]) else "")
    for name, command in typer.main.get_command(app).commands.items():
        yield f"envspec {name} " + " ".join(parameter.opts[0] for parameter in command.params)


@pytest.mark.slow
def test_the_public_surface_is_as_promised():
    assert list(surface()) == (SAMPLES / "surface.txt").read_text().splitlines()


def test_a_stored_package_and_its_statistics_still_work(tmp_path):
    shutil.copytree(SAMPLES / "v1", tmp_path, dirs_exist_ok=True)
    code = """
    import json, warnings, envspec, every_key_env
    warnings.simplefilter("error", UserWarning)
    stats = envspec.load_stats("stats.json")
    assert stats.fingerprint == every_key_env.FINGERPRINT == every_key_env.pipeline().layout.fingerprint
    envspec.save_stats("again.json", stats)
    info = every_key_env.make_eval("default", 2, stats=stats).reset(seed=0)[1]
    runtime = every_key_env.make_runtime(stats)
    obs = runtime.observe({"speed": [0.1] * 6, "angles": [0.2, 0.3]})
    print(json.dumps([obs.tolist(), runtime.act([1, 2, -1]).tolist(), info["task"].tolist(), info["params"]["payload"].ravel().tolist()]))
    """
    found, stored = (
        json.loads(python(code, cwd=tmp_path).splitlines()[-1]),
        json.loads((tmp_path / "outputs.json").read_text()),
    )
    assert_allclose(np.concatenate(found), np.concatenate(stored), rtol=1e-5)
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads((tmp_path / "stats.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("trainer", ["brax", "sb3"])
def test_a_stored_checkpoint_gives_the_stored_results(trainer, tmp_path):
    arguments = (
        "--policy",
        f"p={SAMPLES / 'v1' / trainer}.zip",
        "--episodes",
        3,
        "--variant",
        "default",
        "--variant",
        "heavy",
    )
    assert cli("eval", SAMPLES / "every_key.yaml", *arguments, "--out", tmp_path).exit_code == 0
    found, stored = (
        json.loads(path.read_text()) for path in (tmp_path / "results.json", SAMPLES / "v1" / f"{trainer}_results.json")
    )
    assert found.keys() >= stored.keys()
    for now, then in zip(found["results"], stored["results"], strict=True):
        assert now.keys() >= then.keys()
        assert now["return"]["mean"] == pytest.approx(then["return"]["mean"], rel=1e-2)
    assert (tmp_path / "episodes.csv").read_text().partition("\n")[0] == (
        SAMPLES / "v1" / "episodes.csv"
    ).read_text().partition("\n")[0]


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        ({"version": 2}, "upgrade envspec"),
        ({"format": "other"}, "not an envspec stats file"),
        ({"observations": {}}, "damaged"),
    ],
)
def test_a_newer_or_damaged_file_is_refused(tmp_path, edit, words):
    (tmp_path / "stats.json").write_text(json.dumps(json.loads((SAMPLES / "v1" / "stats.json").read_text()) | edit))
    with pytest.raises(envspec.EnvspecError, match=words):
        envspec.load_stats(tmp_path / "stats.json")


HOPPER = yaml.safe_load((SAMPLES / "every_key.yaml").read_text())
HEAD = {"version": 1, "name": "x"}
GAME = HEAD | {
    "env": {"kind": "gymnasium", "factory": "host_envs:Game", "kwargs": {"stuck_at": 2}},
    "episode": {"length": 9},
}
GAME["actions"] = {"mask": {"from": "info.action_mask", "on_illegal": "allow", "on_empty": "allow"}}
NAN = HEAD | {
    "env": {"kind": "gymnasium", "factory": "host_envs:Toy", "kwargs": {"shift": float("inf")}},
    "episode": {},
}
POINT = HEAD | {"env": {"kind": "gymnasium", "factory": "host_envs:Point"}, "tasks": {"from": "host_envs:goals"}}
ROBOT = HEAD | {"env": {"kind": "gymnasium", "factory": "host_envs:Robot", "kwargs": {"xml": "SERVOS"}}}
ROBOT["actions"] = {"offset": {"keyframe": "home"}}
UNSEEN = HEAD | {"env": {"kind": "gymnasium", "factory": "host_envs:Toy"}, "episode": {"length": 3}}
UNSEEN |= {
    "randomize": {"t": {"target": "joint.damping", "scale": 2}},
    "pushes": {"p": {"select": "cart", "force": 1, "every": 1}},
}
FAILING = HOPPER | {"wrappers": [{"factory": "builtins:int"}]}
SPEED, ANGLES, HEAVY = "observations.policy.terms.0.", "observations.policy.terms.1.", "eval.heavy."

# Another value for each key, in HOPPER unless a spec comes with it.
OTHER_VALUES = {
    "version": 2,
    "name": "other",
    "extends": (GAME, str(SAMPLES / "every_key.yaml")),
    "env.kind": "brax",
    "env.id": "Hopper-v4",
    "env.factory": (POINT, "host_envs:Toy"),
    "env.kwargs": {"healthy_reward": 0.1},
    "wrappers.0.name": (FAILING, "mine"),
    "wrappers.0.factory": "host_envs:Bonus",
    "wrappers.0.kwargs": {"max_reward": 1.5},
    "wrappers.0.train_only": False,
    "episode.length": 3,
    "episode.action_repeat": 1,
    "episode.on_nan": (NAN, "error"),
    "randomize.damping.target": "joint.armature",
    "randomize.payload.select": "leg",
    "randomize.damping.exclude": ["root*", "leg_joint"],
    "randomize.damping.scale.log_uniform": [0.5, 3],
    "randomize.damping.shared": False,
    "randomize.damping.per": "episode",
    "randomize.payload.add.uniform": [0, 2],
    "randomize.payload.inertia": "scaled",
    "randomize.gravity.axes": ["x"],
    "randomize.gravity.set.normal.mean": -10,
    "randomize.gravity.set.normal.std": 2,
    "randomize.gravity.set.normal.bounds": [-10, -9],
    "randomize.t.rare": (UNSEEN, True),
    "pushes.shove.select": "leg",
    "pushes.shove.force": 1,
    "pushes.shove.axes": ["z"],
    "pushes.shove.every.integers": [1, 2],
    "pushes.shove.duration": 1,
    "pushes.kick.velocity.choice": [0.3],
    "pushes.kick.direction": None,
    "pushes.p.rare": (UNSEEN, True),
    "observations.policy.history.length": 3,
    "observations.policy.history.order": "frame",
    "observations.critic.history.axis": None,
    "observations.critic.flatten": True,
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
    "actions.offset.keyframe": (ROBOT, "away"),
    "actions.clip": [0, 0.1],
    "actions.noise": 0,
    "actions.delay": 2,
    "actions.mask.from": (GAME, "obs.mask"),
    "actions.mask.on_illegal": (GAME, "terminate"),
    "actions.mask.on_empty": (GAME, "terminate"),
    "rewards.scale": 3,
    "rewards.normalize.gamma": 0.5,
    "rewards.normalize.clip": 0.1,
    "metrics.distance.from": "info.x_velocity",
    "metrics.distance.reduce": "sum",
    HEAVY + "extends": "default",
    "eval.grid.held_out": (HOPPER | {"eval": {"grid": {}}}, True),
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
    HEAVY + "actions.noise": 0.1,
    "eval.grid.sweep": {"payload": [5]},
    "tasks.train": 9,
    "tasks.test": 9,
    "tasks.seed": 2,
    "tasks.episodes": 1,
    "tasks.from": (POINT, "host_envs:overlapping_goals"),
}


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


def behaviour(spec, path):
    """What a user can see of a spec: its names and rollouts, or the error that it ends in."""
    path.write_text(yaml.safe_dump(spec))
    try:
        pipeline = envspec.load(path)
        if "t" in spec.get("randomize", {}):
            envspec.check(pipeline)
        seen, stats = [pipeline.name, pipeline.variants, pipeline.layout.slots("policy")], None
        for variant in [None, "default", *{"heavy"} & set(pipeline.variants)]:
            rig = Rig(pipeline, 3, variant, stats=stats)
            space = rig.env.action_space
            space.seed(0)
            views = [rig.step(space.sample()) for _ in range(25)]
            seen, stats = (
                seen + [(view.obs, view.reward, view.done, view.metrics, view.task) for view in views],
                views[-1].stats,
            )
    except envspec.EnvspecError as error:
        return str(error)
    return repr(seen)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("key", OTHER_VALUES)
def test_every_key_changes_something(key, tmp_path):
    base, value = OTHER_VALUES[key] if isinstance(OTHER_VALUES[key], tuple) else (HOPPER, OTHER_VALUES[key])
    changed = parent = json.loads(json.dumps(base))
    *path, last = steps_of(key)
    for step in path:
        parent = parent[step] if isinstance(step, int) else parent.setdefault(step, {})
    parent[last] = value
    before = behaviour(base, tmp_path / "spec.yaml")
    assert before == behaviour(base, tmp_path / "spec.yaml")
    assert before != behaviour(changed, tmp_path / "spec.yaml")

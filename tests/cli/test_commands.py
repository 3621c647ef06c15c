"""`build` and its package, `init`, `show` and `diff`."""

import json
import random
import shutil
import subprocess
import sys

import models
import pytest
import yaml
from helpers import EXAMPLES, ROOT, TESTS, cli, python
from hypothesis import given, settings
from hypothesis import strategies as st

import envspec
from envspec import codegen
from envspec.pipeline import program_of


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture
def cartpole(tmp_path):
    return shutil.copy(EXAMPLES / "cartpole.yaml", tmp_path / "cartpole.yaml")


def test_a_build_is_the_same_every_time_and_check_finds_a_stale_one(cartpole, tmp_path):
    assert cli("build", cartpole, "--check").exit_code == 1
    assert cli("build", cartpole).exit_code == 0
    python(
        "from envspec.cli import main; main()",
        "build",
        "cartpole.yaml",
        "--out",
        "deep/er",
        cwd=tmp_path,
        PYTHONHASHSEED="3",
    )
    built = contents(tmp_path / "cartpole_env")
    assert built == contents(tmp_path / "deep/er/cartpole_env")
    assert cli("build", cartpole, "--check").exit_code == 0
    cartpole.write_text(cartpole.read_text().replace("1.5]", "1.6]"))
    stale = cli("build", cartpole, "--check")
    assert (stale.exit_code, "envspec.lock" in stale.stderr, contents(tmp_path / "cartpole_env")) == (1, True, built)


def shuffled(tree, rng):
    if isinstance(tree, dict):
        return {key: shuffled(tree[key], rng) for key in rng.sample(list(tree), len(tree))}
    return [shuffled(item, rng) for item in tree] if isinstance(tree, list) else tree


@settings(max_examples=10)
@given(st.integers())
def test_the_order_of_keys_changes_neither_the_plan_nor_the_bytes(tmp_path, seed):
    original = TESTS / "samples" / "every_key.yaml"
    (path := tmp_path / "spec.yaml").write_text(
        yaml.safe_dump(shuffled(yaml.safe_load(original.read_text()), random.Random(seed)), sort_keys=False)
    )
    first, second = envspec.load(original), envspec.load(path)
    assert codegen.package_files(first, tmp_path) == codegen.package_files(second, tmp_path)
    assert repr(program_of(first).plan(program_of(first).variant("heavy"))) == repr(
        program_of(second).plan(program_of(second).variant("heavy"))
    )


def test_a_build_never_replaces_what_is_not_its_own(cartpole, tmp_path):
    (folder := tmp_path / "cartpole_env").mkdir()
    (folder / "__init__.py").write_text("mine")
    assert (cli("build", cartpole).exit_code, contents(folder)) == (1, {"__init__.py": b"mine"})
    (folder / "__init__.py").unlink()
    assert cli("build", cartpole).exit_code == 0
    (folder / "notes.txt").write_text("mine")
    assert "notes.txt" in cli("build", cartpole).stderr
    (tmp_path / "cartpole_env.py").touch()
    assert "would hide" in cli("build", cartpole).stderr


def test_an_interrupted_build_leaves_the_old_package(cartpole, tmp_path, monkeypatch):
    cli("build", cartpole)
    built, rename = contents(tmp_path / "cartpole_env"), type(tmp_path).rename

    def interrupted(path, target):
        if path.name == "new":
            raise KeyboardInterrupt
        return rename(path, target)

    monkeypatch.setattr(type(tmp_path), "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        codegen.write_package(dict.fromkeys(built, "other"), tmp_path / "cartpole_env")
    assert (contents(tmp_path / "cartpole_env"), len(list(tmp_path.iterdir()))) == (built, 2)


def test_the_package_works_without_the_yaml_and_registers_its_envs(cartpole, tmp_path):
    cli("build", cartpole)
    cartpole.unlink()
    code = """
    import gymnasium, envspec, cartpole_env
    from gymnasium.utils.env_checker import check_env
    train, evaluation = cartpole_env.make_pair(num_envs=4, num_eval_envs=2, variant="long_pole")
    train.reset(seed=0)
    envspec.save_stats("stats.json", train.stats)
    assert evaluation.reset(seed=0)[1]["params"]["pole_length"].tolist() == [[3], [3]]
    assert cartpole_env.VARIANTS == cartpole_env.pipeline().variants and cartpole_env.FINGERPRINT == train.stats.fingerprint
    check_env(gymnasium.make(cartpole_env.ENV_ID).unwrapped, skip_render_check=True)
    single = gymnasium.make("envspec/cartpole-v0", variant="long_pole", stats=train.stats, render_mode="rgb_array")
    single.reset(seed=0)
    assert single.render().shape == (400, 600, 3) and single.get_wrapper_attr("length") == 1.5
    vector = gymnasium.make_vec("envspec/cartpole-v0", 3)
    assert isinstance(vector, envspec.HostEnv)
    print(vector.reset(seed=0)[0].shape)
    """
    assert python(code, cwd=tmp_path).endswith("(3, 16)\n")
    robot = """
    import sys
    sys.modules.update(dict.fromkeys(["jax", "mujoco", "gymnasium", "brax", "pydantic", "yaml", "scipy"]))
    import envspec, cartpole_env
    print(cartpole_env.make_runtime(envspec.load_stats("stats.json")).observe({"pole": [0, 0], "cart": [0, 0]}).shape)
    """
    assert python(robot, cwd=tmp_path) == "(16,)\n"


@pytest.mark.slow
def test_the_package_has_exact_types(cartpole, tmp_path, write):
    cli("build", cartpole)
    cli("build", write("brax"))
    uses = "import cartpole_env, toy_env\nreveal_type(toy_env.make_pair()[1])\nreveal_type(cartpole_env.make_train())\ncartpole_env.make_eval('lnog')"
    (tmp_path / "uses.py").write_text(uses)
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nstrict = True\nmypy_path = {ROOT}\nfollow_imports = silent\ncache_dir = {ROOT}/.mypy_cache\n"
    )
    command = [sys.executable, "-m", "mypy", "uses.py", "cartpole_env", "toy_env"]
    lines = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout.splitlines()
    assert ["JaxEnv" in lines[0], "HostEnv" in lines[1], "'lnog'" in lines[2], "Found 1 error" in lines[-1]] == [
        True
    ] * 4, lines


def test_no_name_becomes_code_in_the_package(write, tmp_path):
    names = ['\'\'\'""" + exit(3) + "', "\\", "{{ 1 / 0 }}", "é ✓"]
    cli("build", write("gymnasium", f"eval: {json.dumps({name: {} for name in names})}"))
    assert json.loads(python("import json, toy_env; print(json.dumps(toy_env.VARIANTS))", cwd=tmp_path))[2:] == sorted(
        names
    )


def test_a_factory_follows_names_and_says_what_changed(tmp_path, kind):
    module = "host_envs" if kind == "gymnasium" else "jax_envs"
    (tmp_path / "mine.py").write_text(
        f"import pathlib, {module}\ndef make(): return {module}.Toy(xml=pathlib.Path('model.xml').read_text())"
    )
    (tmp_path / "model.xml").write_text(models.TOY)
    (tmp_path / "toy.yaml").write_text(
        f"version: 1\nname: toy\nenv: {{kind: {kind}, factory: 'mine:make'}}\n"
        "randomize: {ice: {target: geom.friction, select: floor, set: 3}, damping: {target: joint.damping, scale: 2}}\n"
        "observations: {policy: {terms: [{name: floor, from: 'info.friction[1]'}]}}"
    )
    code = """
    import importlib, pathlib, pytest, envspec, helpers, models
    assert helpers.cli("build", "toy.yaml").exit_code == 0
    import toy_env
    pathlib.Path("model.xml").write_text(models.TOY.replace('<geom name="floor"', '<geom name="wall" size="1"/><geom name="floor"'))
    with pytest.warns(UserWarning, match="geom wall is new"):
        assert helpers.Rig(toy_env.pipeline(), 1).first.obs.tolist() == [[3]]
    pathlib.Path("model.xml").write_text(models.TOY.replace('name="a"', 'name="rail"'))
    with pytest.raises(envspec.EnvspecError, match="joint a is gone, and rail is new"):
        importlib.reload(toy_env).make_train()
    print("done")
    """
    assert python(code, cwd=tmp_path).endswith("done\n")


def test_each_spec_gets_the_modules_beside_it_or_its_base(tmp_path):
    for shift, folder in enumerate([tmp_path / "old", tmp_path]):
        folder.mkdir(exist_ok=True)
        (folder / "beside.py").write_text(f"def make():\n    import late\n    return late.Toy(shift={shift})")
        (folder / "late.py").write_text("from host_envs import Toy")
        (folder / "spec.yaml").write_text("version: 1\nname: x\nenv: {kind: gymnasium, factory: 'beside:make'}")
    (tmp_path / "other").mkdir()
    (tmp_path / "other/spec.yaml").write_text("extends: ../old/spec.yaml")
    pipelines = [envspec.load(tmp_path / name / "spec.yaml") for name in ("old", ".", "other")]
    assert [pipeline.make_train().reset()[0][0, 0] for pipeline in pipelines] == [0, 1, 0]
    assert "not beside" in cli("build", tmp_path / "other/spec.yaml").stderr
    assert "not beside" not in cli("build", tmp_path / "spec.yaml").stderr


def test_playgrounds_own_action_repeat_is_not_passed_over_in_silence(load):
    with pytest.warns(UserWarning, match="asks for an action_repeat of 2"):
        load("playground", env="Configured")
    assert load("playground", "episode: {action_repeat: 2}", "Configured").make_train().episode_length == 15


@pytest.mark.slow
def test_building_compiles_no_physics_and_both_hoppers_have_one_fingerprint(tmp_path):
    code = """
    import sys, jax, helpers
    from jax._src import compiler
    sizes, compile = [0], compiler.compile_or_get_cached
    compiler.compile_or_get_cached = lambda backend, module, *rest, **options: sizes.append(len(str(module))) or compile(backend, module, *rest, **options)
    print(helpers.cli("build", sys.argv[1], "--out", ".").stdout.split("fingerprint ")[1].split(";")[0], len(sizes) > 1, max(sizes) < 2000)
    """
    assert python(code, EXAMPLES / "hopper.yaml", cwd=tmp_path).split()[-3:] == [
        envspec.load(EXAMPLES / "hopper_mujoco.yaml").layout.fingerprint,
        "True",
        "True",
    ]
    assert (
        python("import sys, hopper_env; print('jax' in sys.modules, hopper_env.LAYOUT.actions.slots[0])", cwd=tmp_path)
        == "False thigh_joint\n"
    )


@pytest.mark.parametrize(
    ("kind", "env", "name"),
    [
        ("gymnasium", "CartPole-v1", "length"),
        ("gymnasium", "Acrobot-v1", "LINK_MASS_1"),
        ("gymnasium", "Ant-v5", "hip_1"),
        ("gymnasium", "Taxi", "info.action_mask"),
        ("gymnasium", "host_envs:MaskLast", "obs.action_mask"),
        pytest.param("brax", "inverted_pendulum", "hinge", marks=pytest.mark.slow),
        pytest.param("playground", "CartpoleBalance", "pole_1", marks=pytest.mark.slow),
    ],
)
def test_a_starter_spec_has_the_real_names_and_passes_check(kind, env, name, tmp_path):
    path = tmp_path / "start.yaml"
    assert cli("init", kind, env, "--out", path).exit_code == 0
    assert name in path.read_text()
    assert cli("validate", path, "--strict").exit_code == 0
    assert envspec.check(path)
    assert "exists already" in cli("init", kind, env, "--out", path).stderr


def test_init_turns_off_playgrounds_own_noise_in_nominal():
    from types import SimpleNamespace

    from mujoco_playground import registry

    from envspec.starter.writing import _quiet

    env = SimpleNamespace(
        _config=registry.get_default_config("G1JoystickFlatTerrain")
    )  # the task itself needs a download
    source = SimpleNamespace(env=env, recipe=SimpleNamespace(env=SimpleNamespace(id="G1JoystickFlatTerrain")))
    assert _quiet(source) == {"noise_config.level": 0, "push_config.enable": False}


def test_show_gives_slots_ranges_and_differences(tmp_path):
    data = json.loads(
        cli("show", EXAMPLES / "cartpole.yaml", "--format", "json", "--plot", tmp_path / "draws.png").stdout
    )
    assert data["observations"]["policy"]["slots"][:3] == ["pole[0]@t-3", "pole[1]@t-3", "cart[0]@t-3"]
    assert data["randomize"]["pole_length"]["elements"] == [
        {"name": "attr.length", "nominal": 0.5, "range": [0.25, 0.75]}
    ]
    assert data["variants"]["long_pole"]["changes"]["randomize.pole_length"] == ["uniform[0.5, 1.5]", "3"]
    assert (tmp_path / "draws.png").read_bytes()[:4] == b"\x89PNG"
    text = cli("show", EXAMPLES / "cartpole.yaml").stdout
    assert all(words in text for words in ("0.25 to 0.75", "lengths (5 points)", "0.25, 0.5, 1, 2, 4"))


def test_show_needs_no_escapes_in_an_ascii_locale():
    code = "from envspec.cli import main; main()"
    text = python(code, "show", EXAMPLES / "cartpole.yaml", LC_ALL="C", PYTHONUTF8="0")
    assert "0.25 to 0.75" in text and "\\" not in text


def test_diff_says_whether_a_policy_survives(cartpole, tmp_path):
    def diff(old, new):
        (tmp_path / "new.yaml").write_text(cartpole.read_text().replace(old, new))
        return cli("diff", cartpole, tmp_path / "new.yaml")

    harmless, breaking = diff("{scale: 3}", "{scale: 4}"), diff("history: 4", "history: {length: 4, order: term}")
    assert (harmless.exit_code, harmless.stdout.splitlines()[0]) == (
        0,
        "~ eval.long_pole.randomize.pole_length.scale: 3.0 -> 4.0",
    )
    assert (breaking.exit_code, "cart[0]@t-3 from 2 to 8" in breaking.stdout) == (1, True)
    assert diff("name: cart\n", "name: base\n").exit_code == 0


def test_a_users_mistake_never_gives_a_traceback(write, tmp_path):
    for arguments in (
        ["build", write("gymnasium", wrong=1)],
        ["show", tmp_path / "none.yaml"],
        ["init", "gymnasium", "CartPol-v1"],
    ):
        result = cli(*arguments)
        assert (result.exit_code, "error" in result.stderr, "Traceback" in result.stderr) == (1, True, False)
    assert cli("--version").stdout == f"envspec {envspec.__version__}\n"


MAIN_JOB = """
import sys, jax, jax.numpy as jnp, hopper_env

lanes, steps = map(int, sys.argv[1:])
train, evaluation = hopper_env.make_pair(lanes, lanes, variant="heavy")

def run(env, state):
    def step(state, key):
        state = env.step(state, jax.random.uniform(key, (lanes, 3), minval=-1, maxval=1))
        return state, state.done.sum()
    return jax.lax.scan(step, state, jax.random.split(jax.random.key(1), steps))

def both(key):
    trained, ends = run(train, train.reset(key))
    return trained, run(evaluation, evaluation.reset(key, stats=trained.stats))[0], ends.sum()

with jax.checking_leaks():
    trained, evaluated, ends = jax.jit(both)(jax.random.key(0))
assert all(jnp.isfinite(obs).all() for obs in jax.tree.leaves((trained.obs, evaluated.obs)))
assert (evaluated.params["payload"] == 3).all() and len(set(trained.params["payload"].ravel().tolist())) == lanes
assert evaluated.stats.observations["policy"].count == lanes * (steps + 1)
print(ends, "episodes")
"""


@pytest.mark.wheel
def test_the_hopper_pair_runs_in_one_jit_without_leaks(tmp_path):
    assert cli("build", EXAMPLES / "hopper.yaml", "--out", tmp_path).exit_code == 0
    assert int(python(MAIN_JOB, 8, 100, cwd=tmp_path).split()[-2]) > 8


@pytest.mark.smoke
def test_braxs_own_backends_work(tmp_path):
    (path := tmp_path / "spec.yaml").write_text(
        "version: 1\nname: x\nenv: {kind: brax, id: inverted_pendulum, kwargs: {backend: spring}}"
    )
    result = cli("build", path)
    assert result.exit_code == 0, result.stderr


def test_mismatched_mujoco_packages_are_named(write, monkeypatch):
    versions = {"mujoco": "3.17.0", "mujoco-mjx": "4.2.0"}
    monkeypatch.setattr("envspec.kinds.jax_env.mjx_setup.installed", versions.get)
    assert "pip install mujoco==3.17.0 mujoco-mjx==3.17.0" in cli("build", write("brax")).stderr


def test_diff_cautions_when_the_env_itself_differs(write):
    same, other = write("gymnasium"), write("gymnasium", shift=1)
    results = [cli("diff", same, new) for new in (same, other)]
    assert [(r.exit_code, "the env itself differs" in r.output) for r in results] == [(0, False), (0, True)]


def test_show_gives_the_time_limit_and_the_actions_bounds(write):
    spec = write("gymnasium", "episode: {length: 7}\nactions: {scale: [2, 4], offset: 1, clip: [-3, 5]}")
    data = json.loads(cli("show", spec, "--format", "json").stdout)
    assert (data["episode_length"], data["actions"]["low"], data["actions"]["high"]) == (7, [-2, -1], [2, 1])
    assert "at most 7 steps" in cli("show", spec).stdout


@pytest.mark.parametrize(
    ("name", "hint"), [("host_envs.py:Toy", "host_envs:Toy"), ("jax_envs:Point", "the kind brax or playground")]
)
def test_init_says_what_was_meant(name, hint, tmp_path):
    result = cli("init", "gymnasium", name, "--out", tmp_path / "spec.yaml")
    assert (result.exit_code, hint in result.output) == (1, True)

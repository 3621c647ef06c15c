"""What later releases must keep: the public surface and the stored formats."""

import ast
import importlib
import inspect
import json
import shutil

import numpy as np
import pytest
import typer.main
from graphs import Robot
from helpers import TESTS, cli, python
from numpy.testing import assert_allclose

import envspec
from envspec.checks.verdicts import Verdict
from envspec.cli.commands import app
from envspec.evaluation.results import Episodes, Estimate, Result
from envspec.lock import Lock
from envspec.spec.diagnostics import Diagnostic
from envspec.stats.statistics import Moments

SAMPLES = TESTS / "samples"
# The release that stored `v1/task` read a body's velocity a physics step late. With that put back, all else must be equal.
READ_LATE = "from envspec.kinds.mujoco import native; native.arrays_to_refresh = lambda plan: frozenset()\n"
MODULES = [
    "envspec",
    "envspec.tasks",
    *(f"envspec.adapters.{name}" for name in ("brax", "gymnasium", "sb3", "rllib", "rsl_rl")),
]


# Users get these from the exported names, and never import them.
RESULTS = [Diagnostic, Verdict, Result, Estimate, Episodes, Moments]
INNER_WORKINGS = {"Moments.of", "Moments.blocks", "Moments.rest", "Moments.mean_residue", "Moments.variance_residue"}
INNER_WORKINGS |= {"envspec.Layout.signals", "envspec.Stats.progress"}
INNER_WORKINGS |= {"envspec.Layout.robot", "envspec.Layout.unordered"}
CONSTRUCTED = {"Policy", "Runtime", "SaveCheckpoint", "Lock"}


def arguments(function):
    def bare(parameter):
        is_function = callable(parameter.default) and parameter.default is not parameter.empty
        return parameter.replace(annotation=parameter.empty, default="..." if is_function else parameter.default)

    return str(inspect.Signature(list(map(bare, inspect.signature(function).parameters.values()))))


def described(name, value):
    """A line for a name, and for each member of a class, also for those that its `__init__` sets."""
    yield name + (arguments(value) if inspect.isfunction(value) or value.__name__ in CONSTRUCTED else "")
    if inspect.isclass(value):
        code = ast.walk(ast.parse(inspect.getsource(value)))
        stored = [n for n in code if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store)]
        assigned = {node.attr: None for node in stored if ast.unparse(node.value) == "self"}
        members = assigned | inspect.get_annotations(value) | dict(vars(value))
        for key in sorted(key for key in members if key[0] != "_" or key in ("__call__", "__getitem__")):
            yield f"{name}.{key}" + (arguments(members[key]) if inspect.isfunction(members[key]) else "")


def surface():
    for module in map(importlib.import_module, MODULES):
        for name in sorted(module.__all__):
            lines = described(f"{module.__name__}.{name}", getattr(module, name))
            yield from (line for line in lines if line not in INNER_WORKINGS)
    yield from described("envspec.lock.Lock", Lock)  # generated packages call it
    for kind in RESULTS:
        yield from (line for line in described(kind.__name__, kind) if line not in INNER_WORKINGS)
    for name, command in typer.main.get_command(app).commands.items():
        yield " ".join(["envspec", name, *(parameter.opts[0] for parameter in command.params)])


@pytest.mark.slow
def test_the_public_surface_grows_only_on_purpose():
    assert list(surface()) == (TESTS / "surface.txt").read_text().splitlines()


def parts_of(line):
    """The name of a function or a command, and its arguments. A command's are all taken as if they had defaults."""
    if line.startswith("envspec "):
        words = line.split()
        return " ".join(words[:2]), [f"{word}=" if word.startswith("--") else word for word in words[2:]]
    name, _, rest = line.removesuffix(")").partition("(")
    return name, rest.split(", ") if rest else []


def test_the_released_surface_is_all_still_there():
    today = dict(map(parts_of, (TESTS / "surface.txt").read_text().splitlines()))
    for name, released in map(parts_of, (SAMPLES / "surface.txt").read_text().splitlines()):
        now = today[name]
        if released and released[-1].startswith("**"):  # Python allows a new keyword only in front of this
            assert now[-1] == released[-1], name
            now, released = now[:-1], released[:-1]
        kept, added = now[: len(released)], now[len(released) :]
        assert kept == released, name
        assert all("=" in argument or argument.startswith("*") for argument in added), name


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
def test_a_stored_jax_package_still_makes_its_envs_with_the_same_draws(tmp_path):
    shutil.copytree(SAMPLES / "v1", tmp_path, dirs_exist_ok=True)
    code = """
    import json, warnings, jax, toy_env
    warnings.filterwarnings("error", "the env has changed")
    state = toy_env.make_pair(2, 1, "nominal")[0].reset(jax.random.key(0))
    print(json.dumps(state.obs.tolist()))
    """
    found = json.loads(python(code, cwd=tmp_path).splitlines()[-1])
    assert_allclose(found, json.loads((tmp_path / "toy_outputs.json").read_text()), rtol=1e-5)


@pytest.mark.parametrize("trainer", ["brax", "sb3"])
def test_a_stored_checkpoint_gives_its_statistics(trainer):
    stats = envspec.load_stats(SAMPLES / "v1" / f"{trainer}.zip")
    runtime = envspec.load(SAMPLES / "every_key.yaml").make_runtime(stats)
    assert stats.observations["policy"].count > 0
    assert runtime.observe({"speed": [0] * 6, "angles": [0, 0]}).shape == (16,)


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


@pytest.mark.slow
def test_a_stored_task_on_a_model_file_and_its_rsl_rl_checkpoint_still_work(tmp_path):
    shutil.copytree(SAMPLES / "v1" / "task", tmp_path, dirs_exist_ok=True)
    code = READ_LATE + (tmp_path / "outputs.txt").read_text()
    found = json.loads(python(code, cwd=tmp_path).splitlines()[-1])
    stored = json.loads((tmp_path / "outputs.json").read_text())
    assert found.pop("fingerprint") == stored.pop("fingerprint")
    for name, values in stored.items():
        assert_allclose(found[name], values, rtol=1e-4, atol=1e-6, err_msg=name)


@pytest.mark.slow
def test_a_robot_written_for_a_stored_graph_gets_the_same_from_a_new_export(tmp_path):
    task = SAMPLES / "v1" / "task"
    result = cli("export", task / "task.yaml", "--policy", task / "rsl_rl.zip", "--out", tmp_path / "policy.onnx")
    assert result.exit_code == 0, result.output
    stored, new = Robot(task / "policy.onnx"), Robot(tmp_path / "policy.onnx")
    stored.assert_passes_its_self_test()
    assert new.metadata.keys() >= stored.metadata.keys()
    assert all(new.metadata[key] == stored.metadata[key] for key in ("format", "version", "fingerprint"))
    assert json.loads(new.metadata["layout"]).items() >= json.loads(stored.metadata["layout"]).items()
    for step in json.loads(stored.metadata["self_test"]):
        sensors = {name[4:]: values for name, values in step["inputs"].items() if name.startswith("obs.")}
        found = new.step(sensors)
        # The memory is the graph's own affair. The stored graph's control can leave the elbow's ctrlrange.
        applied = np.clip(step["outputs"]["control"], [-1, -np.inf], [1, np.inf])
        assert_allclose(found["control"], applied, rtol=1e-5, atol=1e-5)
        assert_allclose(found["action"], step["outputs"]["action"], rtol=1e-5, atol=1e-5)


@pytest.mark.slow
def test_stored_margins_and_a_stored_trace_come_out_the_same(tmp_path, monkeypatch):
    shutil.copytree(SAMPLES / "v1" / "task", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("envspec.kinds.mujoco.native.arrays_to_refresh", lambda plan: frozenset())  # as READ_LATE does
    # It also added a start's turn to the pose's Euler angles.
    monkeypatch.setattr("envspec.sections.start.stage.quaternion_dofs", lambda model: np.zeros(model.nv, bool))
    stored = json.loads((tmp_path / "report/results.json").read_text())
    header = (tmp_path / "report/episodes.csv").read_text().partition("\n")[0]
    common = "task.yaml", "--policy", "p=rsl_rl.zip", "--episodes", 3
    assert cli("eval", *common, "--margins", stored["margin_return"], "--out", "report").exit_code == 0
    found = json.loads((tmp_path / "report/results.json").read_text())
    assert found.keys() >= stored.keys() and found["curriculum"] == stored["curriculum"]
    assert (tmp_path / "report/episodes.csv").read_text().partition("\n")[0] == header
    ((now,), (then,)) = found["margins"], stored["margins"]
    assert now == then | {"high": pytest.approx(then["high"], abs=0.02 * then["searched"][1])}

    assert cli("replay", *common, "--variant", "default", "--episode", 1, "--trace", "again.csv").exit_code == 0
    now, then = ((tmp_path / name).read_text().splitlines() for name in ("again.csv", "trace.csv"))
    assert now[0] == then[0]
    assert_allclose(*(np.loadtxt(lines[1:], delimiter=",") for lines in (now, then)), rtol=1e-3, atol=1e-4)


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

"""`extends` with several parents and with packages, and `inherited` in lists."""

import importlib.util
import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from helpers import EXAMPLES, cli, only_diagnostic

import envspec
from envspec.frontend import document
from envspec.frontend.schema import schema_text
from envspec.spec.diagnostics import Mistake
from envspec.spec.packages import package_file

HEAD = "version: 1\nname: x\nenv: {kind: gymnasium, id: Pendulum-v1}\n"
BASE = HEAD + "observations: {policy: {terms: [{name: state, from: obs}]}}\n"
CLOCK = "observations: {policy: {terms: [inherited, {name: clock, from: time}]}}\n"
TELLS = "import pathlib; pathlib.Path(__file__).with_name('imported').touch()"


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write files by their names in the working directory, and give the last one's path."""
    monkeypatch.chdir(tmp_path)

    def write(files):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text if isinstance(text, str) else json.dumps(text))
        return Path(name)

    return write


def term_names(spec):
    return [term.name for term in spec.spec.observations["policy"].terms]


def place(found):
    return found.code, Path(found.file).name, found.path


def random_file(rng, index):
    def some_list(entry):
        entries = [entry(f"n{index}_{number}") for number in range(rng.randint(1, 2))]
        if index and rng.random() < 0.7:
            entries.insert(rng.randint(0, len(entries)), "inherited")
        return entries

    keys = {
        "episode": {"length": rng.randint(1, 99)},
        "wrappers": some_list(lambda name: {"name": name, "factory": "a:b"}),
        "observations": {"policy": {"terms": some_list(lambda name: {"name": name, "from": "obs"})}},
        "env": {"kwargs": {key: rng.choice([index, None] if index else [0]) for key in rng.sample("abc", 2)}},
    }
    if not index:
        return keys | {"version": 1, "name": "x", "env": {"kind": "gymnasium", "id": "X", "kwargs": {"z": 0}}}
    return {key: value for key, value in keys.items() if rng.random() < 0.7}


def naive(files, name):
    """List every path through the parents, keep each file's first place, and play the files one by one."""

    def expanded(name):
        return [each for parent in files[name].get("extends", []) for each in expanded(parent)] + [name]

    def spliced(old, new):
        return [each for entry in new for each in (old if entry == "inherited" else [entry["name"]])]

    length, wrappers, terms, kwargs = None, [], [], {}
    for file in map(files.get, dict.fromkeys(expanded(name))):
        length = file.get("episode", {"length": length})["length"]
        wrappers = spliced(wrappers, file.get("wrappers", ["inherited"]))
        terms = spliced(terms, file["observations"]["policy"]["terms"]) if "observations" in file else terms
        kwargs |= file.get("env", {}).get("kwargs", {})
    return length, wrappers, terms, {key: value for key, value in kwargs.items() if value is not None}


def test_random_families_of_files_merge_as_a_naive_reader_would_merge_them(write):
    rng = random.Random(0)
    for _ in range(60):
        files = {}
        for index in range(rng.randint(2, 7)):
            parents = rng.sample(list(files), min(index, rng.randint(0, 3)))
            files[f"{index}.json"] = random_file(rng, index) | {"extends": parents}
        files["spec.json"] = {"extends": ["0.json", *rng.sample(list(files)[1:], rng.randint(1, len(files) - 1))]}
        read = document.read(write(files))
        kwargs = {key: value for key, value in read.spec.env.kwargs.items() if value is not None}
        found = (read.spec.episode.length, [each.name for each in read.spec.wrappers], term_names(read), kwargs)
        assert found == naive(files, "spec.json"), files


def test_a_later_parent_does_not_undo_an_earlier_one_and_both_may_remove_a_key(write):
    gone = "randomize: {m: null}\nenv: {kwargs: {g: null}}\n"
    spec = write({
        "base.yaml": BASE.replace("v1}", "v1, kwargs: {g: 5}}") + "episode: {length: 9}\nrandomize: {m: {target: attr.m, add: 1}}",
        "a.yaml": "extends: base.yaml\nepisode: {length: 5}\n" + gone,
        "b.yaml": "extends: base.yaml\n" + CLOCK + gone,
        "spec.yaml": "extends: [a.yaml, b.yaml]",
    })  # fmt: skip
    flat = write({"flat.yaml": BASE.replace("obs}]", "obs}, {name: clock, from: time}]") + "episode: {length: 5}"})
    assert document.read(spec).spec == document.read(flat).spec
    assert envspec.load(spec).layout.fingerprint == envspec.load(flat).layout.fingerprint


@pytest.mark.parametrize("parents", ["[task.yaml, robot.yaml]", "[robot.yaml, task.yaml]"])
def test_a_fragments_keys_under_env_are_kept_for_the_env_that_another_file_names(write, parents):
    spec = write({
        "task.yaml": "env: {reward: {alive: 1}, kwargs: {size: 2}}",
        "robot.yaml": "version: 1\nname: x\nenv: {kind: mujoco, factory: 'a:b'}",
        "spec.yaml": f"extends: {parents}",
    })  # fmt: skip
    env = document.read(spec).spec.env
    assert (list(env.reward), env.kwargs) == (["alive"], {"size": 2})


def test_a_null_that_removes_nothing_is_still_refused_in_a_later_parent(write):
    spec = write({"base.yaml": BASE, "b.yaml": "randomize: {typo: null}", "spec.yaml": "extends: [base.yaml, b.yaml]"})
    assert place(only_diagnostic(lambda: document.read(spec))) == ("wrong-type", "b.yaml", "randomize.typo")


@pytest.mark.parametrize(
    ("text", "code", "path", "words"),
    [
        ("extends: [base.yaml, gone.yaml]", "unreadable", "extends[1]", "no file gone.yaml"),
        ("extends: [base.yaml, 3]", "wrong-type", "extends[1]", "found 3"),
        ("extends: [base.yaml, ./base.yaml]", "conflict", "extends[1]", "twice"),
        ("extends: [base.yaml, spec.yaml]", "cycle", "extends[1]", "child.yaml -> spec.yaml -> spec.yaml"),
        ("extends: [base.yaml, child.yaml]", "cycle", "extends[1]", "child.yaml -> spec.yaml -> child.yaml"),
        ("extends: ['package://nobody/a.yaml']", "unknown-name", "extends[0]", "no Python package 'nobody'"),
        ("extends: package://lab/bsae.yaml", "unreadable", "extends", "did you mean 'base.yaml'"),
        ("extends: package://lab/../base.yaml", "bad-value", "extends", "leaves the package"),
        ("extends: package://lab//etc/base.yaml", "bad-value", "extends", "leaves the package"),
        ("extends: package://my-lab/base.yaml", "bad-value", "extends", "does not name a package"),
        ("extends: package://lab", "bad-value", "extends", "does not name a package"),
        (HEAD + CLOCK, "unknown-name", "observations.policy.terms[0]", "no list for `inherited`"),
        ("extends: base.yaml\n" + CLOCK.replace("policy", "polcy"), "unknown-name", "observations.polcy.terms[0]", "group's name"),
        ("extends: base.yaml\n" + CLOCK.replace("}]", "}, inherited]"), "conflict", "observations.policy.terms[2]", "twice"),
        ("extends: base.yaml\n" + CLOCK.replace("clock", "state"), "conflict", "observations.policy.terms[1].name", "base.yaml:4"),
        ("extends: base.yaml\n" + CLOCK.replace("time", "tiem"), "unknown-name", "observations.policy.terms[1].from", ""),
        ("extends: base.yaml\nactions: {scale: [inherited, 1]}", "wrong-type", "actions.scale[0]", "only in a list of named"),
        ("extends: base.yaml\neval: {v: {" + CLOCK + "}}", "variant-change", "eval.v.observations.policy.terms", "`terms`"),
        ("extends: base.yaml\npushes: {p: {select: [inherited], force: 1, every: 2}}", "ambiguous", "pushes.p.select[0]", "plain text"),
    ],
)  # fmt: skip
def test_a_mistake_points_at_its_file_and_its_entry(write, text, code, path, words):
    child = write({"base.yaml": BASE, "lab/base.yaml": BASE, "spec.yaml": text, "child.yaml": "extends: spec.yaml"})
    found = max(document.validate(child)[0], key=lambda each: each.severity == "error")
    assert place(found) == (code, "spec.yaml", path)
    assert words in str(found)


def test_overrides_inherit_too_and_reach_the_inherited_entries(write):
    overrides = {
        "observations.policy.terms": [{"name": "clock", "from": "time"}, "inherited"],
        "observations.policy.state.scale": 2,
        "wrappers": ["inherited", {"factory": "a:b"}],
    }
    read = document.read(write({"base.yaml": BASE}), overrides)
    assert term_names(read) == ["clock", "state"]
    assert read.spec.observations["policy"].terms[1].scale == 2
    assert read.data["wrappers"] == [{"factory": "a:b"}]
    shown = cli("show", "base.yaml", "--set", "observations.policy.terms=[inherited, {name: clock, from: time}]")
    assert (shown.exit_code, "clock" in shown.stdout, "ambiguous" in shown.output) == (0, True, False)


def test_a_tower_of_diamonds_is_read_once_and_too_many_files_are_refused(write):
    files = {"0a.yaml": BASE, "0b.yaml": "{}"}
    for level in range(1, 40):
        for side in "ab":
            parents = f"extends: [{level - 1}a.yaml, {level - 1}b.yaml]\n"
            files[f"{level}{side}.yaml"] = parents + CLOCK.replace("clock", f"t{level}{side}")
    assert len(term_names(document.read(write(files)))) == 1 + 2 * 38 + 1

    many = {f"p{index}.yaml": "{}" for index in range(300)}
    found = only_diagnostic(lambda: document.read(write(many | {"wide.json": {"extends": list(many)}})))
    assert place(found) == ("limit", "wide.json", "extends[255]")


@pytest.mark.parametrize(
    ("address", "file", "inits"),
    [
        ("lab/specs/base.yaml", "site/lab/specs/base.yaml", ["site/lab"]),
        ("lab.specs/base.yaml", "site/lab/specs/base.yaml", ["site/lab", "site/lab/specs"]),
        ("lab/base.yaml", "other/lab/base.yaml", ["site/lab/arm"]),
        ("lab.legs/base.yaml", "other/lab/legs/base.yaml", ["site/lab/arm", "other/lab/legs"]),
        ("lab/base.yaml", "work/lab/base.yaml", ["work/lab", "site/lab"]),
    ],
    ids=["regular", "dotted", "namespace", "within a namespace", "beside the spec"],
)
def test_validate_finds_a_packages_file_without_importing_anything(write, monkeypatch, address, file, inits):
    write({f"{folder}/__init__.py": TELLS for folder in inits} | {file: BASE})
    for folder in ("other", "site"):
        monkeypatch.syspath_prepend(Path(folder).absolute())
    spec = write({"work/spec.yaml": f"extends: package://{address}"})
    assert document.validate(spec) == ([], [Path(file).absolute()])
    assert not list(Path().rglob("imported")) and "lab" not in sys.modules


@pytest.mark.parametrize(("package", "namespaces"), [("lab", {}), ("firm.lab", {"firm": []})])
def test_an_editable_install_is_found_through_its_own_finder(write, monkeypatch, package, namespaces):
    from setuptools.command.editable_wheel import _finder_template

    write({"source/__init__.py": TELLS, "source/specs/base.yaml": BASE})
    source = Path("source").absolute()
    finder = write({"finder.py": _finder_template("lab.finder", {package: str(source)}, namespaces)})
    found = importlib.util.spec_from_file_location("finder", finder)
    module = importlib.util.module_from_spec(found)
    found.loader.exec_module(module)
    for name in ("meta_path", "path", "path_hooks"):
        monkeypatch.setattr(sys, name, list(getattr(sys, name)))
    module.install()

    write({"work/lab/README": "a checkout that is called as its package is"})
    for address in (f"package://{package}/specs/base.yaml", f"package://{package}.specs/base.yaml"):
        assert package_file(address, [Path("work")]) == source / "specs/base.yaml"
    assert not (source / "imported").exists()


def test_a_package_beside_the_spec_hides_an_installed_one_as_in_an_import(write, monkeypatch):
    write({"site/lab/__init__.py": "", "site/lab/base.yaml": BASE, "lab/__init__.py": ""})
    monkeypatch.syspath_prepend(Path("site").absolute())
    with pytest.raises(Mistake, match="has no file base"):
        package_file("package://lab/base.yaml", [Path()])


def test_an_installed_parent_brings_its_own_parent_model_and_module_and_the_lock_follows_it(write, monkeypatch):
    write({
        "site/lab/specs/base.yaml": "version: 1\nenv: {kind: mujoco, model: ../models/robot.xml, reward: {alive: 1}}",
        "site/lab/specs/arm.yaml": "extends: base.yaml\nobservations: {policy: {terms: [{name: q, from: joint.position}]}}",
        "site/lab/specs/limited.yaml": "wrappers: [inherited, {factory: 'lab_wrappers:same'}]",
        "site/lab/specs/lab_wrappers.py": "def same(env):\n    env.unwrapped.g = 1.5\n    return env",
        "work/robot.yaml": "extends: package://lab.specs/arm.yaml\nname: robot\n" + CLOCK,
        "work/pendulum.yaml": "extends: package://lab/specs/limited.yaml\n" + HEAD + "wrappers: [inherited]",
    })  # fmt: skip
    Path("site/lab/models").mkdir()
    shutil.copy(EXAMPLES / "quadruped.xml", "site/lab/models/robot.xml")
    monkeypatch.syspath_prepend(Path("site").absolute())

    assert cli("build", "work/robot.yaml").exit_code == 0
    (lock,) = Path().rglob("envspec.lock")
    assert json.loads(lock.read_text())["spec"]["env"]["model"] == "package://lab/models/robot.xml"
    assert cli("build", "work/robot.yaml", "--check").exit_code == 0
    write({"site/lab/specs/base.yaml": Path("site/lab/specs/base.yaml").read_text() + "\nepisode: {length: 7}"})
    assert cli("build", "work/robot.yaml", "--check").exit_code == 1

    assert envspec.load("work/pendulum.yaml").make_train().get_attr("g")[0] == 1.5


def test_two_parents_whose_modules_have_one_name_are_refused(write):
    spec = write({
        "a/tools.py": TELLS, "a/a.yaml": HEAD + "wrappers: [{factory: 'tools:wrap'}]",
        "b/tools.py": TELLS, "b/b.yaml": "wrappers: [inherited, {factory: 'tools:wrap'}]",
        "spec.yaml": "extends: [a/a.yaml, b/b.yaml]",
    })  # fmt: skip
    assert place(only_diagnostic(lambda: document.read(spec))) == ("conflict", "a.yaml", "wrappers[0].factory")
    assert not list(Path().rglob("imported"))


def test_a_folder_and_a_commit_judge_fragments_as_parts_of_their_specs(write):
    write({
        "head.yaml": HEAD,
        "base.yaml": "extends: head.yaml\n" + BASE.removeprefix(HEAD),
        "lab/clock.yaml": "extends: ../head.yaml\n" + CLOCK,
        "short.yaml": "episode: {length: 5}",
        "spec.yaml": "extends: [base.yaml, 'package://lab/clock.yaml', short.yaml]",
    })  # fmt: skip
    subprocess.run(["git", "init", "--quiet"], check=True, env={"PATH": str(Path(shutil.which("git")).parent)})

    def mistakes(*arguments):
        found = json.loads(cli("validate", *arguments, "--format", "json").stdout)
        return [(Path(each["file"]).name, each["code"]) for each in found]

    assert mistakes(".") == mistakes("--changed", "lab/clock.yaml") == []
    write({"lab/clock.yaml": CLOCK.replace("clock", "state")})
    assert mistakes(".") == mistakes("--changed", "lab/clock.yaml") == [("clock.yaml", "conflict")]
    write({"lab/clock.yaml": CLOCK.replace("from: time", "from: time, scael: 2")})
    assert mistakes(".") == mistakes("--changed", "lab/clock.yaml") == [("clock.yaml", "unknown-key")]


def test_the_schema_takes_fragments_lists_of_parents_and_inherited():
    is_valid = jsonschema.Draft202012Validator(json.loads(schema_text())).is_valid
    assert is_valid({"extends": ["a.yaml", "package://lab/b.yaml"], "name": "x", "wrappers": ["inherited"]})
    assert is_valid({"observations": {"policy": {"terms": ["inherited", {"name": "a", "from": "obs"}]}}})
    assert not is_valid({"wrappers": ["inherit"]})
    assert not is_valid({"extends": [3]})
    assert not is_valid({"curriculum": {"c": {"schedule": ["inherited"]}}})

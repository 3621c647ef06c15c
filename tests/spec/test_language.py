"""Reading, merging and variants: all that needs no env."""

import codecs
import json
import random
import re
import textwrap

import jsonschema
import pytest
import yaml
from helpers import EXAMPLES, ROOT, cli, only_diagnostic, python
from hypothesis import given, settings
from hypothesis import strategies as st

import envspec
from envspec.frontend import document
from envspec.frontend.schema import schema_text
from envspec.spec.variants import differences

HEAD = "version: 1\nname: x\nenv: {kind: gymnasium, id: X}\n"
MASS = "randomize:\n  mass: {target: body.mass, scale: {uniform: [0.8, 1.2]}}\n"
SPECS = sorted(EXAMPLES.glob("*.yaml"))


@pytest.fixture
def file(tmp_path):
    def file(text, name="spec.yaml"):
        (tmp_path / name).write_text(textwrap.dedent(text))
        return tmp_path / name

    return file


def diagnostics(path):
    return document.validate(path)[0]


@pytest.mark.parametrize(
    ("text", "code", "place", "words"),
    [
        (
            "episode: {length: 1}\nepisode: {length: 2}",
            "repeated-key",
            (5, 1),
            "on line 5; it is first given on line 4",
        ),
        ("episode:\n  lenght: 5", "unknown-key", (5, 3), "did you mean 'length'"),
        ("episode:\nlength: 5", "unknown-key", (5, 1), "one level deeper, under episode"),
        ("episode:\n  length: 5\n  pushes: {}", "unknown-key", (6, 3), "indent it less"),
        ("randomise:\n  m: {}\neval: {v: {sweep: {m: [1]}}}", "unknown-key", (4, 1), "did you mean 'randomize'"),
        (
            "randomize:\n  m: {targte: body.mass, add: 1}\neval: {v: {randomize: {m: {add: 2}}}}",
            "unknown-key",
            (5, 7),
            "'target'",
        ),
        (
            "observations:\n  p: {terms: [{name: a, form: obs}]}\neval: {v: {observations: {p: {a: null}}}}",
            "unknown-key",
            (5, 25),
            "'from'",
        ),
        (
            "observations:\n  p: {terms: [{name: a, from: obs[0:5]}]}",
            "syntax",
            (5, 34),
            'need quotes inside { }: "obs[0:5]"',
        ),
        ("randomize:\n  m:\n    select: *_joint", "syntax", (6, 13), 'quote it: "*_joint"'),
        ("randomize:\n  m:\n    select: *", "syntax", (6, 14), 'quote the pattern: "*"'),
        ("episode:\n\tlength: 5", "syntax", (5, 1), "indent with spaces"),
        (
            "randomize:\n  m: {target: body.mass, scale: [0.8, 1.2]}",
            "wrong-type",
            (5, 33),
            "write {uniform: [0.8, 1.2]}",
        ),
        ("randomize:\n  m:\n    target: body.mass\n    scale: 0,8", "wrong-type", (7, 12), "0.5, not 0,5"),
        ("randomize:\n  m: {target: body.mass, scale: {uniform: [0,8, 1,2]}}", "wrong-type", (5, 43), "0.5, not 0,5"),
        ("actions: {noise: {normal: {std: 1,5}}}", "unknown-key", (4, 35), "0.5, not 0,5"),
        ("actions: {noise: {choice: [0,5, 1,5]}}", "ambiguous", (4, 27), "4 numbers"),
        ("actions: {noise: .nan}", "bad-value", (4, 18), "NaN"),
        ("actions: {noise: true}", "wrong-type", (4, 18), "expected a number, found true"),
        ("actions: {noise: {uniform: [2, 1]}}", "bad-value", (4, 28), "write [1, 2]"),
        ("actions: {noise: {unifrom: [1, 2]}}", "unknown-key", (4, 19), "did you mean 'uniform'"),
        ("actions: {delay: {uniform: [0, 2]}}", "bad-value", (4, 18), "{integers: [low, high]}"),
        ("actions: {delay: 1, mask: {from: info.m}}", "conflict", (4, 18), "a later state's mask"),
        ("episode: {length: 0}", "bad-value", (4, 19), "greater than or equal to 1"),
        ("episode: {on_nan: stop}", "bad-value", (4, 19), "terminate, error"),
        (
            "randomize: {m: {target: body.mass, scale: {normal: {std: 1}}}}",
            "missing-key",
            (4, 52),
            "`mean` is required",
        ),
        (
            "randomize: {m: {target: body.mass, scale: 2, add: 1}}",
            "conflict",
            (4, 46),
            "scale and add exclude each other",
        ),
        ("randomize: {m: {target: body.weight, add: 1}}", "unknown-name", (4, 25), "body.mass"),
        ("randomize: {m: {target: world.gravity, set: 1}}", "missing-key", (4, 40), "must name its axes"),
        (
            "randomize: {m: {target: body.mass, set: {uniform: [0, 1]}}}",
            "impossible-range",
            (4, 41),
            "must stay positive",
        ),
        ("randomize: {m: {target: body.mass, add: 1, per: task}}", "conflict", (4, 49), "add `tasks"),
        ("pushes: {p: {select: a, force: 1}}", "missing-key", (4, 10), "`every` is missing"),
        ("observations: {a: {terms: [{name: t, from: group.a}]}}", "cycle", (4, 19), "a -> a"),
        ("observations: {a: {terms: [{name: t, from: param.m}]}}", "unknown-name", (4, 44), "no randomize term 'm'"),
        (MASS + "eval: {v: {randomize: {mass: {add: 1}}}}", "variant-change", (6, 31), "from `scale` to `add`"),
        (MASS + "eval: {v: {randomize: {mass: {select: a}}}}", "variant-change", (6, 31), "cannot change `select`"),
        (MASS + "eval: {v: {randomize: {mas: {scale: 1}}}}", "unknown-name", (6, 24), "did you mean 'mass'"),
        (MASS + "eval: {v: {held_out: true, randomize: {mas: {scale: 9}}}}", "unknown-name", (6, 40), "'mass'"),
        (MASS + "eval: {v: {held_out: true, randomize: {mass: {scale: 1.2}}}}", "not-held-out", (6, 22), "overlaps"),
        (MASS + "eval: {v: {held_out: true, sweep: {mass: [2, 1]}}}", "not-held-out", (6, 22), "v/mass=1 is not"),
        (MASS + "eval: {v: {sweep: {mass: [1, 1.0000001]}}}", "conflict", (6, 11), "two variants are named"),
        (MASS + "eval: {v: {sweep: {actions.delay: [1, 0.5]}}}", "bad-value", (6, 39), "whole steps"),
        ("eval: {v: {actions: {scale: 2}}}", "variant-change", (4, 22), "cannot change `scale`"),
        ("eval: {a: {extends: b}, b: {extends: a}}", "cycle", (4, 38), "a -> b -> a"),
        ("wrappers: [{factory: !!python/object/apply:os.getcwd []}]", "syntax", (4, 22), "no tags"),
        ("wrappers: [{factory: 'os:getcwd()'}]", "bad-value", (4, 22), "names no callable"),
        ("extends:\u00a0base.yaml", "syntax", (4, 1), "no-break space"),
        ("episode:\n  length:\u00a05\n  on_nan: error", "syntax", (5, 10), "no-break space"),
        ("---\nname: y", "syntax", (5, 1), "second document"),
    ],
)
def test_one_mistake_gives_one_diagnostic_that_says_what_to_type(file, text, code, place, words):
    (found,) = diagnostics(file(HEAD + text + "\n"))
    assert (found.code, (found.line, found.column)) == (code, place)
    assert words in f"{found.message} {found.hint}"


@pytest.mark.parametrize(
    ("env", "rest", "words"),
    [
        ("kind: mujoco, model: a.xml, reward: {r: np.linalg.norm(action)}", "actions: {latency: 0.01}", "mean 'norm'"),
        ("kind: pgx, id: go, kwarg: {}", "eval: {v: {env: {opponent: 'a:b'}}}", "mean 'kwargs'"),
    ],
)
def test_a_mistake_in_the_env_does_not_make_its_kinds_keys_wrong(file, env, rest, words):
    (found,) = diagnostics(file(f"version: 1\nname: x\nenv: {{{env}}}\n{rest}\n"))
    assert words in found.hint


def test_all_mistakes_come_at_once(file):
    text = "version: 1\nname: 2 legs\nenv: {kind: brax}\nepisode: {length: x}\n" + MASS
    text += "pushes: {p: {select: a, every: 1}}\neval: {v: {extends: nomnal}, w: {held_out: maybe}}\n"
    assert [(found.line, found.code) for found in diagnostics(file(text))] == [
        (2, "bad-value"),
        (3, "missing-key"),
        (4, "wrong-type"),
        (7, "missing-key"),
        (8, "unknown-name"),
        (8, "wrong-type"),
    ]


def test_positions_pass_through_extends_and_anchors(file):
    base = file(HEAD + "randomize:\n  a: &term {target: body.mass, scale: heavy}\n  b: *term\n", "base.yaml")
    (found,) = diagnostics(file("extends: base.yaml\nname: child"))
    assert (found.file, found.line, found.column) == (str(base), 5, 39)


def test_scalars_follow_yaml_1_2_and_names_stay_text(file):
    text = """
    version: "1"
    name: x
    env: {kind: brax, id: X, kwargs: {a: 1e-3, b: "1e-3", c: True, d: 010, e: 2026-01-01, f: null, g: 1:30}}
    randomize:
      base: &base {target: body.mass, scale: "1e-3", shared: yes}
      merged: {<<: *base, shared: off}
    eval: {off: {}, no: {extends: off}, 1.0: {}}
    """
    read = document.read(file(text))
    assert read.spec.env.kwargs == {
        "a": 0.001,
        "b": "1e-3",
        "c": True,
        "d": 10,
        "e": "2026-01-01",
        "f": None,
        "g": "1:30",
    }
    assert [(term.shared, term.scale.range[0]) for term in read.spec.randomize.values()] == [
        (True, 0.001),
        (False, 0.001),
    ]
    assert list(read.variants) == ["default", "nominal", "1.0", "no", "off"]


FORMS = {
    "bom.yaml": lambda text: codecs.BOM_UTF8 + text.encode(),
    "little.yaml": lambda text: codecs.BOM_UTF16_LE + text.encode("utf-16-le"),
    "big.yaml": lambda text: codecs.BOM_UTF16_BE + text.replace("\n", "\r\n").encode("utf-16-be"),
    "crlf.yml": lambda text: text.replace("\n", "\r\n").encode(),
    "début du projet.yaml": lambda text: f"---\n# masse à vérifier ✓\n{text}...\n".encode(),
    "spelt.yaml": lambda text: (
        re.sub(r"([:,\[] ?-?)0\.5\b", r"\g<1>5e-1", text)  # YAML's numbers, and not an expression's text
        .replace("true", "yes")
        .replace("version: 1", "version: '1'")
        .encode()
    ),
    "tabbed.json": lambda text: json.dumps(yaml.safe_load(text.replace("1e-2", "0.01")), indent="\t").encode(),
}


@pytest.mark.parametrize("spec", SPECS, ids=lambda path: path.stem)
def test_every_example_means_the_same_in_every_form(spec, tmp_path):
    for other in SPECS:
        (tmp_path / other.name).write_text(other.read_text())
    for name, save in FORMS.items():
        (tmp_path / name).write_bytes(save(spec.read_text()))
        assert document.read(tmp_path / name).data == document.read(spec).data, name


def test_files_merge(file):
    base = """
    version: 1
    name: base
    env: {kind: brax, id: a, kwargs: {keep: 1, drop: 2}}
    wrappers: [{factory: "a:b"}, {factory: "c:d"}]
    randomize:
      mass: {target: body.mass, select: [a, b], scale: {normal: {mean: 1, std: 2, bounds: [0.5, 2]}}}
      gone: {target: body.mass, add: 1}
    eval: {v: {randomize: {mass: {scale: 2}}}, w: {}}
    """
    file(base, "base.yaml")
    child = """
    extends: base.yaml
    env: {kwargs: {drop: null}}
    wrappers: [{factory: "e:f"}]
    randomize: {mass: {select: c, scale: {uniform: [1, 2]}}, gone: null}
    eval: {v: {randomize: {mass: null}}, w: null}
    """
    read = document.read(file(child))
    assert read.data["randomize"] == {"mass": {"target": "body.mass", "select": ["c"], "scale": {"uniform": [1, 2]}}}
    assert (read.spec.env.kwargs, read.data["wrappers"]) == ({"keep": 1}, [{"factory": "e:f"}])
    assert list(read.variants)[2:] == ["v"]
    assert read.variants["v"].distribution(("randomize", "mass")) is None
    for env in ("{id: b}", "{kind: playground}", "{factory: 'm:f'}"):
        assert document.read(file(f"extends: base.yaml\nenv: {env}")).spec.env.kwargs == {}


def test_variants_inherit_turn_off_and_turn_on_again(file):
    text = """
    pushes: {shove: {select: a, force: 1, every: 5}}
    observations: {policy: {terms: [{name: v, from: obs, noise: 1, bias: 2}]}}
    eval:
      default: {randomize: {mass: {scale: 3}}}
      again: {extends: nominal, randomize: {mass: {}}, pushes: {shove: {every: 9}}, observations: {policy: {v: {bias: 4}}}}
      far: {held_out: true}
      child: {extends: far, pushes: null, observations: {policy: {v: null}}}
      grid: {sweep: {mass: [0.5, 1e6], actions.delay: [2], observations.policy.v.noise.normal.std: ["1e-5"]}}
    """
    read = document.read(file(HEAD + MASS + textwrap.dedent(text)))

    def active(name):
        return {".".join(a[-2:]): str(s.distribution) for a, s in read.variants[name].settings.items() if s.on}

    assert active("nominal") == {"shove.every": "5"}
    assert active("again") == {"randomize.mass": "3", "shove.force": "1", "shove.every": "9", "v.bias": "4"}
    assert active("child") == {"randomize.mass": "3", "shove.every": "5"}
    assert (read.variants["far"].held_out, read.variants["child"].held_out) == (True, False)
    assert (
        active("grid/actions.delay=2,mass=1e+06,observations.policy.v.noise.normal.std=1e-05")["v.noise"]
        == "normal(0, 1e-05)"
    )
    assert differences(read.training, read.variants["default"]) == {"randomize.mass": ("uniform[0.8, 1.2]", "3")}


def test_sweeping_one_key_of_a_normal_keeps_the_others(file):
    text = "actions: {noise: {normal: {mean: 5, bounds: [4, 6]}}}\neval: {s: {sweep: {actions.noise.normal.std: [2]}}}"
    point = document.read(file(HEAD + text)).variants["s/actions.noise.normal.std=2"]
    assert str(point.distribution(("actions", "noise"))) == "normal(5, 2) within [4, 6]"


def test_the_limits_are_refused_under_a_2_gb_cap(tmp_path):
    laughs = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n" + "".join(
        f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 10}]\n" for i in range(12)
    )
    towers = "a0: &a0 x\n" + "".join(f"a{i + 1}: &a{i + 1} [[*a{i}]]\n" for i in range(200))
    texts = {
        "big": "#" * 2**20 + "\n",
        "laughs": laughs,
        "deep": "a: " + "[" * 100_000,
        "towers": towers,
        "wide": HEAD + MASS + f"eval: {{g: {{sweep: {{mass: {[*range(1, 1000)]}, actions.delay: {[*range(1000)]}}}}}}}",
        "line": HEAD + "eval:\n  v0: {}\n" + "".join(f"  v{i + 1}: {{extends: v{i}}}\n" for i in range(3000)),
    }
    for name, text in texts.items():
        (tmp_path / f"{name}.yaml").write_text(text)
    code = """
    import resource, sys, pathlib
    resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
    from envspec.frontend import document
    print(*(found.code for name in sys.argv[1:] for found in document.validate(pathlib.Path(name + ".yaml"))[0]))
    """
    assert python(code, *texts, cwd=tmp_path).split() == ["limit"] * len(texts)


def test_files_that_extend_each_other_are_refused(file):
    file("extends: ./spec.yaml", "other.yaml")
    (found,) = diagnostics(file("extends: other.yaml"))
    assert (found.code, found.message) == ("cycle", "the files extend each other: spec.yaml -> other.yaml -> spec.yaml")


def test_validate_imports_no_arrays_no_simulator_and_nothing_that_a_spec_names(file, tmp_path):
    file("raise SystemExit('imported')", "mine.py")
    spec = file("version: 1\nname: x\nenv: {kind: brax, factory: 'mine:make'}\nwrappers: [{factory: 'mine:Wrap'}]")
    code = """
    import sys
    from envspec.cli.commands import app
    for arguments in (["validate", *sys.argv[1:]], ["validate", "missing.yaml"], ["schema"]):
        app(arguments, standalone_mode=False)
    print(sorted({"numpy", "jax", "mujoco", "brax", "gymnasium", "mine", "rich"} & set(sys.modules)))
    """
    assert python(code, spec, EXAMPLES, cwd=tmp_path).splitlines()[-1] == "[]"


def test_validate_prints_each_format_and_judges_fragments_by_their_users(file, tmp_path):
    file("randomize: {m: {target: body.mass, add: 1}}", "fragment.yml")
    file("extends: fragment.yml\n" + HEAD.replace("X}", "X, kwargs: {wild: no}}"), "a,b.yaml")
    file('{"name": "not a spec"}', "package.json")
    assert (cli("validate", tmp_path).exit_code, cli("validate", tmp_path, "--strict").exit_code) == (0, 1)
    (found,) = json.loads(cli("validate", tmp_path, "--format", "json").stdout)
    assert list(found) == ["file", "line", "column", "severity", "code", "path", "message", "hint"]
    assert (found["line"], found["severity"], found["path"]) == (4, "warning", "env.kwargs.wild")
    annotation = cli("validate", tmp_path, "--format", "github").stdout.splitlines()[0]
    assert annotation.startswith(
        f"::warning file={tmp_path}/a%2Cb.yaml,line=4,col=46,title=ambiguous::env.kwargs.wild: no is"
    )
    assert cli("validate", tmp_path / "fragment.yml").exit_code == 1
    assert (cli("validate").exit_code, cli("validate", tmp_path, "--format", "xml").exit_code) == (2, 2)


def test_validate_says_once_that_no_spec_extends_a_fragment(file, tmp_path):
    file("randomize: {m: {target: body.mass, add: 1}}", "fragment.yaml")
    file("episode: {lenght: 5}", "misspelt.yaml")
    result = cli("validate", tmp_path, "--format", "json")
    found = json.loads(result.stdout)
    assert result.exit_code == 1
    assert [each["code"] for each in found] == ["missing-key", "missing-key", "unknown-key"]
    assert "together with a spec that extends it" in found[0]["hint"]


def test_the_schema_is_current_explains_every_key_and_accepts_every_example():
    assert (ROOT / "schemas" / "envspec.schema.json").read_text() == schema_text() == cli("schema").stdout
    schema = json.loads(schema_text())
    assert all(
        key["description"] for model in [schema, *schema["$defs"].values()] for key in model["properties"].values()
    )
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    for spec in SPECS:
        validator.validate(document.read_chain(spec)[0].plain())
    validator.validate({"extends": "base.yaml", "randomize": {"gone": None, "mass": {"scale": None, "add": 1}}})
    for wrong in ({"episode": {"lenght": 1}}, {"env": None, "name": 1}, {"randomize": {"m": {"target": "mass"}}}):
        assert not validator.is_valid(yaml.safe_load(HEAD) | wrong)
    assert not validator.is_valid({"version": 1, "name": "x"})


EVERY_KEY = (ROOT / "tests" / "samples" / "every_key.yaml").read_text()
TOKENS = [
    *"{}[]:,-*&!|>'\"#\t\n 0",
    "null",
    "1e400",
    ".inf",
    "<<",
    "-1",
    "obs[9:",
    "a.b",
    "\x00",
    "é",
    "[]",
    "{}",
    "true",
    "~",
]
VALUES = [
    None,
    True,
    -1,
    0,
    0.5,
    1e300,
    "",
    "x",
    "nominal",
    "obs[",
    "a:b",
    [],
    [1, 2],
    [[]],
    [None],
    {},
    {"x": None},
    {"uniform": [0, 1]},
]


def places(tree):
    for key in list(tree) if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ():
        yield tree, key
        yield from places(tree[key])


def mutated(rng):
    """A valid spec with a few random edits, to its text or to its structure."""
    text = rng.choice([EVERY_KEY, EVERY_KEY, *(spec.read_text() for spec in SPECS)])
    if rng.random() < 0.3:
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(TOKENS) + text[at + rng.choice([0, 1, 9]) :]
        return text
    tree = yaml.safe_load(text)
    for _ in range(rng.randint(1, 3)):
        (parent, key), (other, other_key) = rng.choices(list(places(tree)), k=2)
        value = json.loads(json.dumps(rng.choice([rng.choice(VALUES), other[other_key]])))
        if (edit := rng.random()) < 0.2:
            del parent[key]
        else:
            parent[str(other_key) if edit < 0.5 and isinstance(parent, dict) else key] = value
    return yaml.safe_dump(tree)


def survives(text, path):
    path.write_text(text)
    found = diagnostics(path)
    assert all(d.line >= 1 and d.column >= 1 and d.message and d.hint and str(d) for d in found)
    try:
        read = document.read(path)
    except envspec.SpecError:
        assert any(d.severity == "error" for d in found)
    else:
        assert document.from_data(json.loads(json.dumps(read.data)), path, path.parent).data == read.data


@settings(max_examples=300)
@given(st.integers(0, 2**32))
def test_random_edits_give_diagnostics_or_a_valid_spec(tmp_path, seed):
    survives(mutated(random.Random(seed)), tmp_path / "spec.yaml")


@pytest.fixture
def read(tmp_path):
    def read(text):
        (path := tmp_path / "spec.yaml").write_text(HEAD + textwrap.dedent(text))
        return document.read(path)

    return read


def test_turning_the_noise_off_is_one_difference(read):
    text = """
    randomize: {gravity: {target: world.gravity, axes: z, set: -5}}
    observations: {policy: {terms: [{name: v, from: obs, noise: 1}]}}
    eval: {quiet: {observations: {policy: {v: {noise: null}}}}}
    """
    found = read(text)
    assert differences(found.training, found.variants["quiet"]) == {"observations.policy.v.noise": ("1", "off")}


def test_nominal_follows_an_amended_default_and_may_be_amended(read):
    text = """
    actions: {noise: 1, delay: 1}
    observations: {policy: {terms: [{name: v, from: obs, delay: 1, dropout: 0.5}]}}
    eval: {default: {episode: {length: 3}}, nominal: {env: {kwargs: {wind: 0}}}}
    """
    nominal = read(text).variants["nominal"]
    assert (nominal.length, nominal.kwargs) == (3, {"wind": 0})
    assert not any(setting.on for setting in nominal.settings.values())


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("pushes: {p: {select: a, force: 1, every: 5}}\neval: {v: {pushes: {p: {every: null}}}}", "missing-key"),
        ("episode: {action_repeat: 2}\nactions: {mask: {from: info.m}}", "conflict"),
        ("actions: {mask: {from: info.m}}\neval: {v: {sweep: {actions.delay: [1]}}}", "conflict"),
        ("observations: {p: {flatten: false, terms: [{name: a, from: obs}, {name: b, from: time}]}}", "conflict"),
        ("randomize: {m: {target: body.mass, add: 1}}\neval: {v: {randomize: {m: {shared: true}}}}", "variant-change"),
        (
            "randomize: {m: {target: body.mass, add: 1}}\neval: {v: {randomize: {m: {target: joint.damping}}}}",
            "variant-change",
        ),
    ],
)
def test_what_the_language_forbids_is_refused(read, text, code):
    assert only_diagnostic(lambda: read(text)).code == code


def test_a_null_in_a_variant_is_never_passed_over(read):
    text = """
    pushes: {p: {select: a, force: 1, every: 5, duration: 3}}
    eval:
      a: {episode: {length: 7}, env: {kwargs: {wind: 1}}}
      b: {extends: a, episode: null, env: null, pushes: {p: {duration: null}}}
    """
    variants = read(text).variants
    assert differences(variants["default"], variants["b"]) == {"pushes.p.duration": ("3", "1")}


def test_a_normalized_copy_of_the_mask_is_warned_of(read):
    text = "actions: {mask: {from: obs.mask}}\nobservations: {p: {normalize: %s, terms: [{name: m, from: obs.mask}]}}"
    assert [[d.code for d in read(text % flag).warnings] for flag in ("true", "false")] == [["ambiguous"], []]


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("actions: {noise: 0.1}", "{normal: {std: 0.1}}"),
        ("eval: {s: {sweep: {actions.noise: [0, 0.1]}}}", "noise.normal.std"),
        ("actions: {noise: {uniform: [0.1, 0.1]}}\neval: {quiet: {actions: {noise: 0}}}", None),
    ],
)
def test_noise_that_is_a_plain_number_is_warned_of(read, text, hint):
    assert [hint in warning.hint for warning in read(text).warnings] == [True] * bool(hint)

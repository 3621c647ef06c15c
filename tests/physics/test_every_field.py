"""Every target and every `model.FIELD`, on a model that has everything, against MuJoCo's own compiler."""

import copy
import json
import re
from functools import cache
from pathlib import Path

import mujoco
import numpy as np
import pytest
import zoo
from helpers import ROOT
from numpy.testing import assert_allclose, assert_array_equal

import envspec
from envspec.episodes.lanes import initial_state
from envspec.episodes.sampling import draw_episodes
from envspec.physics.elements import field_of
from envspec.physics.support import UNREAD_BY_MJX
from envspec.pipeline import compiled_spec, program_of
from envspec.plan.plan import params_of
from envspec.sections.randomize.targets import TARGETS

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*(dead-term|set point|flex .clay. is not rigid)")

ON_C_MUJOCO = pytest.mark.parametrize("is_bare", [False, True], ids=["gymnasium", "mujoco.batch"])
SMALL = {"add": {"uniform": [0.001, 0.004]}}
SCALARS = ["shoulder", "elbow", "reach", "spin", "stroke"]
SPOOL = ["spool"] if zoo.IS_MUJOCO_4 else []
SERVOS = ["position", "intvelocity"]
# Each term draws `SMALL` on all elements, unless some are refused or the XML has no way to say the same.
FIELDS = {
    "body_ipos": {"select": ["upper", "hand", "drone", "wheel", "piston", "flap", "marker"]},
    "body_iquat": {"select": ["upper", "hand", "drone", "wheel", "piston", "flap"]},
    "body_inertia": {"select": ["upper", "lower", "drone", "cube", "wheel", "flap"], "shared": True},
    "body_mass": {"exclude": "guide", "inertia": "fixed"},
    "body_pos": {"select": ["upper", "lower", "hand", "drone", "cube", "wheel", "marker", "guide"]},
    "body_quat": {"select": ["upper", "lower", "hand", "drone", "cube", "wheel", "marker", "guide"]},
    "qpos0": {"select": SCALARS},
    "qpos_spring": {"select": SCALARS},
    "jnt_axis": {"select": SCALARS},
    "jnt_pos": {"select": [*SCALARS, "wrist"]},
    "jnt_range": {"select": SCALARS[:4]},
    "jnt_actfrcrange": {"select": "shoulder"},
    "jnt_stiffness": {"select": SCALARS},
    **{f"dof_{name}": {"select": SCALARS} for name in ("armature", "damping", "dampingpoly", "frictionloss", "solref", "solimp")},
    "geom_pos": {"exclude": "rock"},
    "geom_surfacevel": {"exclude": "rock"},
    **{f"jnt_{name}": {"exclude": "spin"} for name in ("margin", "solref", "solimp")},
    "geom_quat": {"exclude": ["rock", *SPOOL]},
    "geom_fluid": {"select": "fin", "axes": [1, 2, 3, 4, 5]},
    "eq_data": {"select": ["pin", "grip", "posed", "gears", "pair"], "axes": [0, 1, 2]},
    "tendon_frictionloss": {"select": ["link", "cord", "belt"]},
    "tendon_range": {"select": "link"},
    "tendon_actfrcrange": {"select": "link"},
    "tendon_armature": {"select": ["link", "cord"]},
    "tendon_lengthspring": {"select": ["link", "cord", "belt"], "shared": True},
    "jnt_springyield": {"select": "bent"},
    "tendon_springyield": {"select": "putty"},
    "flex_yield": {"select": [4], "axes": [0]},
    "wrap_capstan": {"select": [12]},
    "wrap_prm": {"select": [0, 1]},
    "actuator_ctrlrange": {"select": ["motor", "damper"]},
    "actuator_forcerange": {"select": "motor"},
    "actuator_actrange": {"select": "intvelocity"},
    "actuator_lengthrange": {"select": "biceps"},
    "actuator_cranklength": {"select": "crank"},
    "actuator_gear": {"select": ["motor", "position", "muscle", "biceps", "thrust", "in_parent"]},
    "actuator_delay": {"select": "late"},
    **{f"actuator_{name}": {"select": ["motor", "velocity"]} for name in ("armature", "damping", "dampingpoly")},
    **{f"actuator_{name}prm": {"select": ["position", "cylinder", "muscle", "thrust"]} for name in ("dyn", "gain", "bias")},
    "sensor_delay": {"select": "old"},
    "sensor_interval": {"select": "old", "axes": [0]},
    "sensor_cutoff": {"select": [0, 1, 2]},
    "flex_edgestiffness": {"select": [0]},
    "flex_edgedamping": {"select": [0]},
}  # fmt: skip
NAMED = {
    "body.mass": {"exclude": "guide"},
    "body.inertia": {"exclude": "guide", "shared": True},
    "body.com": FIELDS["body_ipos"],
    "joint.zero": {"select": SCALARS},
    **{f"joint.{name}": {"select": SCALARS} for name in ("damping", "armature", "friction", "stiffness")},
    "actuator.kp": {"select": ["motor", *SERVOS, "pid", "orientation", "dcservo"]},
    "actuator.kd": {"select": [*SERVOS, "velocity", "damper", "cylinder", "pid", "orientation", "dcservo"]},
    "actuator.gear": {"exclude": ["adhesion", "orientation"]},
    "actuator.force_limit": {"select": ["motor", "pid"]},
}
# For kp and kd: the columns of gainprm and of biasprm that the XML attribute of that name sets, by actuator.
GAINS = {
    "actuator.kp": {"motor": ([0], []), "pid": ([], [1]), "dcservo": ([4], []), None: ([0], [1])},
    "actuator.kd": {"velocity": ([0], [2]), "damper": ([2], []), "dcservo": ([6], []), None: ([], [2])},
}
# What the manual lists as not following a draw, by a word of its table. The oracle pins these or passes over them.
EXCEPTIONS = {
    "dampratio": "actuator_biasprm",
    "springdamper": "jnt_stiffness",
    "inheritrange": "actuator_ctrlrange",
    "keyframes": ("key_qpos", "key_mpos", "key_mquat", "key_plastic"),
    "statistics": ("stat.center", "stat.extent", "stat.meaninertia", "stat.meanmass", "stat.meansize"),
    "simple": ("body_simple", "dof_simplenum"),
    "dof_length": "dof_length",
    "bounding trees": ("bvh_aabb", "bvh_child", "bvh_depth", "bvh_nodeid"),
}
PASSED_OVER = {name for names in EXCEPTIONS.values() if isinstance(names, tuple) for name in names}


def spec_of(folder, on_mjx, terms, edited=False, is_bare=False):
    """Training draws all the terms, and a variant of each one's name draws it alone."""
    env = {"kind": "brax" if on_mjx else "gymnasium", "factory": f"zoo:{'MjxZoo' if on_mjx else 'Zoo'}"}
    env = {"kind": "mujoco", "factory": "bare_models:zoo"} if is_bare else env
    kwargs = {"edited": edited} | ({"impl": "warp"} if on_mjx == "warp" else {})
    alone = {name: {"extends": "nominal", "randomize": {name: {}}} for name in terms}
    spec = {"version": 1, "name": "zoo", "env": env | {"kwargs": kwargs}, "randomize": terms, "eval": alone}
    (path := folder / "zoo.json").write_text(json.dumps(spec))
    return path


@cache
def candidates(on_mjx):
    """A term for each named target, and for each array of floats that the model has."""
    model = zoo.pinned(on_mjx)[1]
    floats = [name for name, values in zoo.arrays(model).items() if values.dtype.kind == "f" and values.size]
    terms = {f"model.{name}": SMALL | FIELDS.get(name, {}) for name in floats if not name.startswith("stat.")}
    terms |= {name: {"scale": {"uniform": [1.1, 1.3]}} | NAMED.get(name, {}) for name in TARGETS}
    terms["body.com"], terms["joint.zero"] = (SMALL | NAMED[name] for name in ("body.com", "joint.zero"))
    if on_mjx:
        del terms["model.geom_fluid"]  # this zoo has no ellipsoid in a fluid
    if on_mjx == "warp":
        for name in ("model.geom_pos", "model.geom_quat"):
            terms[name]["exclude"] = ["rock", "floor", "drum", "knob", *SPOOL]
        for name in ("model.body_pos", "model.body_quat"):  # Warp's `make_data` takes the others from the nominal model
            terms[name]["select"] = ["upper", "lower", "hand", "wheel"]
        del terms["model.actuator_cranklength"]  # this zoo has no crank
    has = {model.actuator(index).name for index in range(model.nactuator)}
    for name, term in terms.items():
        for key in ("select", "exclude") if name.startswith("actuator.") else ():
            term[key] = [each for each in term.get(key, []) if each in has] or None
    return {name: {"target": name} | {k: v for k, v in term.items() if v} for name, term in terms.items()}


def accepted(folder, on_mjx, is_bare=False):
    """The terms that are left when those are taken out whose whole field is refused."""
    with pytest.raises(envspec.SpecError) as caught:
        envspec.load(spec_of(folder, on_mjx, candidates(on_mjx), is_bare=is_bare))
    errors = [d for d in caught.value.diagnostics if d.severity == "error"]
    refused = {d.path.removeprefix("randomize.").removesuffix(".target") for d in errors}
    assert [d for d in errors if not re.search("is static|is derived|control period|does not read", d.message)] == []
    return {name: term for name, term in candidates(on_mjx).items() if name not in refused}


def recompiled(on_mjx, edit, draws):
    """The model that the compiler gives for an XML file with the drawn values in it."""
    spec, nominal = zoo.pinned(on_mjx)
    if edit.field == "wrap_prm":  # a spec's tendon path cannot be edited
        spec = zoo.pinned(on_mjx, tuple(nominal.wrap_prm[:2] + draws))[0]
    if edit.field == "wrap_capstan":
        spec = zoo.pinned(on_mjx, capstan=nominal.wrap_capstan.max() + float(draws[0]))[0]
    spec, draws = spec.copy(), np.broadcast_to(draws, len(edit.cells))
    spec.actuator("damped").biasprm, spec.actuator("damped").inheritrange = nominal.actuator("damped").biasprm, 0
    spec.actuator("damped").ctrlrange = nominal.actuator("damped").ctrlrange
    flap = spec.joint("flap")
    flap.springdamper, flap.stiffness[0], flap.damping[0] = (
        [0, 0],
        *nominal.joint("flap").stiffness,
        *nominal.joint("flap").damping,
    )
    fields = {}

    def change(field, cells, draw):
        values = fields.setdefault(field, field_of(nominal, field))
        values[cells] = values[cells] * draw if edit.operation == "scale" else values[cells] + draw

    for cell, label, draw in zip(edit.cells, edit.labels, draws, strict=True):
        if edit.target in GAINS:
            gain, bias = GAINS[edit.target].get(label, GAINS[edit.target][None])
            change("actuator_gainprm", (cell, gain), draw)
            change("actuator_biasprm", (cell, bias), draw)
        elif edit.target == "actuator.gear":
            change("actuator_gear", nominal.actuator_outadr[cell], draw)
        elif edit.target in ("actuator.force_limit", "pair.friction"):
            change(TARGETS[edit.target].field, (cell, [0, 1]), draw)
        else:
            change(edit.field, np.unravel_index(cell, field_of(nominal, edit.field).shape), draw)
        if edit.target == "body.mass":
            change("body_inertia", cell, draw)
    for field in fields.keys() - zoo.COPIED - {"wrap_prm", "wrap_capstan"}:
        zoo.edit_field(spec, nominal, field, fields[field])
    model = copy.copy(spec.compile())
    for field in fields.keys() & zoo.COPIED:
        getattr(model, field)[:] = fields[field]
    return model


def assert_equals_recompiled(found, expected, nominal, name):
    assert any(not np.array_equal(values, nominal[field]) for field, values in found.items()), f"{name} changed nothing"
    for field in found.keys() - PASSED_OVER - {"actuator_lengthrange"}:
        tolerance = 1e-6 if nominal[field].dtype == np.float32 else 1e-9
        assert_allclose(
            found[field].ravel(), expected[field].ravel(), tolerance, tolerance, err_msg=f"{field} after {name}"
        )
    # The compiler finds this by simulation, in which a limit gives way a little.
    assert_allclose(found["actuator_lengthrange"], expected["actuator_lengthrange"], 1e-4, err_msg=name)


def test_the_model_has_every_type():
    model = zoo.pinned(False)[1]
    types = {
        mujoco.mjtJoint: model.jnt_type, mujoco.mjtTrn: model.actuator_trntype, mujoco.mjtDyn: model.actuator_dyntype,
        mujoco.mjtGain: model.actuator_gaintype, mujoco.mjtBias: model.actuator_biastype, mujoco.mjtWrap: model.wrap_type,
        mujoco.mjtEq: model.eq_type, mujoco.mjtSensor: model.sensor_type,
    }  # fmt: skip
    missing = {name for kind, found in types.items() for name, v in kind.__members__.items() if v.value not in found}
    # No model can have the first three. MuJoCo's compiler crashes on its sensor plugin beside a muscle that it simulates.
    removed = {"mjEQ_FLEXVERT"} if zoo.IS_MUJOCO_4 else set()
    assert missing == {"mjTRN_UNDEFINED", "mjWRAP_NONE", "mjEQ_DISTANCE", "mjSENS_PLUGIN"} | removed
    assert (model.nmocap, model.body("cube").simple, model.body("piston").simple) == (2, 1, 2)


def test_the_manual_lists_each_exception_that_the_oracle_makes():
    table = (ROOT / "docs/physics.md").read_text().partition("## What stays")[2].partition("\n## ")[0]
    assert [word for word in EXCEPTIONS if word not in table] == []


@pytest.mark.slow
@ON_C_MUJOCO
def test_a_real_draw_equals_the_recompiled_model(tmp_path, is_bare):
    terms = accepted(tmp_path, False, is_bare)
    pipeline, nominal = envspec.load(spec_of(tmp_path, False, terms, is_bare=is_bare)), zoo.arrays(zoo.pinned(False)[1])
    assert TARGETS.keys() < terms.keys() and len(terms) > 150
    for edit in program_of(pipeline).plan(program_of(pipeline).training).edits:
        env = pipeline.make_eval(edit.name)
        env.reset(seed=0)
        draws = env.reset()[1]["params"][edit.name][0]  # the second, so that one draw is made on top of another
        found = zoo.arrays(env.get_attr("model")[0])
        assert_equals_recompiled(found, zoo.arrays(recompiled(False, edit, draws)), nominal, edit.name)


@pytest.mark.parametrize("edited", [False, True], ids=["as compiled", "edited by the env"])
@ON_C_MUJOCO
def test_a_neutral_draw_leaves_every_array_as_it_was_even_after_a_real_one(tmp_path, edited, is_bare):
    terms = accepted(tmp_path, False, is_bare)
    sometimes = {
        name: term | {"add": None, "scale": {"choice": [1, 1.001]}, "shared": True} for name, term in terms.items()
    }
    own = zoo.arrays(zoo.Zoo(edited).model)
    pipeline = envspec.load(spec_of(tmp_path, False, terms, edited, is_bare))
    with compiled_spec(pipeline).runners(1) as runner_for:  # as `evaluate` runs it, with one env for all these variants
        for variant in map(program_of(pipeline).variant, ["nominal", "default", "nominal"]):
            runner_for(variant).reset(program_of(pipeline).family_plan(variant), 0, np.arange(1))
            found = zoo.arrays(runner_for(variant).attribute("model")[0])
            changed = [field for field in own if not np.array_equal(found[field], own[field])]
            assert (changed == []) == (variant.name == "nominal"), changed
    neutral = {name: term | {"scale": 1} for name, term in sometimes.items()}
    env = envspec.load(spec_of(tmp_path, False, neutral, edited, is_bare)).make_train()
    env.reset(seed=0)
    for field, values in zoo.arrays(env.get_attr("model")[0]).items():
        assert_array_equal(values, own[field], field)


@ON_C_MUJOCO
def test_a_real_draw_keeps_what_the_env_set_by_hand(tmp_path, is_bare):
    terms = {name: candidates(False)[name] for name in ("model.body_pos", "model.site_pos", "body.com", "joint.zero")}
    env = envspec.load(spec_of(tmp_path, False, terms, True, is_bare)).make_train()
    env.reset(seed=0)
    found, own = env.get_attr("model")[0], zoo.Zoo(edited=True).model
    for field in ("eq_data", "actuator_biasprm", "body_inertia", "site_quat", "stat.extent", "stat.center"):
        assert_array_equal(field_of(found, field), field_of(own, field), field)
    assert (found.tendon_lengthspring[found.tendon("cord").id] == 0.25).all()
    assert is_bare or found.site("centre").sameframe == 0  # only an env's code can move the site later


def mjx_models(pipeline, variants):
    """For each variant: its draws, and the arrays of the MJX model that the env is given. It compiles once."""
    import jax

    from envspec.engines.jax.random import JAX

    program = program_of(pipeline)
    opened, plan = program.opened_env(program.training), program.family_plan(program.training)

    @jax.jit
    def model(values):
        draws = draw_episodes(JAX, plan, values, np.zeros((1, 2), np.uint32), np.zeros(1, int), None)
        fields = {name: drawn[0] for name, drawn in initial_state(JAX, plan, values, draws).fields.items()}
        return params_of(plan, draws.columns), opened.twin(opened.completed(fields))._mjx_model

    for name in variants:
        params, found = model(program.family_plan(program.variant(name)).values)
        yield params, {field: field_of(found, field) for field in [*opened.simulator.batchable, "stat.meaninertia"]}


@pytest.mark.slow
def test_a_real_draw_equals_the_recompiled_model_on_mjx(tmp_path):
    import jax

    with jax.enable_x64(True):
        terms = accepted(tmp_path, True)
        pipeline, nominal = envspec.load(spec_of(tmp_path, True, terms)), zoo.arrays(zoo.pinned(True)[1])
        assert TARGETS.keys() < terms.keys() and len(terms) > 80
        edits = program_of(pipeline).plan(program_of(pipeline).training).edits
        for edit, (params, found) in zip(edits, mjx_models(pipeline, [edit.name for edit in edits]), strict=True):
            expected = zoo.arrays(recompiled(True, edit, np.asarray(params[edit.name][0])))
            found = {field: values.reshape(nominal[field].shape) for field, values in found.items()}
            assert_equals_recompiled(found, expected, nominal, edit.name)


@pytest.mark.slow
@pytest.mark.long
def test_a_real_draw_equals_the_recompiled_model_on_warp_with_all_that_warp_derives_from_it(tmp_path):
    import jax
    from mujoco import mjx

    terms = accepted(tmp_path, "warp")
    pipeline = envspec.load(spec_of(tmp_path, "warp", terms))
    assert TARGETS.keys() < terms.keys() and len(terms) > 80
    edits, nominal = program_of(pipeline).plan(program_of(pipeline).training).edits, zoo.MjxZoo(impl="warp")._mjx_model
    for edit, (params, found) in zip(edits, mjx_models(pipeline, [edit.name for edit in edits]), strict=True):
        expected = mjx.put_model(recompiled("warp", edit, np.asarray(params[edit.name][0], float)), impl="warp")
        for field in found.keys() - PASSED_OVER:
            assert_allclose(found[field], field_of(expected, field), 2e-4, 1e-5, err_msg=f"{field} after {edit.name}")
        for own, other in ((nominal._impl, expected._impl), (nominal.opt._impl, expected.opt._impl)):
            for (path, leaf), wanted in zip(jax.tree.leaves_with_path(own), jax.tree.leaves(other), strict=True):
                if "dof_length" not in str(path):  # the manual lists it: only the decision to sleep reads it
                    assert_allclose(leaf, wanted, err_msg=f"{path} after {edit.name}")


@pytest.mark.slow
def test_a_neutral_draw_leaves_every_array_as_it_was_on_mjx(tmp_path):
    pipeline = envspec.load(spec_of(tmp_path, True, accepted(tmp_path, True), edited=True))
    own = zoo.MjxZoo(edited=True)._mjx_model
    (_, neutral), (_, drawn) = mjx_models(pipeline, ["nominal", "model.body_pos"])
    for field, values in neutral.items():
        assert_array_equal(values, field_of(own, field), field)
    assert_array_equal(drawn["eq_data"], field_of(own, "eq_data"))
    assert (drawn["tendon_lengthspring"][1] == 0.25).all()


def test_mjx_reads_none_of_the_fields_that_are_refused_for_that():
    folder = Path(mujoco.__file__).parent / "mjx/_src"
    code = "".join(path.read_text() for path in folder.glob("*.py") if not re.search("test|types|io", path.stem[-5:]))
    assert "m.dof_damping" in code
    assert [field for field in UNREAD_BY_MJX if f"m.{field}" in code] == []

"""Each edit says where its values go, and the rest of envspec asks it."""

import pytest

import envspec
from envspec.pipeline import program_of
from envspec.plan.edits import IN_MODEL, Attribute, Function, ResetOption, in_model


@pytest.mark.parametrize(
    ("term", "field", "storage"),
    [
        ({"target": "body.mass"}, "body_mass", IN_MODEL),
        ({"target": "actuator.gear"}, "actuator.gear", IN_MODEL),
        ({"target": "model.dof_armature"}, "dof_armature", IN_MODEL),
        ({"target": "attr.model.dof_damping"}, "dof_damping", IN_MODEL),
        ({"target": "attr._ctrl_cost_weight"}, "attr._ctrl_cost_weight", Attribute("_ctrl_cost_weight")),
        ({"target": "options.goal.x", "nominal": 1.0}, "options.goal.x", ResetOption("goal.x")),
        ({"target": "operator:is_", "nominal": 1.0}, "operator:is_", Function("operator:is_")),
    ],
)
def test_an_edit_has_the_storage_that_its_target_leads_to(term, field, storage):
    env = {"kind": "gymnasium", "id": "Hopper-v5"}
    program = program_of(envspec.load({"version": 1, "name": "x", "env": env, "randomize": {"t": term | {"scale": 2}}}))
    edits = program.plan(program.training).edits
    assert [(edit.field, edit.storage) for edit in edits] == [(field, storage)]
    kept = in_model({field: 1, "body_inertia": 2}, edits)
    assert kept.keys() == ({field, "body_inertia"} if storage == IN_MODEL else {"body_inertia"})

"""The checks of a bare model on `mujoco.batch`. No code of the user's runs in a step, so they are few."""

import mujoco
import numpy as np

from envspec.checks import contract
from envspec.checks.probe import LANES, Case, Check, Probe, differ, neutral, one_of_each_form
from envspec.engines.host.runner import HostRunner
from envspec.kinds.mujoco.opened import OpenedModel
from envspec.kinds.mujoco.starting import plain_start
from envspec.kinds.mujoco.views import CONTROLS
from envspec.spec.variants import Variant


def neutral_draws(probe: Probe) -> str:
    """Require that with every draw neutral, a lane steps to the bit as the model does in a loop of `mj_step`."""
    for variant in one_of_each_form(probe.program):
        step = _first_difference(probe, variant)
        if step:
            raise contract.not_neutral(variant, step, "model", "report this")
    return "with neutral draws the lanes step exactly as the bare model does"


CHECKS: dict[str, Check] = {"layout": contract.layout, "seed": contract.seed, "neutral": neutral_draws}


def _first_difference(probe: Probe, variant: Variant) -> int | None:
    opened = probe.program.opened_env(variant)
    assert isinstance(opened, OpenedModel)
    model = opened.model
    runner = HostRunner(probe.program.family_plan(variant), opened, LANES)
    list(probe.play(Case(variant), 1, 1, on=runner))  # so that what a real draw leaves behind would show
    bare = [plain_start(opened) for _ in range(LANES)]
    for step, observed in enumerate(probe.play(neutral(variant), on=runner), 1):
        if len(observed.env) < LANES or observed.faults["nan"].any():  # from then on, some lanes stand still
            break
        for data, controls, shown in zip(bare, runner.attribute(CONTROLS), observed.env, strict=True):
            data.ctrl = controls
            mujoco.mj_step(model, data, opened.substeps)
            if differ(np.concatenate([data.qpos, data.qvel]), shown[: model.nq + model.nv]):
                return step
    return None

"""Refuses the settings of a runner that would silently undo the spec."""

from rsl_rl.runners import OnPolicyRunner

from envspec.adapters.groups import normalized_groups
from envspec.adapters.refusals import refuse_trials
from envspec.errors import EnvspecError, listing
from envspec.layout.layout import Layout
from envspec.plan.plan import Plan


def policy_role(runner: OnPolicyRunner) -> str:
    """Name the model that is trained to act, as the runner's config does."""
    return "student" if "student" in runner.cfg else "actor"


def check_runner(runner: OnPolicyRunner, plan: Plan) -> None:
    """Check a runner that is starting to learn."""
    require_single_normalization(runner, plan.layout)
    require_true_mirror(runner, plan.layout)
    if runner.alg.get_policy().is_recurrent:
        refuse_trials(plan, "rsl_rl clears a recurrent actor's state")


def require_single_normalization(runner: OnPolicyRunner, layout: Layout) -> None:
    """Refuse a runner that normalizes what the spec has normalized already."""
    for role, groups in runner.cfg["obs_groups"].items():
        if not runner.cfg.get(role, {}).get("obs_normalization"):
            continue
        twice = normalized_groups(layout, groups)
        if twice:
            raise EnvspecError(
                f"the spec normalizes the group {listing(twice)}, and rsl_rl's {role} would do so again; set "
                f"obs_normalization to False for the {role}, or remove `normalize` from the spec"
            )


def require_whole_export(runner: OnPolicyRunner, layout: Layout) -> None:
    """Refuse rsl_rl's own export of a network whose inputs the spec normalizes."""
    normalized = normalized_groups(layout, runner.cfg["obs_groups"][policy_role(runner)])
    if normalized:
        raise EnvspecError(
            f"the spec normalizes the group {listing(normalized)}, and rsl_rl's own export would leave that out; "
            "save the runner, and run `envspec export SPEC --policy FILE`"
        )


def require_true_mirror(runner: OnPolicyRunner, layout: Layout) -> None:
    """Refuse to let the user's mirror function see normalized values. The runner may still lack its algorithm."""
    if not runner.cfg.get("algorithm", {}).get("symmetry_cfg"):
        return
    groups = runner.cfg.get("obs_groups", {})
    normalized = normalized_groups(layout, [*groups.get("actor", ()), *groups.get("critic", ())])
    if normalized:
        raise EnvspecError(
            f"the spec normalizes the group {listing(normalized)}, so rsl_rl's symmetry_cfg would mirror each value "
            "about its running mean, and not about zero; remove `normalize` from the spec, and set obs_normalization "
            "for the actor and the critic, which normalize after the mirror"
        )

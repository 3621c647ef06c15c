"""The rules that compare the options of Brax's `train` with the spec.

Brax leaves several options to its wrappers and its normalizer, which the spec's env replaces, so those options would
have no effect. `TrainChecker` applies these rules before the first step.
"""

from collections.abc import Iterator
from pathlib import Path

import brax
import jax
from brax.training import checkpoint

from envspec.adapters.brax.networks import Networks, TrainedParams
from envspec.adapters.brax.own_checkpoints import fits_stock_normalizer
from envspec.adapters.groups import normalized_groups
from envspec.adapters.trainers import BRAX
from envspec.compat.brax import TrainCall, sac_can_restore
from envspec.errors import listing
from envspec.layout.layout import Layout
from envspec.plan.plan import Plan
from envspec.storage import IN_FOLDER, Checkpoint, read_checkpoint


def find_errors(call: TrainCall, plan: Plan, networks: Networks) -> Iterator[str]:
    """Describe each option that would be ignored, or would undo the spec, with its fix."""
    options = call.options
    algorithm = networks.algorithm
    if call.algorithm not in (None, algorithm):
        yield f"these are the arguments of brax.{algorithm}, and the trainer is {call.module}; call {algorithm}.train"
    if call.algorithm == "sac" and _restores(call) and not sac_can_restore():
        yield f"SAC of Brax {brax.__version__} fails on restore_checkpoint_path with any env; start anew, or use PPO"
    yield from _wrapper_errors(call, plan, algorithm)
    yield from _normalizer_errors(call, networks)
    if plan.curriculum and options.get("normalize_until_count") is not None:
        yield "normalize_until_count would stop the count of steps by which a checkpoint finds its levels; leave it out"

    # The reset that follows the last epoch does no harm.
    resets = (options.get("num_resets_per_eval") or 0) * max(options.get("num_evals", 1) - 1, 1) - 1
    kept_in_state = {
        "the statistics of rewards.normalize": plan.rewards.normalize,
        "the curriculum's steps and levels": plan.curriculum,
        "the draws that are `per: env`": plan.per_lane is not None,
    }
    lost = [what for what, is_used in kept_in_state.items() if is_used]
    if resets > 0 and lost:
        yield (
            f"num_resets_per_eval throws the env's state away, and with it {' and '.join(lost)}; "
            "set it to 0, as every episode already has a new start"
        )


def find_warnings(call: TrainCall, networks: Networks) -> Iterator[str]:
    """Find the options that work, but have a limit that the user should know of."""
    options = call.options
    saves = options.get("save_checkpoint_path") or options.get("checkpoint_logdir")
    if saves and is_normalized(networks) and fits_stock_normalizer(networks):
        yield (
            "Brax's load_policy normalizes without the spec's clip, so its policy differs from the trained one on "
            "observations far from training's; pass it network_factory=training.arguments['network_factory']"
        )


def is_normalized(networks: Networks) -> bool:
    """Tell whether the policy may read a normalized group. This is Brax's `normalize_observations`, for its files."""
    return any(group.normalize for group in networks.policy_groups)


def restored_params(call: TrainCall) -> TrainedParams | None:
    """Find the params that a run goes on from, or None for a new run."""
    if not _restores(call):
        return None
    with jax.ensure_compile_time_eval():  # this runs while a reset is traced, and the count must be a plain number
        return call.options.get("restore_params") or checkpoint.load(call.options["restore_checkpoint_path"])


def restored_record(call: TrainCall, layout: Layout) -> Checkpoint | None:
    """Read envspec's record in the folder that a run goes on from, if it has one. It must fit the layout."""
    folder = call.options.get("restore_checkpoint_path")
    if folder is None or call.options.get("restore_params") is not None:
        return None
    file = Path(str(folder)) / IN_FOLDER
    return read_checkpoint(file, layout, BRAX.name) if file.exists() else None


def _restores(call: TrainCall) -> bool:
    return any(call.options.get(key) is not None for key in ("restore_params", "restore_checkpoint_path"))


def _wrapper_errors(call: TrainCall, plan: Plan, algorithm: str) -> Iterator[str]:
    """Check the options that Brax leaves to its wrappers, whose work the spec's env does itself."""
    options = call.options
    if options.get("action_repeat", 1) != 1:
        yield "action_repeat would not reach the env; leave it at 1, and set the spec's episode.action_repeat"
    if options.get("randomization_fn") is not None:
        yield "randomization_fn would not be called; leave it out, and use the spec's `randomize`"
    if algorithm == "sac" and not options.get("wrap_env", True):
        yield "Brax's SAC fails with wrap_env=False; leave it out, as training.arguments already turn the wrappers off"

    given = options["episode_length"]
    trained = int(plan.values.time_limit)
    evaluated = getattr(options.get("eval_env"), "episode_length", trained)
    # Brax's evaluator stops after `given` steps, and nothing else reads it.
    cuts_evaluation = options.get("run_evals", True) and given is not None and given < evaluated
    if cuts_evaluation or given not in (trained, evaluated, None):
        yield (
            f"episode_length={given} would not change the env's limit, which is {trained} in training and {evaluated} "
            f"in evaluation; pass {evaluated}, and set the spec's episode.length"
        )


def _normalizer_errors(call: TrainCall, networks: Networks) -> Iterator[str]:
    options = call.options
    if bool(options.get("normalize_observations")) != is_normalized(networks):
        yield (
            f"normalize_observations={options.get('normalize_observations')} would be ignored; keep the value of "
            "training.arguments, and set `normalize` on the spec's observation groups"
        )
    if normalized_groups(networks.layout):
        is_ema = options.get("normalize_observations_mode") == "ema"
        if options.get("normalize_until_count") is not None and not is_ema:
            yield "Brax ignores normalize_until_count in this mode; add normalize_observations_mode='ema'"
        if is_ema and options.get("restore_checkpoint_path") is not None and options.get("restore_params") is None:
            yield "Brax would read the checkpoint's 'ema' statistics as 'welford' ones; pass restore_params instead"

    shapes = {group.name: group.shape for group in networks.layout.groups if not group.name.startswith("pixels/")}
    shaped = [name for name, shape in shapes.items() if len(shape) != 1]
    if networks.algorithm == "sac" and shaped:
        yield f"Brax's SAC takes a vector, and the group {shaped[0]} is not one; flatten it, or use PPO"
    elif len({shape[:-1] for shape in shapes.values()}) > 1:
        found = listing(f"{name} {shape}" for name, shape in shapes.items())
        yield (
            f"Brax's statistics need groups that differ only in their last axis, and these are {found}; flatten them, "
            "or let the env give its images under keys that begin with 'pixels/'"
        )

"""Which checks a spec gets, in which order."""

from collections.abc import Callable, Iterator
from functools import partial

from envspec.checks import contract, effects
from envspec.checks.probe import LANES, Probe
from envspec.checks.verdicts import CheckError, Failure, Verdict
from envspec.compat.versions import version_advice
from envspec.errors import EnvspecError, describe_failure, is_envspecs_own
from envspec.files import PathLike
from envspec.pipeline import Pipeline, load
from envspec.progress import progress_bar

_Check = tuple[str, str, Callable[[Probe], str]]
# Without these, a difference between two rollouts proves nothing.
_FOUNDATIONS = ("traced-once", "layout", "global-seed", "seed")


def check(spec: Pipeline | PathLike, seed: int = 0) -> list[Verdict]:
    """Run every check. Raises `EnvspecError`, with `.verdicts`, if one fails: one call makes a test."""
    verdicts = list(run_checks(spec if isinstance(spec, Pipeline) else load(spec), seed))
    if any(verdict.status == "fail" for verdict in verdicts):
        raise CheckError(verdicts)
    return verdicts


def run_checks(pipeline: Pipeline, seed: int) -> Iterator[Verdict]:
    checks = list(_checks(pipeline))
    with pipeline._lockstep(LANES) as runner_for, progress_bar(len(checks)) as advance:
        # A pure env has no state to carry over, and a new runner would only be compiled again.
        new_runner = partial(pipeline._new_runner, lanes=LANES) if pipeline._on_host else runner_for
        probe = Probe(pipeline._program, runner_for, new_runner, seed)
        for name, subject, function in checks:
            advance(f"{name} {subject}")
            yield (verdict := _verdict(name, subject, function, probe))
            if verdict.status == "fail" and name in _FOUNDATIONS:
                return


def _checks(pipeline: Pipeline) -> Iterator[_Check]:
    if pipeline._on_host:
        from envspec.checks import on_host

        yield "layout", "", contract.layout
        yield from [("action", "", on_host.action_untouched), ("spaces", "", on_host.within_spaces)]
        yield from [("global-seed", "", on_host.global_generators), ("seed", "", contract.seed)]
        yield from [("reset", "", contract.reset), ("neutral", "", on_host.neutral_draws)]
    else:
        from envspec.checks import on_jax

        yield from [("pure", "", on_jax.pure), ("traced-once", "", on_jax.traced_once)]
        yield from [("layout", "", contract.layout), ("seed", "", contract.seed), ("neutral", "", on_jax.neutral_draws)]
    if any(wrapper.train_only for wrapper in pipeline._program.spec.wrappers):
        yield "train-only", "", contract.train_only
    yield "finite", "", contract.finite
    for subject in effects.subjects(pipeline._program):
        yield "effect", subject.name, partial(effects.effect, subject=subject)


def _verdict(name: str, subject: str, run: Callable[[Probe], str], probe: Probe) -> Verdict:
    try:
        return Verdict(name, subject, "pass", run(probe))
    except Failure as failure:
        return Verdict(name, subject, "acknowledged" if failure.acknowledged else "fail", str(failure), failure.hint)
    except EnvspecError as error:
        return Verdict(name, subject, "fail", str(error))
    except Exception as error:
        if is_envspecs_own(error):
            hint = "if the env keeps to its library's interface, this is a fault of envspec's: please report it"
            return Verdict(name, subject, "fail", f"envspec failed on this env with {describe_failure(error)}", hint)
        actions = probe.program.layout.actions
        may_need_mask = actions.levels and not actions.masked
        hint = version_advice(error) or ("if it refuses some moves, add `actions.mask`" if may_need_mask else "")
        return Verdict(name, subject, "fail", f"the env raised {describe_failure(error)}", hint)

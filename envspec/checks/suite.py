"""Which checks a spec gets, in which order."""

from collections.abc import Callable, Iterator
from functools import partial

from envspec.checks import contract, effects
from envspec.checks.probe import LANES, Probe
from envspec.checks.verdicts import CheckError, Failure, Verdict
from envspec.errors import EnvspecError, describe_failure
from envspec.files import PathLike
from envspec.pipeline import Pipeline, load
from envspec.progress import progress_bar
from envspec.sources.versions import version_advice

_Check = tuple[str, str, Callable[[Probe], str]]
_FOUNDATIONS = ("traced-once", "layout", "seed")  # without these, a difference between two rollouts proves nothing


def check(spec: Pipeline | PathLike, seed: int = 0) -> list[Verdict]:
    """Run every check. Raises `EnvspecError`, with `.verdicts`, if one fails: one call makes a test."""
    verdicts = list(run_checks(spec if isinstance(spec, Pipeline) else load(spec), seed))
    if any(verdict.status == "fail" for verdict in verdicts):
        raise CheckError(verdicts)
    return verdicts


def run_checks(pipeline: Pipeline, seed: int) -> Iterator[Verdict]:
    checks = list(_checks(pipeline))
    with pipeline._lockstep(LANES) as runner_for, progress_bar(len(checks)) as advance:
        probe = Probe(pipeline._program, runner_for, seed)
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
    else:
        from envspec.checks import on_jax

        yield from [("pure", "", on_jax.pure), ("traced-once", "", on_jax.traced_once)]
        yield "layout", "", contract.layout
    yield "seed", "", contract.seed
    if any(wrapper.train_only for wrapper in pipeline._program.spec.wrappers):
        yield "train-only", "", contract.train_only
    yield "finite", "", contract.finite
    for address, variant in effects.subjects(pipeline._program):
        yield "effect", ".".join(address), partial(effects.effect, address=address, variant=variant)


def _verdict(name: str, subject: str, run: Callable[[Probe], str], probe: Probe) -> Verdict:
    try:
        return Verdict(name, subject, "pass", run(probe))
    except Failure as failure:
        return Verdict(name, subject, "acknowledged" if failure.acknowledged else "fail", str(failure), failure.hint)
    except EnvspecError as error:
        return Verdict(name, subject, "fail", str(error))
    except Exception as error:
        actions = probe.program.layout.actions
        may_need_mask = actions.levels and not actions.masked
        hint = version_advice(error) or ("if it refuses some moves, add `actions.mask`" if may_need_mask else "")
        return Verdict(name, subject, "fail", f"the env raised {describe_failure(error)}", hint)

"""Decides which checks a spec gets, runs them in order, and turns what each finds into a verdict."""

import importlib
from collections.abc import Iterator
from functools import partial

from envspec.checks import contract, effects, objective, offsets, starts
from envspec.checks.probe import LANES, Check, Probe
from envspec.checks.verdicts import CheckError, Failure, Verdict
from envspec.compat.versions import version_advice
from envspec.compiler.program import Program
from envspec.errors import EnvspecError, describe_failure, is_envspecs_own
from envspec.files import PathLike
from envspec.pipeline import Pipeline, compiled_spec, load
from envspec.progress import progress_bar

# Without these, a difference between two rollouts proves nothing.
_FOUNDATIONS = ("traced-once", "layout", "global-seed", "seed")


def check(spec: Pipeline | PathLike, seed: int = 0) -> list[Verdict]:
    """Run every check on a spec's real env, and return a verdict for each. One call makes a test.

    Args:
        seed: Picks the starts, the draws and the actions.

    Raises:
        EnvspecError: If one fails. Its attribute `verdicts` holds those of all the checks.
    """
    verdicts = list(run_checks(spec if isinstance(spec, Pipeline) else load(spec), seed))
    if any(verdict.status == "fail" for verdict in verdicts):
        raise CheckError(verdicts)
    return verdicts


def run_checks(pipeline: Pipeline, seed: int) -> Iterator[Verdict]:
    """Yield each verdict as soon as it is known, and stop at a failure that would make the rest meaningless."""
    compiled = compiled_spec(pipeline)
    checks = list(_checks(compiled.program))
    with compiled.runners(LANES) as runner_for, progress_bar(len(checks)) as advance:
        probe = Probe(compiled, runner_for, seed)
        for name, subject, function in checks:
            advance(f"{name} {subject}")
            with compiled.engine.repeatable():
                verdict = _verdict(name, subject, function, probe)
            yield verdict
            if verdict.status == "fail" and name in _FOUNDATIONS:
                return


def _checks(program: Program) -> Iterator[tuple[str, str, Check]]:
    """Each check with its name, and with its subject if it has one."""
    for name, function in importlib.import_module(program.kind.checks).CHECKS.items():
        yield name, "", function
    if any(wrapper.train_only for wrapper in program.spec.wrappers):
        yield "train-only", "", contract.train_only
    yield from objective.checks_of(program.spec)
    yield from offsets.checks_of(program.spec)
    yield from starts.checks_of(program)
    yield "finite", "", contract.finite
    for subject in effects.subjects(program):
        yield "effect", subject.name, partial(effects.effect, subject=subject)


def _verdict(name: str, subject: str, run: Check, probe: Probe) -> Verdict:
    try:
        return Verdict(name, subject, "pass", run(probe))
    except Failure as failure:
        if failure.acknowledged:
            return Verdict(name, subject, "acknowledged", str(failure), failure.hint)
        return Verdict(name, subject, "fail", str(failure), failure.hint)
    except EnvspecError as error:
        return Verdict(name, subject, "fail", str(error))
    except Exception as error:
        if is_envspecs_own(error):
            hint = "if the env keeps to its library's interface, this is a fault of envspec's: please report it"
            return Verdict(name, subject, "fail", f"envspec failed on this env with {describe_failure(error)}", hint)
        actions = probe.program.layout.actions
        hint = version_advice(error) or ""
        if not hint and actions.levels and not actions.masked:
            hint = "if it refuses some moves, add `actions.mask`"
        return Verdict(name, subject, "fail", f"the env raised {describe_failure(error)}", hint)

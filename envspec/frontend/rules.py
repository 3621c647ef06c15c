"""The rules that belong to no one section: those of `tasks`, and the warning about a noise that does not vary."""

import math
from collections.abc import Iterable

from envspec.sections.table import Spec, Tasks
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.variants import Variant, written_settings

_WIDEST_COUNTED = 32  # so many draws of two values each already make more tasks than a spec may ask for


def check_tasks(spec: Spec, training: Variant) -> None:
    """Check that `tasks` and the terms with `per: task` fit together. A `Mistake` has a path within `tasks`."""
    tasks = spec.tasks
    if not tasks:
        return
    terms = {name: term for name, term in spec.randomize.items() if term.per == "task"}
    if tasks.source:
        if terms or tasks.model_fields_set & {"train", "test", "seed"}:
            message = "with `from`, the function makes the tasks"
            raise Mistake(Code.CONFLICT, message, "remove train, test, seed and every `per: task`", ("from",))
    elif not (tasks.train and tasks.test):
        raise Mistake(Code.MISSING_KEY, "tasks need `train` and `test`, or `from`", "add the two counts", on_key=True)
    elif not terms:
        raise Mistake(Code.TOO_FEW_TASKS, "no term tells the tasks apart", "add `per: task` to a term", on_key=True)
    elif all(training.terms["randomize", name] for name in terms):
        # Unless it is shared, the number of a term's draws depends on the env; binding repeats this with the truth.
        draws = [
            (setting.distribution.size, 1 if terms[address[1]].shared else _WIDEST_COUNTED)
            for address, setting in training.settings.items()
            if address[0] == "randomize" and address[1] in terms
        ]
        require_enough_tasks(tasks, draws)


def require_enough_tasks(tasks: Tasks, draws: list[tuple[float, int]]) -> None:
    """Check that the terms can make as many different tasks as the spec asks for.

    `draws` says of each distribution how many different values it gives, and how often it is drawn for a task.
    """
    wanted = (tasks.train or 0) + (tasks.test or 0)
    possible = math.prod(min(size, wanted) ** min(width, _WIDEST_COUNTED) for size, width in draws)
    if possible < wanted:
        message = f"{wanted} different tasks are wanted, and the terms can make only {possible:g}"
        raise Mistake(Code.TOO_FEW_TASKS, message, "ask for fewer, or give the terms more values", on_key=True)


def warn_of_constant_noise(variants: Iterable[Variant], findings: Findings) -> None:
    """Warn of `noise: 0.1`, which reads like a standard deviation and is a constant."""
    for setting in written_settings(variants):
        value = setting.distribution.plain_number if setting.type.is_noise else None
        if value:
            is_swept = setting.origin[0] == "eval" and setting.origin[2:3] == ("sweep",)
            noise = "sweep `noise.normal.std`" if is_swept else f"write {{normal: {{std: {value:g}}}}}"
            hint = f"for random noise, {noise}; for an offset, use `bias` or {{uniform: [{value:g}, {value:g}]}}"
            findings.add(Mistake(Code.AMBIGUOUS, f"this adds exactly {value:g} at every step", hint, setting.origin))

"""Opens the pickles that were written before `pickling`. No other module knows of their names.

Such a pickle names the module and the class of every object in it. `_NAMES` says what each of those names stands for,
and an import hook gives them to their modules, whether or not these still exist. Most stand for an inert object, which
only takes in the pickle's data. What a user holds is built anew from that data.

A class that is still defined or imported under a name of the table keeps that name, and is given the old data as it
is. So a named tuple there must still accept its old fields, or else get another name. tests/samples shows if it does.
"""

import sys
import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib.machinery import ModuleSpec, PathFinder
from types import FunctionType, ModuleType
from typing import Any, cast

from envspec.errors import EnvspecError

OldState = dict[str, Any]
"""An object's attributes, as its release pickled them."""
Rebuild = Callable[[OldState], object]
"""Makes today's object from those. None means that they are of today's class, and need nothing."""

_OLD_ENV = (
    "this pickle holds an env of an earlier envspec, and a pickled env is a copy for the version that made it; "
    "open it with that version, pickle the pipeline and `env.stats` instead, and make the env again from those"
)
_OLD_STATE = (
    "this pickle holds a JAX State of an earlier envspec, whose lanes kept other arrays; open it with that "
    "version, pickle its `stats` instead, and go on with make_train(stats=..., resume=True)"
)


class _Inert:
    """Takes in an old object's attributes, and does nothing. In the place of a named tuple it gives a plain one."""

    def __new__(cls, *values: object) -> Any:
        return values or super().__new__(cls)


class _Unusable(_Inert):
    """An old plan or recipe. A checkpoint or a report may hold one, but no env can run on it."""

    def __getattribute__(self, name: str) -> Any:
        if not name.startswith("__"):
            raise EnvspecError(_OLD_ENV)
        return super().__getattribute__(name)


class _Episodes:
    """The episodes in a State. In 0.2, each reader of `previous` kept a memory of its own."""

    def __new__(cls, *values: Any) -> Any:
        from envspec.episodes.life import EpisodeState

        episodes = EpisodeState(*values)
        if episodes.stage_states.get("task") is not None or ("signals",) in episodes.observations.memory:
            raise EnvspecError(_OLD_STATE)
        return episodes


def _document(old: OldState) -> object:
    from envspec.frontend import document

    data = {
        "root": old["root"],
        "folders": old["folders"],
        "warnings": [vars(warning) for warning in old["warnings"]],
        "overrides": old.get("overrides", {}),
        "model_file": old.get("model_file"),
    }
    found = document.from_pickled(data)
    return found if "heeds_written_order" in old else document.with_any_order(found)


def _formulas(old: OldState) -> object:
    from envspec.layout.stored import signals_from_data

    return signals_from_data({"steps": [vars(step) for step in old["steps"]], "outputs": old["outputs"]})


def _runtime(old: OldState) -> object:
    from envspec import runtime
    from envspec.arrays import leaves

    layout = old["_layout"]
    structure = old["_loop"].structure if "_loop" in old else old["_structure"]
    is_whole = structure == layout.structure and all(group.name != "policy" for group in layout.groups)
    groups = None if is_whole else leaves(structure)

    memory: Sequence[Any]
    if "_own" in old:  # 0.1
        memory = [old["_own"]["time"][None], old["_own"]["action"][None], old["_memory"], {}]
    elif "_provided" in old:  # 0.2
        kept = old["_provided"]
        memory = [kept["time"][None], kept["action"][None], old["_history"], old["_signal_memory"]]
    else:
        memory = old["_memory"]
    time, action, history, signals = memory
    data = {"layout": layout, "stats": old["_stats"], "groups": groups}
    data |= {"time": time.astype(float), "action": action, "history": history, "signals": signals}
    return runtime.from_pickled(data)


def _report(old: OldState) -> object:
    """It held its whole program, which is bound again."""
    from envspec.evaluation import report
    from envspec.evaluation.evaluated import Details, Threshold
    from envspec.pipeline import Pipeline, program_of

    pipeline = Pipeline(old["_program"].document)
    _, variants, results, failures, _, reached, old_details = old["_evaluated"]
    details = dict(vars(old_details))
    details["margin_bar"] = details.pop("least_return", None)
    if "floors" in details:  # 0.2
        details["thresholds"] = {name: Threshold(least) for name, least in details.pop("floors").items()}
        details["courses"] = {policy: _courses(program_of(pipeline), own) for policy, own in results.items()}

    data = {"pipeline": pipeline, "seed": old["seed"], "variants": variants, "results": results}
    data |= {"failures": failures, "reached": reached, "details": Details(**details)}
    return report.from_pickled(data)


def _courses(program: Any, results: dict[str, Any]) -> dict[str, object]:
    """0.2 did not keep the returns part of the way, and compared whole returns whatever the time limits."""
    from envspec.evaluation.time_limits import Course, marks_of_default, time_limit

    marks = marks_of_default(program, list(results))
    if marks:
        warnings.warn(
            "this report of envspec 0.2 compares variants of different time limits by their whole returns; "
            "evaluate again for verdicts that allow for the limits",
            stacklevel=1,
        )
    courses: dict[str, object] = {}
    for name, result in results.items():
        terminated = result.episodes.lengths != time_limit(program, name)
        courses[name] = Course(terminated, dict.fromkeys(marks, result.episodes.returns))
    return courses


def _rllib_setup(old: OldState) -> object:
    """0.1 stored the cached properties too, among them a whole plan."""
    import dataclasses

    from envspec.adapters.rllib.env import Setup

    return Setup(**{field.name: old[field.name] for field in dataclasses.fields(Setup)})


def _unusable_if_old(old: OldState) -> object:
    return _Unusable() if any(isinstance(value, _Inert) for value in old.values()) else None


def _refuse_if_old(old: OldState) -> None:
    if _unusable_if_old(old):
        raise EnvspecError(_OLD_ENV)


def _inert(names: str) -> dict[str, None]:
    return dict.fromkeys(names.split())


def _moved(module: str, names: str) -> dict[str, str]:
    return {name: f"envspec.{module}:{name}" for name in names.split()}


# By module and name. An entry is None for an inert object, the place of today's class, a class of this module, a
# `Rebuild`, or the message that refuses a pickle with that name.
_NAMES: dict[str, Any] = {
    # What users hold.
    "adapters.rllib.env": {"Setup": _rllib_setup},
    "adapters.rllib.ledger": _moved("adapters.rllib.stats_sync", "share_with_evaluation")
    | {"Ledger": "envspec.adapters.rllib.stats_sync:StatsSync"},
    "evaluation.report": {"Report": _report},
    "evaluation.results": _moved("evaluation.intervals", "Estimate"),
    "plan.formulas": {"Formulas": _formulas, "Step": None},
    "plan.layout": _moved("layout.layout", "ActionLayout GroupLayout Layout TermLayout"),
    "plan.robot": _moved("layout.robot", "Actuator Joint Reading Robot"),
    "runtime": {"Runtime": _runtime},
    "sections.curriculum.stage": _moved("stages.curriculum", "Results")
    | _inert("Curriculum Judge NarrowedColumns Schedule"),
    "spec.document": {"Document": _document},
    "stages.statistics": _moved("stats.statistics", "Stats") | _moved("stages.moments", "Moments"),
    "stages.training_progress": _moved("stats.training_progress", "TrainingProgress"),
    # The lanes of a JAX State.
    "engines.jax.state": {"Lanes": _OLD_STATE},
    "sections.metrics.stage": {"MetricsMemory": _OLD_STATE} | _inert("MetricsStage"),
    "sections.observations.stage": _moved("stages.observer", "ObservationState") | _inert("Observer"),
    "stages.episodes": {"EpisodeState": _Episodes},
    "stages.lanes": _moved("episodes.lanes", "LaneState PreparedEpisodes"),
    "stages.probation": _moved("stats.probation", "Probation Suspects"),
    # A running env. The first of these parts that is made or used refuses.
    "kinds.gymnasium.lane": {"LaneConfig": _OLD_ENV},
    "kinds.mujoco.native": {"BatchSimulation": _refuse_if_old},
    "kinds.recipe": {"Recipe": _unusable_if_old},
    "plan.plan": {"Plan": _unusable_if_old}
    | _inert("BoundFormulas BoundMask BoundMetric BoundPush BoundTasks Channel DrawTable Edit Feed")
    | _inert("Rewards Sampler Values Wiring"),
    # What a runtime, a report, 0.1's pipelines and RLlib's checkpoints held besides.
    "compiler.binding": _inert("Binding"),
    "compiler.planning": _inert("UsedSettings"),
    "compiler.program": _inert("Program"),
    "compiler.readings": _inert("Reader"),
    "compiler.samplers": _inert("SamplerRoom"),
    "compiler.tasks": _inert("TaskSet"),
    "evaluation.tables": _inert("Details Evaluated") | _moved("evaluation.evaluated", "Threshold"),
    "kinds.gymnasium.opened": _inert("OpenedGymnasiumEnv"),
    "kinds.gymnax": _inert("GymnaxEnv OpenedGymnaxEnv"),
    "kinds.jax_env.adapted": _inert("OpenedAdaptedEnv"),
    "kinds.mujoco.mjx": _inert("ModelEnv OpenedMjxModel"),
    "kinds.mujoco.opened": _inert("OpenedModel"),
    "kinds.pgx": _inert("GameEnv random_opponent"),
    "physics.attributes": _inert("AttributeHints _polemass_length _total_mass"),
    "physics.body_frames": _inert("BodyFramesStage InBodyFrame WorldVector"),
    "physics.links": _inert("Cell Link Refusal"),
    "physics.simulator": _inert("Simulator"),
    "sections.actions.binding": _inert("BoundActions"),
    "sections.actions.lags": _inert("Lags"),
    "sections.actions.model": _inert("ActionCorruption Actions Mask"),
    "sections.actions.stage": _inert("ActionDelay ActionsStage Latency"),
    "sections.commands.binding": _inert("BoundCommands"),
    "sections.commands.model": _inert("Command CommandChange"),
    "sections.commands.stage": _inert("BoundCommand CommandsStage"),
    "sections.curriculum.binding": _inert("BoundCurriculum"),
    "sections.curriculum.model": _inert("Adaptive CurriculumEntry Knot"),
    "sections.curriculum.narrowing": _inert("NarrowedColumns OwnValues"),
    "sections.episode.binding": _inert("BoundEpisode"),
    "sections.episode.model": _inert("Episode"),
    "sections.episode.stage": _inert("StaggerStage"),
    "sections.interface": _inert("SettingType"),
    "sections.metrics.binding": _inert("BoundMetrics"),
    "sections.metrics.model": _inert("Metric"),
    "sections.observations.binding": _inert("BoundGroup BoundObservations"),
    "sections.observations.model": _inert("Corruption Group History Normalize Term"),
    "sections.observations.term_stages": _inert("Cast Clip Delay Dropout Offset OneHot Scale SensorError TermContext"),
    "sections.pushes.binding": _inert("BoundPushes"),
    "sections.pushes.model": _inert("Push"),
    "sections.pushes.stage": _inert("BoundPush PushesStage"),
    "sections.randomize.binding": _inert("BoundRandomize"),
    "sections.randomize.model": _inert("Randomization"),
    "sections.randomize.stage": _inert("RandomizeStage"),
    "sections.rewards.binding": _inert("BoundRewards"),
    "sections.rewards.model": _inert("NormalizeRewards Rewards"),
    "sections.rewards.stage": _inert("RewardShaping"),
    "sections.signals.binding": _inert("BoundSignals"),
    "sections.signals.lowering": _inert("Definition Definitions"),
    "sections.signals.model": _inert("SourceSignal"),
    "sections.signals.stage": _inert("SignalsStage"),
    "sections.signals.syntax": _inert("Part"),
    "sections.start.binding": _inert("BoundStart"),
    "sections.start.model": _inert("StartTerm"),
    "sections.start.stage": _inert("Rests StartStage"),
    "sections.task": {},
    "sections.task.binding": _inert("BoundTask"),
    "sections.task.model": _inert("RewardTerm"),
    "sections.task.stage": _inert("TaskStage"),
    "spec.calibration": _inert("Keyframe"),
    "spec.distributions": _inert("Distribution Normal"),
    "spec.env": _inert("Env"),
    "spec.kinds": _inert("Kind"),
    "spec.models": _inert("ActionCorruption Actions Corruption Env EnvChange Episode EpisodeChange Evaluation Group")
    | _inert("History Keyframe Mask Metric Normalize NormalizeRewards Push Randomization Rewards Spec Tasks Term")
    | _inert("Wrapper"),
    "spec.nodes": _inert("Node Place"),
    "spec.variants": _inert("Declaration Setting Variant"),
    "stages.control_loop": _inert("ControlLoop LoopMemory"),
    "stages.observations": _inert("Memory"),
}


def _add_setstate(cls: Any, rebuild: Rebuild) -> None:
    """Let a class turn an old object into today's. That is done in place, as the pickle may refer to it already."""
    own = getattr(cls, "__setstate__", None)

    def setstate(old: object, state: OldState) -> None:
        new = rebuild(state)
        if new is not None:
            object.__setattr__(old, "__class__", type(new))
            vars(old).update(vars(new))
        elif own:
            own(old, state)
        else:
            vars(old).update(state)

    cls.__setstate__ = setstate


@cache
def _find(module: str, name: str) -> object:
    """Serve as the `__getattr__` of a module in the table."""
    names = _NAMES[module.removeprefix("envspec.")]
    if name not in names:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    entry = names[name]
    if entry in (_OLD_ENV, _OLD_STATE):
        raise EnvspecError(entry)
    if isinstance(entry, str):
        import pkgutil

        return pkgutil.resolve_name(entry)
    if isinstance(entry, type):
        return entry
    stand_in = type(name, (_Inert,), {})
    if entry:
        _add_setstate(stand_in, entry)
    return stand_in


class _OldNamesLoader:
    """Runs a module, if it still exists, and then adds its old names. (`importlib.abc` is slow to import.)"""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes the module as it makes any other."""

    def exec_module(self, module: ModuleType) -> None:
        if self._loader and module.__spec__:
            module.__spec__.loader = module.__loader__ = self._loader  # tracebacks ask it for the source
            self._loader.exec_module(module)

        members = vars(module)
        members["__getattr__"] = partial(_find, module.__name__)
        for name, entry in _NAMES[module.__name__.removeprefix("envspec.")].items():
            if name in members and isinstance(entry, FunctionType):
                _add_setstate(members[name], entry)


class _OldNamesFinder:
    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if not name.startswith("envspec.") or name.removeprefix("envspec.") not in _NAMES:
            return None
        spec = PathFinder.find_spec(name, path) or ModuleSpec(name, None, is_package=True)
        spec.loader = cast(Any, _OldNamesLoader(spec.loader))
        return spec


sys.meta_path.insert(0, _OldNamesFinder())

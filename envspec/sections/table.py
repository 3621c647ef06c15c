"""The top-level keys of a spec, and the table of its sections.

The JSON Schema and the manual's table of keys are made from these models, so their docstrings are what editors show.
"""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal, Optional

from pydantic import AfterValidator, Field, create_model

from envspec.kinds.keys import Env, Opponent, Wrapper
from envspec.limits import MAX_SUBSTEPS, MAX_TRIAL_EPISODES
from envspec.sections.actions.model import Actions, ActionsSection
from envspec.sections.base.model import Section
from envspec.sections.commands.model import Command, CommandsSection, TriggersSection
from envspec.sections.curriculum.model import CurriculumEntry, CurriculumSection
from envspec.sections.episode.model import Episode, EpisodeSection
from envspec.sections.logs.model import Logs, LogsSection
from envspec.sections.metrics.model import Metric, MetricsSection
from envspec.sections.objective.model import ObjectiveSection
from envspec.sections.observations.model import Group, ObservationsSection
from envspec.sections.pushes.model import Push, PushesSection
from envspec.sections.randomize.model import Randomization, RandomizeSection
from envspec.sections.rewards.model import Rewards, RewardsSection
from envspec.sections.scene.keys import SceneKeys
from envspec.sections.scene.model import SceneSection
from envspec.sections.signals.model import Signal, SignalsSection
from envspec.sections.start.model import StartSection, StartTerm
from envspec.sections.terrain.model import Terrain, TerrainSection
from envspec.spec import fields
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.fields import Count, Filled, Flag, Identifier, ImportPath, Model, Name, Whole, doc, section

VERSION = 1


def _package_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,99}", name):
        hint = "use ASCII letters, digits and _, and start with a letter"
        raise Mistake(Code.BAD_VALUE, f"{fields.shown(name)} cannot name a Python package", hint)
    return name


def _version(version: int) -> int:
    if version != VERSION:
        hint = f"write `version: {VERSION}`, or upgrade envspec"
        raise Mistake(Code.VERSION, f"this envspec does not know version {version} of the language", hint)
    return version


class TrainingSpec(Model):
    """The keys that describe training. Those with a `Section` in their type are the table of sections.

    The sections are bound and run in this order, so each can use what the ones above it provide.
    """

    version: Annotated[Whole, AfterValidator(_version)] = doc("The version of the language: 1.", ...)
    name: Annotated[str, AfterValidator(_package_name)] = doc("The generated package is NAME_env.", ...)
    extends: str | tuple[str, ...] | None = doc(
        "A spec to merge this one over, or a list of them: each relative to this file, or `package://PACKAGE/PATH`."
    )
    env: Env = doc("The env to build on.", ...)
    wrappers: tuple[Wrapper, ...] = doc("Your own wrappers, innermost first.", ())

    scene: Annotated[SceneKeys, SceneSection()] = section("For mujoco: what is added to the model.", SceneKeys)
    episode: Annotated[Episode, EpisodeSection()] = section("Time limit, action repeat and NaN handling.", Episode)
    randomize: Annotated[dict[Name, Randomization], RandomizeSection()] = doc("Domain randomization, by term name.", {})
    terrain: Annotated[Terrain | None, TerrainSection()] = doc("For mujoco: rough ground, drawn for each episode.")
    pushes: Annotated[dict[Name, Push], PushesSection()] = doc("Disturbances, by name.", {})
    actions: Annotated[Actions, ActionsSection()] = section("The path from the policy to the env.", Actions)
    commands: Annotated[dict[Identifier, Command], CommandsSection()] = doc("Goals that are drawn, by name.", {})
    signals: Annotated[dict[Identifier, Signal], SignalsSection(), TriggersSection()] = doc(
        "Values by name: each a source, an expression, or a measurement of another signal.", {}
    )
    # The objective's reward and terminations are written under `env`, and they are computed here.
    rewards: Annotated[Rewards, ObjectiveSection(), RewardsSection()] = section("Reward scaling for training.", Rewards)
    metrics: Annotated[dict[Name, Metric], MetricsSection()] = doc("Numbers to report for each episode, by name.", {})
    observations: Annotated[dict[Name, Group], ObservationsSection()] = doc(
        "Groups by name. Default: the env's own observation.", {}
    )
    start: Annotated[dict[Name, StartTerm], StartSection()] = doc("Changes to the start state, by term name.", {})
    logs: Annotated[Logs | None, LogsSection()] = doc("For `envspec fit`: the columns of a real robot's logs.")
    curriculum: Annotated[dict[Name, CurriculumEntry], CurriculumSection()] = doc(
        "Ranges that training widens over time, by the entry's name.", {}
    )


SECTIONS: dict[str, Section[Any]] = {
    note.key: note
    for field in TrainingSpec.model_fields.values()
    for note in field.metadata
    if isinstance(note, Section)
}
"""The sections by their keys, in the order in which they are bound and run."""

BARE_TERMS = RandomizeSection.key
"""The section whose terms a path may name by themselves, as `mass` does for `randomize.mass`."""


class EnvChange(Model):
    """What a variant may change of the env."""

    kwargs: dict[str, Any] | None = doc("Merged into the inherited arguments. The layout must stay.")
    opponent: Opponent | None = doc("For pgx: another opponent.")
    substeps: Count | None = doc("For mujoco: other physics steps, at the same control period.", le=MAX_SUBSTEPS)


class EpisodeChange(Model):
    """What a variant may change of episodes."""

    length: Count | None = doc("The time limit in policy steps.")


class _FixedChanges(Model):
    env: EnvChange | None = doc("Other arguments for the env, another opponent, or other substeps.")
    episode: EpisodeChange | None = doc("Another time limit.")


if TYPE_CHECKING:
    Changes = _FixedChanges
else:
    # What a variant, or one value of a sweep, may change: the two keys above, and each section that allows it.
    Changes = create_model(
        "Changes",
        __base__=_FixedChanges,
        __module__=__name__,
        **{
            key: (Optional[each.variant_type], doc(each.variant_description))  # noqa: UP045
            for key, each in SECTIONS.items()
            if each.variant_type
        },
    )


class Evaluation(Changes):
    """An eval variant: only the keys that differ from its parent."""

    extends: Name = doc("The parent variant.", "default")
    held_out: Flag = doc("Claim, and have it proved, that some range is disjoint from training's.", False)
    sweep: dict[Name, Annotated[tuple[Any, ...], Filled]] = doc("Values by term or path: a variant for each point.", {})
    split: Literal["train", "test"] | None = doc("Whose tasks to use. Default: test.")


class Tasks(Model):
    """Fixed train and test tasks, from the terms with `per: task` or from a function."""

    train: Count | None = doc("How many training tasks.", le=100_000)
    test: Count | None = doc("How many test tasks.", le=100_000)
    seed: Annotated[int, Field(ge=0), fields.AsWhole] = doc("Picks the tasks.", 0)
    episodes: Count = doc("Episodes in a trial: a lane keeps its task for so many.", 1, le=MAX_TRIAL_EPISODES)
    source: ImportPath | None = doc("A function that returns train and test lists for `env.set_task`.", alias="from")


class Spec(TrainingSpec):
    """An envspec spec."""

    eval: dict[Name, Evaluation] = doc("Eval variants by name. `default` and `nominal` always exist.", {})
    tasks: Tasks | None = doc("Tasks for meta-RL.")

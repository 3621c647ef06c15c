"""The spec's keys. The JSON Schema and the docs' reference are made from these models."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator

from envspec.limits import MAX_TRIAL_EPISODES
from envspec.spec import fields
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.distributions import CentredDraw, Delay, Distribution, Draw, Wait
from envspec.spec.fields import (
    Bounds,
    Count,
    Filled,
    Flag,
    Fraction,
    ImportPath,
    Model,
    Name,
    Number,
    Numbers,
    Positive,
    Selection,
    Selectors,
    Whole,
    doc,
    section,
)
from envspec.spec.references import MaskSource, MetricSource, TermSource
from envspec.spec.targets import check_target

VERSION = 1
OPERATIONS = ("set", "scale", "add")
PUSH_AXES = ("x", "y", "z", "roll", "pitch", "yaw")

Reaction = Literal["error", "terminate", "allow"]
_RARE = "It acts only in rare states, so `envspec check` accepts that it sees no effect."


class Env(Model):
    """The env to build on: by `id` or by `factory`."""

    kind: Literal["brax", "playground", "gymnasium"] = doc("The library whose interface the env has.", ...)
    id: str | None = doc("A name in that library's registry.")
    factory: ImportPath | None = doc('Instead of `id`: a "module:callable" that returns a new env.')
    kwargs: dict[str, Any] = doc("Arguments for the env. For a Playground id, config overrides.", {})

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        self.require_one_of("id", "factory")
        return self


class Wrapper(Model):
    """One of your own wrappers, around each single env."""

    name: Name | None = doc("What messages call it. Default: the factory.")
    factory: ImportPath = doc('A "module:callable" that takes the env and returns it wrapped.', ...)
    kwargs: dict[str, Any] = doc("More arguments for the factory.", {})
    train_only: Flag = doc("Leave it out of every variant.", False)


class Episode(Model):
    """When episodes end."""

    length: Count | None = doc("The time limit in policy steps. Default: the registry's, over `action_repeat`.")
    action_repeat: Count = doc("Env steps for each policy step.", 1, le=10_000)
    on_nan: Literal["terminate", "error"] = doc("What a NaN or an infinity does.", "terminate")


class Randomization(Model):
    """One quantity to draw, with exactly one of `set`, `scale` and `add`."""

    target: Annotated[str, AfterValidator(check_target)] | None = doc("What to change, such as `body.mass`.")
    select: Selection | None = doc("A name, a glob, an index, or a list of them. Default: all.")
    exclude: Selectors = doc("Elements to leave out of the selection.", ())
    set: CentredDraw | None = doc("Replace the nominal value with the draw.")
    scale: CentredDraw | None = doc("Multiply by the draw.")
    add: Draw | None = doc("Add the draw.")
    axes: Selection | None = doc("For vector targets: x, y, z, or column numbers. Default: all.")
    shared: Flag = doc("One draw for all the selected elements and axes.", False)
    per: Literal["episode", "env", "task"] = doc("How often to draw; `env` is once for each lane.", "episode")
    inertia: Literal["scaled", "fixed"] = doc("For `body.mass`: whether inertia follows the mass.", "scaled")
    rare: Flag = doc(_RARE, False)

    @property
    def operation(self) -> str:
        return self.given(*OPERATIONS)[0]

    @property
    def distribution(self) -> Distribution:
        return getattr(self, self.operation)


class Push(Model):
    """A disturbance in the world frame, with exactly one of `force` and `velocity`."""

    select: Selection | None = doc("The bodies to push. Each has its own draw.")
    force: Draw | None = doc("Newtons, or newton metres on roll, pitch and yaw, at the centre of mass.")
    velocity: Draw | None = doc("A change of velocity, through the body's own joints.")
    axes: Selection | None = doc("From x, y, z, roll, pitch, yaw. Default: x, y and z, where the body can move.")
    direction: Literal["random"] | None = doc("The draw is a magnitude, in a uniform direction within the axes.")
    every: Wait | None = doc("Steps from one push's start to the next. The first comes after one wait.")
    duration: Wait | None = doc("Steps that a force lasts. Default: 1.")
    rare: Flag = doc(_RARE, False)

    @property
    def operation(self) -> str:
        return self.given("force", "velocity")[0]


class Keyframe(Model):
    """Values from one of the model's keyframes."""

    keyframe: str = doc("The keyframe's name.", ...)


def _offset(value: Any) -> Any:
    return Keyframe.model_validate(value) if isinstance(value, dict) else fields.numbers(value)


Offset = Annotated[
    float | tuple[float, ...] | Keyframe, PlainValidator(_offset, json_schema_input_type=float | list[float] | Keyframe)
]


class Corruption(Model):
    """What goes wrong with a sensor. A variant may change these."""

    noise: Draw | None = doc("Added to each value, drawn at each step.")
    bias: Draw | None = doc("Added to each value, drawn for each episode.")
    delay: Delay | None = doc("Steps of lag, drawn for each episode.")
    dropout: Fraction | None = doc("The chance at each step that the raw term reads zero; 1 hides it.")


class Term(Corruption):
    """One part of an observation."""

    name: Name = doc("The term's name, in slots, variants and the runtime.", ...)
    source: Annotated[str, TermSource] = doc("Where the values come from, such as `obs[0:5]`.", ..., alias="from")
    select: Selection | None = doc("For `joint.position`, `joint.velocity` and `sensor`: which, in this order.")
    offset: Offset = doc("Subtracted: a number, a list, or {keyframe: NAME}.", 0.0)
    scale: Numbers = doc("Multiplies: a number or a list.", 1.0)
    clip: Bounds | None = doc("Clip to [low, high], after scaling.")


class History(Model):
    """Recent frames, oldest first. A plain number is the length."""

    length: Count = doc("How many frames.", ..., le=1000)
    order: Literal["frame", "term"] = doc("Keep each frame together, or each term's history.", "frame")
    axis: Whole | None = doc("With `flatten: false`: join frames along this axis. Default: a new first axis.")


class Normalize(Model):
    """Normalization by a running mean and variance. `true` takes the defaults."""

    clip: Positive = doc("Clip the result to this many standard deviations.", 10.0)
    epsilon: Positive = doc("Added to the variance.", 1e-8)


def _history(value: Any) -> Any:
    return value if isinstance(value, dict) else {"length": value}


def _switch(value: Any) -> Any:
    return value if value is None or isinstance(value, dict) else {} if fields.flag(value) else None


class Group(Model):
    """One observation, such as the policy's or the critic's."""

    terms: Annotated[tuple[Term, ...], Filled] = doc("The parts, in order.", ...)
    history: Annotated[History, BeforeValidator(_history, json_schema_input_type=int | History)] | None = doc(
        "Stack this many frames."
    )
    normalize: Annotated[Normalize | None, BeforeValidator(_switch, json_schema_input_type=bool | Normalize)] = doc(
        "Normalize each output column."
    )
    flatten: Flag = doc("With false, a single term keeps its shape, dtype and bounds.", True)


class Mask(Model):
    """Which discrete actions are legal."""

    source: Annotated[str, MaskSource] = doc('info.KEY, obs.KEY, env.METHOD or "module:function".', ..., alias="from")
    on_illegal: Reaction = doc("What an illegal action does.", "error")
    on_empty: Reaction = doc("What a mask without a legal action does while the episode goes on.", "error")


class ActionCorruption(Model):
    """What goes wrong with an actuator. A variant may change these."""

    noise: Draw | None = doc("Added to each slot, drawn at each step.")
    delay: Delay | None = doc("Steps of lag, drawn for each episode.")


class Actions(ActionCorruption):
    """The env gets offset + scale * action + noise, delayed, then clipped."""

    order: Selection | None = doc("The policy's slots: by actuator, or by joint where that has no name.")
    scale: Numbers = doc("A number or a list, in the policy's order.", 1.0)
    offset: Offset = doc("A number, a list, or {keyframe: NAME}.", 0.0)
    clip: Bounds | None = doc("Clip what the env gets to [low, high].")
    mask: Mask | None = doc("The action mask.")


class NormalizeRewards(Model):
    """Division by the running deviation of the discounted return. `true` takes the defaults."""

    gamma: Fraction = doc("The discount.", 0.99)
    clip: Positive = doc("Clip the result to this size.", 10.0)


class Rewards(Model):
    """For training only. Reported returns are always raw."""

    scale: Number = doc("Multiplies the reward, after normalization.", 1.0)
    normalize: Annotated[
        NormalizeRewards | None, BeforeValidator(_switch, json_schema_input_type=bool | NormalizeRewards)
    ] = doc("Normalize the reward.")


class Metric(Model):
    """One number for each episode."""

    source: Annotated[str, MetricSource] = doc("A single value, such as `info.success`.", ..., alias="from")
    reduce: Literal["max", "last", "sum", "mean"] = doc("How the episode's env steps combine.", "last")


class Tasks(Model):
    """Fixed train and test tasks, from the terms with `per: task` or from a function."""

    train: Count | None = doc("How many training tasks.", le=100_000)
    test: Count | None = doc("How many test tasks.", le=100_000)
    seed: Annotated[int, Field(ge=0), fields.AsWhole] = doc("Picks the tasks.", 0)
    episodes: Count = doc("Episodes in a trial: a lane keeps its task for so many.", 1, le=MAX_TRIAL_EPISODES)
    source: ImportPath | None = doc("A function that returns train and test lists for `env.set_task`.", alias="from")


class EnvChange(Model):
    """What a variant may change of the env."""

    kwargs: dict[str, Any] | None = doc("Merged into the inherited arguments. The layout must stay.")


class EpisodeChange(Model):
    """What a variant may change of episodes."""

    length: Count | None = doc("The time limit in policy steps.")


class Changes(Model):
    env: EnvChange | None = doc("Other arguments for the env.")
    episode: EpisodeChange | None = doc("Another time limit.")
    randomize: dict[Name, Randomization | None] | None = doc("Terms to change or add; null turns one off.")
    pushes: dict[Name, Push | None] | None = doc("Pushes to change or add; null turns one off.")
    observations: dict[Name, dict[Name, Corruption | None] | None] | None = doc("By group, then by term.")
    actions: ActionCorruption | None = doc("Other noise or delay.")


class Evaluation(Changes):
    """An eval variant: only the keys that differ from its parent."""

    extends: Name = doc("The parent variant.", "default")
    held_out: Flag = doc("Claim, and have it proved, that some range is disjoint from training's.", False)
    sweep: dict[Name, Annotated[tuple[Any, ...], Filled]] = doc("Values by term or path: a variant for each point.", {})
    split: Literal["train", "test"] | None = doc("Whose tasks to use. Default: test.")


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


class Spec(Model):
    """An envspec spec."""

    version: Annotated[Whole, AfterValidator(_version)] = doc("The version of the language: 1.", ...)
    name: Annotated[str, AfterValidator(_package_name)] = doc("The generated package is NAME_env.", ...)
    extends: str | None = doc("A spec to merge this one over, relative to this file.")
    env: Env = doc("The env to build on.", ...)
    wrappers: tuple[Wrapper, ...] = doc("Your own wrappers, innermost first.", ())
    episode: Episode = section("Time limit, action repeat and NaN handling.", Episode)
    randomize: dict[Name, Randomization] = doc("Domain randomization, by term name.", {})
    pushes: dict[Name, Push] = doc("Disturbances, by name.", {})
    observations: dict[Name, Group] = doc("Groups by name. Default: the env's own observation.", {})
    actions: Actions = section("The path from the policy to the env.", Actions)
    rewards: Rewards = section("Reward scaling for training.", Rewards)
    metrics: dict[Name, Metric] = doc("Numbers to report for each episode, by name.", {})
    eval: dict[Name, Evaluation] = doc("Eval variants by name. `default` and `nominal` always exist.", {})
    tasks: Tasks | None = doc("Tasks for meta-RL.")

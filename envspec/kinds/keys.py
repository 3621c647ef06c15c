"""The keys of `env`, which say what is simulated."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from envspec.expressions.syntax import Expression, read_expression
from envspec.kinds.table import GAME_KIND, KINDS, MODEL_KIND, Kind
from envspec.limits import MAX_SUBSTEPS
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.fields import IMPORT_PATH, Count, Flag, ImportPath, Model, Name, Number, doc


class RewardTerm(Model):
    """One part of the reward: weight * value. An expression in its place is the value."""

    value: Expression = doc("An expression that gives one number.", ...)
    weight: Number = doc("Multiplies the value.", 1.0)
    rare: Flag = doc("It changes only in rare states, so `envspec check` accepts that it stays constant.", False)


def _reward_term(value: object) -> object:
    return value if isinstance(value, dict) else {"value": read_expression(value)}


Reward = Annotated[RewardTerm, BeforeValidator(_reward_term, json_schema_input_type=RewardTerm | str | float)]


if TYPE_CHECKING:
    KindName = str
else:
    KindName = Literal[*KINDS]

MODEL_KEYS = ("model", "backend", "substeps", "keyframe", "allow_starts", "reward", "terminations", "truncations")
"""The keys that only `kind: mujoco` has."""
RANDOM_OPPONENT = "random"


def _as_opponent(name: str) -> str:
    if name != RANDOM_OPPONENT and not IMPORT_PATH.fullmatch(name):
        raise Mistake(Code.BAD_VALUE, f"there is no opponent {name!r}", f'write {RANDOM_OPPONENT} or "module:function"')
    return name


Opponent = Annotated[str, AfterValidator(_as_opponent)]


class Env(Model):
    """The env to build on: a registry `id`, a `model` file, or a `factory`."""

    kind: KindName = doc("The library whose interface the env has; or `mujoco` for a bare model.", ...)
    id: str | None = doc("A name in that library's registry.")
    factory: ImportPath | None = doc(
        'Instead of `id` or `model`: a "module:callable" that returns a new env; for mujoco, an MjSpec or an MjModel.'
    )
    kwargs: dict[str, Any] = doc(
        "Arguments for the env. For a Playground id, config overrides; for a gymnax id, also its params.", {}
    )
    opponent: Opponent = doc(
        'For pgx: `random`, or a "module:function" of (state, key) that returns a move.', RANDOM_OPPONENT
    )
    model: str | None = doc("For mujoco: the model's file, relative to this spec, or `package://PACKAGE/PATH`.")
    backend: Literal["native", "mjx", "warp"] = doc("For mujoco: C MuJoCo on threads, MJX, or MuJoCo Warp.", "native")
    substeps: Count = doc("For mujoco: physics steps in an env step.", 1, le=MAX_SUBSTEPS)
    keyframe: str | None = doc("For mujoco: where episodes start. Default: the model's own pose.")
    allow_starts: tuple[Literal["overlap", "constraint", "limit", "fall"], ...] = doc(
        "For mujoco: the impossible starts that are kept on purpose, which `envspec check` then accepts.", ()
    )
    reward: dict[Name, Reward] = doc("For mujoco: the terms whose sum is the reward.", {})
    terminations: dict[Name, Expression] = doc("For mujoco: conditions that end an episode.", {})
    truncations: dict[Name, Expression] = doc("For mujoco: conditions that end it as the time limit does.", {})

    @model_validator(mode="after")
    def _has_the_keys_of_its_kind(self) -> Self:
        if self.kind != GAME_KIND:
            self._refuse(("opponent",), f"only `kind: {GAME_KIND}` has an opponent", "remove it")
        if self.kind == MODEL_KIND:
            self._refuse(("id",), "the kind mujoco has no registry", "give the model's file as `model`")
            self.require_one_of("model", "factory")
            if self.model is not None and self.kwargs:
                self._refuse(("kwargs",), "a model's file takes no arguments", "remove them, or give a `factory`")
        else:
            hint = "remove it; an env takes its own settings in `kwargs`"
            self._refuse(
                MODEL_KEYS, f"only `kind: {MODEL_KIND}` has this key, as {self.kind} envs bring their own", hint
            )
            self.require_one_of("id", "factory")
        return self

    @property
    def runs_as(self) -> Kind:
        """Its row in the table of kinds, for its backend."""
        kind = KINDS[self.kind]
        if kind.other_backends and self.backend != "native":
            return kind.other_backends[self.backend]
        return kind

    def identity(self) -> str:
        """Return the keys as JSON. Stored states hash this, so each kind leaves out those of the others."""
        own_keys = {MODEL_KIND: MODEL_KEYS, GAME_KIND: ("opponent",)}
        of_others = {key for kind in own_keys.keys() - {self.kind} for key in own_keys[kind]}
        left_out = of_others | {"allow_starts"}  # which changes no episode
        if not self.truncations:
            left_out.add("truncations")  # as in the states that earlier releases stored
        return self.model_dump_json(exclude=left_out)

    def _refuse(self, keys: tuple[str, ...], message: str, hint: str) -> None:
        for key in self.given(*(key for key in keys if key in self.model_fields_set)):
            raise Mistake(Code.CONFLICT, message, hint, (key,), on_key=True)


class Wrapper(Model):
    """One of your own wrappers, around each single env."""

    name: Name | None = doc("What messages call it. Default: the factory.")
    factory: ImportPath = doc('A "module:callable" that takes the env and returns it wrapped.', ...)
    kwargs: dict[str, Any] = doc("More arguments for the factory.", {})
    train_only: Flag = doc("Leave it out of every variant.", False)

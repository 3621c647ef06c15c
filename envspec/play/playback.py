"""Keeps a session at its pace, and replaces it when the user chooses another variant or saves the spec.

Whatever fails is put into words for the page, and what was playing plays on.
"""

import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from envspec.errors import ChangedSinceTraining, EnvspecError, cause_of, suggest
from envspec.evaluation.playing import Player
from envspec.frontend import document
from envspec.pipeline import Pipeline, program_of
from envspec.play.session import Ending, Session
from envspec.play.watching import Watcher, files_of
from envspec.spec.nodes import Address
from envspec.stopping import raise_if_stopped

_SECONDS_AT_AN_ENDING = 1.0
_MOST_SECONDS_BEHIND = 0.1  # a slow spell is not made up for by racing
_MOST_ENDINGS = 20


class Policies(Protocol):
    """The policies that a page offers, by name. `first` is the one to begin with."""

    first: str

    def files(self) -> dict[str, Path | None]:
        """List them as they are now, each with its checkpoint, if it has one."""

    def load(self, pipeline: Pipeline, name: str) -> Player:
        """Load one of them for a spec."""


class Playback:
    """The session that is being shown. It must be closed. If the first one cannot be played, that is raised.

    Attributes:
        due: The clock's time for the next step.
        played_seconds: The time that all the steps so far stand for.
        endings: Those of the latest episodes, the last one first.
        mistake: Why the spec as it was last saved cannot be played, if it cannot.
        failure: What has gone wrong since the user last did something, if anything.
    """

    session: Session

    def __init__(
        self,
        spec: Path,
        pipeline: Pipeline,
        policies: Policies,
        variant: str = "default",
        seed: int = 0,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._spec = spec
        self._overrides = program_of(pipeline).document.overrides
        self._policies = policies
        self._seed = seed
        self._clock = clock

        self.is_paused = False
        self.pauses_at_endings = False
        self.speed = 1.0
        self.played_seconds = 0.0
        self.endings: deque[Ending] = deque(maxlen=_MOST_ENDINGS)
        self.mistake: str | None = None
        self.failure: str | None = None

        self._spec_files = Watcher(files_of(spec, self._overrides))
        self.policy = policies.first
        self._checkpoint = self._watcher_of(self.policy)
        player, self._policy_warnings = self._load(pipeline, self.policy)
        self.session = self._tried(pipeline, variant, player, 0, {})
        self.due = clock()

    @property
    def policy_names(self) -> list[str]:
        """The policies to choose from. A running `train` adds to them."""
        return list(dict.fromkeys([*self._policies.files(), self.policy]))

    @property
    def warnings(self) -> list[str]:
        """What has been found of the policy and of the pictures that stops nothing."""
        why_none = self.session.pictures.why_none
        return self._policy_warnings + ([f"there is no picture: {why_none}"] if why_none else [])

    def advance(self) -> None:
        """Take the steps that are due. An env that is too slow for them returns early, so that the page stays alive."""
        began = self._clock()
        self.due = max(self.due, began - _MOST_SECONDS_BEHIND)
        while not self.is_paused and self.due <= began and self._clock() - began < _MOST_SECONDS_BEHIND:
            self.step()
            self.due += _SECONDS_AT_AN_ENDING if self.session.ending else self.session.period / self.speed
        if self.is_paused:
            self.due = began

    def step(self) -> None:
        """Take one step or, after an ending, start the next episode. A failure pauses the playback."""
        session = self.session
        try:
            if session.ending:
                session.next_episode()
                return
            session.step()
        except Exception as error:
            self.failure = _in_words(error)
            self.is_paused = True
            return
        self.played_seconds += session.period
        if session.ending:
            self.endings.appendleft(session.ending)
            self.is_paused |= self.pauses_at_endings

    @contextmanager
    def attempting(self) -> Iterator[None]:
        """Do in a block what the user has asked for. If that fails, `failure` says why."""
        self.failure = None
        try:
            yield
        except Exception as error:
            self.failure = _in_words(error)

    def choose_variant(self, name: str) -> None:
        """Play the same episode of another variant, with no slider held."""
        old = self.session
        self._replace(self._tried(old.pipeline, name, old.player, old.number, {}))

    def choose_policy(self, name: str) -> None:
        """Let another policy play the same episode."""
        if name not in self.policy_names:  # the name comes from a browser, and loading runs code
            raise EnvspecError(f"there is no policy {name!r}; {suggest(name, self.policy_names, 'policies')}")
        checkpoint = self._watcher_of(name)
        self.session.player, self._policy_warnings = self._load(self.session.pipeline, name)
        self.policy = name
        self._checkpoint = checkpoint
        self.session.start(self.session.number)

    def follow_checkpoint(self) -> None:
        """Load the policy again if its file has been replaced, as `train` does to a run's latest."""
        if self._checkpoint.changed() and self.policy in self._policies.files():
            with self.attempting():
                self.choose_policy(self.policy)

    def is_spec_saved(self) -> bool:
        """Say whether one of the spec's files has changed since this last said so."""
        return self._spec_files.changed()

    def reload(self) -> None:
        """Play the same episode of the spec as its files now have it, with the sliders held as they are."""
        old = self.session
        self._spec_files.add(files_of(self._spec, self._overrides))
        offered = list(self._policies.files())
        policy = self.policy if self.policy in offered else offered[0]  # `train` thins its checkpoints out
        checkpoint = self._watcher_of(policy)
        try:
            pipeline = Pipeline(document.read(self._spec, self._overrides))
            player, found = self._load(pipeline, policy)
            variant = old.variant.name if old.variant.name in pipeline.variants else "default"
            session = self._tried(pipeline, variant, player, old.number, old.held)
        except Exception as error:
            self.mistake = _in_words(error)
            return
        self.mistake = None
        self.failure = None
        self.policy = policy
        self._checkpoint = checkpoint
        self._policy_warnings = found
        self._replace(session)

    def close(self) -> None:
        self.session.close()

    def _watcher_of(self, policy: str) -> Watcher:
        file = self._policies.files().get(policy)
        return Watcher([file] if file else [])

    def _load(self, pipeline: Pipeline, policy: str) -> tuple[Player, list[str]]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ChangedSinceTraining)
            player = self._policies.load(pipeline, policy)
        return player, [str(each.message) for each in caught if issubclass(each.category, UserWarning)]

    def _tried(
        self, pipeline: Pipeline, variant: str, player: Player, number: int, held: dict[Address, float]
    ) -> Session:
        """A session that has shown that it can take a step. On JAX that compiles it."""
        session = Session(pipeline, variant, player, self._seed)
        try:
            session.start(number)
            for address in held.keys() & session.sliders.keys():
                session.hold(address, held[address])
            session.step()
            session.start(number)
        except BaseException:
            session.close()
            raise
        return session

    def _replace(self, session: Session) -> None:
        old = self.session
        self.session = session
        self.due = self._clock()
        old.close()


def _in_words(error: Exception) -> str:
    raise_if_stopped()  # the error may be what an env has made of the interrupt
    return cause_of(error)

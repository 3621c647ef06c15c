"""The work of `envspec play`: it finds the policies to offer, and serves the page until it is interrupted."""

import importlib.util
import sys
import warnings
from contextlib import closing
from pathlib import Path

from envspec.cli.output import emit
from envspec.cli.policies import open_policy
from envspec.errors import EnvspecError
from envspec.evaluation.playing import BASELINES, Player
from envspec.frontend.runs import is_run
from envspec.libraries import how_to_install
from envspec.pipeline import Pipeline
from envspec.play.playback import Playback
from envspec.training.folder import RunFolder

_LATEST = "latest"
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


class OfferedPolicies:
    """What `--policy` names, with each checkpoint if that is a run's folder or one of its files, and the baselines."""

    def __init__(self, text: str, stats: Path | None) -> None:
        self._stats = stats
        given = Path(text)
        folders = [] if text in BASELINES else [given, given.parent]
        self._run = next((RunFolder(folder) for folder in folders if is_run(folder)), None)
        self.first = text
        self._others: dict[str, Path | None] = {text: given}
        for name, file in self._checkpoints().items():
            if given == file or (name == _LATEST and given == file.parent):
                self.first = name
                self._others = {}

    def files(self) -> dict[str, Path | None]:
        return {**self._checkpoints(), **self._others, **dict.fromkeys(BASELINES)}

    def load(self, pipeline: Pipeline, name: str) -> Player:
        file = self._checkpoints().get(name)
        if file and name == _LATEST and not file.exists():
            warnings.warn(f"{file.parent} has no checkpoint yet, so zero plays until it has", stacklevel=1)
            return open_policy(pipeline, "zero")
        return open_policy(pipeline, str(file or name), self._stats)

    def _checkpoints(self) -> dict[str, Path]:
        if not self._run:
            return {}
        numbered = reversed(self._run.checkpoints().items())
        return {_LATEST: self._run.latest} | {f"step {steps:,}": file for steps, file in numbered}


def serve(
    spec: Path, pipeline: Pipeline, policies: OfferedPolicies, variant: str, seed: int, host: str, port: int
) -> None:
    """Print the page's address once there is something to see, and play on."""
    missing = [name for name in ("viser", "mjviser") if not importlib.util.find_spec(name)]
    if missing:
        raise EnvspecError(f"play needs {missing[0]}, which is not installed; {how_to_install('play')}")
    from envspec.play.page import Page
    from envspec.play.server import address_of, serving

    with (
        serving(host, port) as server,
        closing(Playback(spec, pipeline, policies, variant, seed)) as playback,
    ):
        page = Page(server, playback)
        if host not in _LOOPBACK:
            print(f"warning: anyone who can reach {host} can see and control the page", file=sys.stderr)
        emit(f"playing {pipeline.name} at {address_of(server)}; stop it with Ctrl-C")
        page.run()

"""Lays the page out, and runs the one loop that serves its controls, steps the playback and draws.

Text from a spec, a model or an error goes only into labels, which viser shows as they are, and through `_text`. viser's
markdown is MDX, which can run code, so the page has none.
"""

import html
import time
from typing import Any

import viser

from envspec.limits import MAX_EPISODES
from envspec.pipeline import program_of
from envspec.play.charts import Chart
from envspec.play.controls import Controls, Inbox
from envspec.play.curves import REWARD
from envspec.play.playback import Playback
from envspec.play.view import View
from envspec.stopping import raise_if_stopped

_SHORTEST_FRAME = 1 / 60  # in seconds, as are the next three
_LONGEST_FRAME = 0.05
_BETWEEN_REFRESHES = 0.2
_BETWEEN_PACES = 2.0
_SPEEDS = {"0.1": 0.1, "0.25": 0.25, "0.5": 0.5, "1": 1.0, "2": 2.0, "4": 4.0}
_PANEL_WIDTH = 330
_RED = "#c92a2a"
_AMBER = "#9a5b00"


class Page:
    """Shows a playback to all the browsers that connect. They share its controls."""

    def __init__(self, server: viser.ViserServer, playback: Playback) -> None:
        self._gui = server.gui
        self._playback = playback
        self._inbox = Inbox()
        self._view = View(server)
        self._drawn: object = None
        self._plotted: object = None
        self._pace = ""
        self._pace_since = (time.monotonic(), playback.played_seconds)

        self._gui.main_panel.dock_right()
        self._gui.main_panel.set_width(_PANEL_WIDTH)
        self._add_transport()
        self._add_plots()
        self._add_problems()
        self._controls = Controls(self._gui, self._inbox, playback.session)
        self._draw()
        self._refresh()

    def run(self) -> None:
        """Serve until the process is interrupted."""
        playback = self._playback
        refreshed = time.monotonic()
        while True:
            began = time.monotonic()
            requests = self._inbox.take()
            for request in requests:
                with playback.attempting():
                    request()
            playback.advance()

            if began - refreshed > _BETWEEN_REFRESHES:
                refreshed = began
                self._look_at_files()
            self._draw()
            if requests or refreshed == began:
                self._refresh()

            raise_if_stopped()
            wake = began + _LONGEST_FRAME
            if not playback.is_paused:
                wake = min(wake, max(playback.due, began + _SHORTEST_FRAME))
            time.sleep(max(0, wake - time.monotonic()))

    def _add_transport(self) -> None:
        gui = self._gui
        inbox = self._inbox
        playback = self._playback
        self._status = gui.add_html("")

        self._buttons = gui.add_button_group("playback", ["Pause", "Step", "Reset"])
        inbox.on_click(self._buttons, self._press)
        speed = gui.add_dropdown("speed", list(_SPEEDS), initial_value="1", hint="As a multiple of real time.")
        inbox.on_value(speed, lambda name: setattr(playback, "speed", _SPEEDS[name]))
        self._variant = gui.add_dropdown("variant", playback.session.pipeline.variants)
        inbox.on_value(self._variant, self._choose_variant)
        self._policy = gui.add_dropdown("policy", playback.policy_names)
        inbox.on_value(self._policy, self._choose_policy)
        self._episode: Any = gui.add_number(
            "episode", 0, min=0, max=MAX_EPISODES - 1, hint="Its number in episodes.csv."
        )
        inbox.on_value(self._episode, lambda number: playback.session.start(min(max(number, 0), MAX_EPISODES - 1)))
        pauses = gui.add_checkbox("pause at its end", False)
        inbox.on_value(pauses, lambda value: setattr(playback, "pauses_at_endings", value))
        self._follows = gui.add_checkbox("follow the robot", True)

    def _add_plots(self) -> None:
        gui = self._gui
        panel = gui.add_panel()
        with panel.add_tab("plots"):
            with gui.add_folder("endings"):
                self._endings = gui.add_html("")
            with gui.add_folder("reward"):
                self._rewards = Chart(gui)
            with gui.add_folder("signals"):
                self._signal = gui.add_dropdown("plot", [REWARD])
                self._signals = Chart(gui)
            self._warnings_folder = gui.add_folder("warnings", visible=False)
            with self._warnings_folder:
                self._warnings = gui.add_html("")
        panel.dock_left()
        panel.set_width(_PANEL_WIDTH)

    def _add_problems(self) -> None:
        self._problems_panel = self._gui.add_panel(visible=False)
        with self._problems_panel.add_tab("messages"):
            self._problems = self._gui.add_html("")
        self._problems_panel.float(x=16, y=16, width=480)

    def _press(self, button: str) -> None:
        playback = self._playback
        if button == "Reset":
            playback.session.next_episode()
            return
        playback.is_paused = button != "Play"
        if button == "Step":
            playback.step()

    def _choose_variant(self, name: str) -> None:
        self._announce(name)
        self._playback.choose_variant(name)

    def _choose_policy(self, name: str) -> None:
        self._announce(name)
        self._playback.choose_policy(name)

    def _look_at_files(self) -> None:
        self._playback.follow_checkpoint()
        if self._playback.is_spec_saved():
            self._announce("the spec")
            self._playback.reload()

    def _announce(self, loaded: str) -> None:
        """The loop stands still while something loads, which on JAX lasts as long as a compilation."""
        self._status.content = _text(f"loading {loaded}\n ")

    def _draw(self) -> None:
        session = self._playback.session
        self._view.follows = self._follows.value
        moment = (session, session.starts, session.steps, session.pushed is None, self._view.follows)
        if moment != self._drawn:
            self._drawn = moment
            self._view.draw(session)

    def _refresh(self) -> None:
        playback = self._playback
        session = playback.session
        if self._controls.session is not session:
            self._controls.folder.remove()
            self._controls = Controls(self._gui, self._inbox, session)
        if not self._inbox:  # a control that the user has just moved must not be put back
            self._controls.refresh()
            _offer(self._variant, list(session.pipeline.variants), session.variant.name)
            _offer(self._policy, playback.policy_names, playback.policy)
            self._episode.value = session.number

        self._gui.set_panel_label(session.pipeline.name)
        self._buttons.options = ("Play" if playback.is_paused else "Pause", "Step", "Reset")
        self._follows.visible = self._view.can_follow
        self._status.content = _text(f"step {session.steps}, return {session.episode_return:.5g}\n{self._state()}")
        endings = [
            f"episode {each.episode}: {each.cause}\n{each.length} steps, return {each.episode_return:.5g}"
            for each in playback.endings
        ]
        listed = "".join(map(_text, endings or ["No episode has ended yet."]))
        self._endings.content = f'<div style="height: 5.5em; overflow-y: auto">{listed}</div>'
        self._refresh_problems()
        self._refresh_plots()

    def _state(self) -> str:
        """Say how the episode has ended, or else how fast it runs."""
        playback = self._playback
        now = time.monotonic()
        since, played = self._pace_since
        is_still = playback.is_paused or playback.session.ending
        if is_still or now - since > _BETWEEN_PACES:
            self._pace_since = (now, playback.played_seconds)
        if playback.session.ending:
            return playback.session.ending.cause + ", and paused" * playback.is_paused
        if playback.is_paused:
            return "paused"
        if now - since > _BETWEEN_PACES:
            self._pace = f" at {(playback.played_seconds - played) / (now - since):.2f} times real time"
        return f"playing{self._pace}"

    def _refresh_problems(self) -> None:
        playback = self._playback
        parts = []
        if playback.mistake:
            parts.append(_text("The saved spec cannot be played, so the last good one plays on.", _RED))
            parts.append(_text(playback.mistake, is_code=True))
        if playback.failure:
            parts.append(_text(playback.failure, _RED, is_code=True))
        parts += [_text(warning, _AMBER, is_code=True) for warning in playback.warnings]
        if parts and "".join(parts) != self._problems.content:
            self._problems_panel.expand()  # the user may have folded an earlier message away
        self._problems.content = "".join(parts)
        self._problems_panel.visible = bool(parts)

        # A spec's warnings stay for good, so they must not cover the view.
        of_spec = program_of(playback.session.pipeline).warnings
        self._warnings.content = "".join(_text(str(warning), _AMBER, is_code=True) for warning in of_spec)
        self._warnings_folder.visible = bool(of_spec)

    def _refresh_plots(self) -> None:
        session = self._playback.session
        names = [name for name in session.curves.plots if name != REWARD]
        _offer(self._signal, names, self._signal.value if self._signal.value in names else names[0])
        moment = (session, session.starts, session.steps, self._signal.value)
        if moment != self._plotted:
            self._plotted = moment
            self._rewards.draw(session.curves, REWARD)
            self._signals.draw(session.curves, self._signal.value)


def _offer(dropdown: Any, options: list[str], chosen: str) -> None:
    if list(dropdown.options) != options:
        dropdown.options = options
    dropdown.value = chosen


def _text(text: str, colour: str = "inherit", is_code: bool = False) -> str:
    """Make HTML that shows some text as it is."""
    font = "font-family: monospace; font-size: 0.75em" if is_code else "font-size: 0.85em"
    style = f"padding: 0 0.75em 0.5em; white-space: pre-wrap; overflow-wrap: anywhere; color: {colour}; {font}"
    return f'<div style="{style}">{html.escape(text)}</div>'

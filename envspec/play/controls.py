"""The part of the page that reaches into an episode: a slider for each setting, and the push.

viser calls back on a thread of its own. So a control only leaves a request in the `Inbox`, and the page's loop carries
it out between two steps.
"""

import math
import threading
from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import viser

from envspec.physics.elements import FREE, SLIDE, owners
from envspec.play.session import PUSH_SECONDS, Session
from envspec.play.sliders import Slider
from envspec.sections.commands.model import CommandsSection
from envspec.sections.randomize.model import RandomizeSection
from envspec.spec.nodes import Address

_HELD = "● "
_CLOSED_AT_FIRST = ("observations", "start")
_LEAST_NOTCHES = 100
_USUAL_PUSH = 0.5  # the speed in m/s that it would give to the body and all that it carries
_STRONGEST_PUSH = 5.0


class Inbox:
    """What the user has asked for, in order. A value replaces an earlier one of its control, as in a slider's drag."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._requests: dict[object, Callable[[], object]] = {}

    def __bool__(self) -> bool:
        return bool(self._requests)

    def on_click(self, button: Any, action: Callable[[Any], object]) -> None:
        async def clicked(event: Any) -> None:
            self._put(object(), partial(action, button.value))

        button.on_click(clicked)

    def on_value(self, control: Any, action: Callable[[Any], object]) -> None:
        async def changed(event: Any) -> None:
            if event.client:  # and not the page itself, which keeps the control up to date
                self._put(id(control), partial(action, control.value))

        control.on_update(changed)

    def take(self) -> list[Callable[[], object]]:
        with self._lock:
            requests = list(self._requests.values())
            self._requests.clear()
        return requests

    def _put(self, key: object, request: Callable[[], object]) -> None:
        with self._lock:
            self._requests.pop(key, None)
            self._requests[key] = request


class Controls:
    """The sliders and the push of one session, in one folder that can be removed."""

    def __init__(self, gui: viser.GuiApi, inbox: Inbox, session: Session) -> None:
        self._gui = gui
        self._inbox = inbox
        self.session = session
        self._sliders: dict[Address, Any] = {}
        self._releases: dict[str, viser.GuiButtonHandle] = {}

        ordered = sorted(session.sliders.values(), key=lambda slider: _rank(slider.address))
        self.folder = gui.add_folder(None)
        with self.folder:
            if session.bodies:
                with gui.add_folder("a push"):
                    self._add_push()
            for section, sliders in groupby(ordered, key=lambda slider: slider.address[0]):
                with gui.add_folder(section, expand_by_default=section not in _CLOSED_AT_FIRST):
                    self._add_section(section, list(sliders))

    def refresh(self) -> None:
        """Move each slider to the episode's value, and mark those that are held."""
        held = self.session.held
        for address, handle in self._sliders.items():
            slider = self.session.sliders[address]
            handle.label = _HELD * (address in held) + _label(slider)
            if address not in held:  # or a number that is being typed would be corrected half-way
                handle.value = self._position(slider)
        for section, button in self._releases.items():
            button.visible = any(address[0] == section for address in held)

    def _position(self, slider: Slider) -> float:
        value = np.clip(self.session.value(slider.address), slider.low, slider.high)
        return round(float(value), _decimals(slider))

    def _add_section(self, section: str, sliders: list[Slider]) -> None:
        for slider in sliders:
            decimals = _decimals(slider)
            low = round(slider.low, decimals)
            high = round(slider.high, decimals)
            marks = tuple((end, f"{end:.3g}") for end in sorted(set(slider.trained or ())))
            handle = self._gui.add_slider(
                _label(slider), low, high, 10.0**-decimals, self._position(slider), marks=marks, hint=_hint(slider)
            )
            self._inbox.on_value(handle, partial(self.session.hold, slider.address))
            self._sliders[slider.address] = handle

        button = self._gui.add_button(f"Release {section}", hint="Let these sliders follow the draws again.")
        self._inbox.on_click(button, lambda _: self.session.release(slider.address for slider in sliders))
        self._releases[section] = button

    def _add_push(self) -> None:
        gui = self._gui
        model = self.session.binding.opened_env.require_simulator("a push").model
        elements = owners(model, "body")
        bodies = {elements.label(body): body for body in self.session.bodies}
        masses = {name: model.body_subtreemass[model.body_weldid[body]] for name, body in bodies.items()}

        # A force cannot move the first link of an arm, so a robot that is bolted down is pushed at its far end.
        travelling = model.jnt_bodyid[np.isin(model.jnt_type, (FREE, SLIDE))]
        heaviest = max(bodies, key=masses.__getitem__)
        first = heaviest if bodies[heaviest] in travelling else list(bodies)[-1]
        body = gui.add_dropdown("body", list(bodies), initial_value=first)
        size: Any = gui.add_slider("newtons", 0.0, 1.0, 0.01, 0.0, marks=())

        def fit_to(name: str) -> None:
            newtons_for_a_speed = masses[name] / PUSH_SECONDS
            size.max = float(f"{_STRONGEST_PUSH * newtons_for_a_speed:.1g}")
            size.precision = max(0, 2 - math.floor(math.log10(size.max)))
            size.step = 10.0**-size.precision
            size.value = float(f"{_USUAL_PUSH * newtons_for_a_speed:.1g}")

        fit_to(first)
        self._inbox.on_value(body, fit_to)
        heading = gui.add_slider("heading", -180, 180, 15, 0, hint="In degrees about z, from the world's x axis.")

        def push(_: object) -> None:
            angle = math.radians(heading.value)
            self.session.push(bodies[body.value], size.value * np.array([math.cos(angle), math.sin(angle), 0]))

        self._inbox.on_click(gui.add_button("Push", hint=f"The force lasts about {PUSH_SECONDS} s."), push)


def _rank(address: Address) -> tuple[bool, bool, bool, Address]:
    section = address[0]
    return section != CommandsSection.key, section != RandomizeSection.key, section in _CLOSED_AT_FIRST, address


def _label(slider: Slider) -> str:
    if slider.is_command:
        return f"{slider.address[1]}.{slider.address[-1]}"
    return ".".join(slider.address[1:]).removeprefix("tiles.")


def _hint(slider: Slider) -> str:
    sentences = [f"{'.'.join(slider.address)}."]
    if slider.noise:
        sentences.append("This is the size of the noise.")
    if slider.trained:
        sentences.append("The marks are training's range.")
    if not slider.is_live:
        sentences.append("Moving it starts the episode again.")
    return " ".join(sentences)


def _decimals(slider: Slider) -> int:
    if slider.is_whole:
        return 0
    return max(0, math.ceil(-math.log10((slider.high - slider.low) / _LEAST_NOTCHES)))

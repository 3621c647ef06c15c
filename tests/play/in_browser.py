"""The page in headless Chromium, which must be on the PATH. `make test-render` runs this file by name."""

import io
import re
import shutil

import imageio.v3 as imageio
import numpy as np
import yaml
from bare_models import PUCK
from browser import browsing, choose, click, number_beside, playing, shows
from helpers import EXAMPLES
from playwright.sync_api import expect

SPEC = """
version: 1
name: puck
env:
  kind: mujoco
  model: puck.xml
  reward: {asked: goal.x, carried: load}
  terminations: {shoved: "abs(v[0]) > 0.05"}
episode: {length: 100000}
commands: {goal: {values: {x: {uniform: [-1, 1]}}}}
signals: {v: {from: joint.velocity, select: "*"}, load: {from: param.mass}}
randomize: {mass: {target: body.mass, select: puck, add: {uniform: [0, 1]}}}
observations: {policy: {terms: [{name: goal, from: command.goal}]}}
eval: {heavy: {randomize: {mass: {add: 7}}, commands: {goal: null}}}
"""
CHARTS = "Object.values(window.__viserTestpoints.uplots).map(each => each.chart)"
MARKUP = "<img src=x onerror=window.ran=1>{window.ran=1}[a](b)**c**"


def spec_in(folder, text=SPEC, model=PUCK):
    (folder / "puck.xml").write_text(model)
    (folder / "spec.yaml").write_text(text)
    return folder / "spec.yaml"


def view_of(page):
    """The pixels between the two panels, below viser's note on software rendering."""
    shot = page.screenshot(clip={"x": 350, "y": 200, "width": 300, "height": 400})
    return imageio.imread(io.BytesIO(shot))[..., :3].astype(int)


def wait_for_colour(page, is_wanted):
    for _ in range(60):
        if is_wanted(*np.moveaxis(view_of(page), 2, 0)).sum() > 100:
            return
        page.wait_for_timeout(500)
    raise AssertionError("the view never showed that colour")


def pause_at_a_start(page):
    click(page, "Pause")
    shows(page, "paused")
    click(page, "Reset")
    shows(page, "step 0, return 0")


def test_the_controls_reach_the_env(tmp_path):
    with playing(spec_in(tmp_path)) as (_, address), browsing(address) as page:
        shows(page, "times real time")
        pause_at_a_start(page)
        expect(number_beside(page, "episode")).to_have_value("1")

        # Each step pays the command and the added mass.
        choose(page, "variant", "heavy")
        expect(number_beside(page, "mass")).to_have_value("7")
        click(page, "Step")
        shows(page, "step 1, return 7")
        number_beside(page, "mass").fill("1.5")
        shows(page, "step 0, return 0")
        page.get_by_role("slider").nth(2).press("End")
        shows(page, "● goal.x")
        click(page, "Step")
        shows(page, "step 1, return 4.5")
        click(page, "Release randomize")
        expect(number_beside(page, "mass")).to_have_value("7")

        choose(page, "plot", "command.goal")
        page.get_by_label("pause at its end").check()
        choose(page, "speed", "4")
        click(page, "Push")
        click(page, "Play")
        shows(page, "episode 1: terminated by shoved")
        legends = page.locator(".u-legend .u-label").all_inner_texts()
        assert legends == ["step", "total", "asked", "carried", "step", "x"]
        assert page.evaluate(f"{CHARTS}.map(chart => chart.data[1][0])") == [10, 3]
        for x, y in page.evaluate(f"{CHARTS}.map(chart => [chart.scales.x, chart.scales.y].map(s => [s.min, s.max]))"):
            assert x[0] == 1 < x[1] and y[0] <= 3 <= y[1]  # the lines are in sight, though the charts have been empty

        choose(page, "policy", "random")
        shows(page, "step 0, return 0")
        assert not page.errors


def test_a_saved_mistake_is_shown_and_names_stay_text(tmp_path):
    data = yaml.safe_load(SPEC)
    data["randomize"] = {
        "mass": {"target": "body.mass", "add": 1},
        MARKUP: {"target": "joint.damping", "set": {"uniform": [1, 2]}},
    }
    data["env"]["reward"][MARKUP] = 1
    data["env"]["terminations"] = {MARKUP: "time > 2"}
    data["eval"] = {MARKUP.replace("/", ""): {}}
    escaped = MARKUP.replace("<", "&lt;").replace(">", "&gt;")
    spec = spec_in(tmp_path, yaml.safe_dump(data), PUCK.replace('"puck"', f'"{escaped}"'))
    with playing(spec, "--variant", MARKUP) as (_, address), browsing(address) as page:
        shows(page, f"terminated by {MARKUP}")
        pause_at_a_start(page)
        expect(number_beside(page, MARKUP)).to_be_visible()
        expect(page.get_by_label("body", exact=True).first).to_have_value(MARKUP)
        assert MARKUP in page.locator(".u-legend .u-label").all_inner_texts()

        spec.write_text(yaml.safe_dump(data | {MARKUP: 1}))
        shows(page, "the last good one plays on")
        shows(page, re.compile(r"error\[unknown-key\] " + re.escape(MARKUP)))
        click(page, "Step")
        shows(page, "step 1,")

        spec.write_text(yaml.safe_dump(data | {"name": "mended"}))
        shows(page, "mended")
        expect(page.get_by_text("the last good one plays on")).to_be_hidden()
        assert page.evaluate("window.ran") is None and not page.locator("img[src=x]").count()
        assert not page.errors


def test_the_robot_is_drawn_as_its_model_is_saved_and_nothing_comes_from_outside(tmp_path):
    for name in ("quadruped.yaml", "quadruped.xml"):
        shutil.copy(EXAMPLES / name, tmp_path)
    with playing(tmp_path / "quadruped.yaml") as (_, address), browsing(address) as page:
        pause_at_a_start(page)
        wait_for_colour(page, lambda red, green, blue: red > blue + 60)
        model = tmp_path / "quadruped.xml"
        model.write_text(re.sub(r'rgba="[^"]*"', 'rgba="0 1 0 1"', model.read_text()))
        wait_for_colour(page, lambda red, green, blue: green > red + 60)

        assert not page.locator(".tabler-icon-share").count() and page.locator(".tabler-icon-adjustments").count()
        own = address.removeprefix("http://")
        assert page.requests and all(re.match(rf"data:|(blob:)?(http|ws)://{own}/", url) for url in page.requests)


def test_an_env_without_a_model_shows_its_frames():
    with playing(EXAMPLES / "cartpole.yaml") as (_, address), browsing(address) as page:
        pause_at_a_start(page)
        wait_for_colour(page, lambda red, green, blue: red > blue + 50)  # the pole
        expect(page.get_by_role("button", name="Push")).to_have_count(0)

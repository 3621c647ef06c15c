"""Rendering needs OpenGL, so `make test-render` runs this file by name."""

import csv
import json
import os
import pickle
from contextlib import closing
from functools import partial

import av
import jax
import mujoco
import numpy as np
import pytest
import terrains
from bare_models import task
from gymnasium.envs.mujoco.hopper_v5 import HopperEnv
from helpers import Rig, cli
from large_meshes import write_humanoid

import envspec
from envspec.checks.probe import first_starts
from envspec.episodes.host_random import lane_keys
from envspec.physics.rendering import Scene
from envspec.physics.sketching import draws_on_cpu
from envspec.pipeline import program_of
from envspec.sources.terrain import scan_points


def test_a_rollout_is_rendered_with_the_lanes_own_model(load):
    body = "randomize: {size: {target: geom.size, scale: {uniform: [1, 9]}}}\nepisode: {length: 9}"
    rig, states = Rig(load("brax", body), 8), []
    for _ in range(2):
        states.append(rig.state)
        rig.step()
    sizes = np.asarray(states[0].params["size"][:, 0])
    small, large = (rig.env.render(states, int(lane), height=60, width=80) for lane in (sizes.argmin(), sizes.argmax()))
    assert (len(small), small[0].shape, small[0].dtype) == (2, (60, 80, 3), np.uint8)
    assert (small[0] != large[0]).any()
    assert (large[0] != large[1]).any()  # the cart has moved
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *states)
    assert np.array_equal(rig.env.render(stacked, int(sizes.argmax()), height=60, width=80), large)


def test_a_bare_model_is_rendered_on_both_backends():
    body = "randomize: {size: {target: geom.size, scale: {uniform: [1, 3]}}}"
    rig = Rig(task(body, "TUMBLER"), 2, render_mode="rgb_array")
    first, other = rig.env.render()
    rig.run(20)
    assert (first.shape, first.dtype) == ((480, 480, 3), np.uint8)
    assert (first != other).any() and (first != rig.env.render()[0]).any()
    on_mjx = Rig(task("", "TUMBLER", "mjx"), 1)
    (native,) = Rig(task("", "TUMBLER"), 1, render_mode="rgb_array").env.render()
    assert (
        np.abs(on_mjx.env.render(on_mjx.state, height=480, width=480)[0] - native.astype(int)).mean()
        < 0.1
        < native.mean()
    )


SOFT = """
<mujoco>
  <worldbody>
    <light pos="0 0 3"/><camera pos="0 -1.2 1.2" xyaxes="1 0 0 0 1 1"/><site name="wall" pos="-0.6 0 0"/>
    <flexcomp name="cloth" type="grid" count="4 4 1" spacing="0.1 0.1 0.1" dim="2" radius="0.005" rgba="1 0 0 1">
      <pin id="0 3"/><edge equality="true"/>
    </flexcomp>
    <body name="hand" pos="0.3 0.3 0"><joint name="x" type="slide"/><geom size="0.03"/><site name="hand"/></body>
  </worldbody>
  <tendon><spatial width="0.01" rgba="0 1 0 1"><site site="wall"/><site site="hand"/></spatial></tendon>
  <deformable>
    <skin rgba="0 0 1 1" vertex="0 0 0 0.3 0 0 0 0.3 0" face="0 1 2">
      <bone body="hand" bindpos="0 0 0" bindquat="1 0 0 0" vertid="0 1 2" vertweight="1 1 1"/>
    </skin>
  </deformable>
  <actuator><motor joint="x" ctrlrange="-1 1"/></actuator>
</mujoco>
"""


def primary_pixels(image):
    """How many are red, green and blue."""
    image = image.astype(int)
    return ((2 * image - image.sum(axis=2, keepdims=True)) > 40).sum(axis=(0, 1))


def test_a_cloth_a_tendon_and_a_skin_are_drawn_as_mujoco_draws_them(tmp_path):
    (tmp_path / "soft.xml").write_text(SOFT)
    env = {"kind": "mujoco", "model": "soft.xml", "substeps": 20}
    (tmp_path / "spec.json").write_text(json.dumps({"version": 1, "name": "a", "env": env, "episode": {"length": 4}}))
    rig = Rig(envspec.load(tmp_path / "spec.json"), 1, render_mode="rgb_array")
    rig.run(3)
    with mujoco.Renderer(rig.env.get_attr("model")[0], 480, 480) as renderer:
        renderer.update_scene(rig.env.get_attr("data")[0], 0)
        expected = primary_pixels(renderer.render())
    assert expected.min() > 100 and primary_pixels(rig.env.render()[0]) == pytest.approx(expected, rel=0.05)

    assert cli("replay", tmp_path / "spec.json", "--policy", "random", "--video", tmp_path / "a.mp4").exit_code == 0
    with av.open(tmp_path / "a.mp4") as video:
        assert all(primary_pixels(frame.to_ndarray(format="rgb24")).min() > 100 for frame in video.decode(video=0))


@pytest.mark.parametrize(
    "env",
    [
        {"kind": "mujoco", "model": "package://gymnasium/envs/mujoco/assets/inverted_pendulum.xml", "substeps": 2},
        {
            "kind": "mujoco",
            "factory": "bare_models:model",
            "kwargs": {"xml": "TUMBLER"},
            "backend": "mjx",
            "substeps": 8,
        },
        {"kind": "gymnasium", "id": "InvertedPendulum-v5"},
        {"kind": "brax", "id": "inverted_pendulum"},
        {"kind": "playground", "id": "CartpoleBalance"},
    ],
    ids=lambda env: f"{env['kind']} {env.get('backend', '')}",
)
def test_each_kind_films_the_episode_of_its_report(env, tmp_path):
    (path := tmp_path / "spec.json").write_text(
        json.dumps({"version": 1, "name": "a", "env": env, "episode": {"length": 8}})
    )
    flags = (path, "--policy", "random", "--episodes", 3, "--variant", "default")
    assert cli("eval", *flags, "--video", "--out", tmp_path).stderr == ""
    assert (tmp_path / "report.html").read_text().count("<video") == 2
    row = list(csv.DictReader((tmp_path / "episodes.csv").open()))[2]
    assert f"return: {row['return']}\n" in cli("replay", *flags, "--episode", 2, "--video", tmp_path / "a.mp4").stdout
    with av.open(tmp_path / "a.mp4") as video:
        first, *_, last = (frame.to_ndarray(format="rgb24").astype(int) for frame in video.decode(video=0))
    assert first.std() > 3 and np.abs(first - last).max() > 20


def drawn(model, is_sketch):
    with closing(Scene(model, 240, 320, None, is_sketch)) as scene:
        return scene.draw({}, {"qpos": model.qpos0}).astype(int)


def test_a_sketch_of_large_meshes_covers_the_pixels_that_mujocos_own_picture_does(tmp_path):
    model = mujoco.MjModel.from_xml_path(str(write_humanoid(tmp_path, 150_000)))
    model.mat_reflectance[:] = 0
    before = pickle.dumps(model)
    whole, sketch = (2 * image[..., 0] - image.sum(axis=2) > 20 for image in (drawn(model, False), drawn(model, True)))
    assert whole.sum() > 500 and (whole & sketch).sum() > 0.85 * (whole | sketch).sum()
    assert pickle.dumps(model) == before


BALL_OVER_A_FLOOR = """
<mujoco>
  <visual><headlight active="0"/></visual>
  <worldbody>
    <light directional="true" pos="0 0 3" dir="0 0 -1" specular="0 0 0"/>
    <camera pos="0 -3 2" xyaxes="1 0 0 0 2 3"/>
    <geom type="plane" size="{} 3 0.1" rgba="0 1 0 1"/><geom type="box" size="3 3 0.1" pos="0 0 -0.2" rgba="0 1 0 1"/>
    <body pos="0.5 0 0.8"><freejoint/><geom size="0.2" rgba="1 0 0 1"/></body>
  </worldbody>
</mujoco>
"""


def test_a_sketchs_flat_shadow_lies_where_mujocos_does_and_not_beside_the_floor():
    def shaded(image):
        green = image[..., 1]
        return (green < 0.9 * green[120, 80]) & (image[..., 0] == 0)

    model = mujoco.MjModel.from_xml_string(BALL_OVER_A_FLOOR.format(3))
    model.light_ambient = 0.3
    model.stat.extent = 2
    real, flat = (shaded(drawn(model, is_sketch))[100:140, 120:240] for is_sketch in (False, True))
    assert real.sum() > 300 and (real & flat).sum() > 0.8 * (real | flat).sum()
    model.geom_size[0, 0] = 0.1
    assert not shaded(drawn(model, True))[100:140, 180:240].any()


def test_a_gymnasium_env_is_filmed_without_effects_only_on_a_cpu_and_keeps_its_settings(tmp_path, monkeypatch):
    def settings(env):
        return env.model.vis.quality.shadowsize, env.model.vis.quality.offsamples, env.model.mat_reflectance.max()

    seen = []
    render = HopperEnv.render
    monkeypatch.setattr(HopperEnv, "render", lambda env: seen.append((env, settings(env))) or render(env))
    spec = {"version": 1, "name": "a", "env": {"kind": "gymnasium", "id": "Hopper-v5"}, "episode": {"length": 2}}
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    flags = ("--policy", "random", "--episodes", 2, "--episode", 1, "--video", tmp_path / "a.mp4")
    assert cli("replay", tmp_path / "spec.json", *flags).exit_code == 0
    env, while_filmed = seen[0]
    own = settings(HopperEnv())
    assert settings(env) == own and all(own)
    assert while_filmed == ((0, 0, 0) if os.environ.get("MUJOCO_GL") == "osmesa" or draws_on_cpu() else own)


def test_a_picture_has_the_lanes_own_tile_and_its_scan(tmp_path):
    tiles = {"bumps": {"shape": "bumps", "height": 0.3}, "stairs": {"shape": "stairs", "height": 0.2}}
    scan = {"from": "terrain.height", "select": "trunk", "grid": terrains.GRID}
    xml = terrains.walker(terrains.FLOOR + '<camera pos="0 -3 3" euler="45 0 0"/>')
    pipeline = terrains.load(tmp_path, tiles, xml, observations=terrains.seeing(scan=scan))
    env = pipeline.make_train(10, render_mode="rgb_array")
    on_bumps = env.reset(seed=0)[1]["params"]["terrain.tile"] == 0
    alone = env.call("render", height=90, width=120)

    # One scene draws them all in turn, as a video's does.
    program = program_of(pipeline)
    plan = program.plan(program.training)
    fields = first_starts(plan, lane_keys(0, plan.stream, np.arange(10))).fields
    model = program.opened_env(program.training).model
    with closing(Scene(model, 90, 120, camera=0)) as scene:
        for lane, expected in enumerate(alone):
            own = {name: values[lane] for name, values in fields.items()}
            assert np.array_equal(scene.draw(own, {"qpos": model.qpos0}), expected)
        dotted = scene.draw(own, {"qpos": model.qpos0}, dots=partial(scan_points, plan.stages["sources"]))
    assert len({image.tobytes() for image in alone}) == on_bumps.sum() + 1 > 2
    assert (dotted != alone[-1]).any()

# The flat task with the terrain and the metric of quadruped_rough.yaml, to judge the policy of `make walk` alike.
extends: quadruped.yaml

terrain:
  size: 6
  tiles:
    steps: {shape: stairs, share: 3, height: {uniform: [-0.1, 0.15]}}
    hill: {shape: slope, grade: {uniform: [-0.35, 0.35]}}
    gravel: {shape: bumps, height: {uniform: [0, 0.08]}}

signals:
  distance: max(abs(position[:2]))

metrics:
  distance: {from: signal.distance, reduce: max}

eval:
  stairs: {sweep: {terrain.tiles.steps.height: [0.02, 0.04, 0.06, 0.08, 0.1, 0.12, 0.14, 0.16, 0.18]}}

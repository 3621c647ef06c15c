# The quadruped on stairs, slopes and gravel. It sees the ground around it, and the steps get higher as it learns.
extends: quadruped.yaml
name: quadruped_rough

terrain:
  size: 6
  tiles:
    steps: {shape: stairs, share: 3, height: {uniform: [-0.1, 0.15]}}
    hill: {shape: slope, grade: {uniform: [-0.35, 0.35]}}
    gravel: {shape: bumps, height: {uniform: [0, 0.08]}}

signals:
  scan: {from: terrain.height, select: trunk, grid: {x: [-0.4, 0.4], y: [-0.2, 0.2], step: 0.1}}
  ride_height: {from: terrain.height, select: trunk, scale: -1}
  clearance: {from: terrain.height, select: "*_foot", scale: -1}
  lift: 0.12 * maximum(sin(phase + [0, pi, pi, 0]), 0)
  foot_error: clearance - 0.022 - lift
  miss: where(lift > 0, minimum(foot_error, 0), foot_error)  # a foot may swing higher, to clear a step
  distance: max(abs(position[:2]))  # the platform ends at 1, and the tile at 3

env:
  reward:
    trot: {value: mean(exp(-200 * square(miss))), weight: 2}
    tall: {value: exp(-200 * square(mean(scan) + 0.29)), weight: 0.75}
    level: {weight: -0.5}
    smooth_ride: {weight: -0.5}
  terminations:
    sunk: ride_height < 0.12

observations:
  policy:
    terms:
      - inherited
      - {name: scan, from: signal.scan, noise: {uniform: [-0.01, 0.01]}}
  critic:
    terms:
      - inherited
      - {name: ride_height, from: signal.ride_height}
      - {name: clearance, from: signal.clearance}

actions: {scale: 0.4}

metrics:
  distance: {from: signal.distance, reduce: max}

curriculum:
  higher:
    of: [terrain.tiles.steps.height]
    level: 0.3
    adaptive: {metric: distance, above: 1.8, below: 1.2, episodes: 40, step: 0.1, boundary: 0.7}

eval:
  blocks: {extends: nominal, held_out: true, terrain: {tiles: {blocks: {shape: blocks, height: 0.1}}}}
  stairs: {sweep: {terrain.tiles.steps.height: [0.02, 0.04, 0.06, 0.08, 0.1, 0.12, 0.14, 0.16, 0.18]}}

version: 1
name: hills
env:
  kind: mujoco
  model: arm.urdf
  substeps: 4
  reward: {up: "-height"}
scene:
  floating: true
  ground: true
  options: {timestep: 0.005, integrator: implicitfast}
  servos:
    all: {select: "*", kp: 10, kd: 0.5, effort: 5, speed: 8, armature: 0.01}
  pose: {}
terrain:
  size: 4
  tiles:
    steps: {shape: stairs, height: {uniform: [0.02, 0.1]}}
    hill: {shape: slope, grade: {uniform: [0.1, 0.4]}}
    gravel: {shape: bumps, height: {uniform: [0.02, 0.06]}}
episode: {length: 5}
actions: {range: [-1, 1], scale: 0.25, relative_to: position}
signals:
  height: {from: terrain.height, select: base}
observations:
  policy:
    terms:
      - {name: scan, from: terrain.height, select: base, grid: {x: [-1.45, 1.55], y: [0.2, 0.2], step: 1}}
      - {name: air, from: contact.air_time, select: hand, element: geom}

# The task on which lifting.py times `rest` and `apart`: three objects share the cube's range, and often meet.
extends: ../examples/lift.yaml
scene:
  objects:
    ball: {shape: sphere, size: 0.02, mass: 0.1, position: [0.35, 0.1, 0.02]}
    can: {shape: cylinder, size: [0.02, 0.02], mass: 0.1, position: [0.35, -0.1, 0.02]}
start:
  cube: {apart: true}
  others:
    target: joint.position
    select: [ball, can]
    set: {x: {uniform: [0.28, 0.42]}, y: {uniform: [-0.1, 0.1]}}
    rest: true
    apart: true
episode: {length: 100}

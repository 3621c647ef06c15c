# Playground's LeapCubeReorient, less its noise. On success Playground sets the goal spinning; here it is drawn again.
version: 1
name: reorient
env:
  kind: mujoco
  factory: "leap:model"
  keyframe: home
  substeps: 5
  allow_starts: [overlap]
  terminations: {dropped: "cube[2] < -0.05"}
  reward:
    orientation: {value: "dt * clip(1 - 0.9 * (error - 0.2) / pi, 0, 1)", weight: 5}
    position: {value: "dt * clip(1 - 0.9 * (norm(offset) - 0.02) / 0.05, 0, 1)", weight: 0.5}
    termination: {value: dt * terminated, weight: -100}
    hand_pose: {value: dt * sum(square(pose)), weight: -0.5}
    action_rate: {value: dt * sum(square(change) + square(change - previous(change))), weight: -0.001}
    energy: {value: dt * sum(abs(dq * force)), weight: -0.001}
    success: {value: success, weight: 100}
scene:
  options: {ccd_iterations: 10}
episode: {length: 1000}
actions: {scale: 0.5, relative_to: control}
commands:
  goal: {orientation: 3.15, when: success, marker: cube}
start:
  hand: {target: joint.position, add: {normal: {std: 0.1}}}
  place: {target: joint.position, select: cube_freejoint, axes: [x, y, z], add: {uniform: [-0.01, 0.01]}}
  turn: {target: joint.position, select: cube_freejoint, orientation: 3.15}
signals:
  q: {from: joint.position, select: "*"}
  dq: {from: joint.velocity, select: "*"}
  pose: {from: joint.position, select: "*", offset: {keyframe: home}}
  target: {from: actuator.control}
  force: {from: actuator.force}
  palm: {from: sensor, select: palm_position}
  cube: {from: sensor, select: cube_position}
  rotation: {from: sensor, select: cube_orientation}
  lag: q - target
  offset: palm - cube
  to_goal: quat_matrix(quat_mul(rotation, quat_inv(goal)))[3:]
  error: quat_angle(rotation, goal)
  success: error < 0.1
  change: action - previous(action)
  action_before: previous(action)
  no_push: "[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]"
observations:
  state:
    terms:
      - {name: q, from: signal.q}
      - {name: lag, from: signal.lag}
      - {name: offset, from: signal.offset}
      - {name: to_goal, from: signal.to_goal}
      - {name: action_before, from: signal.action_before}
  privileged_state:
    terms:
      - {name: state, from: group.state}
      - {name: q, from: signal.q}
      - {name: dq, from: signal.dq}
      - {name: tips, from: sensor, select: [th_tip_position, if_tip_position, mf_tip_position, rf_tip_position]}
      - {name: offset, from: signal.offset}
      - {name: to_goal, from: signal.to_goal}
      - {name: motion, from: sensor, select: [cube_linvel, cube_angvel]}
      - {name: push, from: signal.no_push}

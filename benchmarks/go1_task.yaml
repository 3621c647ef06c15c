# The task on which bare_model.py times Go1. That script gives it its model and its masses.
version: 1
name: go1
env:
  kind: mujoco
  model: go1.mjb
  keyframe: home
  substeps: 5
  reward:
    speed: {value: exp(-4 * square(speed_error)), weight: 1.5}
    turn: {value: "exp(-4 * square(spin[2] - twist.yaw))", weight: 0.75}
    stance: {value: exp(-sum(square(pose))), weight: 0.3}
    level: {value: "sum(square(down[:2]))", weight: -2.5}
    smooth_ride: {value: "square(velocity[2]) + 0.05 * sum(square(spin[:2]))", weight: -1}
    smooth_action: {value: sum(square(action - previous(action))), weight: -0.01}
    effort: {value: sum(square(torque)), weight: -2e-4}
  terminations:
    tipped: down[2] > -0.5
    sunk: position[2] < 0.12

commands:
  twist:
    values: {vx: {uniform: [-1, 1]}, vy: {uniform: [-0.4, 0.4]}, yaw: {uniform: [-1, 1]}}
    every: {integers: [200, 300]}
    zero: 0.05

signals:
  position: {from: body.position, select: trunk}
  velocity: {from: body.linear_velocity, select: trunk}
  spin: {from: body.angular_velocity, select: trunk}
  down: {from: body.gravity, select: trunk}
  pose: {from: joint.position, select: "*", offset: {keyframe: home}}
  torque: {from: joint.torque, select: "*"}
  speed_error: norm(velocity[:2] - [twist.vx, twist.vy])

start:
  legs: {target: joint.position, add: {uniform: [-0.1, 0.1]}}

episode: {length: 1000, stagger: true}

observations:
  policy:
    normalize: true
    terms:
      - {name: velocity, from: signal.velocity, noise: {uniform: [-0.1, 0.1]}}
      - {name: spin, from: signal.spin, noise: {uniform: [-0.2, 0.2]}}
      - {name: down, from: signal.down, noise: {uniform: [-0.05, 0.05]}}
      - {name: pose, from: signal.pose, noise: {uniform: [-0.01, 0.01]}}
      - {name: joint_speed, from: joint.velocity, select: "*", noise: {uniform: [-1, 1]}}
      - {name: last_action, from: action}
      - {name: twist, from: command.twist}

actions:
  scale: 0.25
  offset: {keyframe: home}

rewards: {clip: [0, 100], scale: 0.02}

metrics:
  speed_error: {from: signal.speed_error, reduce: mean}

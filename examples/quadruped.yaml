# A quadruped follows a velocity command. This file and the model are the whole task: there is no env class.
version: 1
name: quadruped
env:
  kind: mujoco
  model: quadruped.xml
  keyframe: home
  substeps: 4
  reward:
    speed: {value: exp(-4 * square(speed_error)), weight: 2.5}
    turn: {value: "exp(-4 * square(spin[2] - twist.yaw))", weight: 0.75}
    trot: {value: "exp(-400 * sum(square(feet[2::3] - 0.022 - lift)))", weight: 1}
    fall: {value: terminated, weight: -50}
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
  feet: {from: site.position, select: "*_foot"}
  speed_error: norm(velocity[:2] - [twist.vx, twist.vy])
  phase: 2 * pi * 2.5 * time * dt
  clock: "[sin(phase), cos(phase)]"
  lift: 0.05 * maximum(sin(phase + [0, pi, pi, 0]), 0)  # diagonal feet swing together

start:
  legs: {target: joint.position, add: {uniform: [-0.1, 0.1]}}
  heading: {target: joint.position, select: trunk, axes: [yaw], add: {uniform: [-3.14, 3.14]}, rest: true}

randomize:
  floor: {target: geom.friction, select: floor, set: {uniform: [0.4, 1.0]}}
  payload: {target: body.mass, select: trunk, add: {uniform: [-0.5, 1.5]}}
  servos: {target: actuator.kp, scale: {uniform: [0.9, 1.1]}}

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
      - {name: clock, from: signal.clock}
      - {name: twist, from: command.twist}
  critic:
    normalize: true
    terms:
      - {name: seen, from: group.policy}
      - {name: velocity, from: signal.velocity}
      - {name: height, from: "signal.position[2]"}
      - {name: floor, from: param.floor}

actions:
  scale: 0.3
  offset: {keyframe: home}
  latency: {uniform: [0, 0.01]}

rewards: {scale: 0.02}

metrics:
  speed_error: {from: signal.speed_error, reduce: mean, better: lower}

eval:
  ice: {held_out: true, randomize: {floor: {set: 0.15}}}
  heavy: {held_out: true, randomize: {payload: {add: 4}}}
  sprint: {held_out: true, commands: {twist: {values: {vx: 1.2, vy: 0, yaw: 0}, zero: 0}}}
  lag: {sweep: {actions.latency: [0, 0.02, 0.04]}}

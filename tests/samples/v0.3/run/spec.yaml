version: 1
name: arm
env:
  kind: mujoco
  model: ../arm.urdf
  substeps: 4
  reward:
    near: -miss
    effort: {value: sum(square(torque)), weight: -0.01}
scene:
  options: {timestep: 0.005, integrator: implicitfast}
  servos:
    all: {select: '*', kp: 10, kd: 0.5, armature: 0.01}
  pose:
    joints: {shoulder: 0.2, elbow: 0.4, wrist: 0.3}
  sites:
    tip: {body: hand}
  objects:
    cube:
      shape: box
      size: [0.02, 0.02, 0.02]
      mass: 0.05
      position: [-0.5, 0, 0]
      fixed: true
episode: {length: 10}
logs:
  time: time
  control: {shoulder: 'target_{}', elbow: 'target_{}'}
  position: {shoulder: 'pos_{}', elbow: 'pos_{}'}
actions:
  select: [elbow, shoulder]
  range: [-1, 1]
  scale: 0.25
  relative_to: control
commands:
  goal:
    values:
      z:
        uniform: [0.3, 0.5]
      x:
        uniform: [0, 0.2]
    order: [z, x]
signals:
  q:
    from: joint.position
    select: [shoulder, elbow]
  tip: {from: site.position, select: tip}
  torque: {from: joint.torque, select: '*'}
  miss: norm([tip[2], tip[0]] - goal)
  seen_miss:
    from: signal.miss
    noise:
      normal: {std: 0.01}
  encoder:
    from: signal.q
    noise:
      normal: {std: 0.01}
  rate: (encoder - previous(encoder, encoder)) / dt
randomize:
  mass:
    target: body.mass
    select: [upper, lower]
    nominal: 1.1
    scale:
      each:
        upper:
          uniform: [0.5, 2]
        lower:
          uniform: [0.5, 3]
  damping:
    target: joint.damping
    select: elbow
    set:
      uniform: [0, 1]
observations:
  policy:
    normalize: true
    terms:
    - {name: rate, from: signal.rate}
    - {name: miss, from: signal.seen_miss}
    - {name: goal, from: command.goal}
    - {name: last, from: action, delay: 1}
metrics:
  miss: {from: signal.miss, reduce: mean, better: lower}
curriculum:
  costs:
    of: [env.reward.effort.weight, damping]
    schedule:
    - {step: 0, level: 0}
    - {step: 128, level: 1}
eval:
  ball:
    scene:
      objects:
        cube: {model: ../ball.xml}

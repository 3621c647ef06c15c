# An arm lifts a cube of drawn size, mass and friction from a drawn place, and holds it.
version: 1
name: lift
env:
  kind: mujoco
  model: arm.xml
  keyframe: home
  substeps: 5
  reward:  # each stage pays more than the one before it
    reach: 1 - tanh(15 * norm(to_cube))
    grasp: grasp
    lift: {value: "grasp * minimum(cube[2] / 0.12, 1)", weight: 4}
    calm: {value: sum(square(action)), weight: -0.02}

scene:
  objects:
    cube: {shape: box, size: [0.02, 0.02, 0.02], mass: 0.1, position: [0.35, 0, 0.02]}

signals:
  cube: {from: body.position, select: cube}
  grip: {from: site.position, select: grip}
  cube_turn: {from: body.orientation, select: cube}
  hand_turn: {from: body.orientation, select: hand}
  touch: {from: contact.force, select: "*_finger", against: cube, over: last}
  to_cube: quat_rotate(quat_inv(hand_turn), cube - grip)
  twist: quat_mul(quat_inv(hand_turn), cube_turn)
  yaw: 2 * atan2(twist[3], twist[0])
  facing: "[sin(4 * yaw), cos(4 * yaw)]"  # a quarter turn of a cube changes nothing
  grasp: square(mean(touch > 0.5))  # 1 if both fingers touch the cube, and a quarter if one does
  steps_held: where(grasp == 1 and cube[2] > 0.1, previous(steps_held) + 1, 0)
  success: steps_held * dt >= 0.5  # both fingers have held it 10 cm up for half a second, so a throw does not count

start:
  arm: {target: joint.position, select: [shoulder, elbow, wrist], add: {uniform: [-0.1, 0.1]}}
  cube:
    target: joint.position
    select: cube
    add: {x: {uniform: [-0.07, 0.07]}, y: {uniform: [-0.1, 0.1]}, yaw: {uniform: [-3.14, 3.14]}}
    rest: true

randomize:
  size: {target: geom.size, select: cube, shared: true, scale: {uniform: [0.75, 1.25]}}
  mass: {target: body.mass, select: cube, set: {log_uniform: [0.03, 0.3]}}
  friction: {target: geom.friction, select: cube, set: {uniform: [0.5, 1.2]}}

episode: {length: 60, stagger: true}

observations:
  policy:
    normalize: true
    terms:
      - {name: joints, from: joint.position, select: [shoulder, elbow, height, wrist, left_finger]}
      - {name: targets, from: actuator.control, select: "*"}
      - {name: to_cube, from: signal.to_cube, noise: {uniform: [-0.002, 0.002]}}
      - {name: facing, from: signal.facing}
      - {name: grasp, from: signal.grasp}

actions:
  range: [-1, 1]
  relative_to: control
  scale: {shoulder: 0.05, elbow: 0.06, height: 0.015, wrist: 0.1, fingers: 0.01}

rewards: {scale: 0.1}

metrics:
  success: {from: signal.success, reduce: last}

eval:
  ball: {held_out: true, scene: {objects: {cube: {shape: sphere, size: 0.02}}}}
  slippery: {held_out: true, randomize: {friction: {set: 0.3}}}
  heavy: {sweep: {randomize.mass.set: [0.5, 1, 2]}}

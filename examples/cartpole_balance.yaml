version: 1
name: cartpole_balance
env:
  kind: playground
  id: CartpoleBalance

randomize:
  pole_mass:
    target: body.mass
    select: pole_1
    scale: {log_uniform: [0.5, 2.0]}
  motor:
    target: actuator.gear
    scale: {uniform: [0.8, 1.2]}

pushes:
  nudge:
    select: pole_1
    force: {uniform: [-0.2, 0.2]}
    axes: x
    every: {integers: [50, 150]}
    duration: 5

eval:
  weak_motor:
    held_out: true
    randomize:
      motor: {scale: 0.5}

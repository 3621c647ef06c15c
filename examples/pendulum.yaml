version: 1
name: pendulum
env:
  kind: brax
  id: inverted_pendulum

episode:
  length: 200

randomize:
  pole_mass:
    target: body.mass
    select: pole
    scale: {log_uniform: [0.5, 2.0]}
  motor:
    target: actuator.gear
    scale: {uniform: [0.5, 1.25]}

pushes:
  gust:
    select: pole
    force: {uniform: [-25, 25]}
    axes: x
    every: {integers: [20, 40]}
    duration: 3

observations:
  policy:
    normalize: true
    terms:
      - name: position
        from: joint.position
        noise: {normal: {std: 0.005}}
      - name: velocity
        from: joint.velocity
        noise: {normal: {std: 0.05}}
  critic:
    normalize: true
    terms:
      - {name: state, from: obs}
      - {name: pole_mass, from: param.pole_mass}
      - {name: motor, from: param.motor}

eval:
  light_pole:
    held_out: true
    randomize:
      pole_mass: {scale: 0.25}
  weak_motor:
    held_out: true
    randomize:
      motor: {scale: 0.25}
  storm:
    held_out: true
    pushes:
      gust: {force: 50}
  lagging:
    held_out: true
    actions: {delay: 1}
  motors:
    sweep:
      motor: [0.125, 0.25, 0.5, 1, 2, 4]
  grid:
    sweep:
      motor: [0.25, 0.5, 1, 2, 4]
      pole_mass: [0.25, 0.5, 1, 2, 4]

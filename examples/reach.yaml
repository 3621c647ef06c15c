version: 1
name: reach
env:
  kind: gymnasium
  factory: reach:Reach   # reach.py, beside this file

episode:
  length: 20

randomize:
  speed:
    target: attr.speed
    scale: {uniform: [0.5, 1.5]}

metrics:
  success: {from: info.is_success, reduce: last}

version: 1
name: point
env: {kind: gymnasium, factory: "point_robot:PointRobot"}
episode: {length: 8}
randomize:
  goal: {target: attr.goal, set: {uniform: [-1, 1]}, per: task}
  wind: {target: attr.wind, set: {uniform: [-0.01, 0.01]}}
  wear: {target: attr.wear, set: {uniform: [0, 1]}, per: env}
metrics:
  success: {from: info.arrived, reduce: max}
tasks: {train: 6, test: 3, seed: 0}

extends: ../../examples/quadruped.yaml
logs: {time: time, control: "target_{}", position: "pos_{}"}

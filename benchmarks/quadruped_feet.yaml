# The quadruped's task, with contact forces and air time on its four feet. quadruped.py times it.
extends: ../examples/quadruped.yaml
env:
  reward:
    long_steps: {value: sum((previous(air) - 0.2) * (air < previous(air))), weight: 1}
    soft_steps: {value: "sum(maximum(load - 150, 0))", weight: -0.001}
signals:
  load: {from: contact.force, select: "*_foot", against: floor}
  air: {from: contact.air_time, select: "*_foot"}

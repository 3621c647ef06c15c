version: 1
name: point
env:
  kind: brax
  factory: point:Point   # point.py, beside this file

episode:
  length: 20

tasks:
  from: point:goals

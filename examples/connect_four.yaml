version: 1
name: connect_four
env:
  kind: pgx
  id: connect_four
  opponent: random

actions:
  mask: {from: info.action_mask}

observations:
  policy:
    terms: [{name: board, from: obs}]

eval:
  stacker: {held_out: true, env: {opponent: "connect_four:stacker"}}

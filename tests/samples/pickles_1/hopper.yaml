version: 1
name: hopper
extends: base.yaml
randomize: {same: {target: body.mass, select: foot, scale: 1}}
eval: {heavy: {held_out: true, randomize: {payload: {add: 3}}}}

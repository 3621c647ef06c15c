# Written by `envspec eval --worst`, which replaces it.
extends: ../arm.yaml
episode: {length: 10}
eval:
  worst:
    randomize:
      damping: {set: 1.0}
      mass:
        scale:
          each: {lower: 0.5, upper: 0.5}

# Written by `envspec fit`. Each `nominal` is the best fit, and each range what the logs leave open.
extends: arm.yaml
randomize:
  damping:
    nominal: 0.29987
    set:
      uniform: [0.29487, 0.30487]
  mass:
    nominal: {lower: 1.10142, upper: 1.09911}
    scale:
      each:
        lower:
          uniform: [1.08892, 1.11392]
        upper:
          uniform: [1.08214, 1.11608]

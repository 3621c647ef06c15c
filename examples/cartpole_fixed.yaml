# cartpole.yaml without its randomization. The fingerprint is the same, so its policies run on that spec's variants.
extends: cartpole.yaml
name: cartpole_fixed
randomize: null
eval: null

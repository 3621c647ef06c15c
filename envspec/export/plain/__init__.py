"""`--policy FILE.onnx`: a plain network from any trainer, for every command that takes a policy.

`reading` opens the file, and finds which of its tensors are the observation, the action and the recurrent state.
`rows` wraps it, so that it takes a flat row of float32 for each of any number of lanes. `policy` plays that, and adds
it to an exported graph.
"""

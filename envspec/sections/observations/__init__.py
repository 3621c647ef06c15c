"""The section `observations`: the path from the env's values to the policy's input."""

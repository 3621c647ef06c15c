"""The section `actions`: the path from the policy's action to the env's, and the action mask."""

"""The section `start`: draws of the pose and the velocity from which each episode begins."""

"""The section `rewards`: how the reward is shaped for training."""

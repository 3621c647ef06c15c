"""The section `scene`: what a robot's file lacks to be a world, such as a ground, servos and a pose.

`keys.py` has its keys, and `model.py` turns them into a list of edits. The other modules are those edits' functions,
which change an `MjSpec`. `binding.py` judges the model that results.
"""

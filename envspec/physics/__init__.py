"""How a randomized quantity is written into a MuJoCo model on each backend, and what else must change with it.

The compiler uses this package to find a target's cells in the model (`elements`, `links`) and to refuse what a backend
would ignore (`support`). At each reset, `sections.randomize.stage` and `geometry` turn the draws into the values of the
model's fields. `model_editor` writes those into C MuJoCo, while `constants` and `backends` complete them for MJX and
Brax.
"""

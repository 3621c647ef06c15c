"""`envspec train`: all that happens around a trainer's own PPO, written once for every trainer.

`run` turns the command's flags into a run, with a trainer from `choice`, its `settings`, and a `folder`. Then `loop`
lets the trainer's learner work, saves and stops it, and feeds the `display` and the `log`. How each trainer learns is
in its adapter, which the table of trainers names.
"""

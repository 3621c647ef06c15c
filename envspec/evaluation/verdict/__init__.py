"""The verdict: a short list of findings on each policy, with the worst first.

Each topic is a generator, which yields its `findings`, or none if it has nothing to say. `variants` tells where a
policy fails and holds, `doubts` where a mean should not be taken as it stands, and `weak_draws`, `margins` and
`worst_case` tell what makes it worse. `ranking` orders them all, and keeps the list short.
"""

"""The section `curriculum`: training draws from a part of each range, which grows by a schedule, by results or by hand.

`model` has the keys, and finds the settings that a path names. `binding` turns them into the columns of the draws.
`stages.narrowing` narrows those draws, and `stages.curriculum` moves the levels, which `stats` keeps.
"""

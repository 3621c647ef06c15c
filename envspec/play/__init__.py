"""`envspec play`: one lane of an evaluation, live in a browser, with controls that reach into it.

The logic needs no browser:

- A `session` plays the episodes of one variant. Its `sliders` hold settings at a value, its `stages` add a push and
  read the signals, `curves` keeps what is plotted, and `pictures` says what there is to draw.
- The `playback` keeps the pace, and replaces the session when the user chooses another variant or policy, or when
  `watching` finds that a file has been saved.

The `page` shows a playback, with `controls`, `charts`, and a 3D `view` with its `overlays` and `ground`, on viser's
`server`. Only these need the extra `play`.
"""

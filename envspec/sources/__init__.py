"""The sources that read a MuJoCo simulation: the built-in ones, and a user's function on a bare model.

A `base.Source` is one object that computes its values from `view.Physics`, a read-only view of a batch. It is tried out
when the spec is loaded, which shows its shape and the arrays that it reads. A simulation then hands out just
those arrays, and `stage` computes the sources from them, for the whole batch and on either engine.

`table` lists the built-in sources. It, `keys` and `references` import no array library, as `validate` reads them.
"""

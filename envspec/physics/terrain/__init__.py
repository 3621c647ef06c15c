"""Rough ground that differs from lane to lane, and from episode to episode, in one compiled model.

A lane can have its own positions and sizes of geoms, and its own choice among the model's height fields. It cannot have
its own heights in a field. So the ground has two forms. Stairs and stones are boxes, with upright sides and exact
sizes. The other shapes come from a bank of height fields, and their values are rounded to those that the bank has.

    design     the tiles as plain data, with the values that the model must be able to show, and its limits
    patterns   the shapes of the height fields, at a height of one; `pictures` reads an image for that
    bank       lays those out as the model's height fields, and looks heights up in them
    boxes      stairs and stones
    ground     joins the two forms: an episode's tile as fields of the model, and its height at any point
    geoms      finds the ground in a compiled model
    clearance  how far a body must be lifted to touch it
    mjx_limits what MJX cannot do of all this
"""

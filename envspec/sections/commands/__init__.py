"""The section `commands`: goals that are drawn now and then, such as a velocity to follow."""

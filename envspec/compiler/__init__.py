"""A spec and its env to plans: names become indices, ranges meet nominal values, and the layout is fixed."""

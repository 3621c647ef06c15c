"""The section `terrain`: rough ground whose tile and values are drawn for each episode. `physics.terrain` builds it."""

def dampings(physics):
    return physics.drawn("dof_damping")

"""What envspec knows of MuJoCo's models, whichever kind of env holds one and whichever backend steps it.

A "field" is one of a model's arrays, such as `body_mass`. Code that takes `xp` is written once for NumPy and JAX.

What is in this model?
    simulator     the nominal model with its backend, which is what the compiler sees
    elements      which rows of a field belong to which body, joint or geom
    selection     which of those a `select` means
    actuators     what kind each actuator is, which controls hold a pose, and how strong it can get
    contacts      which geoms can touch, and which friction their contact gets
    model_hash    whether it is still the model that a lock file recorded
    encoding      whether Python can read its names
    caching       remembers such answers, and does not keep the model alive
    attributes    what stands in for a model in the classic-control envs
Can this backend do that?
    backends      the backends' names, and where Brax keeps its own copies of the fields
    coverage      the parts of a model that a backend would ignore
    support       the draws that a backend or a model would ignore or distort
How does a draw get into a model? In this order:
    links         the cells that hold one number between them, such as a servo's kp
    geometry      what MuJoCo's compiler would derive again; `derivations` tells that from what was set by hand
    model_editor  writes the fields into one env's C model, and `batch_editor` into a batch
    constants     derives the solver's constants on JAX, which has no `mj_setConst`
How does an episode start?
    terrain       gives each lane its own rough ground, and lifts a start onto it
    starts        applies the `start` terms to a pose and a velocity
    resting       sets a body down on what is beneath it, with the help of `kinematics` and `shapes`
    set_points    lets the servos hold that pose
    timing        makes MuJoCo's own delays act as the XML says, from the first step
    start_faults  what is impossible about a start
And while it runs?
    kicks         turns a push on a body into its joints' velocities
    rendering     draws a state, for the envs that have no renderer, and `sketching` makes that quick on a CPU
    quaternions   the arithmetic of rotations
"""

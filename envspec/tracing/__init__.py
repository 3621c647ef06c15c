"""Takes the Python out from between the NumPy calls of a pure function that runs again and again, as a step does.

On a few lanes, a step spends more on finding out which NumPy calls to make than on making them, and they are the same
every time. So the function is run once on stand-ins for its arrays (`tracer.py`), which note each call. The calls
become one flat function (`program.py`), and `traces.py` runs that for as long as the arguments keep their form.
NumPy makes the same calls on the same values, so the results keep their bits.

What JAX can trace, this can. Code that must look at values, or has an effect, goes into an `untraced` function.
"""

"""`envspec fit`: a real robot's logs go in, and a spec with measured ranges comes out.

`run` puts these steps together:

1. Read. `table` finds the header and the numbers in a file, and `logs` checks that they are a sound log of this robot.
2. Fit. `unknowns` lists what the spec leaves open. `shooting` plays candidates on short windows of the logs, each in a
   lane of training's own simulation, and `solver` moves them towards the least squares.
3. Judge. `ranges` says how well each value is known, and `validation` plays the held-out data open loop.
4. Write. `fitted_spec` makes the new spec, `findings` the sentences, and `report` fit.json and report.html.
"""

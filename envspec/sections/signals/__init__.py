"""The section `signals`: true values with names, read from a source or computed by an expression.

`syntax` parses an expression's text, without the env. `lowering` finds the width of each part by the rules in `widths`,
and turns the expressions that a stage needs into a `plan.formulas.Formulas`. `stages.channels` computes those on a
batch. `operators` is the table of what an expression can do, which they all read.
"""

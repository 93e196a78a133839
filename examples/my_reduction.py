"""A reduction of one's own: sat2stat validate --sample --to examples/my_reduction.py:build"""

import sat2stat


def build(formula):
    """A clause's term is negative exactly when the signs of d make one of its literals true."""
    d = sat2stat.variables(formula.variables + 1)  # d[0] gives a formula without clauses descent
    terms = [d[0]]
    for clause in formula.clauses:
        terms.append(-sum(sat2stat.relu(d[x] if x > 0 else -d[-x]) for x in clause))
    return sat2stat.maximum(*terms)


with_witnesses = sat2stat.Reduction(
    build,
    encode=lambda formula, assignment: [-1, *(1 if x > 0 else -1 for x in assignment)],
    decode=lambda formula, d: [value > 0 for value in d[1:]],
)

import sat2stat


def build(formula):
    return sat2stat.AbsLinear([0], [-1], [[1]])

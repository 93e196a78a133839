"""Judge a solver's answer: the question as users put it, `certify`, and its result."""

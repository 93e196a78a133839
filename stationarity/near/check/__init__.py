"""The checker of what `certify` claims: a point of small slope is near, or a better one is far.

Whether a proof holds, in the order of docs/rules/near.md:

- `claims` has the two claims, the lemma behind the first, constraints and jumps. Start there.
- `kinks` has the rule at each kink, and `rewriting` turns seams and roots into kinks.
- `duplicates` and `linearisation` sharpen the bound where a kink is concave.

What a proof is about:

- `witness` is the claim with its numbers, and their file.
- `arguments` reads the function, the point and the constraints from Python's objects, and
  `argument_files` from the files and flags of the command line.
"""

from stationarity.near.check.claims import check_near, distance_bound

__all__ = ["check_near", "distance_bound"]

"""A proof by the rule `boxes`. Its bounds are too many to list, so it gets an outline."""

from sat2stat.writing.page import counted
from sat2stat.writing.proofs.no_descent import write_part
from sat2stat.writing.proofs.subject import Subject
from solvers.kernel.boxes import Boxes


@write_part.register
def _boxes(part: Boxes, subject: Subject) -> None:
    page, dimension = subject.page, len(subject.model.with_output(part.goal).variables())
    label, nonnegative = page.math(subject.label), f"{subject.label} {page.notation.at_least} 0"
    splits = [entry for entry in part.tree if isinstance(entry, int)]
    halvings = sum(symbol < dimension for symbol in splits)
    cutting = (
        f"The certificate cuts its {2 * dimension} faces into {len(part.tree) - len(splits):,} "
        f"cases, by {counted(halvings, 'split')} on a variable's range and "
        f"{counted(len(splits) - halvings, 'split')} on the sign at a kink."
    )
    page.say(
        f"As {label} is positively homogeneous, it is enough to show that {page.math(nonnegative)} "
        "on the surface of a box around the origin.",
        cutting if splits else f"Take each of its {2 * dimension} faces as one case.",
    )
    page.say(
        "Write each maximum with absolute values. In each case, the argument of an absolute value "
        "stays in an interval, on which the absolute value lies between two lines.",
        f"Putting these lines in its place gives an affine function that is at most {label}.",
        "The checker computes it in integers, allows for every rounding, and finds that it is not "
        f"negative on the case's part of the face. So {label} is nowhere negative.",
    )

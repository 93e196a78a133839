"""The checker of exact certificates. Start reading at `bounds`, and go on to `refutation`.

Here is what every checker answers, and how one of its rules refuses.
"""

from dataclasses import dataclass

from solvers.kernel.errors import Sat2StatError
from solvers.kernel.forms import Form
from solvers.kernel.model import Model

# What a checker answers, and how one of its rules refuses.


@dataclass(frozen=True)
class Check:
    """The answer of `check_certificate`. It counts as true exactly if the evidence is valid.

    Attributes
    ----------
    valid : bool
        Whether the evidence proves its claim for the problem. Invalid evidence proves nothing,
        not even that the claim is false.
    reason : str
        What is proved, or the first rule that fails.

    Examples
    --------
    A proof for abs(x) is no proof for -abs(x):

    >>> import sat2stat
    >>> problem = sat2stat.AbsLinear(a=[0], b=[1], Z=[[1]])
    >>> proof = sat2stat.test(problem, certificate=True).certificate
    >>> sat2stat.check_certificate(problem, proof).reason
    'stationary at eps = 0 (squared Fréchet distance = 0)'
    >>> sat2stat.check_certificate(sat2stat.AbsLinear(a=[0], b=[-1], Z=[[1]]), proof)
    Check(valid=False, reason='the proof is for another function')
    """

    valid: bool
    reason: str

    def __bool__(self) -> bool:
        return self.valid

    def __str__(self) -> str:
        return f"{'valid' if self.valid else 'invalid'}: {self.reason}"


class Invalid(Sat2StatError):
    """The certificate fails; the message says where."""


def require(condition: bool, message: str) -> None:
    if not condition:
        raise Invalid(message)


def require_vectors(model: Model, *vectors: Form) -> None:
    """An entry for a node would be taken for that node's coefficient or value."""
    for vector in vectors:
        fits = all(0 <= index < model.dimension and value for index, value in vector.items())
        require(fits, "a vector has an entry outside the problem's variables")

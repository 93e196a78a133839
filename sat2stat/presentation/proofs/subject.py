"""A function under discussion: its model, its label, and the page on which it is discussed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sat2stat.presentation.formulas import Coordinates, Formulas, Names, counted_nodes, is_short
from sat2stat.presentation.pages import Page, counted
from solvers.kernel.deadline import NEVER
from solvers.kernel.forms import Form
from solvers.kernel.model import Model
from solvers.kernel.proof import Merge
from stationarity.exact.check.refutation import apply_merges
from stationarity.problems.base import Name

_MOST_PARTS = 12


@dataclass(frozen=True)
class Subject:
    """`formulas` is None if the model is too long to write; its proofs then get an outline."""

    page: Page
    names: Names
    coordinates: Coordinates
    label: str
    model: Model
    formulas: Formulas | None = None

    @property
    def most_parts(self) -> int:
        """How many pieces, directions or terms are discussed one by one."""
        return self.page.notation.most(_MOST_PARTS)

    def introduce(self, lead: str, given: Mapping[int, Name] | None = None) -> "Subject":
        """State the function after a sentence that ends in "is", and name its long nodes."""
        if not is_short(self.model, self.page.notation):
            self.page.say(f"{lead} too long to write out: it has {counted_nodes(self.model)}.")
            return replace(self, formulas=None)
        formulas = Formulas(self.model, self.coordinates, self.names, given)
        self.page.say(lead)
        self.page.display([f"{self.label} = {formulas.form(self.model.output)}"])
        subject = replace(self, formulas=formulas)
        subject.define("where")
        return subject

    def define(self, lead: str) -> None:
        """Say what the names stand for that have been used and not yet defined."""
        if self.formulas is not None:
            self.page.define(self.formulas.definitions(), lead)

    def summand(self, label: str, goal: Form) -> "Subject":
        """Another form in the same symbols."""
        return replace(self, label=label, model=replace(self.model, output=goal))

    def merged(self, merges: Sequence[Merge]) -> "Subject":
        """Collect the absolute values that are multiples of one another, and say so."""
        if not merges:
            return self
        page, model = self.page, apply_merges(self.model, merges, NEVER)
        if (formulas := self.formulas) is None:
            page.say(f"Collecting like terms removes {counted(len(merges), 'absolute value')}.")
            return replace(self, model=model)
        pairs = [
            (formulas.symbol(node), formulas.form({into: abs(factor)} if factor else {}))
            for node, into, factor in merges
        ]
        if equations := [*dict.fromkeys(f"{old} = {new}" for old, new in pairs if old != new)]:
            page.say("Some absolute values are multiples of others, or zero:")
            page.display(equations)
        if model.output != self.model.output:
            page.say("Collecting like terms gives")
            page.display([f"{self.label} = {formulas.form(model.output)}"])
        self.define("where")
        return replace(self, model=model)

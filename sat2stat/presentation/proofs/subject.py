"""A function under discussion: its model, its label, and the page on which it is discussed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from sat2stat.presentation.formulas import Coordinates, Formulas, Names, counted_nodes, is_short
from sat2stat.presentation.functions import Function
from sat2stat.presentation.pages import Page, counted
from solvers.kernel.deadline import NEVER
from solvers.kernel.forms import Form
from solvers.kernel.model import Model
from solvers.kernel.proof import Merge
from stationarity.exact.check.refutation import apply_merges
from stationarity.problems.base import Name

T = TypeVar("T")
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

    def spelled(self, names: Names, given: Mapping[int, Name]) -> Formulas | None:
        """Formulas for the model, if it can be written out with exact numbers."""
        function, notation = Function(self.model, (), given), self.page.notation
        numbers = (value for form in self.model.forms() for value in form.values())
        if is_short(function, notation) and not any(map(notation.is_rounded, numbers)):
            return Formulas(function, self.coordinates, names, in_proof=True)
        return None

    def introduce(self, lead: str, given: Mapping[int, Name] | None = None) -> "Subject":
        """State the function after a sentence that ends in "is", and name its long nodes."""
        if formulas := self.spelled(self.names, given or {}):
            self.page.present(lead, [f"{self.label} = {formulas.form(self.model.output)}"])
            self.page.present("where", formulas.definitions())
        else:
            self.page.say(f"{lead} too long to write out: it has {counted_nodes(self.model)}.")
        return replace(self, formulas=formulas)

    def define(self, lead: str) -> None:
        """Say what the names stand for that have been used and not yet defined."""
        if self.formulas:
            self.page.present(lead, self.formulas.definitions())

    def some(self, items: Sequence[T], noun: str) -> Iterator[T]:
        """As many as are discussed one by one. Afterwards, says how many are left."""
        most = self.page.notation.most(_MOST_PARTS)
        yield from items[:most]
        if len(items) > most:
            self.page.say(f"The certificate has {counted(len(items) - most, f'more {noun}')}.")

    def terms(self, goals: Sequence[Form]) -> Iterator["Subject"]:
        """Take in turn some of the forms that add up to the function."""
        for goal in self.some(goals, "term"):
            label = self.label
            if len(goals) > 1:
                label = self.names.numbered("q")
                equation = f" = {self.formulas.form(goal)}" if self.formulas else ""
                self.page.say(f"Take the term ${label}{equation}$.")
            yield replace(self, label=label, model=replace(self.model, output=goal))
            self.define("Above,")

    def merged(self, merges: Sequence[Merge]) -> "Subject":
        """Collect the absolute values that are multiples of one another, and say so."""
        if not merges:
            return self
        page, model = self.page, apply_merges(self.model, merges, NEVER)
        if formulas := self.formulas:
            pairs = [
                (formulas.symbol(node), formulas.form({into: abs(factor)} if factor else {}))
                for node, into, factor in merges
            ]
            equations = dict.fromkeys(f"{old} = {new}" for old, new in pairs if old != new)
            page.present("Some absolute values are multiples of others, or zero:", [*equations])
            if model.output != self.model.output:
                collected = f"{self.label} = {formulas.form(model.output)}"
                page.present("Collecting like terms gives", [collected])
            self.define("where")
        else:
            page.say(f"Collecting like terms removes {counted(len(merges), 'absolute value')}.")
        return replace(self, model=model)

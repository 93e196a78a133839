import Stationarity.Definitions

/-! The local model: a directional derivative, as maxima of linear forms. -/

namespace Stationarity

/-- Symbols are the variables and then the nodes. `nodes[s]` has the arms of node `s`, and is empty
if `s` is a variable or a node that is no kink at the point. abs(z) has the arms z and -z. -/
structure Model where
  nodes : Array (List Form)
  output : Form
  /-- Which symbols were made by abs or relu, and not by a maximum. Only these may be merged. -/
  isAbs : Array Bool := #[]

def Model.arms (model : Model) (symbol : Nat) : List Form := model.nodes.getD symbol []

/-- The values `v` of the symbols make each node the largest of its arms. -/
def Model.Holds (model : Model) (v : Point) : Prop :=
  ∀ symbol, model.arms symbol ≠ [] →
    (∀ arm ∈ model.arms symbol, arm.eval v ≤ v symbol) ∧
    ∃ arm ∈ model.arms symbol, arm.eval v = v symbol

def Model.Nonnegative (model : Model) : Prop := ∀ v, model.Holds v → 0 ≤ model.output.eval v

end Stationarity

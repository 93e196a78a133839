/-! What a reader must believe: the function that a problem file describes, and descent. -/

namespace Stationarity

/-- A point or a direction. A function reads only finitely many of its entries. -/
abbrev Point := Nat → Rat

/-- A linear form, as pairs of an index and its coefficient. An index may repeat. -/
abbrev Form := List (Nat × Rat)

def Form.eval (form : Form) (x : Point) : Rat := (form.map fun (i, c) => c * x i).sum

/-- Along `d`, `f` falls from `x` at a positive rate: its one-sided derivative is negative. -/
def Descends (f : Point → Rat) (x d : Point) : Prop :=
  ∃ rate > 0, ∃ reach > 0, ∀ t, 0 < t → t ≤ reach → f (fun i => x i + t * d i) ≤ f x - rate * t

/-- `x` is not Fréchet stationary. -/
def HasDescent (f : Point → Rat) (x : Point) : Prop := ∃ d, Descends f x d

end Stationarity

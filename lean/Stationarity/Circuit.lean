import Stationarity.Forms
import Stationarity.Model

/-! Circuits: piecewise-linear functions as equations between symbols, and their derivatives.

Values and ranks are computed without proof and then checked, so that the theorems do not depend on
how symbols are numbered. -/

namespace Stationarity

def Affine.symbol (s : Nat) : Affine := ⟨0, [(s, 1)]⟩
def Affine.scale (c : Rat) (a : Affine) : Affine := ⟨c * a.constant, a.form.scale c⟩
def Affine.sum (terms : List Affine) : Affine :=
  ⟨(terms.map (·.constant)).sum, terms.flatMap (·.form)⟩

/-- Most values are zero at the point, and arithmetic on `Rat` is slow even for those. -/
def Affine.evalSkippingZeros (a : Affine) (x : Point) : Rat :=
  a.form.foldl (fun sum (i, c) => if x i = 0 then sum else sum + c * x i) a.constant

/-- Since the two are equal, compiled code may use the faster. -/
@[csimp] theorem Affine.eval_eq_evalSkippingZeros : @Affine.eval = @Affine.evalSkippingZeros := by
  funext ⟨constant, form⟩ x
  simp only [eval, evalSkippingZeros, Form.eval]
  induction form generalizing constant with
  | nil => simp [Rat.add_zero]
  | cons term rest ih =>
    rw [List.foldl_cons, ← ih, List.map_cons, List.sum_cons]
    grind

/-- `symbol` is the largest of the `arms`. -/
structure Equation where
  symbol : Nat
  arms : List Affine
  isAbs : Bool := false

def Equation.abs (s : Nat) (z : Affine) : Equation := ⟨s, [z, z.scale (-1)], true⟩

def Equation.Holds (e : Equation) (v : Point) : Prop :=
  (∀ arm ∈ e.arms, arm.eval v ≤ v e.symbol) ∧ ∃ arm ∈ e.arms, arm.eval v = v e.symbol

instance (e : Equation) (v : Point) : Decidable (e.Holds v) := inferInstanceAs (Decidable (_ ∧ _))

/-- A function of `n` variables. Its equations are in the order of evaluation, and may repeat.
Certificates may cite only the symbols below `cited`. -/
structure Circuit where
  n : Nat
  cited : Nat
  equations : List Equation
  output : Affine

/-- The entries of `x`, and the rest zero. -/
def Point.ofArray (x : Array Rat) : Point := fun i => x.getD i 0

namespace Circuit

/-- `v` gives the value of every symbol when the variables are `x`. -/
def Solves (c : Circuit) (x v : Point) : Prop :=
  (∀ i < c.n, v i = x i) ∧ ∀ e ∈ c.equations, e.Holds v

instance (c : Circuit) (x v : Point) : Decidable (c.Solves x v) :=
  have : Decidable (∀ i < c.n, v i = x i) :=
    decidable_of_iff (∀ i ∈ List.range c.n, v i = x i) (by simp)
  inferInstanceAs (Decidable (_ ∧ _))

def size (c : Circuit) : Nat := c.equations.foldl (fun size e => max size (e.symbol + 1)) c.n

/-- The value of every symbol at `x`. -/
def solve (c : Circuit) (x : Point) : Option (Array Rat) :=
  let evaluate (values : Array Rat) (e : Equation) :=
    values.setIfInBounds e.symbol (maxOf (e.arms.map (·.eval (.ofArray values))))
  some (c.equations.foldl evaluate (.ofFn (n := c.size) (x ·))) |>.filter (c.Solves x <| .ofArray ·)

/-- The directional derivative where the symbols have the values `v`: constants are dropped, and so
are the arms that are not largest. -/
def tangent (c : Circuit) (v : Point) : Circuit :=
  { c with
    equations := c.equations.map fun e =>
      { e with arms := (e.arms.filter (·.eval v = v e.symbol)).map (⟨0, ·.form⟩) }
    output := ⟨0, c.output.form⟩ }

/-- No symbol has two meanings or depends on itself, so there is a solution for every `x`. -/
def isAcyclic (c : Circuit) : Bool :=
  let arms := c.equations.foldl (fun arms e => arms.setIfInBounds e.symbol e.arms)
    (Array.replicate c.size [])
  let rank := c.equations.zipIdx.reverse.foldl
    (fun rank (e, k) => rank.setIfInBounds e.symbol (k + 1)) (Array.replicate c.size 0)
  c.equations.all fun e => c.n ≤ e.symbol ∧ e.arms ≠ [] ∧ arms.getD e.symbol [] = e.arms ∧
    ∀ arm ∈ e.arms, ∀ term ∈ arm.form, rank.getD term.1 0 < rank.getD e.symbol 0

/-- Write each symbol that has a meaning as that form. -/
def substitute (meanings : Array (Option Form)) (form : Form) : Form :=
  (form.substitute fun i => (meanings.getD i none).getD [(i, 1)]).normalise

/-- A symbol with one arm gets that arm as its meaning, and any other becomes a node. -/
def addNode : Array (Option Form) × Array (List Form) → Equation →
    Array (Option Form) × Array (List Form)
  | (meanings, nodes), e =>
    match e.arms.map (substitute meanings ·.form) with
    | [arm] => (meanings.setIfInBounds e.symbol (some arm), nodes)
    | arms => (meanings, nodes.setIfInBounds e.symbol arms)

/-- The model of a circuit without constants. -/
def model (c : Circuit) : Model :=
  let state := c.equations.foldl addNode (.replicate c.size none, .replicate c.cited [])
  { nodes := state.2
    output := substitute state.1 c.output.form
    isAbs := c.equations.foldl (fun isAbs e => isAbs.setIfInBounds e.symbol e.isAbs)
      (.replicate c.cited false) }

end Circuit
end Stationarity

import Stationarity.Definitions

/-! A proof of no descent, as a certificate holds it. Nothing here is trusted. -/

namespace Stationarity

/-- An inequality that a lemma may cite. -/
inductive Row where
  | goal
  | floor (node arm : Nat)
  | ceiling (node arm : Nat)
  | sign (node : Nat)
  | atom (literal : Int)

/-- A node stands for "arm 0 ≥ arm 1", and an atom for "form < 0". -/
inductive Boolean where
  | node (symbol : Nat)
  | atom (form : Form)

/-- A clause, with multipliers for rows: one set of them, or one for each arm of the node `split`. -/
structure Lemma where
  clause : List Int
  cases : List (List (Row × Rat))
  split : Option Nat

/-- A refutation of "goal < 0". A step is a clause and its hints. -/
structure Refutation where
  goal : Form
  booleans : Array Boolean
  lemmas : List Lemma
  steps : List (List Int × List Nat)

/-- The switch of `node` is `factor` times that of `into`. -/
structure Merge where
  node : Nat
  into : Nat
  factor : Rat

/-- After the merges, the goals of the parts add up to the function. -/
structure Proof where
  merges : List Merge
  parts : List Refutation

end Stationarity

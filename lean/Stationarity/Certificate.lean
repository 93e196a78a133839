import Stationarity.Proof

/-! A certificate for the Fréchet question at eps 0. -/

namespace Stationarity

inductive Verdict
  | stationary | notStationary

/-- Directions whose slopes have a negative sum, or a proof that no slope is negative. -/
inductive Evidence
  | slopes (directions : List Form)
  | noDescent (proof : Proof)

/-- `lowerSq` and `upperSq` are the claimed bounds on the squared distance; `none` is infinity. -/
structure Certificate where
  dimension : Nat
  verdict : Verdict
  lowerSq : Option Rat
  upperSq : Option Rat
  evidence : Evidence

end Stationarity

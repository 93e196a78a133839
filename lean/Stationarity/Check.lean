import Stationarity.Certificate
import Stationarity.Derivative
import Stationarity.Merges

/-! The checker, and the theorem that what it accepts is true. -/

namespace Stationarity

open Checked

/-- Whether directions, whose slopes add up to `fall`, reach a bound on the squared distance. -/
def reaches (directions : List Form) (fall : Rat) (bound : Option Rat) : Bool :=
  let lengthSq := ((Form.normalise directions.flatten).map fun (_, c) => c * c).sum
  match bound with
  | some bound => bound * lengthSq ≤ fall * fall
  | none => lengthSq = 0

/-- The sum of the slopes along the directions. -/
def Problem.fall (problem : Problem) (directions : List Form) : Checked Rat :=
  directions.foldlM (fun sum d => do pure (sum + (← problem.slope d))) 0

/-- Check a certificate against a problem. The bounds are held to the evidence as in Python,
though the theorem speaks only of the verdict. -/
def Certificate.check (certificate : Certificate) (problem : Problem) : Checked Unit := do
  require (certificate.dimension = problem.dimension)
    s!"the problem has {problem.dimension} variables, not {certificate.dimension}"
  match certificate.verdict, certificate.evidence with
  | .stationary, .noDescent proof =>
    require (certificate.lowerSq.any (· ≤ 0) ∧ certificate.upperSq = some 0)
      "the bounds are not those of a stationary point"
    proof.check (← problem.localModel)
  | .notStationary, .slopes directions =>
    require (certificate.lowerSq.all (0 < ·) ∧ certificate.upperSq = none)
      "the bounds are not those of a descent direction"
    let fall ← problem.fall directions
    require (fall < 0) "the directions do not descend"
    require (reaches directions fall certificate.lowerSq)
      "the evidence does not reach the lower bound"
  | _, _ => .error "the evidence is for the opposite verdict"

/-- If the slopes have a negative sum, one of them is negative. -/
theorem Problem.hasDescent_of_fall {problem : Problem} {directions : List Form} {fall : Rat}
    (summed : problem.fall directions = .ok fall) :
    fall < 0 → HasDescent problem.f problem.point := by
  refine (foldlM_ok (· < 0 → HasDescent problem.f problem.point) summed (by grind) ?_).1
  intro d sum next earlier added
  simp only [bind_ok, pure_ok] at added
  obtain ⟨slope, found, rfl⟩ := added
  have := Problem.hasDescent found
  grind

/-- **The checker is sound.** If it accepts a certificate, then the problem's function has descent
at its point, or has none, as the verdict says. -/
theorem Certificate.check_sound {certificate : Certificate} {problem : Problem}
    (accepted : certificate.check problem = .ok ()) :
    match certificate.verdict with
    | .stationary => ¬ HasDescent problem.f problem.point
    | .notStationary => HasDescent problem.f problem.point := by
  obtain ⟨_, _, _, _, evidence⟩ := certificate
  obtain ⟨_, _, accepted⟩ := bind_ok.mp accepted
  cases ‹Verdict› <;> cases evidence <;> simp only [bind_ok, require_ok, reduceCtorEq] at accepted
  · obtain ⟨_, _, model, built, refuted⟩ := accepted
    exact Problem.not_hasDescent built (Proof.check_sound refuted)
  · obtain ⟨_, _, fall, summed, _, negative, _⟩ := accepted
    exact Problem.hasDescent_of_fall summed negative

/--
info: 'Stationarity.Certificate.check_sound' depends on axioms: [propext, Classical.choice, Quot.sound]
-/
#guard_msgs in #print axioms Certificate.check_sound

end Stationarity

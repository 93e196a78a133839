import Std.Data.HashSet

/-! The steps of a refutation: clauses that follow from earlier ones by unit propagation. -/

namespace Stationarity

/-- A clause says that one of its literals holds. The literal `-k` is the negation of `k`. -/
abbrev Clause := List Int

def Clause.Holds (holds : Int → Prop) (clause : Clause) : Prop := ∃ literal ∈ clause, holds literal

/-- A new clause, and the earlier clauses, counted from 1, that refute its negation. -/
structure Step where
  clause : Clause
  hints : List Nat

namespace Steps

/-- Whether the hints reach a conflict, starting from literals that are supposed to be false. -/
def propagate (clauses : Array Clause) (falsified : Std.HashSet Int) : List Nat → Bool
  | [] => false
  | hint :: hints =>
    match clauses[hint - 1]? with
    | none => false
    | some clause =>
      match clause.filter (!falsified.contains ·) with
      | [] => true
      | unit :: others =>
        others.all (· == unit) && propagate clauses (falsified.insert (-unit)) hints

/-- Whether each step follows from the clauses before it, and the last clause is empty. -/
def check (clauses : Array Clause) : List Step → Bool
  | [] => clauses.back? == some []
  | step :: steps =>
    step.hints.all (fun hint => 0 < hint && hint ≤ clauses.size) &&
    propagate clauses (.ofList step.clause) step.hints &&
    check (clauses.push step.clause) steps

variable {holds : Int → Prop} {clauses : Array Clause}

/-- After a conflict, one of the literals that were supposed to be false holds. -/
theorem propagate_sound (consistent : ∀ literal, holds literal → ¬ holds (-literal))
    (given : ∀ clause ∈ clauses, clause.Holds holds) {falsified : Std.HashSet Int}
    {hints : List Nat} (conflict : propagate clauses falsified hints = true) :
    ∃ literal ∈ falsified, holds literal := by
  fun_induction propagate clauses falsified hints with
  | case1 | case2 => contradiction
  | case3 falsified _ _ clause found left =>
    obtain ⟨literal, member, isTrue⟩ := given clause (Array.mem_of_getElem? found)
    exact ⟨literal, by simpa using List.filter_eq_nil_iff.mp left literal member, isTrue⟩
  | case4 falsified _ _ clause found unit others left later =>
    simp only [Bool.and_eq_true, List.all_eq_true, beq_iff_eq] at conflict
    obtain ⟨literal, member, isTrue⟩ := given clause (Array.mem_of_getElem? found)
    by_cases supposed : literal ∈ falsified
    · exact ⟨literal, supposed, isTrue⟩
    have : literal ∈ unit :: others := by simp [← left, member, supposed]
    have : literal = unit := by grind
    obtain ⟨other, _, _⟩ := later conflict.2
    exact ⟨other, by grind, ‹_›⟩

/-- If the steps are accepted, no consistent choice of true literals satisfies all the clauses. -/
theorem check_sound {steps : List Step} (accepted : check clauses steps = true)
    (consistent : ∀ literal, holds literal → ¬ holds (-literal))
    (given : ∀ clause ∈ clauses, clause.Holds holds) : False := by
  induction steps generalizing clauses with
  | nil =>
    obtain ⟨_, member, _⟩ := given [] (Array.mem_of_back? (by simpa [check] using accepted))
    contradiction
  | cons step steps later =>
    simp only [check, Bool.and_eq_true] at accepted
    obtain ⟨literal, member, isTrue⟩ := propagate_sound consistent given accepted.1.2
    refine later accepted.2 fun clause known => ?_
    rcases Array.mem_push.mp known with earlier | rfl
    · exact given clause earlier
    · exact ⟨literal, by simpa using member, isTrue⟩

end Stationarity.Steps

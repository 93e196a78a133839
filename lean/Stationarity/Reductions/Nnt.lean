import Stationarity.Reductions.Plt

/-! `nnt`: f(u, w) = max over clauses of Σ u_j relu(y_j·w), tested at (u, w) = (-1, 0). -/

namespace Stationarity.Reductions

/-- A neuron for each literal. -/
def nnt (φ : Formula) : Problem :=
  let φ := φ.nonempty
  let Y := φ.vectors.flatten.toArray
  .nnt Y (consecutive 0 φ.vectors) (.replicate Y.size (-1)) (.replicate φ.variables 0)

variable {Y : Array Form} {groups : List (List Nat)} {n : Nat} {u w : Array Rat} {x : Point}

/-- Whatever u is, a group's sum is negative only if one of its neurons is active. -/
theorem plt_negative_of_nnt (h : (Problem.nnt Y groups u w).f x < 0) :
    (Problem.plt n Y groups #[]).f (fun k => x (u.size + k)) < 0 := by
  have some : groups ≠ [] := by intro none; simp [none, Problem.f, maxOf] at h
  simp only [Problem.f] at h ⊢
  rw [maxOf_lt (by simpa), List.forall_mem_map] at h ⊢
  have active (z : Nat → Rat) (group : List Nat) :
      0 ≤ (group.map fun j => relu (z j)).sum ∧ ((group.map fun j => relu (z j)).sum = 0 →
        (group.map fun j => x j * relu (z j)).sum = 0) := by
    induction group with
    | nil => simp
    | cons j rest ih =>
      have : 0 ≤ relu (z j) := by grind [relu]
      simp only [List.map_cons, List.sum_cons]
      by_cases relu (z j) = 0 <;> grind
  intro group member
  have := h group member
  have := active (fun j => (Y.getD j []).eval fun k => x (u.size + k)) group
  grind

/-- Where u is -1, the function is the `plt` function of w. -/
theorem nnt_eq_plt (h : ∀ j < Y.size, x j = -1) :
    (Problem.nnt Y groups u w).f x = (Problem.plt n Y groups #[]).f (fun k => x (u.size + k)) := by
  refine congrArg maxOf (List.map_congr_left fun group _ => ?_)
  have neuron (j d) : x j * relu ((Y.getD j []).eval d) = -relu ((Y.getD j []).eval d) := by
    by_cases inside : j < Y.size
    · grind
    · simp [Array.getD, inside]; grind [relu]
  simp only [neuron]
  clear ‹group ∈ groups›
  induction group with
  | nil => simp
  | cons j rest ih => simp only [List.map_cons, List.sum_cons, ih, Rat.neg_add]

/-- The `nnt` problem has descent exactly when the formula is satisfiable. -/
theorem nnt_correct (φ : Formula) : HasDescent (nnt φ).f (nnt φ).point ↔ φ.Satisfiable := by
  have value := plt_f φ
  simp only [plt] at value
  simp only [nnt]
  generalize φ.nonempty.vectors.flatten.toArray = Y at value ⊢
  have point {groups n} : (Problem.nnt Y groups (.replicate Y.size (-1)) (.replicate n 0)).point
      = fun i => if i < Y.size then -1 else 0 := by
    funext i; simp only [Problem.point, Array.getD_eq_getD_getElem?]; grind
  have beyond (k) : ¬ Y.size + k < Y.size := by omega
  rw [point, ← φ.nonempty_satisfiable]
  refine hasDescent_iff φ.nonempty_clauses ?_ (fun y h => ?_) fun e => ?_
  · rw [nnt_eq_plt (n := φ.nonempty.variables) (by grind), value]
    simpa [beyond] using φ.nonempty.value_zero
  · exact φ.nonempty.satisfiable_of_value (value ▸ plt_negative_of_nnt h)
  · refine ⟨fun i => if i < Y.size then 0 else e (i - Y.size), fun t => ?_⟩
    rw [nnt_eq_plt (n := φ.nonempty.variables) (by grind), value]
    simp [beyond, Rat.zero_add]

/-- info: 'Stationarity.Reductions.nnt_correct' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in #print axioms nnt_correct

end Stationarity.Reductions

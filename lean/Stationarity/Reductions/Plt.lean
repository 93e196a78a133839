import Stationarity.Forms
import Stationarity.Reductions.Formula

/-! `plt`: f(d) = max over clauses of -Σ relu(y·d). The other reductions rest on this one. -/

namespace Stationarity.Reductions

def Literal.sign (l : Literal) : Rat := if l.positive then 1 else -1

/-- The vector y: the variable's unit vector, or its negative. -/
def Literal.vector (l : Literal) : Form := [(l.index, l.sign)]

/-- The places that the entries of each list have once the lists are joined. -/
def consecutive {α} (start : Nat) : List (List α) → List (List Nat)
  | [] => []
  | list :: rest => List.range' start list.length :: consecutive (start + list.length) rest

/-- The literals' vectors, clause by clause. -/
def Formula.vectors (φ : Formula) : List (List Form) := φ.clauses.map (·.map Literal.vector)

/-- A row for each literal and a group for each clause, tested at the origin. -/
def plt (φ : Formula) : Problem :=
  let φ := φ.nonempty
  .plt φ.variables φ.vectors.flatten.toArray (consecutive 0 φ.vectors) #[]

theorem maxOf_le {values : List Rat} (h : values ≠ []) (b) :
    maxOf values ≤ b ↔ ∀ a ∈ values, a ≤ b := by
  fun_induction maxOf values <;> grind

theorem le_maxOf {values : List Rat} {a} (h : a ∈ values) : a ≤ maxOf values :=
  (maxOf_le (List.ne_nil_of_mem h) _).1 Rat.le_refl a h

theorem maxOf_lt {values : List Rat} (h : values ≠ []) (b) :
    maxOf values < b ↔ ∀ a ∈ values, a < b := by
  fun_induction maxOf values <;> grind

theorem maxOf_eq {values : List Rat} {m} (h : values ≠ [])
    (least : ∀ b, m ≤ b ↔ ∀ a ∈ values, a ≤ b) : maxOf values = m :=
  Rat.le_antisymm ((maxOf_le h m).2 ((least m).1 Rat.le_refl)) ((least _).2 fun _ => le_maxOf)

private theorem consecutive_after (before : List Form) (lists : List (List Form)) :
    (consecutive before.length lists).map (·.map ((before ++ lists.flatten).getD · [])) = lists := by
  induction lists generalizing before with
  | nil => rfl
  | cons list rest ih =>
    simp only [consecutive, List.map_cons, List.cons.injEq]
    refine ⟨List.ext_getElem (by simp) fun i _ h => ?_, by simpa using ih (before ++ list)⟩
    simp [List.getElem?_append_right, List.getElem?_append_left, h]

/-- Consecutive groups give back the lists of rows. -/
theorem map_consecutive (lists : List (List Form)) (row : Form → Rat) (group : List Rat → Rat) :
    ((consecutive 0 lists).map fun places =>
      group (places.map fun j => row (lists.flatten.toArray.getD j [])))
    = lists.map fun list => group (list.map row) := by
  conv => rhs; rw [← consecutive_after [] lists]
  simp [Function.comp_def]

/-- Σ relu(y·d) over a clause: positive exactly when the signs of `d` satisfy it. -/
def gain (d : Point) (clause : Clause) : Rat := (clause.map fun l => relu (l.vector.eval d)).sum

@[simp] theorem gain_nil (d) : gain d [] = 0 := rfl

theorem gain_cons (d l clause) :
    gain d (l :: clause) = relu (l.sign * d l.index) + gain d clause := by
  simp [gain, Literal.vector, Rat.add_zero]

/-- The function that all four reductions write down. -/
def Formula.value (φ : Formula) (d : Point) : Rat := maxOf (φ.clauses.map (-gain d ·))

theorem Formula.value_zero (φ : Formula) : φ.value (fun _ => 0) = 0 := by
  have : ∀ clause, gain (fun _ => 0) clause = 0 := fun clause => by
    induction clause <;> grind [gain_cons, gain_nil, relu]
  simp only [value, this]
  generalize φ.clauses = clauses
  induction clauses with
  | nil => rfl
  | cons _ rest ih => cases rest <;> simp_all [maxOf] <;> grind

/-- Where the value is negative, the signs satisfy the formula. -/
theorem Formula.satisfiable_of_value (φ : Formula) {d} (h : φ.value d < 0) : φ.Satisfiable := by
  refine ⟨fun i => 0 < d i, fun clause member => ?_⟩
  have : -gain d clause ≤ φ.value d := le_maxOf (List.mem_map_of_mem (f := (-gain d ·)) member)
  have positive : 0 < gain d clause := by grind
  clear member this
  induction clause with
  | nil => simp at positive
  | cons l rest ih =>
    simp only [gain_cons, relu, Literal.sign, List.mem_cons, exists_eq_or_imp] at positive ⊢
    by_cases more : 0 < gain d rest
    · exact .inr (ih more)
    · left; cases hl : l.positive <;> simp [hl] at positive ⊢ <;> grind

/-- The direction of an assignment. -/
def signs (truth : Nat → Bool) : Point := fun i => if truth i then 1 else -1

/-- Along the signs of a satisfying assignment, the value falls at a rate of at least 1. -/
theorem Formula.value_signs (φ : Formula) (some : φ.clauses ≠ []) {truth t}
    (h : Satisfies truth φ.clauses) : φ.value (fun i => t * signs truth i) ≤ -t := by
  refine (maxOf_le (by simpa) _).2 (List.forall_mem_map.2 fun clause member => ?_)
  obtain ⟨l, hl, holds⟩ := h clause member
  have bound (d) : 0 ≤ gain d clause ∧ ∀ l ∈ clause, l.sign * d l.index ≤ gain d clause := by
    clear member hl
    induction clause <;> grind [gain_cons, gain_nil, relu]
  have := (bound fun i => t * signs truth i).2 l hl
  have : l.sign * (t * signs truth l.index) = t := by
    simp only [signs, Literal.sign, holds]; split <;> grind
  grind

/-- What each reduction has to show: `f` is 0 at `x`, it is negative only if the formula is
satisfiable, and a satisfying assignment gives a ray on which it is the formula's value. -/
theorem hasDescent_iff {f : Point → Rat} {x : Point} {φ : Formula} (some : φ.clauses ≠ [])
    (zero : f x = 0) (sound : ∀ y, f y < 0 → φ.Satisfiable)
    (rays : ∀ e : Point, ∃ d : Point, ∀ t, f (fun i => x i + t * d i) = φ.value (t * e ·)) :
    HasDescent f x ↔ φ.Satisfiable := by
  constructor
  · intro ⟨d, rate, fast, reach, far, falls⟩
    have := falls reach far Rat.le_refl
    have := Rat.mul_pos fast far
    exact sound (fun i => x i + reach * d i) (by grind)
  · intro ⟨truth, h⟩
    obtain ⟨d, ray⟩ := rays (signs truth)
    refine ⟨d, 1, by decide, 1, by decide, fun t _ _ => ?_⟩
    have := φ.value_signs (t := t) some h
    rw [ray, zero]; grind

/-- A problem whose function is the formula's value, tested at the origin. -/
theorem hasDescent_of_value {problem : Problem} {φ : Formula} (f : problem.f = φ.nonempty.value)
    (point : problem.point = fun _ => 0) : HasDescent problem.f problem.point ↔ φ.Satisfiable := by
  rw [f, point, ← φ.nonempty_satisfiable]
  exact hasDescent_iff φ.nonempty_clauses (Formula.value_zero _)
    (fun _ => Formula.satisfiable_of_value _) fun e => ⟨e, by simp [Rat.zero_add]⟩

theorem plt_f (φ : Formula) : (plt φ).f = φ.nonempty.value := by
  funext x
  simp only [plt, Problem.f]
  rw [map_consecutive _ (fun y => relu (y.eval x)) (-·.sum)]
  simp [Formula.vectors, Formula.value, gain, Function.comp_def]

/-- The `plt` problem has descent exactly when the formula is satisfiable. -/
theorem plt_correct (φ : Formula) : HasDescent (plt φ).f (plt φ).point ↔ φ.Satisfiable :=
  hasDescent_of_value (plt_f φ) (by funext i; simp [plt, Problem.point])

/-- info: 'Stationarity.Reductions.plt_correct' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in #print axioms plt_correct

end Stationarity.Reductions

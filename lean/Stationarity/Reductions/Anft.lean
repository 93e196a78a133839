import Stationarity.Reductions.Plt

/-! `anft`: the `plt` function in abs-normal form, with its maxima in a balanced tree. -/

namespace Stationarity.Reductions

/-- A linear form in the variables plus one in the absolute values of the switches. -/
structure Term where
  variables : Form
  switches : Form

def Term.add (p q : Term) : Term := ⟨p.variables ++ q.variables, p.switches ++ q.switches⟩

def Term.scale (c : Rat) (p : Term) : Term := ⟨p.variables.scale c, p.switches.scale c⟩

/-- The absolute value of switch `i`. -/
def Term.switch (i : Nat) : Term := ⟨[], [(i, 1)]⟩

/-- The switch y·d. -/
def Literal.term (l : Literal) : Term := ⟨l.vector, []⟩

/-- -½ Σ (z + abs z) over the literals' switches, of which the first has the number `next`. -/
def clauseTerm (next : Nat) : Clause → Term
  | [] => ⟨[], []⟩
  | l :: rest => ((l.term.add (.switch next)).scale (-1 / 2)).add (clauseTerm (next + 1) rest)

/-- The term of each clause. -/
def clauseTerms (next : Nat) : List Clause → List Term
  | [] => []
  | clause :: rest => clauseTerm next clause :: clauseTerms (next + clause.length) rest

/-- The switches of one level of the tree: p - q for each pair of neighbours. -/
def differences : List Term → List Term
  | p :: q :: rest => p.add (q.scale (-1)) :: differences rest
  | _ => []

/-- max(p, q) = (p + q + abs(p - q)) / 2 for each pair. A term that is left over moves up. -/
def maxima (next : Nat) : List Term → List Term
  | p :: q :: rest => ((p.add q).add (.switch next)).scale (1 / 2) :: maxima (next + 1) rest
  | odd => odd

theorem length_maxima (next terms) : (maxima next terms).length ≤ terms.length := by
  fun_induction maxima next terms <;> grind

/-- The switches of all levels, numbered from `next`, and the largest of the terms. -/
def tree (next : Nat) : List Term → List Term × Term
  | [] => ([], ⟨[], []⟩)
  | [top] => ([], top)
  | p :: q :: rest =>
    let level := differences (p :: q :: rest)
    let above := tree (next + level.length) (maxima next (p :: q :: rest))
    (level ++ above.1, above.2)
termination_by terms => terms.length
decreasing_by have := length_maxima (next + 1) rest; simp only [maxima, List.length_cons]; omega

/-- The problem with these switches and this output, tested at the origin. -/
def absLinear (n : Nat) (rows : List Term) (output : Term) : Problem :=
  .absLinear n output.variables output.switches
    (rows.map (·.variables)).toArray (rows.map (·.switches)).toArray #[] #[]

/-- A switch for each literal and then one for each maximum, tested at the origin. -/
def anft (φ : Formula) : Problem :=
  let φ := φ.nonempty
  let literals := φ.clauses.flatten.map Literal.term
  let above := tree literals.length (clauseTerms 0 φ.clauses)
  absLinear φ.variables (literals ++ above.1) above.2

variable {x s : Point}

/-- The term's value, where `s` has the absolute values of the switches. -/
def Term.eval (p : Term) (x s : Point) : Rat := p.variables.eval x + p.switches.eval s

theorem Term.eval_add (p q : Term) : (p.add q).eval x s = p.eval x s + q.eval x s := by
  simp only [eval, add, Form.eval_append]; grind

theorem Term.eval_scale (c) (p : Term) : (p.scale c).eval x s = c * p.eval x s := by
  simp only [eval, scale, Form.eval_scale]; grind

theorem Term.eval_switch (i) : (switch i).eval x s = s i := by
  simp only [eval, switch, Form.eval_cons, Form.eval_nil]; grind

theorem Literal.eval_term (l : Literal) : l.term.eval x s = l.sign * x l.index := by
  simp only [Term.eval, term, vector, Form.eval_cons, Form.eval_nil]; grind

/-- The term uses only the first `k` switches. -/
def Term.Before (p : Term) (k : Nat) : Prop := ∀ e ∈ p.switches, e.1 < k

theorem Term.Before.mono {p : Term} {j k} (h : p.Before j) (le : j ≤ k) : p.Before k :=
  fun e member => Nat.lt_of_lt_of_le (h e member) le

@[simp] theorem Term.before_add {p q : Term} {k} : (p.add q).Before k ↔ p.Before k ∧ q.Before k :=
  List.forall_mem_append

@[simp] theorem Term.before_scale {p : Term} {c k} : (p.scale c).Before k ↔ p.Before k := by
  simp only [Before, scale, Form.scale]; split <;> simp only [List.forall_mem_map]

@[simp] theorem Term.before_switch {i k} : (switch i).Before k ↔ i < k := by simp [Before, switch]

@[simp] theorem Literal.before_term {l : Literal} {k} : l.term.Before k := by
  simp [Term.Before, term]

/-- `s` has the absolute value of each row, numbered from `next`, that uses only earlier ones. -/
def Solves (x s : Point) (next : Nat) (rows : List Term) : Prop :=
  ∀ p ∈ rows.zipIdx next, p.1.Before p.2 → s p.2 = (p.1.eval x s).abs

theorem solves_cons {next p rows} : Solves x s next (p :: rows) ↔
    (p.Before next → s next = (p.eval x s).abs) ∧ Solves x s (next + 1) rows :=
  List.forall_mem_cons

theorem solves_append {next first second} : Solves x s next (first ++ second) ↔
    Solves x s next first ∧ Solves x s (next + first.length) second := by
  simp only [Solves, List.zipIdx_append, List.forall_mem_append]

theorem absSwitches_stable (Z L c) {i j k} (hi : i < j) (hj : j ≤ k) :
    absSwitches Z L c x k i = absSwitches Z L c x j i := by
  induction hj with
  | refl => rfl
  | step le ih => rw [absSwitches, Point.set, if_neg (by grind), ih]

theorem absLinear_f (n rows output x) :
    ∃ s, Solves x s 0 rows ∧ (absLinear n rows output).f x = output.eval x s := by
  refine ⟨_, fun (p, i) member before => ?_, rfl⟩
  have row : rows[i]? = some p := List.mem_zipIdx_iff_getElem?.1 member
  have inside : i + 1 ≤ (rows.map (·.variables)).toArray.size := by grind
  have earlier (Z L) {k} (le : i ≤ k) :
      p.switches.eval (absSwitches Z L #[] x k) = p.switches.eval (absSwitches Z L #[] x i) :=
    congrArg List.sum <| List.map_congr_left fun e member =>
      congrArg (e.2 * ·) (absSwitches_stable _ _ _ (before e member) le)
  dsimp only
  rw [absSwitches_stable _ _ _ (Nat.lt_succ_self i) inside, Term.eval,
    earlier _ _ (Nat.le_of_succ_le inside)]
  simp [absSwitches, Point.set, row, Rat.zero_add]

theorem clauseTerm_spec {next} {clause : Clause} (h : Solves x s next (clause.map Literal.term)) :
    (clauseTerm next clause).Before (next + clause.length) ∧
    (clauseTerm next clause).eval x s = -gain x clause := by
  induction clause generalizing next with
  | nil => simp [clauseTerm, Term.Before, Term.eval, Rat.add_zero]
  | cons l rest ih =>
    obtain ⟨first, others⟩ := solves_cons.1 h
    obtain ⟨before, value⟩ := ih others
    refine ⟨by simpa [clauseTerm] using before.mono (by omega), ?_⟩
    simp only [clauseTerm, Term.eval_add, Term.eval_scale, Term.eval_switch, value, gain_cons,
      first l.before_term, l.eval_term]
    grind [relu, Rat.abs]

theorem clauseTerms_spec {next} {clauses : List Clause}
    (h : Solves x s next (clauses.flatten.map Literal.term)) :
    (∀ p ∈ clauseTerms next clauses, p.Before (next + clauses.flatten.length)) ∧
    (clauseTerms next clauses).map (·.eval x s) = clauses.map (-gain x ·) := by
  induction clauses generalizing next with
  | nil => simp [clauseTerms]
  | cons clause rest ih =>
    rw [List.flatten_cons, List.map_append, solves_append, List.length_map] at h
    have first := clauseTerm_spec h.1
    have others := ih h.2
    rw [List.flatten_cons, List.length_append, ← Nat.add_assoc]
    exact ⟨List.forall_mem_cons.2 ⟨first.1.mono (by omega), others.1⟩,
      by simp [clauseTerms, first.2, others.2]⟩

/-- A level keeps the upper bounds of its terms. -/
theorem maxima_spec {next terms} (before : ∀ p ∈ terms, p.Before next)
    (h : Solves x s next (differences terms)) :
    (∀ p ∈ maxima next terms, p.Before (next + (differences terms).length)) ∧
    ∀ b, (∀ p ∈ maxima next terms, p.eval x s ≤ b) ↔ ∀ p ∈ terms, p.eval x s ≤ b := by
  fun_induction maxima next terms with
  | case1 next p q rest ih =>
    simp only [List.forall_mem_cons, differences, solves_cons, List.length_cons] at before h ⊢
    obtain ⟨hp, hq, before⟩ := before
    obtain ⟨above, bounds⟩ := ih (fun r member => (before r member).mono (by omega)) h.2
    refine ⟨⟨?_, fun r member => (above r member).mono (by omega)⟩, fun b => ?_⟩
    · simpa using ⟨hp.mono (by omega), hq.mono (by omega)⟩
    · simp only [bounds, ← and_assoc, Term.eval_scale, Term.eval_add, Term.eval_switch,
        h.1 (by simp [hp, hq])]
      exact and_congr_left' (by grind [Rat.abs])
  | case2 => exact ⟨fun p member => (before p member).mono (by omega), fun _ => .rfl⟩

/-- The top of the tree is the largest of its terms. -/
theorem tree_spec {next terms} (before : ∀ p ∈ terms, p.Before next)
    (h : Solves x s next (tree next terms).1) :
    (tree next terms).2.eval x s = maxOf (terms.map (·.eval x s)) := by
  fun_induction tree next terms with
  | case1 => simp [Term.eval, maxOf, Rat.add_zero]
  | case2 => rfl
  | case3 next p q rest level above ih =>
    obtain ⟨first, others⟩ := solves_append.1 h
    obtain ⟨before, bounds⟩ := maxima_spec before first
    refine (ih before others).trans (maxOf_eq (by simp [maxima]) fun b => ?_)
    rw [maxOf_le (by simp), List.forall_mem_map, List.forall_mem_map, bounds]

theorem anft_f (φ : Formula) : (anft φ).f = φ.nonempty.value := by
  funext x
  obtain ⟨s, solves, f⟩ : ∃ s, _ ∧ (anft φ).f x = _ := absLinear_f _ _ _ x
  obtain ⟨literals, levels⟩ := solves_append.1 solves
  obtain ⟨before, values⟩ := clauseTerms_spec literals
  rw [Nat.zero_add] at before levels
  rw [f, tree_spec (by rwa [List.length_map]) levels, values, Formula.value]

/-- The `anft` problem has descent exactly when the formula is satisfiable. -/
theorem anft_correct (φ : Formula) : HasDescent (anft φ).f (anft φ).point ↔ φ.Satisfiable :=
  hasDescent_of_value (anft_f φ) (by funext i; simp [anft, absLinear, Problem.point])

/-- info: 'Stationarity.Reductions.anft_correct' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in #print axioms anft_correct

end Stationarity.Reductions

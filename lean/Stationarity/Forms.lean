import Stationarity.Definitions

/-! Sparse arithmetic on forms. The sum of two forms is `++`, and `normalise` collects terms. -/

/-- `grind` makes auxiliary lemmas about `maxOf` where it first needs them. With this here, the
checker and the reductions share one copy, and so can be imported together. -/
theorem Stationarity.maxOf_spec {values : List Rat} (some : values ≠ []) :
    (∀ a ∈ values, a ≤ maxOf values) ∧ maxOf values ∈ values := by
  fun_induction maxOf values <;> grind

namespace Stationarity.Form

@[simp] theorem eval_nil (x : Point) : eval [] x = 0 := rfl

@[simp] theorem eval_cons (term : Nat × Rat) (form : Form) (x : Point) :
    eval (term :: form) x = term.2 * x term.1 + eval form x := rfl

@[simp] theorem eval_append (p q : Form) (x : Point) : eval (p ++ q) x = eval p x + eval q x := by
  induction p <;> simp [*, Rat.zero_add, Rat.add_assoc]

theorem eval_perm {p q : Form} (same : p.Perm q) (x : Point) : eval p x = eval q x := by
  induction same <;> grind [eval_cons]

/-- The form times a number. -/
def scale (factor : Rat) (form : Form) : Form :=
  if factor = 1 then form else form.map fun (i, c) => (i, factor * c)

@[simp] theorem eval_scale (factor : Rat) (form : Form) (x : Point) :
    eval (scale factor form) x = factor * eval form x := by
  unfold scale
  split
  · simp [*]
  · induction form <;> grind [eval_cons, eval_nil]

/-- The negated form. -/
def neg (form : Form) : Form := form.map fun (i, c) => (i, -c)

@[simp] theorem eval_neg (form : Form) (x : Point) : eval (neg form) x = -eval form x := by
  induction form <;> grind [neg, eval_cons, eval_nil]

/-- The difference of two forms. -/
def sub (p q : Form) : Form := p ++ neg q

@[simp] theorem eval_sub (p q : Form) (x : Point) : eval (sub p q) x = eval p x - eval q x := by
  simp [sub, Rat.sub_eq_add_neg]

@[simp] theorem eval_flatMap {α : Type} (items : List α) (form : α → Form) (x : Point) :
    eval (items.flatMap form) x = (items.map fun item => eval (form item) x).sum := by
  induction items <;> simp [*]

/-- The form with each symbol replaced by its meaning. -/
def substitute (meaning : Nat → Form) (form : Form) : Form :=
  form.flatMap fun (i, c) => scale c (meaning i)

@[simp] theorem eval_substitute (meaning : Nat → Form) (form : Form) (x : Point) :
    eval (substitute meaning form) x = eval form fun i => eval (meaning i) x := by
  simp only [substitute, eval_flatMap, eval_scale]
  rfl

/-- Moves the terms onto `done`, adding up neighbours with one index and dropping zeros. -/
def collect (done : Form) : Form → Form
  | [] => done
  | (i, c) :: (j, d) :: rest =>
    if i = j then collect done ((i, c + d) :: rest)
    else collect (if c = 0 then done else (i, c) :: done) ((j, d) :: rest)
  | [(i, c)] => if c = 0 then done else (i, c) :: done
termination_by terms => terms.length

theorem eval_collect (done terms : Form) (x : Point) :
    eval (collect done terms) x = eval done x + eval terms x := by
  fun_induction collect done terms <;> grind [eval_cons, eval_nil]

/-- The same form with rising indices, each once, and no zero coefficient. -/
def normalise (form : Form) : Form := collect [] (form.mergeSort fun p q => q.1 ≤ p.1)

@[simp] theorem eval_normalise (form : Form) (x : Point) :
    eval (normalise form) x = eval form x := by
  simp [normalise, eval_collect, eval_perm (List.mergeSort_perm form _), Rat.zero_add]

/-- Whether all terms cancel. -/
def isZero (form : Form) : Bool := (normalise form).isEmpty

theorem eval_of_isZero {form : Form} (zero : isZero form = true) (x : Point) : eval form x = 0 := by
  rw [← eval_normalise, List.isEmpty_iff.mp zero, eval_nil]

/-- Whether two forms have the same coefficients. -/
def same (p q : Form) : Bool := isZero (sub p q)

theorem eval_of_same {p q : Form} (equal : same p q = true) (x : Point) : eval p x = eval q x := by
  have := eval_of_isZero equal x
  grind [eval_sub]

end Stationarity.Form

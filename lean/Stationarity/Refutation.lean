import Std.Data.HashMap
import Stationarity.Checked
import Stationarity.Forms
import Stationarity.Model
import Stationarity.Proof
import Stationarity.Steps

/-! Refutations. Suppose that the goal is negative at some values of the symbols. There each Boolean
is true or false, and each lemma's clause is true. The steps show that this cannot be. -/

namespace Stationarity

open Checked Std

/-- "form < 0" if strict, and "form ≤ 0" if not. -/
structure Inequality where
  form : Form
  isStrict : Bool

def Inequality.Holds (row : Inequality) (v : Point) : Prop :=
  row.form.eval v ≤ 0 ∧ (row.isStrict → row.form.eval v < 0)

/-- What the rows of one refutation refer to. -/
structure Context where
  model : Model
  goal : Form
  booleans : Array Boolean
  /-- Where a node stands in `booleans`. It only speeds up the search, and is not trusted. -/
  positions : HashMap Nat Nat

namespace Context

/-- The truth of the Boolean with this number, counted from 1. -/
def truth (c : Context) (v : Point) : Nat → Bool
  | 0 => false
  | i + 1 =>
    match c.booleans[i]? with
    | some (.atom form) => form.eval v < 0
    | some (.node s) =>
      match c.model.arms s with
      | [first, second] => second.eval v ≤ first.eval v
      | _ => false
    | none => false

def IsTrue (c : Context) (v : Point) (literal : Int) : Prop :=
  literal ≠ 0 ∧ c.truth v literal.natAbs = decide (0 < literal)

/-- The values `v` fit the model and make the goal negative. -/
structure Counterexample (c : Context) (v : Point) : Prop where
  holds : c.model.Holds v
  negative : c.goal.eval v < 0

def arm (c : Context) (node index : Nat) : Checked Form :=
  match (c.model.arms node)[index]? with
  | some form => pure form
  | none => .error s!"node {node} has no arm {index}"

/-- The literal that says "arm 0 ≥ arm 1" of a node, and these two arms. -/
def choice (c : Context) (node : Nat) : Checked (Int × Form × Form) := do
  let some i := c.positions[node]? | .error s!"node {node} has no Boolean"
  let some (.node s) := c.booleans[i]? | .error s!"node {node} has no Boolean"
  let [first, second] := c.model.arms node | .error s!"node {node} does not have two arms"
  require (s = node) s!"node {node} has no Boolean"
  pure ((i + 1 : Nat), first, second)

def atom (c : Context) (literal : Int) : Checked Form :=
  match literal.natAbs with
  | 0 => .error "there is no atom 0"
  | i + 1 =>
    match c.booleans[i]? with
    | some (.atom form) => pure form
    | _ => .error s!"Boolean {i + 1} is no atom"

/-- The inequality of a row, if it may be used. `known` tells the literals that count as true, and
`largest` is the node and the arm that this case of a split takes for its value. -/
def inequality (c : Context) (known : Int → Bool) (largest : Option (Nat × Nat)) :
    Row → Checked Inequality
  | .goal => pure ⟨c.goal, true⟩
  | .floor node index => do pure ⟨(node, -1) :: (← c.arm node index), false⟩
  | .ceiling node index => do
    let form ← c.arm node index
    require (largest = some (node, index) ∨ (c.choice node).toOption.any fun (literal, _) =>
      known (if index = 0 then literal else -literal)) s!"ceiling {node} {index} lacks its literal"
    pure ⟨(node, 1) :: form.neg, false⟩
  | .sign node => do
    let (literal, first, second) ← c.choice node
    require (known (-literal)) s!"sign {node} lacks its literal"
    pure ⟨first.sub second, true⟩
  | .atom literal => do
    let form ← c.atom literal
    require (known literal) s!"atom {literal} lacks its literal"
    pure (if 0 < literal then ⟨form, true⟩ else ⟨form.neg, false⟩)

/-- Positive multiples of the rows must sum to 0 < 0. -/
def checkCase (c : Context) (known : Int → Bool) (largest : Option (Nat × Nat))
    (rows : List (Row × Rat)) : Checked Unit := do
  let sum ← rows.foldlM (init := (⟨[], false⟩ : Inequality)) fun sum (row, weight) => do
    require (0 < weight) "a multiplier is not positive"
    let next ← c.inequality known largest row
    pure ⟨Form.scale weight next.form ++ sum.form, next.isStrict || sum.isStrict⟩
  require sum.isStrict "no row is strict"
  require sum.form.isZero "the rows do not sum to 0"

/-- Each case must contradict the facts and the negation of the clause. -/
def checkLemma (c : Context) (facts : HashSet Int) (lemma : Lemma) : Checked Unit := do
  let clause := HashSet.ofList lemma.clause
  let known (literal : Int) := facts.contains literal || clause.contains (-literal)
  let count := match lemma.split with | none => 1 | some node => (c.model.arms node).length
  require (count ≠ 0) "it splits on no node"
  require (lemma.cases.length = count) s!"it needs {count} cases"
  each lemma.cases fun rows i => c.checkCase known (lemma.split.map (·, i)) rows

/-- Check the lemmas in order. One with a single literal makes that a fact. -/
def checkLemmas (c : Context) (lemmas : List Lemma) : Checked (HashSet Int) :=
  lemmas.zipIdx.foldlM (init := ∅) fun facts (lemma, i) => do
    within s!"lemma {i + 1}" (c.checkLemma facts lemma)
    pure (match lemma.clause with | [literal] => facts.insert literal | _ => facts)

variable {c : Context} {v : Point} {known : Int → Bool} {largest : Option (Nat × Nat)}

theorem arm_ok {node index : Nat} {form : Form} (passed : c.arm node index = .ok form) :
    (c.model.arms node)[index]? = some form := by
  unfold arm at passed
  split at passed <;> simp_all [pure_ok]

theorem choice_ok {node : Nat} {literal : Int} {first second : Form}
    (passed : c.choice node = .ok (literal, first, second)) :
    0 < literal ∧ c.model.arms node = [first, second] ∧
      c.truth v literal.natAbs = decide (second.eval v ≤ first.eval v) := by
  unfold choice at passed
  repeat' split at passed
  all_goals try contradiction
  simp only [bind_ok, require_ok, pure_ok, Prod.mk.injEq] at passed
  obtain ⟨_, rfl, rfl, rfl, rfl⟩ := passed
  refine ⟨by omega, ‹_›, ?_⟩
  rw [Int.natAbs_natCast]
  simp only [truth, *]

theorem atom_ok {literal : Int} {form : Form} (passed : c.atom literal = .ok form) :
    literal ≠ 0 ∧ c.truth v literal.natAbs = decide (form.eval v < 0) := by
  unfold atom at passed
  repeat' split at passed
  all_goals try contradiction
  cases passed
  exact ⟨by omega, by simp only [truth, *]⟩

/-- The arm that a node's Boolean picks is the node's value. -/
theorem picked_arm (holds : c.model.Holds v) {node index : Nat} {literal : Int}
    {form first second : Form} (found : (c.model.arms node)[index]? = some form)
    (chosen : c.choice node = .ok (literal, first, second))
    (picked : c.IsTrue v (if index = 0 then literal else -literal)) : form.eval v = v node := by
  have ⟨positive, arms, meaning⟩ := choice_ok (v := v) chosen
  have value := holds node (by simp [arms])
  simp only [arms, List.mem_cons, List.not_mem_nil, or_false, forall_eq_or_imp, forall_eq,
    exists_eq_or_imp, exists_eq_left] at value found
  match index with
  | 0 => simp [IsTrue, meaning, positive] at picked found; grind
  | 1 => simp [IsTrue, meaning] at picked found; grind
  | _ + 2 => simp at found

/-- What a case of a lemma supposes is true at `v`. -/
structure Supposes (c : Context) (v : Point) (known : Int → Bool) (largest : Option (Nat × Nat)) :
    Prop extends c.Counterexample v where
  literals : ∀ literal, literal ≠ 0 → known literal → c.IsTrue v literal
  split : ∀ node index form, largest = some (node, index) →
    (c.model.arms node)[index]? = some form → form.eval v = v node

theorem inequality_sound (given : c.Supposes v known largest) {row : Row} {result : Inequality}
    (passed : c.inequality known largest row = .ok result) : result.Holds v := by
  cases row <;> simp only [inequality, bind_ok, require_ok, pure_ok] at passed
  case goal => exact passed ▸ ⟨Rat.le_of_lt given.negative, fun _ => given.negative⟩
  case floor node index =>
    obtain ⟨form, found, rfl⟩ := passed
    have member := List.mem_of_getElem? (arm_ok found)
    have := (given.holds node (List.ne_nil_of_mem member)).1 form member
    simp only [Inequality.Holds, Form.eval_cons]
    grind
  case ceiling node index =>
    obtain ⟨form, found, _, allowed, rfl⟩ := passed
    have : form.eval v = v node := by
      rcases allowed with supposed | picked
      · exact given.split _ _ _ supposed (arm_ok found)
      · match chosen : c.choice node with
        | .error _ => simp [chosen, Except.toOption] at picked
        | .ok (literal, _, _) =>
          have positive := (choice_ok (v := v) chosen).1
          rw [chosen] at picked
          exact picked_arm given.holds (arm_ok found) chosen (given.literals _ (by omega) picked)
    simp only [Inequality.Holds, Form.eval_cons, Form.eval_neg]
    grind
  case sign node =>
    obtain ⟨⟨literal, first, second⟩, chosen, _, allowed, rfl⟩ := passed
    have ⟨positive, _, meaning⟩ := choice_ok (v := v) chosen
    have := (given.literals (-literal) (by omega) allowed).2
    simp only [Int.natAbs_neg, meaning, decide_eq_decide] at this
    simp only [Inequality.Holds, Form.eval_sub]
    grind
  case atom literal =>
    obtain ⟨form, found, _, allowed, rfl⟩ := passed
    have ⟨nonzero, meaning⟩ := atom_ok (v := v) found
    have := (given.literals literal nonzero allowed).2
    simp only [meaning, decide_eq_decide] at this
    split <;> simp only [Inequality.Holds, Form.eval_neg] <;> grind

theorem checkCase_sound (given : c.Supposes v known largest) {rows : List (Row × Rat)}
    (passed : c.checkCase known largest rows = .ok ()) : False := by
  simp only [checkCase, bind_ok, require_ok] at passed
  obtain ⟨sum, summed, _, strict, zero⟩ := passed
  suffices holds : sum.Holds v by
    have := holds.2 strict
    simp [Form.eval_of_isZero zero v, Rat.lt_irrefl] at this
  refine (foldlM_ok (Inequality.Holds · v) summed (by simp [Inequality.Holds, Form.eval]) ?_).1
  intro (row, weight) sum _ before added
  simp only [bind_ok, require_ok, pure_ok] at added
  obtain ⟨_, positive, next, cited, rfl⟩ := added
  have holds := inequality_sound given cited
  have weak := Rat.mul_le_mul_of_nonneg_left holds.1 (Rat.le_of_lt positive)
  have strong := fun h => Rat.mul_lt_mul_of_pos_left (holds.2 h) positive
  simp only [Inequality.Holds, Form.eval_append, Form.eval_scale] at before ⊢
  grind

theorem IsTrue.not_neg {literal : Int} (isTrue : c.IsTrue v literal) : ¬ c.IsTrue v (-literal) := by
  simp only [IsTrue, Int.natAbs_neg] at isTrue ⊢
  grind

theorem IsTrue.of_not_neg {literal : Int} (nonzero : literal ≠ 0)
    (denied : ¬ c.IsTrue v (-literal)) : c.IsTrue v literal := by
  simp only [IsTrue, Int.natAbs_neg] at denied ⊢
  grind

theorem checkLemma_sound (given : c.Counterexample v) {facts : HashSet Int} {lemma : Lemma}
    (trueFacts : ∀ literal ∈ facts, c.IsTrue v literal)
    (passed : c.checkLemma facts lemma = .ok ()) :
    Clause.Holds (c.IsTrue v) lemma.clause := by
  refine Classical.byContradiction fun allFalse => ?_
  simp only [checkLemma, bind_ok, require_ok] at passed
  obtain ⟨_, nonempty, _, count, cases⟩ := passed
  -- The case that occurs at `v`.
  have ⟨i, inRange, largest⟩ : ∃ i < lemma.cases.length, ∀ node index form,
      lemma.split.map (·, i) = some (node, index) →
      (c.model.arms node)[index]? = some form → form.eval v = v node := by
    cases split : lemma.split <;> simp only [split] at nonempty count
    case none => exact ⟨0, by omega, by simp⟩
    case some node =>
      have ⟨arm, member, value⟩ := (given.holds node (by simpa using nonempty)).2
      have ⟨i, inRange, found⟩ := List.getElem_of_mem member
      refine ⟨i, by omega, ?_⟩
      rintro _ _ form ⟨⟩
      grind
  refine checkCase_sound ⟨given, fun literal nonzero known => ?_, largest⟩
    (each_ok cases (List.getElem?_eq_getElem inRange))
  simp only [Bool.or_eq_true, HashSet.contains_ofList, List.contains_iff_mem] at known
  rcases known with fact | member
  · exact trueFacts literal fact
  · exact .of_not_neg nonzero fun h => allFalse ⟨_, member, h⟩

/-- Every accepted lemma's clause is true at a counterexample. -/
theorem checkLemmas_sound (given : c.Counterexample v) {lemmas : List Lemma} {facts : HashSet Int}
    (passed : c.checkLemmas lemmas = .ok facts) :
    ∀ lemma ∈ lemmas, Clause.Holds (c.IsTrue v) lemma.clause := by
  intro lemma member
  have ⟨i, found⟩ := List.getElem?_of_mem member
  have rounds := foldlM_ok (fun facts => ∀ literal ∈ facts, c.IsTrue v literal) passed (by simp) <| by
    intro (lemma, _) facts _ trueFacts round
    simp only [bind_ok, within_ok, pure_ok] at round
    obtain ⟨_, checked, rfl⟩ := round
    have := checkLemma_sound given trueFacts checked
    split
    next unit single =>
      have : c.IsTrue v unit := by simpa [single, Clause.Holds] using this
      simpa [or_imp, forall_and] using ⟨this, trueFacts⟩
    next => exact trueFacts
  have ⟨_, _, trueFacts, round⟩ := rounds.2 (lemma, i) (List.mk_mem_zipIdx_iff_getElem?.mpr found)
  have ⟨_, checked, _⟩ := bind_ok.mp round
  exact checkLemma_sound given trueFacts (within_ok.mp checked)

end Context

/-- Where each node stands among the Booleans; the last place, if it stands twice. -/
def Refutation.positions (part : Refutation) (model : Model) : Checked (HashMap Nat Nat) :=
  part.booleans.zipIdx.foldlM (init := ∅) fun
    | positions, (.atom _, _) => pure positions
    | positions, (.node s, i) => do
      require ((model.arms s).length = 2) s!"Boolean {i + 1} needs a node with two arms"
      pure (positions.insert s i)

def Refutation.check (part : Refutation) (model : Model) : Checked Unit := do
  let positions ← part.positions model
  let _ ← Context.checkLemmas ⟨model, part.goal, part.booleans, positions⟩ part.lemmas
  require (Steps.check (part.lemmas.map (·.clause)).toArray (part.steps.map fun s => ⟨s.1, s.2⟩))
    "the steps do not derive the empty clause"

/-- The goal of an accepted refutation is nowhere negative. -/
theorem Refutation.check_sound {part : Refutation} {model : Model} {v : Point}
    (passed : part.check model = .ok ()) (holds : model.Holds v) : 0 ≤ part.goal.eval v := by
  refine Rat.not_lt.mp fun negative => ?_
  simp only [check, bind_ok, require_ok] at passed
  obtain ⟨positions, _, _, lemmas, steps⟩ := passed
  have clauses := Context.checkLemmas_sound (v := v) ⟨holds, negative⟩ lemmas
  exact Steps.check_sound steps (consistent := fun _ isTrue => Context.IsTrue.not_neg isTrue)
    (holds := Context.IsTrue ⟨model, part.goal, part.booleans, positions⟩ v)
    fun _ member => List.forall_mem_map.mpr clauses _ (List.mem_toArray.mp member)

end Stationarity

import Stationarity.Refutation

/-! Merges, and the check of a whole proof. If z = c·w then abs(z) = abs(c)·abs(w), so replacing the
one by the other changes the value of no form. -/

namespace Stationarity

open Checked Std

/-- For each merged node, the symbol and the coefficient that replace it. -/
abbrev Replacements := HashMap Nat (Nat × Rat)

namespace Replacements

def substitute (replaced : Replacements) (form : Form) : Form :=
  Form.normalise <| form.map fun term =>
    match replaced[term.1]? with
    | some (into, size) => (into, term.2 * size)
    | none => term

/-- Each replacement has the value of the node that it replaces. -/
def Hold (replaced : Replacements) (v : Point) : Prop :=
  ∀ node into size, replaced[node]? = some (into, size) → v node = size * v into

theorem eval_substitute {replaced : Replacements} {v : Point} (hold : replaced.Hold v)
    (form : Form) : (replaced.substitute form).eval v = form.eval v := by
  rw [substitute, Form.eval_normalise]
  induction form with
  | nil => rfl
  | cons term rest ih =>
    obtain ⟨node, coefficient⟩ := term
    rw [List.map_cons]
    split <;> rw [Form.eval_cons, Form.eval_cons, ih]
    rw [hold node _ _ ‹_›, Rat.mul_assoc]

end Replacements

/-- The argument z of a node abs(z). -/
def Model.switch (model : Model) (node : Nat) : Checked Form := do
  let [z, opposite] := model.arms node | .error s!"{node} is no absolute value"
  require (model.isAbs.getD node false ∧ Form.isZero (z ++ opposite)) s!"{node} is no absolute value"
  pure z

theorem Model.switch_sound {model : Model} {v : Point} (holds : model.Holds v) {node : Nat}
    {z : Form} (passed : model.switch node = .ok z) : v node = (z.eval v).abs := by
  unfold switch at passed
  split at passed <;> try contradiction
  rename_i arms
  simp only [bind_ok, require_ok, pure_ok] at passed
  obtain ⟨_, ⟨_, opposite⟩, rfl⟩ := passed
  have opposite := Form.eval_of_isZero opposite v
  have value := holds node (by simp [arms])
  simp only [arms, List.mem_cons, List.not_mem_nil, or_false, forall_eq_or_imp, forall_eq,
    exists_eq_or_imp, exists_eq_left] at value
  rw [Form.eval_append] at opposite
  grind [Rat.abs]

/-- Check a merge after those of all earlier nodes, and add it. With the factor 0 the switch must
vanish, and `into` means nothing. -/
def Merge.check (merge : Merge) (model : Model) (replaced : Replacements) :
    Checked Replacements := do
  let ⟨node, into, factor⟩ := merge
  require (node ∉ replaced) "it is merged twice"
  require (factor = 0 ∨ into < node ∧ into ∉ replaced) s!"{into} is no earlier node that remains"
  let z ← model.switch node
  let w ← (if factor = 0 then pure [] else model.switch into : Checked Form)
  require (replaced.substitute (z ++ Form.scale (-factor) w)).isZero "it is not that multiple"
  pure (replaced.insert node (into, factor.abs))

private theorem abs_mul (a b : Rat) : (a * b).abs = a.abs * b.abs := by
  have product (p q : Rat) (hp : 0 ≤ p) (hq : 0 ≤ q) := Rat.mul_nonneg hp hq
  have := product a b
  have := product (-a) b
  have := product a (-b)
  have := product (-a) (-b)
  grind [Rat.abs]

theorem Merge.check_sound {merge : Merge} {model : Model} {v : Point} (holds : model.Holds v)
    {replaced extended : Replacements} (hold : replaced.Hold v)
    (passed : merge.check model replaced = .ok extended) : extended.Hold v := by
  obtain ⟨node, into, factor⟩ := merge
  simp only [check, bind_ok, require_ok, pure_ok] at passed
  obtain ⟨_, -, _, -, z, source, w, target, _, zero, rfl⟩ := passed
  have multiple : z.eval v = factor * w.eval v := by
    have := Form.eval_of_isZero zero v
    rw [Replacements.eval_substitute hold, Form.eval_append, Form.eval_scale] at this
    grind
  have value : v node = factor.abs * v into := by
    rw [Model.switch_sound holds source, multiple, abs_mul]
    split at target
    · simp [*]
    · rw [Model.switch_sound holds target]
  intro other _ _ found
  rw [HashMap.getElem?_insert] at found
  split at found
  · grind
  · exact hold _ _ _ found

/-- The model without the merged nodes. -/
def Model.replace (model : Model) (replaced : Replacements) : Model :=
  { model with
    nodes := model.nodes.mapIdx fun s arms =>
      if s ∈ replaced then [] else arms.map replaced.substitute
    output := replaced.substitute model.output }

theorem Model.replace_holds {model : Model} {replaced : Replacements} {v : Point}
    (holds : model.Holds v) (hold : replaced.Hold v) : (model.replace replaced).Holds v := by
  intro s
  have arms : (model.replace replaced).arms s =
      if s ∈ replaced then [] else (model.arms s).map replaced.substitute := by
    simp only [Model.arms, replace, Array.getD_eq_getD_getElem?, Array.getElem?_mapIdx]
    cases model.nodes[s]? <;> simp
  rw [arms]
  split
  · simp
  · intro nonempty
    have ⟨below, arm, member, value⟩ := holds s (by simpa using nonempty)
    have same := Replacements.eval_substitute hold
    exact ⟨List.forall_mem_map.mpr fun arm member => same arm ▸ below arm member,
      _, List.mem_map_of_mem member, same arm ▸ value⟩

/-- Check the merges, that the goals add up to the merged function, and each goal's refutation. -/
def Proof.check (model : Model) (proof : Proof) : Checked Unit := do
  let replaced ← (proof.merges.mergeSort (·.node ≤ ·.node)).foldlM (init := ∅) fun replaced merge =>
    within s!"the merge of node {merge.node}" (merge.check model replaced)
  let merged := model.replace replaced
  require (merged.output.same (proof.parts.flatMap (·.goal))) "the goals do not sum to the function"
  each proof.parts fun part i => within s!"part {i}" (part.check merged)

private theorem sum_nonnegative {parts : List Refutation} {v : Point}
    (all : ∀ part ∈ parts, 0 ≤ part.goal.eval v) : 0 ≤ Form.eval (parts.flatMap (·.goal)) v := by
  induction parts with
  | nil => exact Rat.le_refl
  | cons part rest ih =>
    have ⟨first, others⟩ := List.forall_mem_cons.mp all
    rw [List.flatMap_cons, Form.eval_append]
    exact Rat.add_nonneg first (ih others)

/-- A model with an accepted proof is nowhere negative. -/
theorem Proof.check_sound {model : Model} {proof : Proof} (passed : proof.check model = .ok ()) :
    model.Nonnegative := by
  intro v holds
  simp only [check, bind_ok, require_ok] at passed
  obtain ⟨replaced, merges, _, sum, parts⟩ := passed
  have hold : replaced.Hold v :=
    (foldlM_ok (Replacements.Hold · v) merges (by simp [Replacements.Hold])
      fun _ _ _ hold checked => Merge.check_sound holds hold (within_ok.mp checked)).1
  have goals := sum_nonnegative (parts := proof.parts) fun part member =>
    have ⟨_, found⟩ := List.getElem?_of_mem member
    Refutation.check_sound (within_ok.mp (each_ok parts found)) (Model.replace_holds holds hold)
  rw [← Replacements.eval_substitute hold]
  exact Form.eval_of_same sum v ▸ goals

end Stationarity

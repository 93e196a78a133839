import Stationarity.Circuit

/-! Near a point, a circuit is its value plus its tangent, and the tangent satisfies the model. -/

namespace Stationarity

@[simp] theorem Affine.eval_mk (c : Rat) (form : Form) (v : Point) :
    Affine.eval ⟨c, form⟩ v = c + form.eval v := rfl

@[simp] theorem Affine.eval_symbol (s : Nat) (v : Point) : (Affine.symbol s).eval v = v s := by
  simp [symbol, Rat.zero_add, Rat.add_zero]

@[simp] theorem Affine.eval_scale (c : Rat) (a : Affine) (v : Point) :
    (a.scale c).eval v = c * a.eval v := by
  simp [scale, eval, Rat.mul_add]

@[simp] theorem Affine.eval_sum (terms : List Affine) (v : Point) :
    (Affine.sum terms).eval v = (terms.map (·.eval v)).sum := by
  induction terms <;> simp_all [sum, eval] <;> grind

theorem Form.eval_congr {form : Form} {x y : Point} (same : ∀ term ∈ form, x term.1 = y term.1) :
    form.eval x = form.eval y :=
  congrArg List.sum (List.map_congr_left fun term mem => congrArg (term.2 * ·) (same term mem))

/-- The point x + t d. -/
abbrev Point.move (x d : Point) (t : Rat) : Point := fun i => x i + t * d i

theorem Form.eval_move (form : Form) (x d : Point) (t : Rat) :
    form.eval (x.move d t) = form.eval x + t * form.eval d := by
  induction form <;> simp only [eval_nil, eval_cons, Point.move] <;> grind

theorem Affine.eval_move (a : Affine) (x d : Point) (t : Rat) :
    a.eval (x.move d t) = a.eval x + t * a.form.eval d := by
  simp only [eval, Form.eval_move, Rat.add_assoc]

theorem Equation.holds_iff {e : Equation} {v : Point} :
    e.Holds v ↔ e.arms ≠ [] ∧ v e.symbol = maxOf (e.arms.map (·.eval v)) := by
  by_cases empty : e.arms = []
  · simp [Holds, empty]
  have spec := maxOf_spec (values := e.arms.map (·.eval v)) (by simpa)
  simp only [List.forall_mem_map] at spec
  obtain ⟨top, mem, largest⟩ := List.mem_map.mp spec.2
  refine ⟨fun ⟨below, arm, armMem, equal⟩ => ⟨empty, ?_⟩, fun ⟨_, equal⟩ => ?_⟩
  · exact Rat.le_antisymm (equal ▸ spec.1 arm armMem) (largest ▸ below top mem)
  · rw [Holds, equal]
    exact ⟨spec.1, top, mem, largest⟩

theorem Equation.Holds.value {e : Equation} {v : Point} (holds : e.Holds v) :
    v e.symbol = maxOf (e.arms.map (·.eval v)) := (holds_iff.mp holds).2

/-- `P` holds for all small positive numbers. -/
def Eventually (P : Rat → Prop) : Prop := ∃ reach > 0, ∀ t, 0 < t → t ≤ reach → P t

namespace Eventually
variable {P Q : Rat → Prop}

theorem always (all : ∀ t, 0 < t → P t) : Eventually P := ⟨1, by decide, fun t pos _ => all t pos⟩

theorem mono (p : Eventually P) (imp : ∀ t, 0 < t → P t → Q t) : Eventually Q :=
  let ⟨reach, pos, p⟩ := p
  ⟨reach, pos, fun t pos near => imp t pos (p t pos near)⟩

theorem and (p : Eventually P) (q : Eventually Q) : Eventually fun t => P t ∧ Q t :=
  let ⟨a, _, p⟩ := p
  let ⟨b, _, q⟩ := q
  ⟨min a b, by grind, fun t pos _ => ⟨p t pos (by grind), q t pos (by grind)⟩⟩

theorem witness (p : Eventually P) : ∃ t, 0 < t ∧ P t :=
  let ⟨reach, pos, p⟩ := p
  ⟨reach, pos, p reach pos Rat.le_refl⟩

theorem all {α : Type} {items : List α} {P : α → Rat → Prop}
    (each : ∀ a ∈ items, Eventually (P a)) :
    Eventually fun t => ∀ a ∈ items, P a t := by
  induction items with
  | nil => exact always (by simp)
  | cons a rest ih =>
    simp only [List.forall_mem_cons] at each ⊢
    exact each.1.and (ih each.2)

theorem small {gap : Rat} (pos : 0 < gap) (c : Rat) : Eventually fun t => t * c ≤ gap := by
  by_cases positive : 0 < c
  · refine ⟨gap / c, (Rat.lt_div_iff positive).mpr (by grind), fun t _ near => ?_⟩
    have := Rat.mul_le_mul_of_nonneg_right near (Rat.le_of_lt positive)
    rwa [Rat.div_mul_cancel (by grind)] at this
  · refine always fun t pos => ?_
    have := Rat.mul_le_mul_of_nonneg_left (Rat.not_lt.mp positive) (Rat.le_of_lt pos)
    grind

end Eventually

namespace Circuit
variable {c : Circuit} {x d v slopes : Point}

theorem solves_of_solve {values : Array Rat} (found : c.solve x = some values) :
    c.Solves x (.ofArray values) := by
  simp only [solve] at found
  exact of_decide_eq_true (Option.filter_eq_some_iff.mp found).2

/-- Near the point, each maximum is the maximum of the arms that attain it at the point. -/
theorem Solves.move (base : c.Solves x v) (linear : (c.tangent v).Solves d slopes) :
    Eventually fun t => c.Solves (x.move d t) (v.move slopes t) := by
  refine (Eventually.always fun t _ i lt => ?_).and (.all fun e mem => ?_)
  · simp only [Point.move, base.1 i lt, linear.1 i lt]
  obtain ⟨below, _, topMem, topSlope⟩ := linear.2 _ (List.mem_map_of_mem mem)
  simp only [List.forall_mem_map, List.mem_filter, decide_eq_true_eq, Affine.eval_mk] at below
  refine .and (.all fun arm armMem => ?_) (.always fun t _ => ?_)
  · simp only [Affine.eval_move, Point.move]
    by_cases active : arm.eval v = v e.symbol
    · refine .always fun t pos => ?_
      have := Rat.mul_le_mul_of_nonneg_left (below arm ⟨armMem, active⟩) (Rat.le_of_lt pos)
      grind
    · have := (base.2 e mem).1 arm armMem
      have gap : 0 < v e.symbol - arm.eval v := by grind
      exact (Eventually.small gap (arm.form.eval slopes - slopes e.symbol)).mono (by grind)
  · obtain ⟨top, active, rfl⟩ := List.mem_map.mp topMem
    simp only [List.mem_filter, decide_eq_true_eq, Affine.eval_mk, Rat.zero_add] at active topSlope
    exact ⟨top, active.1, by rw [Affine.eval_move, active.2, topSlope]⟩

/-- The values of symbols whose `arms` use only symbols of lower `rank`. -/
def solution (n : Nat) (arms : Nat → List Affine) (rank : Nat → Nat) (x : Point) (s : Nat) : Rat :=
  if s < n then x s else
    let earlier : Point := fun i => if _ : rank i < rank s then solution n arms rank x i else 0
    maxOf ((arms s).map (·.eval earlier))
termination_by rank s

theorem exists_solves (acyclic : c.isAcyclic = true) (x : Point) : ∃ v, c.Solves x v := by
  obtain ⟨arms, rank, ordered⟩ : ∃ (arms : Nat → List Affine) (rank : Nat → Nat), ∀ e ∈ c.equations,
      c.n ≤ e.symbol ∧ e.arms ≠ [] ∧ arms e.symbol = e.arms ∧
      ∀ arm ∈ e.arms, ∀ term ∈ arm.form, rank term.1 < rank e.symbol :=
    ⟨(Array.getD _ · []), (Array.getD _ · 0), fun e mem =>
      of_decide_eq_true (List.all_eq_true.mp acyclic e mem)⟩
  refine ⟨solution c.n arms rank x, fun i lt => by rw [solution, if_pos lt], fun e mem => ?_⟩
  obtain ⟨isNode, some, same, lower⟩ := ordered e mem
  refine Equation.holds_iff.mpr ⟨some, ?_⟩
  rw [solution, if_neg (by omega), same]
  refine congrArg maxOf (List.map_congr_left fun arm armMem => ?_)
  exact congrArg (arm.constant + ·)
    (Form.eval_congr fun term mem => dif_pos (lower arm armMem term mem))

/-- Under `v`, each meaning is its symbol's value and each node is the largest of its arms. -/
def Agrees (v : Point) (state : Array (Option Form) × Array (List Form)) : Prop :=
  (∀ s form, state.1.getD s none = some form → form.eval v = v s) ∧
    Model.Holds { nodes := state.2, output := [] } v

theorem Agrees.substitute {state} (agrees : Agrees v state) (form : Form) :
    (substitute state.1 form).eval v = form.eval v := by
  rw [Circuit.substitute, Form.eval_normalise, Form.eval_substitute]
  refine Form.eval_congr fun term _ => ?_
  cases meaning : state.1.getD term.1 none
  · simp [Rat.add_zero]
  · exact agrees.1 _ _ meaning

private theorem getD_set {α : Type} (a : Array α) (i j : Nat) (new default : α) :
    (a.setIfInBounds i new).getD j default = a.getD j default ∨
      j = i ∧ (a.setIfInBounds i new).getD j default = new := by
  simp only [Array.getD_eq_getD_getElem?]
  grind

theorem Agrees.addNode {state} {e : Equation} (agrees : Agrees v state) (holds : e.Holds v)
    (linear : ∀ arm ∈ e.arms, arm.constant = 0) : Agrees v (addNode state e) := by
  have same (arm) (mem : arm ∈ e.arms) :
      (Circuit.substitute state.1 arm.form).eval v = arm.eval v := by
    rw [agrees.substitute, Affine.eval, linear arm mem, Rat.zero_add]
  obtain ⟨below, top, mem, equal⟩ := holds
  have topMem := List.mem_map_of_mem (f := (Circuit.substitute state.1 ·.form)) mem
  have topValue := (same top mem).trans equal
  simp only [Circuit.addNode]
  split
  next arm only =>
    refine ⟨fun s form => ?_, agrees.2⟩
    have := agrees.1 s form
    have := getD_set state.1 e.symbol s (some arm) none
    rw [only, List.mem_singleton] at topMem
    grind
  next =>
    refine ⟨agrees.1, fun s => ?_⟩
    rcases getD_set state.2 e.symbol s (e.arms.map (Circuit.substitute state.1 ·.form)) []
      with old | ⟨rfl, new⟩
    · simp only [Model.arms, old]
      exact agrees.2 s
    · simp only [Model.arms, new, List.forall_mem_map]
      exact fun _ => ⟨fun arm mem => same arm mem ▸ below arm mem, _, topMem, topValue⟩

/-- The slopes of all symbols satisfy the model, whose output is then the slope of the circuit. -/
theorem Solves.model (linear : (c.tangent v).Solves d slopes) :
    (c.tangent v).model.Holds slopes ∧
      (c.tangent v).model.output.eval slopes = c.output.form.eval slopes := by
  have agrees : Agrees slopes ((c.tangent v).equations.foldl addNode
      (.replicate (c.tangent v).size none, .replicate c.cited [])) := by
    refine List.foldlRecOn _ _ ⟨fun s form => ?_, fun s some => (some ?_).elim⟩
      fun state agrees e mem => agrees.addNode (linear.2 e mem) ?_
    · simp only [Array.getD_eq_getD_getElem?]
      grind
    · simp only [Model.arms, Array.getD_eq_getD_getElem?]
      grind
    · obtain ⟨_, _, rfl⟩ := List.mem_map.mp mem
      exact List.forall_mem_map.mpr fun _ _ => rfl
  exact ⟨agrees.2, agrees.substitute _⟩

end Circuit
end Stationarity

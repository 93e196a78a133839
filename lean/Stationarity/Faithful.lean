import Stationarity.Kinds
import Stationarity.Tangent

/-! Each kind's circuit computes the problem's function, or for `nnt` its first-order model. -/

namespace Stationarity
variable {x v : Point} {n : Nat}

@[simp] theorem Form.eval_rename (name : Nat → Nat) (form : Form) :
    (form.rename name).eval v = form.eval fun i => v (name i) := by
  simp only [rename, eval, List.map_map]
  rfl

@[simp] theorem Affine.eval_rename (name : Nat → Nat) (a : Affine) :
    (a.rename name).eval v = a.eval fun i => v (name i) := by
  simp [rename, eval]

theorem Form.eval_below {form : Form} (below : form.isBelow n = true) (same : ∀ i < n, v i = x i) :
    form.eval v = form.eval x :=
  eval_congr fun term mem => same _ (of_decide_eq_true (List.all_eq_true.mp below term mem))

theorem Form.eval_row {Y : Array Form} (below : Y.all (·.isBelow n) = true)
    (same : ∀ i < n, v i = x i) (j : Nat) : (Y.getD j []).eval v = (Y.getD j []).eval x := by
  unfold Array.getD
  split
  next lt => exact eval_below (Array.all_eq_true.mp below j lt) same
  next => rfl

theorem Equation.Holds.abs {s : Nat} {z : Affine} (holds : (Equation.abs s z).Holds v) :
    v s = (z.eval v).abs := by
  have := holds.value
  simp only [Equation.abs, List.map, maxOf, Affine.eval_scale] at this
  grind [Rat.abs]

theorem Equation.Holds.relu {s : Nat} {z : Affine} (holds : (Equation.abs s z).Holds v) :
    (z.relu s).eval v = relu (z.eval v) := by
  simp [Affine.relu, holds.abs]
  grind [Rat.abs, Stationarity.relu]

namespace Circuit

theorem Solves.ofMax {top equations arms} (solves : (ofMax n top equations arms).Solves x v) :
    (∀ e ∈ equations, e.Holds v) ∧
      (ofMax n top equations arms).output.eval v = maxOf (arms.map (·.eval v)) :=
  ⟨fun e mem => solves.2 e (List.mem_append_left _ mem),
    (Affine.eval_symbol ..).trans
      (solves.2 { symbol := top, arms } (by simp [Circuit.ofMax])).value⟩

theorem Solves.plt {Y groups point} (solves : (plt n Y groups).Solves x v)
    (below : Y.all (·.isBelow n) = true) :
    (plt n Y groups).output.eval v = (Problem.plt n Y groups point).f x := by
  obtain ⟨holds, output⟩ := solves.ofMax
  refine output.trans (congrArg maxOf ?_)
  rw [List.map_map]
  refine List.map_congr_left fun group mem => ?_
  simp only [Function.comp, Affine.eval_scale, Affine.eval_sum, List.map_map, Rat.neg_mul,
    Rat.one_mul]
  refine congrArg (-List.sum ·) (List.map_congr_left fun j cited => ?_)
  refine (holds _ (List.mem_map_of_mem (List.mem_flatten_of_mem mem cited))).relu.trans ?_
  rw [Affine.eval_mk, Form.eval_normalise, Form.eval_row below solves.1, Rat.zero_add]

theorem Solves.maxMin {A b groups point} (solves : (maxMin n A b groups).Solves x v)
    (below : A.all (·.isBelow n) = true) :
    (maxMin n A b groups).output.eval v = (Problem.maxMin n A b groups point).f x := by
  obtain ⟨holds, output⟩ := solves.ofMax
  refine output.trans (congrArg maxOf ?_)
  conv => rhs; rw [← List.zipIdx_map_fst 0 groups]
  rw [List.map_map, List.map_map]
  refine List.map_congr_left fun group mem => ?_
  have value := (holds _ (List.mem_map_of_mem mem)).value
  dsimp only at value
  simp only [Function.comp_def, Affine.eval_scale, Affine.eval_symbol, value, minOf, List.map_map,
    Rat.neg_mul, Rat.one_mul, Affine.eval_mk, Form.eval_row below solves.1]

theorem Solves.absLinear {a b Z L c point} (solves : (absLinear n a b Z L c).Solves x v)
    (inRange : (Problem.absLinear n a b Z L c point).isInRange = true) :
    (absLinear n a b Z L c).output.eval v = (Problem.absLinear n a b Z L c point).f x := by
  simp only [Problem.isInRange, Bool.and_eq_true, List.all_eq_true, List.mem_range] at inRange
  obtain ⟨⟨⟨aBelow, bBelow⟩, zBelow⟩, triangular⟩ := inRange
  have switches (i) (le : i ≤ Z.size) : ∀ j < i, v (n + j) = absSwitches Z L c x i j := by
    induction i with
    | zero => omega
    | succ i ih =>
      intro j lt
      have earlier := ih (by omega)
      simp only [absSwitches, Point.set]
      split
      next last =>
        rw [last, (solves.2 _ (List.mem_map_of_mem (List.mem_range.mpr le))).abs, Affine.eval_mk,
          Form.eval_append, Form.eval_rename, Form.eval_row zBelow solves.1,
          Form.eval_below (triangular i le) earlier, Rat.add_assoc]
      next => exact earlier j (by omega)
  simp only [Circuit.absLinear, Problem.f, Affine.eval_mk, Form.eval_append, Form.eval_rename]
  rw [Form.eval_below aBelow solves.1, Form.eval_below bBelow (switches _ (Nat.le_refl _)),
    Rat.zero_add]

theorem eval_kink {name s} {node : Node} (holds : (node.kink name s).1.Holds v) :
    (node.kink name s).2.eval v = node.eval fun i => v (name i) := by
  have value := holds.value
  cases node <;> simp only [Node.kink, Node.eval] at holds value ⊢
  · simp [holds.abs]
  · simp [holds.relu]
  all_goals simp [value, maxOf, minOf, Function.comp_def, Rat.neg_mul]

theorem eval_node_below {node : Node} (below : node.arguments.all (·.form.isBelow n) = true)
    (same : ∀ i < n, v i = x i) : node.eval v = node.eval x := by
  have each : ∀ z ∈ node.arguments, z.eval v = z.eval x := fun z mem =>
    congrArg (z.constant + ·) (Form.eval_below (List.all_eq_true.mp below z mem) same)
  cases node <;> simp only [Node.arguments, List.forall_mem_singleton] at each <;>
    first | simp only [Node.eval, List.map_congr_left each] | simp only [Node.eval, each]

/-- Values that satisfy every node of a graph are those that evaluation in order finds. -/
theorem eval_nodes {nodes : List Node} (same : ∀ i < n, v i = x i)
    (each : ∀ entry ∈ nodes.zipIdx n,
      entry.1.arguments.all (·.form.isBelow entry.2) = true ∧ v entry.2 = entry.1.eval v) :
    ∀ i < n + nodes.length,
      v i = (nodes.zipIdx n).foldl (fun (x : Point) (node, i) => x.set i (node.eval x)) x i := by
  induction nodes generalizing n x with
  | nil => exact same
  | cons node rest ih =>
    rw [List.zipIdx_cons, List.forall_mem_cons] at each
    refine fun i lt => ih (fun j lt => ?_) each.2 i (by simp at lt; omega)
    have := each.1.2.trans (eval_node_below each.1.1 same)
    grind [Point.set]

theorem Solves.ofNodes {cited nodes output kinks point}
    (solves : (ofNodes n cited nodes output kinks).Solves x v)
    (inRange : (Problem.graph n nodes output point).isInRange = true) :
    (ofNodes n cited nodes output kinks).output.eval v =
      (Problem.graph n nodes output point).f x := by
  obtain ⟨outputBelow, below⟩ := Bool.and_eq_true_iff.mp inRange
  refine (Affine.eval_rename ..).trans (congrArg (output.constant + ·) ?_)
  refine Form.eval_below outputBelow (eval_nodes (fun i lt => ?_) fun entry mem => ?_)
  · rw [if_pos lt, solves.1 i lt]
  · have holds := List.forall_mem_flatMap.mp solves.2 entry mem
    exact ⟨List.all_eq_true.mp below entry mem,
      (holds _ (.tail _ (.head _))).value.trans (eval_kink (holds _ (.head _)))⟩

end Circuit

/-- The function with each product of `nnt` replaced by its first-order model at the point. -/
def Problem.linearised (p : Problem) (x : Point) : Rat :=
  match p with
  | .nnt Y groups u _ =>
    let activation (j : Nat) (x : Point) := relu ((Y.getD j []).eval fun k => x (u.size + k))
    maxOf (groups.map fun group => (group.map fun j =>
      p.point j * activation j x + activation j p.point * (x j - p.point j)).sum)
  | _ => p.f x

theorem numberMembers_fst (next : Nat) (groups : List (List Nat)) :
    (numberMembers next groups).map (·.map Prod.fst) = groups := by
  induction groups generalizing next <;> simp [numberMembers, *]

theorem Circuit.Solves.nnt {Y groups u w} (solves : (Problem.nnt Y groups u w).circuit.Solves x v)
    (inRange : (Problem.nnt Y groups u w).isInRange = true) :
    (Problem.nnt Y groups u w).circuit.output.eval v = (Problem.nnt Y groups u w).linearised x := by
  obtain ⟨below, indices⟩ := Bool.and_eq_true_iff.mp inRange
  obtain ⟨holds, output⟩ := Circuit.Solves.ofMax solves
  have same : ∀ i < u.size + w.size, v i = x i := solves.1
  refine output.trans (congrArg maxOf ?_)
  have members := numberMembers_fst (u.size + w.size) groups
  refine .trans ?_ (congrArg (List.map _) members)
  rw [← members] at indices
  rw [List.map_map, List.map_map]
  refine List.map_congr_left fun group mem => ?_
  simp only [Function.comp, Affine.eval_sum, List.map_map]
  refine congrArg List.sum (List.map_congr_left fun (j, s) cited => ?_)
  have lt : j < u.size := of_decide_eq_true <| List.all_eq_true.mp
    (List.all_eq_true.mp indices _ (List.mem_map_of_mem mem)) _ (List.mem_map_of_mem cited)
  have kink := (holds _ (List.mem_map_of_mem (List.mem_flatten_of_mem mem cited))).relu
  have row := Form.eval_row below (fun k _ => same (u.size + k) (by omega)) j
  simp only [Function.comp, Affine.eval_sum, List.map, List.sum_cons, List.sum_nil,
    Affine.eval_scale, kink, Affine.eval_mk, Form.eval_rename, row, Form.eval_cons, Form.eval_nil,
    Rat.zero_add, same j (by omega)]
  grind

/-- Every solution of a problem's circuit has the right output. -/
theorem Problem.circuit_output {p : Problem} (inRange : p.isInRange = true)
    (solves : p.circuit.Solves x v) : p.circuit.output.eval v = p.linearised x := by
  cases p with
  | plt _ _ _ point => exact Circuit.Solves.plt (point := point) solves inRange
  | maxMin _ _ _ _ point => exact Circuit.Solves.maxMin (point := point) solves inRange
  | nnt => exact Circuit.Solves.nnt solves inRange
  | absLinear => exact Circuit.Solves.absLinear solves inRange
  | graph => exact Circuit.Solves.ofNodes solves inRange

/-- Two functions of t ≥ 0 differ by at most a multiple of t². -/
def Close (f g : Rat → Rat) : Prop :=
  ∃ C, ∀ t, 0 ≤ t → f t - g t ≤ C * (t * t) ∧ g t - f t ≤ C * (t * t)

namespace Close
variable {f g f' g' : Rat → Rat} {α : Type} {F G : α → Rat → Rat}

theorem refl (f : Rat → Rat) : Close f f := ⟨0, by grind⟩

theorem sum (each : ∀ a, Close (F a) (G a)) (items : List α) :
    Close (fun t => (items.map (F · t)).sum) fun t => (items.map (G · t)).sum := by
  induction items with
  | nil => exact refl _
  | cons a rest ih =>
    obtain ⟨⟨C, first⟩, D, others⟩ := And.intro (each a) ih
    refine ⟨C + D, fun t pos => ?_⟩
    have := first t pos
    have := others t pos
    grind

theorem max (first : Close f g) (second : Close f' g') :
    Close (fun t => max (f t) (f' t)) fun t => max (g t) (g' t) := by
  obtain ⟨⟨C, first⟩, D, second⟩ := And.intro first second
  refine ⟨Max.max C D, fun t pos => ?_⟩
  have := first t pos
  have := second t pos
  have := Rat.mul_le_mul_of_nonneg_right (show C ≤ Max.max C D by grind) (Rat.mul_nonneg pos pos)
  have := Rat.mul_le_mul_of_nonneg_right (show D ≤ Max.max C D by grind) (Rat.mul_nonneg pos pos)
  generalize Max.max C D * (t * t) = bound, C * (t * t) = c, D * (t * t) = d at *
  grind

theorem maxOf (each : ∀ a, Close (F a) (G a)) :
    ∀ items : List α, Close (fun t => maxOf (items.map (F · t))) fun t => maxOf (items.map (G · t))
  | [] => refl _
  | [a] => each a
  | a :: b :: rest => (each a).max (maxOf each (b :: rest))

/-- The error of the first-order model is t du (relu(z + t dz) - relu z). -/
theorem product (u du z dz : Rat) : Close (fun t => (u + t * du) * relu (z + t * dz))
    fun t => u * relu (z + t * dz) + relu z * (u + t * du - u) := by
  refine ⟨du.abs * dz.abs, fun t pos => ?_⟩
  have bound (a b A B : Rat) (_ : -A ≤ a ∧ a ≤ A) (_ : -B ≤ b ∧ b ≤ B) : a * b ≤ A * B := by
    have := Rat.mul_nonneg (a := A - a) (b := B + b) (by grind) (by grind)
    have := Rat.mul_nonneg (a := A + a) (b := B - b) (by grind) (by grind)
    grind
  have step (a : Rat) : -(t * a.abs) ≤ t * a ∧ t * a ≤ t * a.abs := by
    have := Rat.mul_le_mul_of_nonneg_left (show a ≤ a.abs by grind [Rat.abs]) pos
    have := Rat.mul_le_mul_of_nonneg_left (show -a ≤ a.abs by grind [Rat.abs]) pos
    grind
  have change : -(t * dz.abs) ≤ relu (z + t * dz) - relu z ∧
      relu (z + t * dz) - relu z ≤ t * dz.abs := by
    have := step dz
    grind [relu]
  have := bound _ _ _ _ (step du) change
  have := bound _ (relu z - relu (z + t * dz)) _ (t * dz.abs) (step du) (by grind)
  grind

end Close

theorem Problem.close_linearised (p : Problem) (d : Point) :
    Close (fun t => p.f (p.point.move d t)) fun t => p.linearised (p.point.move d t) := by
  cases p with
  | nnt Y groups u w =>
    refine Close.maxOf (Close.sum fun j => ?_) groups
    have row (x : Point) :=
      (Y.getD j []).eval_move (fun k => x (u.size + k)) fun k => d (u.size + k)
    unfold Point.move at row
    simp only [Point.move, row]
    exact Close.product ..
  | _ => exact Close.refl _

end Stationarity

import Stationarity.Faithful

/-! The directional derivative of a problem at its point decides whether there is descent. -/

namespace Stationarity

/-- The directional derivative at the point, as a circuit. -/
def Problem.derivative (p : Problem) : Except String Circuit :=
  if p.isInRange then
    let circuit := p.circuit
    match circuit.solve p.point with
    | some values => .ok (circuit.tangent (.ofArray values))
    | none => .error "a maximum or a minimum has no argument"
  else .error "an index is out of range, or L is not strictly lower triangular"

/-- The directional derivative at the point, with the nodes that certificates cite. -/
def Problem.localModel (p : Problem) : Except String Model :=
  match p.derivative with
  | .ok slope => if slope.isAcyclic then .ok slope.model else .error "a node depends on itself"
  | .error message => .error message

/-- The derivative at the point along the vector `d`. -/
def Problem.slope (p : Problem) (d : Form) : Except String Rat :=
  let entries := d.foldl (fun x (i, c) => x.modify i (· + c)) (Array.replicate p.dimension 0)
  match p.derivative with
  | .error message => .error message
  | .ok slope =>
    match slope.solve (.ofArray entries), d.isBelow p.dimension with
    | some values, true => .ok (slope.output.eval (.ofArray values))
    | _, _ => .error "a direction is not a vector"

/-- A function that is `value + t * slope` up to second order falls at a positive rate exactly when
the slope is negative. -/
theorem Close.falls_iff {f g : Rat → Rat} {slope : Rat} (close : Close f g)
    (linear : Eventually fun t => g t = g 0 + t * slope) :
    (∃ rate > 0, Eventually fun t => f t ≤ f 0 - rate * t) ↔ slope < 0 := by
  obtain ⟨C, close⟩ := close
  have start : f 0 = g 0 := by have := close 0 Rat.le_refl; grind
  have near {gap : Rat} (pos : 0 < gap) : Eventually fun t =>
      f t ≤ f 0 + t * (slope + gap) ∧ f 0 + t * (slope - gap) ≤ f t := by
    refine (linear.and (.small pos C)).mono fun t pos ⟨_, small⟩ => ?_
    have := close t (Rat.le_of_lt pos)
    have := Rat.mul_le_mul_of_nonneg_left small (Rat.le_of_lt pos)
    grind
  constructor
  · rintro ⟨rate, _, falls⟩
    obtain ⟨t, pos, _, _, _⟩ := (falls.and (near (gap := rate / 2) (by grind))).witness
    have := Rat.le_of_mul_le_mul_left (a := slope - rate / 2) (b := -rate) (by grind) pos
    grind
  · exact fun _ => ⟨-slope / 2, by grind, (near (gap := -slope / 2) (by grind)).mono (by grind)⟩

theorem Problem.derivative_eq {p : Problem} {c : Circuit} (found : p.derivative = .ok c) :
    p.isInRange = true ∧ ∃ v, p.circuit.Solves p.point v ∧ c = p.circuit.tangent v := by
  simp only [derivative] at found
  repeat' split at found
  all_goals cases found
  exact ⟨‹_›, _, Circuit.solves_of_solve ‹_›, rfl⟩

/-- The tangent of a problem's circuit says whether a direction descends. -/
theorem Problem.descends_iff {p : Problem} {v d slopes : Point} (inRange : p.isInRange = true)
    (base : p.circuit.Solves p.point v) (linear : (p.circuit.tangent v).Solves d slopes) :
    Descends p.f p.point d ↔ p.circuit.output.form.eval slopes < 0 := by
  have start : p.point.move d 0 = p.point := by funext i; grind
  rw [← (p.close_linearised d).falls_iff, start]
  · rfl
  · refine (base.move linear).mono fun t _ moved => ?_
    rw [start, ← circuit_output inRange moved, ← circuit_output inRange base, Affine.eval_move]

/-- A negative slope shows descent. -/
theorem Problem.hasDescent {p : Problem} {d : Form} {s : Rat} (found : p.slope d = .ok s)
    (negative : s < 0) : HasDescent p.f p.point := by
  simp only [slope] at found
  repeat' split at found
  all_goals cases found
  obtain ⟨inRange, v, base, rfl⟩ := derivative_eq ‹_›
  refine ⟨_, (descends_iff inRange base (Circuit.solves_of_solve ‹_›)).mpr ?_⟩
  simpa [Circuit.tangent, Rat.zero_add] using negative

/-- If the local model is nowhere negative, the point is stationary. -/
theorem Problem.not_hasDescent {p : Problem} {model : Model} (found : p.localModel = .ok model)
    (nonnegative : model.Nonnegative) : ¬ HasDescent p.f p.point := by
  rintro ⟨d, descends⟩
  simp only [localModel] at found
  repeat' split at found
  all_goals cases found
  obtain ⟨inRange, v, base, rfl⟩ := derivative_eq ‹_›
  obtain ⟨slopes, linear⟩ := Circuit.exists_solves ‹_› d
  exact Rat.not_le.mpr ((descends_iff inRange base linear).mp descends)
    (linear.model.2 ▸ nonnegative slopes linear.model.1)

end Stationarity

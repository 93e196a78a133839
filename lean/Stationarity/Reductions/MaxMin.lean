import Stationarity.Reductions.Plt

/-! `max-min`: -Σ relu(y·d) is the least -Σ y·d over the subsets of a clause. -/

namespace Stationarity.Reductions

/-- -Σ y for each subset of a clause. Piece k holds literal j if k has bit j. -/
def pieces : Clause → List Form
  | [] => [[]]
  | l :: rest => (pieces rest).flatMap fun piece => [piece, (l.index, -l.sign) :: piece]

/-- A group of at most 8 pieces for each clause, once the long ones are split. -/
def maxMin (φ : Formula) : Problem :=
  let φ := φ.split.nonempty
  let groups := φ.clauses.map pieces
  .maxMin φ.variables groups.flatten.toArray #[] (consecutive 0 groups) #[]

theorem nil_mem_pieces (clause : Clause) : [] ∈ pieces clause := by
  induction clause <;> simp [pieces, *]

theorem gain_le (d : Point) (clause : Clause) (b : Rat) :
    gain d clause ≤ b ↔ ∀ piece ∈ pieces clause, -piece.eval d ≤ b := by
  induction clause generalizing b with
  | nil => simp [pieces]
  | cons l rest ih =>
    have : gain d (l :: rest) ≤ b ↔ gain d rest ≤ b - relu (l.sign * d l.index) := by
      grind [gain_cons]
    simp only [this, ih, pieces, List.forall_mem_flatMap, List.forall_mem_cons, Form.eval_cons]
    refine forall_congr' fun piece => imp_congr_right fun _ => ?_
    grind [relu]

theorem minOf_pieces (d : Point) (clause : Clause) :
    minOf ((pieces clause).map (·.eval d)) = -gain d clause := by
  refine congrArg (-·) (maxOf_eq ?_ fun b => ?_)
  · simpa using List.ne_nil_of_mem (nil_mem_pieces clause)
  · simp only [List.forall_mem_map, gain_le]

theorem maxMin_f (φ : Formula) : (maxMin φ).f = φ.split.nonempty.value := by
  funext x
  have none (j) : (#[] : Array Rat).getD j 0 = 0 := by simp
  simp only [maxMin, Problem.f, none, Rat.zero_add]
  rw [map_consecutive _ (·.eval x) minOf]
  simp [Formula.value, Function.comp_def, minOf_pieces]

/-- The `max-min` problem has descent exactly when the formula is satisfiable. -/
theorem maxMin_correct (φ : Formula) : HasDescent (maxMin φ).f (maxMin φ).point ↔ φ.Satisfiable :=
  (hasDescent_of_value (maxMin_f φ) (by funext i; simp [maxMin, Problem.point])).trans
    φ.split_satisfiable

/-- info: 'Stationarity.Reductions.maxMin_correct' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in #print axioms maxMin_correct

end Stationarity.Reductions

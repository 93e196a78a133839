/-! Formulas, and the two rewritings that come before a reduction. -/

namespace Stationarity.Reductions

/-- A variable, counted from 0, or its negation. -/
structure Literal where
  index : Nat
  positive : Bool

abbrev Clause := List Literal

/-- Every clause has a literal that is true under `truth`. -/
def Satisfies (truth : Nat → Bool) (clauses : List Clause) : Prop :=
  ∀ clause ∈ clauses, ∃ l ∈ clause, truth l.index = l.positive

/-- The clauses use only the first `n` variables. -/
abbrev Within (n : Nat) (clauses : List Clause) : Prop :=
  ∀ clause ∈ clauses, ∀ l ∈ clause, l.index < n

/-- Any list of clauses, of any lengths, with repeated and opposite literals allowed. -/
structure Formula where
  variables : Nat
  clauses : List Clause
  within : Within variables clauses

def Formula.Satisfiable (φ : Formula) : Prop := ∃ truth, Satisfies truth φ.clauses

/-- A maximum needs a term, so a formula without clauses gets one, of a fresh variable. -/
def Formula.nonempty (φ : Formula) : Formula :=
  if φ.clauses = [] then ⟨φ.variables + 1, [[⟨φ.variables, true⟩]], by simp [Within]⟩ else φ

theorem Formula.nonempty_clauses (φ : Formula) : φ.nonempty.clauses ≠ [] := by
  unfold nonempty; split <;> simp [*]

theorem Formula.nonempty_satisfiable (φ : Formula) : φ.nonempty.Satisfiable ↔ φ.Satisfiable := by
  unfold nonempty; split
  · constructor <;> exact fun _ => ⟨fun _ => true, by simp [Satisfies, *]⟩
  · rfl

/-- Cuts (a b c d e) into (a b x) (¬x c y) (¬y d e), with fresh variables from `n` on. Returns the
new number of variables and the new clauses. -/
def cut (n : Nat) : List Clause → Nat × List Clause
  | [] => (n, [])
  | (a :: b :: c :: d :: more) :: rest =>
    let after := cut (n + 1) ((⟨n, false⟩ :: c :: d :: more) :: rest)
    (after.1, [a, b, ⟨n, true⟩] :: after.2)
  | short :: rest =>
    let after := cut n rest
    (after.1, short :: after.2)
termination_by clauses => (clauses.length, (clauses.headD []).length)

private theorem within_link {n a b more rest} (h : Within n ((a :: b :: more) :: rest)) :
    Within (n + 1) ((⟨n, false⟩ :: more) :: rest) := by
  simp only [Within, List.forall_mem_cons] at h ⊢
  grind

theorem cut_within {n clauses} (h : Within n clauses) :
    n ≤ (cut n clauses).1 ∧ Within (cut n clauses).1 (cut n clauses).2 := by
  fun_induction cut n clauses with
  | case1 => simp [Within]
  | case2 n a b c d more rest after ih =>
    have := ih (within_link h)
    simp only [Within, List.forall_mem_cons] at h ⊢
    exact ⟨by grind, by grind, this.2⟩
  | case3 n short rest _ after ih =>
    simp only [Within, List.forall_mem_cons] at h ⊢
    have := ih h.2
    exact ⟨this.1, fun l hl => Nat.lt_of_lt_of_le (h.1 l hl) this.1, this.2⟩

theorem cut_sound {truth n clauses} (h : Satisfies truth (cut n clauses).2) :
    Satisfies truth clauses := by
  fun_induction cut n clauses with
  | case1 => exact h
  | case2 n a b c d more rest after ih =>
    obtain ⟨first, others⟩ := List.forall_mem_cons.1 h
    obtain ⟨second, others⟩ := List.forall_mem_cons.1 (ih others)
    refine List.forall_mem_cons.2 ⟨?_, others⟩
    simp at first second ⊢
    grind
  | case3 n short rest _ after ih =>
    obtain ⟨first, others⟩ := List.forall_mem_cons.1 h
    exact List.forall_mem_cons.2 ⟨first, ih others⟩

/-- A satisfying assignment extends to the fresh variables. -/
theorem cut_complete {truth n clauses} (within : Within n clauses) (h : Satisfies truth clauses) :
    ∃ longer : Nat → Bool, (∀ i < n, longer i = truth i) ∧ Satisfies longer (cut n clauses).2 := by
  fun_induction cut n clauses generalizing truth
  case case1 => exact ⟨truth, fun _ _ => rfl, h⟩
  case case2 n a b c d more rest after ih =>
    -- The link is true when a and b are both false.
    let link := truth a.index != a.positive && truth b.index != b.positive
    obtain ⟨⟨l, hl, holds⟩, others⟩ := List.forall_mem_cons.1 h
    obtain ⟨old, olds⟩ := List.forall_mem_cons.1 within
    let linked (i) := if i = n then link else truth i
    have ⟨longer, same, sat⟩ := @ih linked (within_link within) <| by
      refine List.forall_mem_cons.2 ⟨?_, fun clause hc => ?_⟩
      · by_cases link = true
        · exact ⟨l, by grind, by grind⟩
        · exact ⟨⟨n, false⟩, by simp, by grind⟩
      · obtain ⟨k, hk, _⟩ := others clause hc
        have := olds clause hc k hk
        exact ⟨k, hk, by grind⟩
    refine ⟨longer, by grind, List.forall_mem_cons.2 ⟨?_, sat⟩⟩
    have := old a (by simp); have := old b (by simp)
    have := same a.index; have := same b.index; have := same n
    simp only [List.mem_cons, exists_eq_or_imp]
    grind
  case case3 n short rest _ after ih =>
    obtain ⟨⟨l, hl, holds⟩, others⟩ := List.forall_mem_cons.1 h
    obtain ⟨old, olds⟩ := List.forall_mem_cons.1 within
    obtain ⟨longer, same, sat⟩ := ih olds others
    exact ⟨longer, same, List.forall_mem_cons.2 ⟨⟨l, hl, same _ (old l hl) ▸ holds⟩, sat⟩⟩

/-- The formula with its clauses cut down to three literals. -/
def Formula.split (φ : Formula) : Formula :=
  ⟨(cut φ.variables φ.clauses).1, (cut φ.variables φ.clauses).2, (cut_within φ.within).2⟩

theorem Formula.split_satisfiable (φ : Formula) : φ.split.Satisfiable ↔ φ.Satisfiable :=
  ⟨fun ⟨truth, h⟩ => ⟨truth, cut_sound h⟩,
   fun ⟨_, h⟩ => (cut_complete φ.within h).imp fun _ => And.right⟩

end Stationarity.Reductions

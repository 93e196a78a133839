/-! Checks that say where and why they fail, and what it means that they pass. -/

namespace Stationarity

/-- A result, or the reason for a rejection. -/
abbrev Checked := Except String

/-- Reject for this reason unless the condition holds. -/
@[macro_inline] def require (condition : Prop) [Decidable condition] (reason : String) :
    Checked Unit :=
  if condition then .ok () else .error reason

/-- Put the place before the reason for a rejection. -/
@[macro_inline] def within {α} (place : String) (check : Checked α) : Checked α :=
  check.mapError fun reason => place ++ ": " ++ reason

namespace Checked

variable {α β : Type}

theorem require_ok {condition : Prop} [Decidable condition] {reason : String} {u : Unit} :
    require condition reason = .ok u ↔ condition := by
  by_cases h : condition <;> simp [require, h]

theorem within_ok {place : String} {check : Checked α} {a : α} :
    within place check = .ok a ↔ check = .ok a := by
  cases check <;> simp [within, Except.mapError]

theorem pure_ok {a b : α} : (pure a : Checked α) = .ok b ↔ a = b := by
  simp [pure, Except.pure]

theorem bind_ok {first : Checked α} {rest : α → Checked β} {b : β} :
    first >>= rest = .ok b ↔ ∃ a, first = .ok a ∧ rest a = .ok b := by
  cases first <;> simp [bind, Except.bind]

/-- What each round of a loop keeps true is true at its end. -/
theorem foldlM_ok {round : β → α → Checked β} (invariant : β → Prop) {items : List α}
    {first last : β} (passed : items.foldlM round first = .ok last) (start : invariant first)
    (kept : ∀ a b b', invariant b → round b a = .ok b' → invariant b') :
    invariant last ∧ ∀ a ∈ items, ∃ b b', invariant b ∧ round b a = .ok b' := by
  induction items generalizing first with
  | nil => exact ⟨pure_ok.mp passed ▸ start, nofun⟩
  | cons a items ih =>
    rw [List.foldlM_cons] at passed
    obtain ⟨next, head, tail⟩ := bind_ok.mp passed
    have ⟨atEnd, others⟩ := ih tail (kept _ _ _ start head)
    exact ⟨atEnd, List.forall_mem_cons.mpr ⟨⟨_, _, start, head⟩, others⟩⟩

/-- Check every item, which is given its position. -/
@[inline] def each (items : List α) (check : α → Nat → Checked Unit) : Checked Unit :=
  items.zipIdx.foldlM (fun _ item => check item.1 item.2) ()

theorem each_ok {items : List α} {check : α → Nat → Checked Unit} {u : Unit}
    (passed : each items check = .ok u) {i : Nat} {a : α} (found : items[i]? = some a) :
    check a i = .ok () :=
  have ⟨_, _, _, h⟩ := (foldlM_ok (fun _ => True) passed trivial fun _ _ _ _ _ => trivial).2
    (a, i) (List.mk_mem_zipIdx_iff_getElem?.mpr found)
  h

end Checked
end Stationarity

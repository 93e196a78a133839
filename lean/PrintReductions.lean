import Stationarity.Reductions.Anft
import Stationarity.Reductions.MaxMin
import Stationarity.Reductions.Nnt

/-! Prints the problems that the theorems are about, so that a test can compare them with Python's.

Run it with `lake env lean --run PrintReductions.lean`. Each line of input is a formula: its number
of variables, and then DIMACS clauses. Each line of output is a JSON object with its four problems.
-/

open Stationarity Stationarity.Reductions

def readFormula (line : String) : Option Formula := do
  let first :: words := line.trimAscii.toString.splitOn " " | none
  let n ← first.toNat?
  let numbers ← words.mapM String.toInt?
  let clauses : List Clause :=
    (numbers.splitOn 0).dropLast.map (·.map fun l => ⟨l.natAbs - 1, l > 0⟩)
  guard (numbers.getLastD 0 = 0)
  if within : Within n clauses then some ⟨n, clauses, within⟩ else none

def object (fields : List (String × String)) : String :=
  "{" ++ ", ".intercalate (fields.map fun (name, value) => s!"{name.quote}: {value}") ++ "}"

def number (value : Rat) : String := (toString value).quote

def vector (values : Array Rat) : String := toString (values.toList.map number)

def form (entries : Form) : String := toString (entries.map fun (i, c) => s!"[{i}, {number c}]")

def matrix (rows : Array Form) : String := toString (rows.toList.map form)

/-- The fields of the problem's file, but with each form as its list of [index, coefficient]. -/
def json (problem : Problem) : String :=
  object <| ("dimension", toString problem.dimension) :: match problem with
  | .plt _ Y groups point =>
    [("kind", "plt".quote), ("Y", matrix Y), ("groups", toString groups), ("point", vector point)]
  | .maxMin _ A b groups point =>
    [("kind", "max-min".quote), ("A", matrix A), ("b", vector b), ("groups", toString groups),
     ("point", vector point)]
  | .nnt Y groups u w =>
    [("kind", "nnt".quote), ("Y", matrix Y), ("groups", toString groups), ("u", vector u),
     ("w", vector w)]
  | .absLinear _ a b Z L c point =>
    [("kind", "abs-linear".quote), ("a", form a), ("b", form b), ("Z", matrix Z), ("L", matrix L),
     ("c", vector c), ("point", vector point)]
  | .graph .. => [("kind", "graph".quote)]

def main : IO Unit := do
  for line in ← (← IO.getStdin).lines do
    let some φ := readFormula line | throw (.userError s!"not a formula: {line}")
    IO.println <| object [("plt", json (plt φ)), ("max-min", json (maxMin φ)),
      ("nnt", json (nnt φ)), ("anft", json (anft φ))]

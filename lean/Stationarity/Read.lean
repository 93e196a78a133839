import Std.Data.HashMap
import Stationarity.Certificate
import Stationarity.Json

/-! Problems and certificates, from their JSON. Nothing here is proved. -/

namespace Stationarity

/-- Why a file is not accepted. -/
inductive Fault
  | invalid | unreadable | notCovered

abbrev Read := Except (Fault × String)

namespace Read

variable {α : Type}

def fail (cause : String) : Read α := throw (.unreadable, cause)
def invalid (cause : String) : Read α := throw (.invalid, cause)
def notCovered (what : String) : Read α := throw (.notCovered, what)

/-- Names the place of a fault. What is not covered is named by itself. -/
@[inline] def within (place : Unit → String) (result : Read α) : Read α :=
  result.mapError fun
    | (.notCovered, what) => (.notCovered, what)
    | (fault, cause) => (fault, s!"{place ()}: {cause}")

/-! ### Values -/

def text : Json → Read String
  | .string text => pure text
  | _ => fail "expected a string"

def parsed (parser : Parser α) (text : String) : Read α :=
  (parser.whole text.toUTF8).mapError fun (cause, _) => (.unreadable, s!"'{text.take 40}': {cause}")

def number : Json → Read Rat
  | .integer value => pure value
  | .decimal text | .string text =>
    if text.utf8ByteSize ≤ Parser.maxDigits then parsed .rational text
    else fail s!"a number has over {Parser.maxDigits} digits"
  | _ => fail "expected a number"

def integer : Json → Read Int
  | .integer value => if value.natAbs < 2 ^ 31 then pure value else fail "expected 32 bits"
  | _ => fail "expected an integer"

def index (size : Nat) (json : Json) : Read Nat := do
  let value ← number json
  if value.den == 1 && 0 ≤ value.num && value.num < size then pure value.num.toNat
  else fail s!"expected an integer that is at least 0 and below {size}"

def array (item : Json → Read α) : Json → Read (Array α)
  | .array items => items.mapIdxM fun i json => within (fun _ => s!"[{i}]") (item json)
  | _ => fail "expected a list"

def list (item : Json → Read α) (json : Json) : Read (List α) := Array.toList <$> array item json

def nonempty (item : Json → Read α) : Json → Read (List α)
  | .array #[] => fail "a maximum or a minimum needs an argument"
  | json => list item json

def members : Json → Read (Array (String × Json))
  | .object members => pure members
  | _ => fail "expected an object"

def onlyKeys (json : Json) (keys : List String) : Read Unit := do
  for (key, _) in ← members json do
    unless keys.contains key do fail s!"unknown key '{key}'"

def find (json : Json) (key : String) : Read (Option Json) :=
  return ((← members json).find? (·.1 == key)).map (·.2)

def field (json : Json) (key : String) (read : Json → Read α) : Read α := do
  let some value ← find json key | fail s!"the key '{key}' is missing"
  within (fun _ => key) (read value)

/-- A field that may be missing or null. -/
def field? (json : Json) (key : String) (read : Json → Read α) : Read (Option α) := do
  if (← find json key) matches none | some .null then pure none
  else some <$> field json key read

def version (newest : Nat) (json : Json) : Read Int := do
  let version ← integer json
  if 1 ≤ version && version ≤ newest then pure version
  else fail s!"this checker reads no version {version}; the newest is {newest}"

/-- The nonzero terms in rising order. No index may repeat. -/
def sorted (terms : Form) : Read Form := do
  let terms := terms.mergeSort (·.1 ≤ ·.1)
  for (i, _) in terms, (j, _) in terms.tail do
    if i == j then fail s!"the index {i} is given twice"
  return terms.filter (·.2 != 0)

/-! ### Problems -/

def maxSide := 30000000
def maxVariables := 10000000

def vector (length : Nat) (json : Json) : Read (Array Rat) := do
  let entries ← array number json
  if entries.size == length then pure entries
  else fail s!"expected {length} entries, found {entries.size}"

/-- A vector that is zero if it is missing. -/
def vector? (json : Json) (key : String) (length : Nat) : Read (Array Rat) :=
  return (← field? json key (vector length)).getD #[]

def sparse (entries : Array Rat) : Form :=
  (entries.zipIdx.filterMap fun (c, i) => if c == 0 then none else some (i, c)).toList

/-- The rows and the width. An empty list of rows has the width `default`. -/
def matrix (default : Nat) : Json → Read (Array Form × Nat)
  | json@(.array rows) => do
    let width := if let some (Json.array first) := rows[0]? then first.size else default
    return (← array (sparse <$> vector width ·) json, width)
  | json => do
    onlyKeys json ["shape", "entries"]
    let #[height, width] ← field json "shape" (array (index (maxSide + 1)))
      | fail "shape: expected two integers"
    let entries ← field json "entries" <| array fun
      | .array #[i, j, c] => return (← index height i, ← index width j, ← number c)
      | _ => fail "expected [row, column, value]"
    let mut rows : Array Form := .replicate height []
    for (i, term) in entries do rows := rows.modify i (term :: ·)
    return (← rows.mapIdxM fun i row => within (fun _ => s!"row {i}") (sorted row), width)

def rows (height width : Nat) (json : Json) : Read (Array Form) := do
  let (rows, columns) ← matrix width json
  if rows.size == height && columns == width then pure rows
  else fail s!"expected {height} rows and {width} columns"

/-- The symbols of a graph. The first `numbered` are x0, x1, ... and are not listed. -/
structure Names where
  numbered : Nat
  listed : Std.HashMap String Nat := {}

def Names.size (names : Names) : Nat := names.numbered + names.listed.size

def Names.find (names : Names) (name : String) : Option Nat :=
  names.listed[name]? <|>
    (name.drop 1).toNat?.filter fun i => i < names.numbered && name == s!"x{i}"

/-- Lean has no table of Unicode's letters, so these are the Latin, Greek and Cyrillic ones. -/
def startsWithLetter (name : String) : Bool :=
  ["AZ", "az", "__", "ÀÖ", "Øö", "øɏ", "ΑΡ", "Σω", "Ая"].any fun range =>
    !name.isEmpty && range.front ≤ name.front && name.front ≤ range.back

def Names.define (names : Names) (name : String) : Read Names :=
  if !startsWithLetter name then fail s!"'{name}' starts with no Latin, Greek or Cyrillic letter"
  else if (names.find name).isSome then fail s!"the name '{name}' is used twice"
  else let symbol := names.size; pure { names with listed := names.listed.insert name symbol }

def affine (names : Names) (json : Json) : Read Affine := do
  let terms := match json with
    | .object terms => terms
    | .string name => if startsWithLetter name then #[(name, .integer 1)] else #[("1", json)]
    | _ => #[("1", json)]
  let (constants, terms) := terms.partition (·.1 == "1")
  let terms ← terms.mapM fun (name, c) => do
    let some symbol := names.find name | fail s!"'{name}' is not defined above"
    return (symbol, ← number c)
  return ⟨(← constants.mapM (number ·.2)).sum, ← sorted terms.toList⟩

def node (names : Names) (json : Json) : Read Node := do
  let #[(key, _)] := (← members json).filter (·.1 != "name")
    | fail "expected a name and one operation"
  field json key fun given => match key with
    | "abs" => .abs <$> affine names given
    | "relu" => .relu <$> affine names given
    | "linear" => .linear <$> affine names given
    | "max" => .max <$> nonempty (affine names) given
    | "min" => .min <$> nonempty (affine names) given
    | _ => fail "expected abs, relu, linear, max or min"

def graph (json : Json) : Read Problem := do
  let mut names : Names ← field json "variables" fun
    | count@(.integer _) => return { numbered := ← index (maxVariables + 1) count }
    | listed => do (← array text listed).foldlM Names.define { numbered := 0 }
  let n := names.size
  let mut nodes := #[]
  for entry in ← field json "nodes" (array pure) do
    let place := nodes.size
    let inNode {α} : Read α → Read α := within fun _ => s!"nodes: [{place}]"
    nodes := nodes.push (← inNode (node names entry))
    names ← inNode (field entry "name" text >>= names.define)
  return .graph n nodes.toList (← field json "output" (affine names)) (← vector? json "point" n)

def problem (json : Json) : Read Problem := do
  let keys own := onlyKeys json (own ++ ["kind", "version", "provenance", "comment"])
  let groups size := field json "groups" (nonempty (list (index size)))
  let kind ← field json "kind" text
  if (← find json "version").isSome then discard (field json "version" (version 1))
  if (← find json "provenance").isSome then discard (field json "provenance" members)
  match kind with
  | "plt" =>
    keys ["Y", "groups", "point"]
    let (Y, n) ← field json "Y" (matrix 0)
    return .plt n Y (← groups Y.size) (← vector? json "point" n)
  | "max-min" =>
    keys ["A", "groups", "b", "point"]
    let (A, n) ← field json "A" (matrix 0)
    let groups ← field json "groups" (nonempty (nonempty (index A.size)))
    return .maxMin n A (← vector? json "b" A.size) groups (← vector? json "point" n)
  | "nnt" =>
    keys ["Y", "groups", "u", "w"]
    let u ← field json "u" (array number)
    let w ← field json "w" (array number)
    return .nnt (← field json "Y" (rows u.size w.size)) (← groups u.size) u w
  | "abs-linear" =>
    keys ["a", "b", "Z", "L", "c", "point"]
    let a ← field json "a" (array number)
    let b ← field json "b" (array number)
    let Z ← field json "Z" (rows b.size a.size)
    let L := (← field? json "L" (rows b.size b.size)).getD #[]
    unless L.zipIdx.all fun (row, i) => row.all (·.1 < i) do
      fail "L must be strictly lower triangular"
    return .absLinear a.size (sparse a) (sparse b) Z L (← vector? json "c" b.size)
      (← vector? json "point" a.size)
  | "graph" => keys ["variables", "nodes", "output", "point"]; graph json
  | "two-layer" | "abs-normal" | "program" => notCovered s!"{kind} problems"
  | _ => fail s!"unknown kind '{kind}'"

/-! ### Certificates -/

/-- The number of a node, an arm or a clause. -/
def natural (value : Int) : Read Nat :=
  if value < 0 then invalid s!"nothing has the number {value}" else pure value.toNat

def symbol (json : Json) : Read Nat := integer json >>= natural

def form (json : Json) : Read Form := do
  let terms ← (← members json).mapM fun (key, c) => do
    if key.utf8ByteSize > 11 then fail s!"'{key.take 40}' is not an index"
    return (← parsed .natural key, ← number c)
  sorted terms.toList

def multipliers (json : Json) : Read (List (Row × Rat)) := do
  let members ← members json
  let names ← members.mapM fun (name, _) => do
    let kind := (name.takeWhile (· != ' ')).copy
    return (kind, ← parsed (set kind.utf8ByteSize *> Parser.integers) name)
  if (repeated names).isSome then fail "one row is given twice, in two spellings"
  let rows ← (names.zip members).mapM fun (cited, name, weight) => do
    let row : Row ← match cited with
      | ("goal", #[]) => pure .goal
      | ("floor", #[node, arm]) => .floor <$> natural node <*> natural arm
      | ("ceiling", #[node, arm]) => .ceiling <$> natural node <*> natural arm
      | ("sign", #[node]) => .sign <$> natural node
      | ("atom", #[literal]) => pure (.atom literal)
      | _ => fail s!"'{name}' is not a row"
    return (row, ← number weight)
  return rows.toList

def lemma (json : Json) : Read Lemma := do
  onlyKeys json ["clause", "cases", "split"]
  return {
    clause := ← field json "clause" (list integer)
    cases := ← field json "cases" (list multipliers)
    split := ← field? json "split" symbol }

def step (json : Json) : Read (List Int × List Nat) := do
  let numbers ← parsed .integers (← text json)
  let some middle := numbers.idxOf? 0 | fail "expected literals, 0 and hints"
  return ((numbers.take middle).toList, (← (numbers.drop (middle + 1)).mapM natural).toList)

/-- Refuses an object for its type, of which `others` are known but not covered. -/
def otherType (type : String) (others : List String) (advice := "") : Read α :=
  if others.contains type then notCovered (type ++ advice) else fail s!"unknown type '{type}'"

def part (json : Json) : Read Refutation := do
  if (← find json "type").isSome then
    otherType (← field json "type" text) ["rays", "boxes", "cuts"]
      "; sat2stat test --engine search:clauses gives a proof that is covered"
  onlyKeys json ["goal", "booleans", "lemmas", "steps"]
  return {
    goal := ← field json "goal" form
    booleans := ← field json "booleans" <| array fun
      | atom@(.object _) => .atom <$> form atom
      | node => .node <$> symbol node
    lemmas := ← field json "lemmas" (list lemma)
    steps := ← field json "steps" (list step) }

def proof (json : Json) : Read Proof := do
  onlyKeys json ["merges", "parts"]
  return {
    merges := ← field json "merges" <| list fun
      | .array #[node, into, factor] => return ⟨← symbol node, ← symbol into, ← number factor⟩
      | _ => fail "expected [node, into, factor]"
    parts := ← field json "parts" (list part) }

def lower (json : Json) : Read Evidence := do
  let type ← field json "type" text
  if type != "slopes" then otherType type ["secants", "tangent"]
  onlyKeys json ["type", "directions"]
  .slopes <$> field json "directions" (list form)

def upper (json : Json) : Read Evidence := do
  let type ← field json "type" text
  if type != "subgradient" then otherType type ["hull", "penalty"]
  onlyKeys json ["type", "vector", "face", "proof"]
  unless (← field json "face" form).isEmpty do invalid "a Fréchet subgradient has no face"
  unless (← field json "vector" form).isEmpty do notCovered "a subgradient other than zero"
  .noDescent <$> field json "proof" proof

def bound : Json → Read (Option Rat)
  | .string "inf" => pure none
  | json => number json

/-- The verdict, which is `none` if unknown, and the bounds, for the question that is covered. -/
def claim (json : Json) : Read (Option Verdict × Option Rat × Option Rat) := do
  onlyKeys json ["notion", "eps", "verdict", "lower_sq", "upper_sq"]
  match (← field json "notion" text).toLower with
  | "frechet" | "fréchet" => pure ()
  | notion@"limiting" | notion@"clarke" | notion@"sharp" => notCovered s!"{notion} stationarity"
  | notion => fail s!"unknown notion '{notion}'"
  let eps ← field json "eps" number
  if eps < 0 then invalid "eps is negative"
  if eps > 0 then notCovered "eps above 0"
  let verdict ← match ← field json "verdict" text with
    | "stationary" => pure (some .stationary)
    | "not-stationary" => pure (some .notStationary)
    | "unknown" => pure none
    | verdict => fail s!"unknown verdict '{verdict}'"
  return (verdict, ← field json "lower_sq" bound, ← field json "upper_sq" bound)

def certificate (json : Json) : Read Certificate := do
  unless (← find json "format") matches some (.string "sat2stat-certificate") do
    fail "not a certificate: its 'format' must be 'sat2stat-certificate'"
  discard (field json "version" (version 3))
  onlyKeys json ["format", "version", "dimension", "claim", "lower", "upper"]
  let (verdict, lowerSq, upperSq) ← field json "claim" claim
  let dimension ← field json "dimension" symbol
  let evidence ← match ← field? json "lower" lower, ← field? json "upper" upper with
    | some evidence, none | none, some evidence => pure evidence
    | none, none => invalid "it holds no evidence"
    | some _, some _ => invalid "it holds evidence both for descent and against it"
  let some verdict := verdict | notCovered "the verdict unknown"
  return { dimension, verdict, lowerSq, upperSq, evidence }

end Stationarity.Read

import Std.Data.HashMap
import Stationarity.Circuit

/-! The circuit of each kind of problem, with the node numbers that certificates cite. -/

namespace Stationarity

/-- relu(z) = (z + abs(z))/2, where the symbol `s` is abs(z). -/
def Affine.relu (s : Nat) (z : Affine) : Affine := (Affine.sum [z, .symbol s]).scale (1 / 2)

def Form.rename (name : Nat → Nat) (form : Form) : Form := form.map fun (i, c) => (name i, c)

def Form.isBelow (n : Nat) (form : Form) : Bool := form.all (·.1 < n)

/-- Symbols for a list of nodes. The cited ones count from `n`; the others come after them all. -/
def numberNodes (n : Nat) (isCited : List Bool) : Array Nat :=
  let spare := n + isCited.length + 1
  Prod.fst <| isCited.foldl (init := (#[], n)) fun (symbols, next) cited =>
    if cited then (symbols.push next, next + 1) else (symbols.push (spare + symbols.size), next)

/-- A circuit whose output is the largest of `arms`, as the last node `top`. -/
def Circuit.ofMax (n top : Nat) (equations : List Equation) (arms : List Affine) : Circuit :=
  ⟨n, top + 1, equations ++ [{ symbol := top, arms }], .symbol top⟩

/-- A node for each row as the groups cite it, with one for all equal rows. -/
def Circuit.plt (n : Nat) (Y : Array Form) (groups : List (List Nat)) : Circuit :=
  let row (j : Nat) : Affine := ⟨0, (Y.getD j []).normalise⟩
  let symbols : Std.HashMap Form Nat :=
    groups.flatten.foldl (fun symbols j => symbols.insertIfNew (row j).form (n + symbols.size)) ∅
  let symbol (j : Nat) := symbols.getD (row j).form 0
  .ofMax n (n + symbols.size) (groups.flatten.map fun j => .abs (symbol j) (row j))
    (groups.map fun group => (Affine.sum (group.map fun j => .relu (symbol j) (row j))).scale (-1))

/-- A node for each group of several rows. -/
def Circuit.maxMin (n : Nat) (A : Array Form) (b : Array Rat) (groups : List (List Nat)) :
    Circuit :=
  let isCited := groups.map (·.length != 1)
  let symbols := numberNodes n isCited
  .ofMax n (n + isCited.count true)
    (groups.zipIdx.map fun (group, k) =>
      { symbol := symbols.getD k 0
        arms := group.map fun j => .scale (-1) ⟨b.getD j 0, A.getD j []⟩ })
    (groups.zipIdx.map fun (_, k) => .scale (-1) (.symbol (symbols.getD k 0)))

/-- Pair each member of each group with a symbol of its own, counting from `next`. -/
def numberMembers (next : Nat) : List (List Nat) → List (List (Nat × Nat))
  | [] => []
  | group :: rest => group.zipIdx next :: numberMembers (next + group.length) rest

/-- A node for each member of each group. To first order at `x`, the product
(u + du) relu(z + dz) is u relu(z + dz) + du relu(z). -/
def Circuit.nnt (n m : Nat) (Y : Array Form) (groups : List (List Nat)) (x : Point) : Circuit :=
  let row (j : Nat) : Affine := ⟨0, (Y.getD j []).rename (m + ·)⟩
  let members := numberMembers n groups
  let term : Nat × Nat → Affine := fun (j, s) =>
    .sum [.scale (x j) (.relu s (row j)), .scale (relu ((row j).eval x)) ⟨-x j, [(j, 1)]⟩]
  .ofMax n (n + members.flatten.length) (members.flatten.map fun (j, s) => .abs s (row j))
    (members.map fun group => .sum (group.map term))

/-- A node for each switch. -/
def Circuit.absLinear (n : Nat) (a b : Form) (Z L : Array Form) (c : Array Rat) : Circuit :=
  let switch (i : Nat) : Affine := ⟨c.getD i 0, Z.getD i [] ++ (L.getD i []).rename (n + ·)⟩
  ⟨n, n + Z.size, (List.range Z.size).map fun i => .abs (n + i) (switch i),
    ⟨0, a ++ b.rename (n + ·)⟩⟩

def Node.arguments : Node → List Affine
  | .abs z | .relu z | .linear z => [z]
  | .max arguments | .min arguments => arguments

def Affine.rename (name : Nat → Nat) (a : Affine) : Affine := ⟨a.constant, a.form.rename name⟩

/-- The equation of the maximum `s` inside a node, and the node's value in terms of it. -/
def Node.kink (name : Nat → Nat) (s : Nat) : Node → Equation × Affine
  | .abs z => (.abs s (z.rename name), .symbol s)
  | .relu z => (.abs s (z.rename name), .relu s (z.rename name))
  | .linear z => ({ symbol := s, arms := [z.rename name] }, .symbol s)
  | .max arguments => ({ symbol := s, arms := arguments.map (·.rename name) }, .symbol s)
  | .min arguments =>
    ({ symbol := s, arms := arguments.map fun z => (z.rename name).scale (-1) },
      .scale (-1) (.symbol s))

/-- Two equations for each node of a graph: for its maximum `kinks[k]`, and for its value. -/
def Circuit.ofNodes (n cited : Nat) (nodes : List Node) (output : Affine) (kinks : Array Nat) :
    Circuit :=
  let spare := 2 * kinks.size + 1
  let name (i : Nat) := if i < n then i else i + spare
  let equations := (nodes.zipIdx n).flatMap fun (node, i) =>
    let kink := node.kink name (kinks.getD (i - n) 0)
    [kink.1, { symbol := name i, arms := [kink.2] }]
  ⟨n, cited, equations, output.rename name⟩

/-- A node for each of the file's nodes that has several arms and on which the output depends. -/
def Circuit.graph (n : Nat) (nodes : List Node) (output : Affine) : Circuit :=
  let m := nodes.length
  let whole := (Circuit.ofNodes n (n + m) nodes output (Array.range' n m)).model
  let mark (isUsed : Array Bool) (form : Form) := form.foldl (·.setIfInBounds ·.1 true) isUsed
  let isUsed := (List.range' n m).foldr (init := mark (.replicate (n + m) false) whole.output)
    fun s isUsed => if isUsed.getD s false then (whole.arms s).foldl mark isUsed else isUsed
  let isCited := isUsed.toList.drop n
  .ofNodes n (n + isCited.count true) nodes output (numberNodes n isCited)

def Problem.circuit (p : Problem) : Circuit :=
  match p with
  | .plt n Y groups _ => .plt n Y groups
  | .maxMin n A b groups _ => .maxMin n A b groups
  | .nnt Y groups u w => .nnt (u.size + w.size) u.size Y groups p.point
  | .absLinear n a b Z L c _ => .absLinear n a b Z L c
  | .graph n nodes output _ => .graph n nodes output

/-- Every form names only the variables and nodes that it may. -/
def Problem.isInRange : Problem → Bool
  | .plt n Y .. | .maxMin n Y .. => Y.all (·.isBelow n)
  | .nnt Y groups u w => Y.all (·.isBelow w.size) && groups.all (·.all (· < u.size))
  | .absLinear n a b Z L .. => a.isBelow n && b.isBelow Z.size && Z.all (·.isBelow n) &&
    (List.range Z.size).all fun i => (L.getD i []).isBelow i
  | .graph n nodes output _ => output.form.isBelow (n + nodes.length) &&
    (nodes.zipIdx n).all fun (node, i) => node.arguments.all (·.form.isBelow i)

end Stationarity

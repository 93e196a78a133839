/-! What a reader must believe: the function that a problem file describes, and descent. -/

namespace Stationarity

/-- A point or a direction. A function reads only finitely many of its entries. -/
abbrev Point := Nat → Rat

/-- A linear form, as pairs of an index and its coefficient. An index may repeat. -/
abbrev Form := List (Nat × Rat)

def Form.eval (form : Form) (x : Point) : Rat := (form.map fun (i, c) => c * x i).sum

/-- A constant plus a linear form. -/
structure Affine where
  constant : Rat
  form : Form
  deriving DecidableEq

def Affine.eval (a : Affine) (x : Point) : Rat := a.constant + a.form.eval x

def Point.set (x : Point) (i : Nat) (value : Rat) : Point := fun j => if j = i then value else x j

def relu (z : Rat) : Rat := max z 0

/-- The largest entry. The checker refuses a problem that takes the maximum of nothing. -/
def maxOf : List Rat → Rat
  | [] => 0
  | [a] => a
  | a :: rest => max a (maxOf rest)

def minOf (values : List Rat) : Rat := -maxOf (values.map (-·))

/-- The first `i` entries of abs(z), where z = c + Z x + L abs(z). -/
def absSwitches (Z L : Array Form) (c : Array Rat) (x : Point) : Nat → Point
  | 0 => fun _ => 0
  | i + 1 =>
    let earlier := absSwitches Z L c x i
    earlier.set i (c.getD i 0 + (Z.getD i []).eval x + (L.getD i []).eval earlier).abs

/-- A node of a graph. Its forms index the variables, and after them the file's nodes. -/
inductive Node
  | abs (z : Affine) | relu (z : Affine) | linear (z : Affine)
  | max (arguments : List Affine) | min (arguments : List Affine)

def Node.eval (x : Point) : Node → Rat
  | .abs z => (z.eval x).abs
  | .relu z => Stationarity.relu (z.eval x)
  | .linear z => z.eval x
  | .max arguments => maxOf (arguments.map (·.eval x))
  | .min arguments => minOf (arguments.map (·.eval x))

/-- A problem file in `n` variables. A matrix is its rows, and what is missing is zero. -/
inductive Problem
  | plt (n : Nat) (Y : Array Form) (groups : List (List Nat)) (point : Array Rat)
  | maxMin (n : Nat) (A : Array Form) (b : Array Rat) (groups : List (List Nat)) (point : Array Rat)
  | nnt (Y : Array Form) (groups : List (List Nat)) (u w : Array Rat)
  | absLinear (n : Nat) (a b : Form) (Z L : Array Form) (c point : Array Rat)
  | graph (n : Nat) (nodes : List Node) (output : Affine) (point : Array Rat)

/-- The function. The variables of `nnt` are u and then w. -/
def Problem.f : Problem → Point → Rat
  | .plt _ Y groups _, x =>
    maxOf (groups.map fun group => -(group.map fun j => relu ((Y.getD j []).eval x)).sum)
  | .maxMin _ A b groups _, x =>
    maxOf (groups.map fun group => minOf (group.map fun j => b.getD j 0 + (A.getD j []).eval x))
  | .nnt Y groups u _, x =>
    maxOf (groups.map fun group =>
      (group.map fun j => x j * relu ((Y.getD j []).eval fun k => x (u.size + k))).sum)
  | .absLinear _ a b Z L c _, x => a.eval x + b.eval (absSwitches Z L c x Z.size)
  | .graph n nodes output _, x =>
    output.eval ((nodes.zipIdx n).foldl (fun x (node, i) => x.set i (node.eval x)) x)

def Problem.point : Problem → Point
  | .plt _ _ _ x, i | .maxMin _ _ _ _ x, i | .absLinear _ _ _ _ _ _ x, i | .graph _ _ _ x, i =>
    x.getD i 0
  | .nnt _ _ u w, i => if i < u.size then u.getD i 0 else w.getD (i - u.size) 0

def Problem.dimension : Problem → Nat
  | .plt n .. | .maxMin n .. | .absLinear n .. | .graph n .. => n
  | .nnt _ _ u w => u.size + w.size

/-- Along `d`, `f` falls from `x` at a positive rate: its one-sided derivative is negative. -/
def Descends (f : Point → Rat) (x d : Point) : Prop :=
  ∃ rate > 0, ∃ reach > 0, ∀ t, 0 < t → t ≤ reach → f (fun i => x i + t * d i) ≤ f x - rate * t

/-- `x` is not Fréchet stationary. -/
def HasDescent (f : Point → Rat) (x : Point) : Prop := ∃ d, Descends f x d

end Stationarity

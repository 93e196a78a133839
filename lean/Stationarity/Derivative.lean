import Stationarity.Kinds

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

end Stationarity

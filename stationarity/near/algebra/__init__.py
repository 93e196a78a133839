"""The linear algebra of a Newton step on a surface.

Start at `systems`. It factors the whole Hessian (`hessians`, from `curvature_terms`), or else
multiplies by it (`directional`) and factors only its stiff part (`springs`, by `ridge`). The rows
of both matrices come from `sweeps`, as `entries` over the parameters of a `layout`.
"""

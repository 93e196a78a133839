"""The linear algebra of a Newton step on a smoothing.

Start at `systems`. It factors the whole Hessian (`hessians`), or else multiplies by it
(`directional`) and factors only its stiff part (`active_sets`). The rows of both matrices come from
`jacobians`.
"""

"""What a solver's output claims."""

import pytest

import sat2stat
from stationarity.exact.solver_output import read_answer


@pytest.mark.parametrize("value", [0, -4])
@pytest.mark.parametrize(
    ("finished", "stopped", "template"),
    [
        ("Optimal", "Stopped on iterations", "{} - objective value {}"),
        ("Optimal", "Optimal (within gap tolerance)", "{} - objective value {}"),
        ("Optimal solution found", "Stopped on time limit", "Result - {}\nObjective value: {}"),
        ("INTEGER OPTIMAL", "INTEGER NON-OPTIMAL", "Status:  {}\nObjective:  OBJ = {} (MINimum)"),
        ("Optimal", "Primal infeasible or unbounded", "Model status\n{}\n\nObjective {}"),
        ("optimal solution found", "gap limit reached", "solution status: {}\nobjective value: {}"),
        ("Integer optimal solution", "Time limit exceeded", "MIP - {}:  Objective = {}"),
        ("Optimal solution found (tolerance 0)", "Time limit reached", "{}\nBest objective {}"),
    ],
)
def test_only_a_finished_search_claims_anything(finished, stopped, template, value):
    claim = "not-stationary" if value else "stationary"
    assert read_answer(template.format(finished, value)).verdict == claim
    assert read_answer(template.format(stopped, value)).verdict == "unknown"


def test_a_gurobi_solution_has_values_but_no_status():
    answer = read_answer("# Objective value = 0\nd0 -1\nd1 5e-01\nz0 1\n")
    assert (answer.verdict, answer.directions(2)[0]) == ("unknown", {0: -1, 1: 0.5})


@pytest.mark.parametrize("prefix", ["", "[2024-05-01 12:00:01] "])
def test_a_model_in_any_order(prefix):
    answer = read_answer(f"{prefix}s SATISFIABLE\n{prefix}v 2 -1 -3 0\n")
    assert sat2stat.reduce([[-1], [1, 2], [-2, -3]]).decode_answer(answer) == (-1, 2, -3)

import pytest
from ortools.sat.python import cp_model

from tilesat.solver.engine.cpsat import new_solver, solve


def at_least(least):
    model = cp_model.CpModel()
    number = model.new_int_var(0, 3, "number")
    model.add(number >= least)
    return model, number


@pytest.mark.parametrize(("least", "is_feasible"), [(3, True), (4, False)])
def test_a_refusal_by_presolve_is_tried_again_without_it(least, is_feasible, monkeypatch):
    true_solve = cp_model.CpSolver.solve

    def faulty_solve(solver, model):
        return cp_model.INFEASIBLE if solver.parameters.cp_model_presolve else true_solve(solver, model)

    monkeypatch.setattr(cp_model.CpSolver, "solve", faulty_solve)
    (model, number), solver = at_least(least), new_solver(1.0)
    assert solve(solver, model) is is_feasible
    assert not is_feasible or solver.value(number) == 3


def test_a_refusal_stands_if_the_second_try_runs_out_of_work(monkeypatch):
    statuses = [cp_model.UNKNOWN, cp_model.INFEASIBLE]
    monkeypatch.setattr(cp_model.CpSolver, "solve", lambda *_: statuses.pop())
    assert solve(new_solver(1.0), at_least(4)[0]) is False
    assert not statuses

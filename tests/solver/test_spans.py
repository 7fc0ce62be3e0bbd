import numpy as np
import pytest

from support.variants import REQUIREMENTS, SMALL, fewest_runs, small_problem, variant_times
from tilesat.costmodel.matmul import Matmul
from tilesat.costmodel.query import Query
from tilesat.costmodel.requirement import Requirement
from tilesat.hwprofiles.loader import load_profile
from tilesat.solver.joint import dispatch
from tilesat.solver.joint.choose import dispatch_spans
from tilesat.solver.joint.dispatch import cover
from tilesat.solver.registry import search_for

GRIDS = {"matmul-v3": (1, 16, 20, 32, 48), "catlass": range(8, 97, 8), "ttnn": range(32, 161, 32)}
WEIGHTS = {"matmul-v3": (48, 40), "catlass": (96, 80), "ttnn": (128, 96)}


def dispatched(problem, pins, grid, max_loss, requirements=()):
    search = search_for(problem.kernel)
    optima = {m: search.best(Query(problem.at_m(m), pins, requirements)) for m in grid}
    return dispatch_spans(Query(problem, pins, requirements), grid[0], optima, max_loss)


def fewest_by_brute_force(problem, checked, max_loss, requirements=()):
    return fewest_runs(
        np.column_stack([variant_times(problem.at_m(m), requirements) for m in checked]), max_loss
    )


@pytest.mark.parametrize("kernel", SMALL)
@pytest.mark.parametrize("max_loss", [0, 0.002, 0.02])
def test_the_spans_are_as_few_as_brute_force_finds(kernel, max_loss):
    search, pins = search_for(kernel), SMALL[kernel][1]
    problem = small_problem(kernel, 1, *WEIGHTS[kernel])
    table = dispatched(problem, pins, GRIDS[kernel], max_loss)
    checked = [m for span in table.spans for m in span.checked]

    assert set(GRIDS[kernel]) <= set(checked)
    assert len(table.spans) == table.least_spans == fewest_by_brute_force(problem, checked, max_loss)
    covered = [m for span in table.spans for m in range(span.first_m, span.last_m + 1)]
    assert covered == list(range(checked[0], checked[-1] + 1))
    for span in table.spans:
        held = pins | {name: getattr(span.found.plan, name) for name in span.found.family.variant_fields}
        losses = [
            search.best(Query(problem.at_m(m), held)).time_ps / variant_times(problem.at_m(m)).min() - 1
            for m in span.checked
        ]
        assert max(losses) == pytest.approx(span.loss)
        assert span.loss <= max_loss


def test_a_search_cut_short_claims_no_more_than_it_proved(monkeypatch):
    monkeypatch.setattr(dispatch, "SPAN_WORK", -1)
    problem = small_problem("catlass", 1, *WEIGHTS["catlass"])
    table = dispatched(problem, SMALL["catlass"][1], GRIDS["catlass"], 0)
    assert table.least_spans == 1 < fewest_by_brute_force(problem, GRIDS["catlass"], 0) <= len(table.spans)


def test_a_variant_is_legal_between_the_checked_values():
    """A 2d block needs as many tiles of M, so the best one for 512 rows cannot run 33."""
    search, pins = search_for("ttnn"), {"config_kind": 0, "grid_y": 2, "transpose_mcast": 0}
    problem = search.target.problem(Matmul(1, 1024, 1024), load_profile("wormhole-n150"), "ttnn", {})
    table = dispatched(problem, pins, (32, 512), 0)
    assert sum(len(span.checked) for span in table.spans) > 2
    for span in table.spans:
        held = pins | {name: getattr(span.found.plan, name) for name in span.found.family.variant_fields}
        assert all(
            search.best(Query(problem.at_m(m), held)) for m in range(span.first_m, span.last_m + 1, 32)
        )


def test_the_cover_takes_the_fewest_runs_and_then_the_least_loss():
    no = np.inf
    losses = np.array([[0.01, 0.01, 0.04, no], [no, 0.015, 0.01, 0.01], [0, no, no, no], [no, 0, no, 0]])
    assert cover(losses, np.array([2, 3, 1, 3])).tolist() == [2, 1, 1, 1]


@pytest.mark.parametrize(("kernel", "requirements"), REQUIREMENTS)
def test_under_a_requirement_the_spans_are_as_few_as_brute_force_finds(kernel, requirements):
    problem = small_problem(kernel, 1, *WEIGHTS[kernel])
    table = dispatched(problem, SMALL[kernel][1], GRIDS[kernel], 0.002, requirements)
    checked = [m for span in table.spans for m in span.checked]
    assert (
        len(table.spans) == table.least_spans == fewest_by_brute_force(problem, checked, 0.002, requirements)
    )


def test_a_requirement_holds_between_the_checked_values():
    """With each core's share of M pinned, the number of cores changes with m."""
    search, requirements = search_for("ttnn"), (Requirement.parse("cores_used % 3 != 0 or in0_block_w == 1"),)
    problem = search.target.problem(Matmul(1, 256, 256), load_profile("wormhole-n150"), "ttnn", {})
    table = dispatched(problem, {"per_core_M": 2}, (32, 256), 10, requirements)
    assert sum(len(span.checked) for span in table.spans) > 2
    for span in table.spans:
        held = {
            name: getattr(span.found.plan, name) for name in ("per_core_M", *span.found.family.variant_fields)
        }
        for m in range(span.first_m, span.last_m + 1, 16):
            assert search.best(Query(problem.at_m(m), held, requirements))

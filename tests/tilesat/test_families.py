"""A family that is only registered with its target works in every command, or says what it lacks."""

import json
from dataclasses import dataclass

import pytest

import tilesat
from support.reports import report_of
from tilesat.batches import solving
from tilesat.costmodel.column import count_column
from tilesat.costmodel.cost import Cost, Roofline
from tilesat.costmodel.family import PlanFamily
from tilesat.costmodel.registry import target_for
from tilesat.costmodel.rule import require
from tilesat.solver.engine.model import PlanModel
from tilesat.solver.registry import search_for
from tilesat.tables import columns

HW = "wormhole-n150"
SHAPES = [{"m": m, "k": 64, "n": 64} for m in (32, 64)]
TARGET = target_for("ttnn")


@dataclass(frozen=True)
class StripedPlan:
    config_kind: int
    stripes: int


class Striped(PlanFamily):
    """Unbeatable, up to 32 rows."""

    name, kinds, plan_type = "striped", ("striped",), StripedPlan
    columns = (count_column("stripes", ""),)
    headline_fields = distinct_fields = block_fields = variant_fields = ("config_kind", "stripes")

    def admission_rules(self, problem):
        return [require("short", problem.matmul.m <= 32, "m is too large")]

    def rules(self, problem, plan):
        return []

    def time_ps(self, problem, plan):
        return 1000 * plan.stripes

    def cores(self, problem, plan):
        return plan.stripes

    def cost(self, problem, plan):
        return Cost(self.time_ps(problem, plan), Roofline(1, 1, 1), 0.5, "stripes", {}, (), {})


class StripedModel(PlanModel):
    bounding_order = ("stripes",)

    def domains(self):
        return {"stripes": (1, 2)}

    def plan(self, variables):
        return StripedPlan(*TARGET.kinds_of(self.family), **variables)


@pytest.fixture(autouse=True)
def striped(monkeypatch):
    search, family = search_for("ttnn"), Striped()
    others = search.model_type
    monkeypatch.setattr(TARGET, "__dict__", {"families": (*TARGET.families, family)})
    monkeypatch.setattr(search, "model_type", lambda each: StripedModel if each is family else others(each))
    caches = (columns.known_columns, solving.best_of)
    for cache in caches:
        cache.cache_clear()
    yield
    for cache in caches:
        cache.cache_clear()


def test_a_row_fills_only_its_familys_columns_and_is_read_back(tmp_path):
    plans = tilesat.batch(SHAPES, hw=HW, cache=tmp_path / "cache")
    assert plans.stripes.isna().tolist() == plans.in0_block_w.notna().tolist() == [False, True]
    assert tilesat.batch(SHAPES, hw=HW, cache=tmp_path / "cache").equals(plans)
    assert tilesat.evaluate(plans).time_us.tolist() == plans.time_us.tolist()


def test_a_ranking_crosses_families():
    solution = tilesat.solve(**SHAPES[0], hw=HW, top=3)
    assert solution.plan == {"config_kind": "striped", "stripes": 1}
    assert [row["stripes"] for row in solution.rows] == [1, 2, None] and "stripes" in solution.explain()


def test_a_missing_export_or_picture_is_told(tmp_path):
    assert tilesat.export(SHAPES, hw=HW).refusals == {1: "there is no export for striped plans on ttnn"}
    missing = "no picture for striped plans"
    assert missing in report_of(SHAPES, hw=HW).plan(0)["pictures"][0]["caption"]
    assert missing in tilesat.solve(**SHAPES[0], hw=HW).plot(tmp_path / "plan.svg").read_text()


def test_a_dispatch_table_changes_family_between_ranges():
    ranges = tilesat.joint(SHAPES, hw=HW, dispatch="1-64")
    first, second = json.loads(tilesat.export(ranges, "json").content)[0]["ranges"]
    assert (first["m_to"], first["stripes"]) == (32, 1) and "stripes" not in second
    assert "::kStriped, {}" in tilesat.export(ranges, "cpp").content

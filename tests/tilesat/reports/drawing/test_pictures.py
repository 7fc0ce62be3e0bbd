from dataclasses import replace

import pytest

import tilesat
from support.reports import CALLS, priced, solved
from tilesat.costmodel.ascend.simulation import simulate
from tilesat.costmodel.cooperative.breakdown import read_loads
from tilesat.reports.drawing import palette
from tilesat.reports.drawing.ascend.blocks import block_times
from tilesat.reports.drawing.ascend.timeline import runs_of
from tilesat.reports.drawing.marks import WIDTH, Box, Lines, Text, bytes_text
from tilesat.reports.drawing.pictures import pictures_of


def pictures(name):
    item = priced(name)
    return pictures_of(item)


def marks(picture, kind):
    return [mark for layer in picture.layers for mark in layer if isinstance(mark, kind)]


def texts(picture):
    return [mark.text for mark in marks(picture, Text)]


@pytest.mark.parametrize("name", CALLS)
def test_every_mark_lies_in_its_picture(name):
    assert pictures(name)
    for picture in pictures(name):
        boxes = marks(picture, Box)
        points = [(mark.x, mark.y) for mark in (*boxes, *marks(picture, Text))]
        points += [(box.x + box.width, box.y + box.height) for box in boxes]
        for lines in marks(picture, Lines):
            points += zip(lines.ends[::2], lines.ends[1::2], strict=True)
        assert all(0 <= x <= WIDTH + 0.5 and 0 <= y <= picture.height for x, y in points), picture.title
        assert all(box.width > 0 and box.height > 0 for box in boxes), picture.title
        assert len(points) < 8000


def test_the_timeline_is_the_simulation_under_each_setting():
    item = priced("both overlaps")
    runs = runs_of(item.query.problem, item.plan)
    assert [run.name for run in runs] == ["Neither", "Two L0C buffers", "UnitFlag", "Both"]
    assert [run.is_the_plan for run in runs] == [False, False, False, True]
    assert runs[-1].timeline == simulate(item.query.problem, item.plan, most_blocks=3)
    assert all(run.timeline.end_ps < runs[0].timeline.end_ps for run in runs[1:])


def test_a_setting_that_breaks_a_rule_is_marked():
    assert "illegal: template" in texts(pictures("no flag")[1])
    assert "illegal: needs UnitFlag" in texts(pictures("bank")[1])
    assert "illegal: L0C" in texts(pictures("ascend")[1])


def test_a_shortened_k_is_told():
    assert f"K is cut from {2**20}" in pictures("long k")[1].caption
    assert "K is cut" not in pictures("streamk")[1].caption


@pytest.mark.parametrize("name", ["ascend", "one row", "one element", "no flag"])
def test_the_optimum_is_the_least_cell_of_its_map(name):
    item = priced(name)
    times = block_times(item.query.problem, item.plan)
    own = times.time_ps[times.base_ms.index(item.plan.baseM), times.base_ns.index(item.plan.baseN)]
    assert own == item.cost.time_ps == times.time_ps[times.time_ps > 0].min()


@pytest.mark.parametrize(("base_m", "base_n"), [(256, 256), (128, 256), (512, 64), (48, 400)])
def test_a_cell_is_close_above_the_best_plan_with_its_block(base_m, base_n):
    item = priced("ascend")
    times = block_times(item.query.problem, item.plan)
    cell_us = times.time_ps[times.base_ms.index(base_m), times.base_ns.index(base_n)] / 1e6
    best_us = tilesat.solve(**CALLS["ascend"], pins={"baseM": base_m, "baseN": base_n}).time_us
    assert best_us <= cell_us <= 1.3 * best_us


def test_the_boundaries_follow_the_size_of_l0c():
    item = priced("ascend")
    times = block_times(item.query.problem, item.plan)
    expected = [[min(2, 262144 // (4 * m * n)) for n in times.base_ns] for m in times.base_ms]
    assert times.buffers.tolist() == expected
    assert not times.time_ps[times.buffers == 0].any()


def test_a_block_larger_than_the_matrix_is_on_its_map():
    item = priced("one row")
    plan = replace(
        item.plan, strategy=0, baseM=128, baseN=128, baseK=64, stepKa=1, stepKb=1, mTailCnt=1, nTailCnt=1
    )
    assert block_times(item.query.problem, plan).base_ms[-1] == 128


@pytest.mark.parametrize("name", ["split", "multicast", "64 members"])
def test_the_grid_has_each_member_and_each_load(name):
    item, (picture,) = priced(name), pictures(name)
    _, members, _, _, loads = picture.layers
    assert len({(mark.x, mark.y) for mark in members if isinstance(mark, Box)}) == item.plan.members
    assert ("leader" in texts(picture)) == (name == "multicast")
    walls = read_loads(item.query.problem, item.plan).values()
    drawn = [mark.text.split(" · ")[0] for mark in loads if isinstance(mark, Text)]
    assert sorted(drawn) == sorted(bytes_text(load.read_bytes) for wall in walls for load in wall.values())


@pytest.mark.parametrize("name", ["2d", "transposed", "tall", "wormhole"])
def test_the_ttnn_grid_has_each_core_in_use(name):
    cores = [mark for mark in pictures(name)[0].layers[1] if isinstance(mark, Box)]
    assert len({(box.x, box.y) for box in cores}) == len(cores) == solved(name).cores_used


@pytest.mark.parametrize(("name", "in_first_column"), [("2d", "A"), ("transposed", "B")])
def test_transposing_the_multicast_swaps_the_senders(name, in_first_column):
    senders = [mark for mark in pictures(name)[0].layers[1] if isinstance(mark, Text)]
    left = min(sender.x for sender in senders)
    assert {sender.text for sender in senders if sender.x == left} == {"AB", in_first_column}


@pytest.mark.parametrize(("name", "shared"), [("wormhole", "A"), ("tall", "B")])
def test_a_1d_config_has_one_sender(name, shared):
    layer = pictures(name)[0].layers[1]
    assert [mark.text for mark in layer if isinstance(mark, Text)] == [shared]
    assert sum(isinstance(mark, Box) and mark.fill != palette.SKY for mark in layer) == 1

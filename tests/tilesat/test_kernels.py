"""The kernels that tilesat writes whole, and Triton's names for a block. `make check-kernels` runs them."""

import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

import tilesat

TRITON = {"hw": "ascend-910b3", "kernel": "triton"}
SHAPE = {"m": 2048, "k": 4096, "n": 4096}


def blocks(m, n, k):
    return {"BLOCK_M": m, "BLOCK_N": n, "BLOCK_K": k}


@pytest.mark.parametrize(
    ("block", "base_k", "steps"),
    [((128, 256, 256), 64, 4), ((64, 64, 64), 64, 1), ((80, 144, 224), 112, 2), ((80, 144, 256), 64, 4)],
)
def test_a_triton_config_is_legal_under_its_own_names(block, base_k, steps):
    pinned = tilesat.solve(**SHAPE, **TRITON, pins=blocks(*block))
    judged = tilesat.evaluate([SHAPE | blocks(*block)], **TRITON)
    assert (pinned.baseM, pinned.baseN, pinned.baseK, pinned.stepKa) == (*block[:2], base_k, steps)
    assert (judged.status[0], judged.time_us[0]) == ("legal", pinned.time_us)
    assert tilesat.evaluate(judged).time_us[0] == pinned.time_us


@pytest.mark.parametrize("kernel", ["triton", "catlass"])
def test_block_k_alone_leaves_its_steps_to_the_solver(kernel):
    best = tilesat.solve(**SHAPE, hw="ascend-910b3", kernel=kernel, pins="BLOCK_K=192")
    assert best.baseK * best.stepKa == 192


def test_a_pin_replaces_the_rows_block_under_either_name():
    row = tilesat.evaluate([SHAPE | blocks(128, 256, 256)], **TRITON, pins={"baseM": 64})
    again = tilesat.evaluate(row, pins={"BLOCK_K": 128})
    assert (again.status[0], again.baseM[0], again.baseK[0] * again.stepKa[0]) == ("legal", 64, 128)


def test_the_compiler_chooses_base_k():
    (reason,) = tilesat.evaluate(
        [SHAPE | {"baseM": 128, "baseN": 256, "baseK": 32, "stepKa": 4}], **TRITON
    ).reason
    assert "compiler's baseK" in reason


def test_unit_flag_earns_nothing_in_triton_and_something_in_cannbot():
    def times_us(kernel):
        plan = {"m": 4096, "k": 256, "n": 4096, **blocks(256, 256, 128), "usedCoreNum": 32}
        rows = [plan | {"unit_flag": flag} for flag in (0, 1)]
        return list(tilesat.evaluate(rows, hw="ascend-950pr", kernel=kernel).time_us)

    (off, on), (cannbot_off, cannbot_on) = times_us("triton"), times_us("cannbot")
    assert (off, cannbot_on < cannbot_off) == (on, True)


@pytest.mark.parametrize("kernel", ["triton", "cannbot"])
@pytest.mark.parametrize(
    "cells", [{"trans_a": 1}, {"b_layout": "nz"}, {"dtype": "fp8"}, {"group_rows": "5;2048"}]
)
def test_what_a_kernel_cannot_express_is_unsupported(kernel, cells):
    solution = tilesat.solve(**SHAPE, hw="ascend-950pr", kernel=kernel, **cells)
    assert (solution.status, solution.reason.startswith(f"the {kernel} kernel")) == ("unsupported", True)


def test_prune_ranks_the_legal_configs_as_evaluate_prices_them():
    configs = [blocks(m, n, 128) for m in (16, 128, 256) for n in (64, 256)] + [blocks(100, 64, 64)]
    rows = tilesat.evaluate(
        [SHAPE | config | {"dbL0C": 1, "usedCoreNum": 20} for config in configs], **TRITON
    )
    expected = [
        configs[at] for at in rows[rows.status == "legal"].sort_values("time_us", kind="stable").index
    ]
    assert len(expected) == len(configs) - 2
    assert tilesat.prune(configs, **SHAPE, hw="ascend-910b3") == expected
    assert tilesat.prune(configs, **SHAPE, hw="ascend-910b3", top=2) == expected[:2]


def config(m, n, k, **options):
    return SimpleNamespace(kwargs={"BLOCK_SIZE_M": m, "BLOCK_SIZE_N": n, "BLOCK_SIZE_K": k}, **options)


def test_prune_reads_the_compilers_options():
    plain = config(128, 256, 256, multibuffer=None)
    single = config(128, 256, 256, multibuffer=False)
    overflowing = config(128, 256, 256, limit_auto_multi_buffer_of_local_buffer="no-limit")
    assert tilesat.prune([single, overflowing, plain], **SHAPE, hw="ascend-910b3") == [plain]


def test_prune_names_a_config_without_blocks():
    with pytest.raises(tilesat.InputError, match="config 2 has no BLOCK_K"):
        tilesat.prune([blocks(16, 16, 16), {"BLOCK_M": 16, "BLOCK_N": 16}], **SHAPE, hw="ascend-910b3")


def test_the_hook_takes_sizes_and_type_from_the_call_and_never_leaves_nothing():
    hook, configs = tilesat.early_config_prune("ascend-910b3", m="rows"), [config(128, 256, 256)]

    def tensor(dtype):
        return SimpleNamespace(dtype=f"torch.{dtype}", data_ptr=None)

    assert (
        hook([*configs, config(512, 512, 64)], {"a": tensor("float16"), "rows": 999}, K=512, N=512) == configs
    )
    with pytest.warns(UserWarning, match="no legal config"):
        assert hook(configs, {"a": tensor("float32"), "rows": 999}, K=512, N=512) == configs


def test_prune_imports_no_solver():
    call = "import sys, tilesat; tilesat.prune([], m=1, k=1, n=1, hw='ascend-910b3'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", call], capture_output=True, text=True, check=True).stdout
    assert not {"ortools", "pandas", "triton"} & set(modules.split())


@pytest.fixture
def imported(monkeypatch):
    def imported(export):
        for name in ("torch", "triton", "triton.language", "cannbotdsl"):
            monkeypatch.setitem(sys.modules, name, MagicMock(cdiv=lambda size, block: -(-size // block)))
        names = {}
        exec(export.content, names)
        return SimpleNamespace(**names)

    return imported


def test_a_dispatch_table_gives_each_m_the_plan_of_its_range(imported):
    table = tilesat.joint([{"name": "up", "m": 1, "k": 1024, "n": 2048}], **TRITON, dispatch="1-1024")
    kernels = imported(tilesat.export(table))
    assert table.variant_id.nunique() > 1
    for row in table.itertuples():
        for m in (row.m_from, row.m_to):
            plan = kernels.plan_for(m, 1024, 2048, 1, "bf16", False, False)
            assert (plan.m, plan.BLOCK_M, plan.BLOCK_N) == (m, row.baseM, row.baseN)


def test_a_triton_file_holds_one_chip_and_prefers_the_first_rank(imported):
    rows = [SHAPE | TRITON, SHAPE | TRITON | {"m": 16}, SHAPE | TRITON | {"hw": "ascend-950pr"}]
    table = tilesat.batch(rows, top=2).iloc[::-1]
    export = tilesat.export(table)
    assert set(export.refusals) == {1, 2}
    plan = imported(export).plan_for(*SHAPE.values(), 1, "bf16", False, False)
    assert plan.predicted_us == round(table.time_us[0], 3)


def test_a_cannbot_file_has_a_function_for_each_row(imported):
    rows = [SHAPE | {"name": 'x"""\nimport os', "bias": 1}, SHAPE | {"name": "up", "batch": 2}]
    kernels = imported(tilesat.export(tilesat.batch(rows, hw="ascend-950pr", kernel="cannbot")))
    assert list(kernels.compile_all()) == ["mm_x_import_os_m2048", "mm_up_m2048"]


def test_the_hook_lets_an_empty_launch_through_and_refuses_wrong_arguments_at_once():
    configs = [config(128, 256, 256), config(64, 64, 64)]
    assert (
        tilesat.early_config_prune("ascend-910b3", top=1)(configs, {"M": 0, "K": 64, "N": 64}) == configs[:1]
    )
    for wrong in ({"hw": None}, {"hw": "ascend-910b3", "top": 0}):
        with pytest.raises(tilesat.InputError):
            tilesat.early_config_prune(**wrong)


def test_the_block_names_of_tritons_tutorial_are_read_in_tables_and_pins():
    shape = {"m": 2048, "k": 4096, "n": 4096, "hw": "ascend-910b3", "kernel": "triton"}
    blocks = {"BLOCK_SIZE_M": 64, "BLOCK_SIZE_N": 32, "BLOCK_SIZE_K": 128}
    for rows in (tilesat.evaluate([shape | blocks]), tilesat.batch([shape], pins=blocks)):
        assert (rows.baseM[0], rows.baseN[0], rows.baseK[0] * rows.stepKa[0]) == (64, 32, 128)

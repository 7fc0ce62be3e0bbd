"""`export --language tt-transformers`, installed on a stand-in ModelArgs over a ttnn that takes notes."""

import ast
import random
import sys
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace

import pytest
from real_ttnn.library.model_args import Mode, model_args_class

import tilesat
from support import commands
from support.layers import QWEN3_8B, planned_rows, stack_data
from tilesat.costmodel.ttnn.layouts import Cores
from tilesat.tables.queries import read_query

P150, LANGUAGE = "blackhole-p150a", "tt-transformers"
GETTERS = {
    "qkv": "get_attn_qkv_program_config",
    "wo": "get_attn_wo_program_config",
    "gate_up": "get_mlp_ff1_3_prg_config",
    "down": "get_mlp_ff2_prg_config",
}
NORMS = {"qkv": "attn", "gate_up": "ff", "lm_head": "lm_head"}
LAYOUTS = pytest.mark.parametrize("layout", ["dram_width_sharded", "dram_interleaved"])


@dataclass
class Noted:
    """A name in the library, or a call of one."""

    name: str
    args: tuple = ()
    kwargs: dict | None = None

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return Noted(name)

    def __call__(self, *args, **kwargs):
        return Noted(self.name, args, kwargs)


@pytest.fixture(autouse=True)
def ttnn(monkeypatch):
    monkeypatch.setitem(sys.modules, "ttnn", Noted("ttnn"))


@cache
def table(layout="dram_width_sharded"):
    return planned_rows(QWEN3_8B, P150, [32, 128, 2048], in1_mem=layout)


@cache
def stack():
    return stack_data(QWEN3_8B, table())


def args_with(code=None, grid=(11, 10), banks=8, **attributes):
    model_args = model_args_class(Noted("ttnn"))
    if code:
        module = {"__name__": "planned"}
        exec(code, module)
        module["install"](model_args)
    args = model_args(stack(), {"x": grid[0], "y": grid[1]}, banks)
    vars(args).update(attributes)
    return args


def exported(rows, **flags):
    return tilesat.export(rows, LANGUAGE, **flags)


def config_for(args, row):
    if row["preset_role"] == "lm_head":
        return args.get_lm_head_program_config(row["n"], None)
    mode = Mode.DECODE if row["tokens"] == 32 else Mode.PREFILL
    return getattr(args, GETTERS[row["preset_role"]])(mode, row["tokens"], None)


def input_memory(args, role):
    if role == "down":
        return args.get_mlp_binary_mult_mem_config(Mode.DECODE)
    return args.get_norm_config(NORMS[role], Mode.DECODE, None)["sharded_output_config"]


def cores_of(memory):
    corners = [[each.args for each in core_range.args] for core_range in memory.args[2].args[0].args[0]]
    count = sum((x1 - x0 + 1) * (y1 - y0 + 1) for (x0, y0), (x1, y1) in corners)
    return Cores(count, corners[0][1][0] + 1)


def answers(args, rows=None):
    rows = rows or table()
    weights = [args.create_dram_sharded_mem_config(row["k"], row["n"]) for row in rows]
    inputs = [input_memory(args, role) for role in ("qkv", "gate_up", "down", "lm_head")]
    return [
        *(config_for(args, row) for row in rows),
        *weights,
        *inputs,
        args.get_residual_mem_config(Mode.DECODE),
    ]


def assert_consistent(args):
    """Each config suits its weight's layout and its A's cores."""
    for row in table():
        config, role = config_for(args, row), row["preset_role"]
        is_interleaved = args.create_dram_sharded_mem_config(row["k"], row["n"]).name == "DRAM_MEMORY_CONFIG"
        assert not ("1D" in config.name and not is_interleaved)
        assert not ("DRAMSharded" in config.name and is_interleaved)
        if row["in0_grid"] and role != "wo":
            cores = cores_of(input_memory(args, role))
            shard_tiles, k_block = row["k"] // 32 // cores.count, config.kwargs["in0_block_w"]
            assert shard_tiles % k_block == 0 or (k_block % shard_tiles == 0 and not is_interleaved)
            assert (
                not is_interleaved
                or Cores(cores.count, config.kwargs["compute_with_storage_grid_size"].args[0]) == cores
            )
    assert args.get_lm_head_input_mem_config(Mode.PREFILL, None) == input_memory(args, "lm_head")


@LAYOUTS
def test_the_getters_give_each_rows_plan_and_layouts(layout):
    export = exported(table(layout))
    args = args_with(export.content)
    for row in table(layout):
        given, role = config_for(args, row).kwargs, row["preset_role"]
        for name, size in vars(read_query(row).stated_plan).items():
            if name not in ("config_kind", "grid_x", "grid_y", "in0_shard_cores", "transpose_mcast"):
                assert given.get(name, given.get(name.removeprefix("out_"), 1)) == size
        assert not row["grid_x"] or given["compute_with_storage_grid_size"].args == (
            row["grid_x"],
            row["grid_y"],
        )
        if row["in0_grid"] and role != "wo":
            assert str(cores_of(input_memory(args, role))) == row["in0_grid"]
    assert str(cores_of(args.get_residual_mem_config(Mode.DECODE, None))) == table(layout)[0]["residual_grid"]
    assert_consistent(args)
    said = [
        any("cache must be rebuilt" in text for text in texts) for texts in ([export.content], export.notes)
    ]
    assert said == [layout == "dram_interleaved"] * 2


def test_the_module_is_short_needs_only_ttnn_and_says_what_each_change_gains():
    code = exported(table()).content
    imports = [
        (getattr(node, "module", None) or node.names[0].name).split(".")[0]
        for node in ast.walk(ast.parse(code, feature_version=(3, 8)))
        if isinstance(node, ast.Import | ast.ImportFrom)
    ]
    assert set(imports) - sys.stdlib_module_names == {"ttnn"}
    module = {}
    exec(code, module)
    assert code.count("a gain of") == len(module["PLANS"][0]["configs"]) > 0
    assert len(code.splitlines()) < 300
    assert "mock chip only" in code


@pytest.mark.parametrize(
    "other",
    [
        {"dim": 5120},
        {"hidden_dim": 14336},
        {"n_heads": 64},
        {"n_kv_heads": 4},
        {"vocab_size": 32768},
        {"num_devices": 2},
        {"grid": (13, 10)},
        {"banks": 7},
        {"prefetcher": SimpleNamespace()},
    ],
    ids=lambda other: next(iter(other)),
)
def test_another_model_chip_or_set_up_gets_the_stacks_answers(other, caplog):
    code = exported(table("dram_interleaved")).content
    assert answers(args_with(code, **other)) == answers(args_with(**other))
    assert caplog.text.count("no plan is for") == 1


def test_other_lengths_and_prefills_layouts_are_the_stacks():
    rows = [row for row in table() if row["tokens"] != 2048]
    ours, stacks = args_with(exported(rows).content), args_with()
    for row in (row for row in table() if row["tokens"] == 2048 and row["preset_role"] != "lm_head"):
        assert config_for(ours, row) == config_for(stacks, row)
    assert ours.get_norm_config("ff", Mode.PREFILL) == stacks.get_norm_config("ff", Mode.PREFILL)
    assert ours.get_residual_mem_config(mode=Mode.PREFILL).name == "DRAM_MEMORY_CONFIG"
    assert ours.get_mlp_ff2_prg_config(Mode.DECODE, 32, "a prefetcher") == stacks.get_mlp_ff2_prg_config(
        Mode.DECODE, 32
    )


@pytest.mark.parametrize("suffix", ["csv", "json", "xlsx"])
def test_a_stored_table_in_any_order_gives_the_same_module(tmp_path, suffix):
    path = tmp_path / f"layer.{suffix}"
    flags = f"--hw {P150} --preset {LANGUAGE} --tokens 128,2048,32 --in1-mem dram_width_sharded -o"
    assert commands.tilesat(f"joint {flags}", path, QWEN3_8B).status == 0
    outcome = commands.tilesat(f"export --language {LANGUAGE}", path)
    shuffled = random.Random(0).sample(table(), len(table()))
    assert (outcome.status, outcome.out) == (0, exported(shuffled).content)


def on_release(monkeypatch, version):
    monkeypatch.setattr(sys.modules["ttnn"], "__version__", version, raising=False)


def test_a_stated_release_refuses_an_older_library(monkeypatch):
    code = exported(planned_rows(QWEN3_8B, P150, ttnn_release="0.81.1")).content
    on_release(monkeypatch, "0.81.1")
    assert answers(args_with(code)) != answers(args_with())
    on_release(monkeypatch, "0.80.0")
    with pytest.raises(RuntimeError, match=r"0\.81\.1 or later"):
        args_with(code)


def test_with_no_release_stated_an_old_library_gets_legal_configs_of_one_worker(monkeypatch):
    code, rows = exported(table()).content, [row for row in table() if row["tokens"] == 32]
    assert any(row["num_workers_per_dram_bank"] > 1 for row in rows)
    on_release(monkeypatch, "0.68.0")
    given = [config_for(args_with(code), row).kwargs for row in rows]
    assert not any("num_workers_per_dram_bank" in each for each in given)
    older = [row | each | {"num_workers_per_dram_bank": 1} for row, each in zip(rows, given, strict=True)]
    assert set(tilesat.evaluate(older, ttnn_release="0.68.0").status) == {"legal"}


def test_one_module_serves_several_chips():
    code = exported(table() + planned_rows(QWEN3_8B, "blackhole-p100a")).content
    assert answers(args_with(code)) == answers(args_with(exported(table()).content))
    assert answers(args_with(code, banks=7)) != answers(args_with(banks=7))


def timed(rows, stack_wins, **plan_cells):
    """The table that the timing script would write. No time here is a measurement."""
    module = {"__name__": "script"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "script", SimpleNamespace(__dict__=module))
        exec(tilesat.export(rows, "timing").content, module)
    written = []
    for cells in (job.cells for job in module["JOBS"]):
        is_default = cells.get("measured_plan") == "default"
        time_us = 100.0 if is_default else 120.0 if stack_wins(cells) else 80.0
        written.append({**cells, "measured_us": time_us, "timing_status": "ok"})
        if stack_wins(cells) and not is_default:
            written[-1] |= plan_cells
    return written


@LAYOUTS
def test_plans_that_all_win_on_the_device_are_all_kept(layout):
    export = exported(timed(table(layout), lambda row: False), fastest=True)
    assert answers(args_with(export.content)) == answers(args_with(exported(table(layout)).content))
    assert "us measured" in export.content


@LAYOUTS
@pytest.mark.parametrize(
    ("name", "tokens"),
    [("self_attn.qkv_proj", 32), ("mlp.up_proj", 32), ("lm_head.last", 128), ("mlp.down_proj", 2048)],
)
def test_a_matmul_that_the_stack_won_keeps_its_config_in_a_consistent_layer(layout, name, tokens):
    def lost(row):
        return (row["name"], row["tokens"]) == (name, tokens)

    rows = timed(table(layout), lost)
    export = exported(random.Random(1).sample(rows, len(rows)), fastest=True)
    ours, stacks, (row,) = args_with(export.content), args_with(), filter(lost, table())
    assert not export.refusals
    assert config_for(ours, row) == config_for(stacks, row)
    assert ours.create_dram_sharded_mem_config(row["k"], row["n"]) == stacks.create_dram_sharded_mem_config(
        row["k"], row["n"]
    )
    if row["in0_grid"]:
        assert input_memory(ours, row["preset_role"]) == input_memory(stacks, row["preset_role"])
    assert_consistent(ours)
    wo = table()[1]
    assert (
        config_for(ours, wo)
        == config_for(args_with(exported(table(layout)).content), wo)
        != config_for(stacks, wo)
    )


@pytest.mark.parametrize("fastest", [False, True])
def test_a_plan_that_was_wrong_on_the_device_is_never_exported(fastest):
    rows = timed(table(), lambda row: row["name"] == "mlp.gate_proj", timing_status="wrong", measured_us=1.0)
    ours, stacks = args_with(exported(rows, fastest=fastest).content), args_with()
    assert all(
        config_for(ours, row) == config_for(stacks, row) for row in table() if row["preset_role"] == "gate_up"
    )


@pytest.mark.parametrize(
    ("cells", "is_refused"),
    [
        ({"in0_block_w": 7}, True),
        ({"in0_block_w": None}, True),
        ({"in0_grid": "wide"}, True),
        ({"in0_grid": "3x3"}, False),
    ],
)
def test_an_edited_row_that_does_not_fit_costs_only_its_own_config(cells, is_refused):
    rows = [table()[0] | cells, *table()[1:]]
    export = exported(rows)
    ours, stacks = args_with(export.content), args_with()
    assert (list(export.refusals), any("qkv in decode" in note for note in export.notes)) == (
        [1] * is_refused,
        not is_refused,
    )
    assert [config_for(ours, row) == config_for(stacks, row) for row in table()[:2]] == [True, False]
    assert_consistent(ours)


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda rows: [row | {"preset": None} for row in rows], "there are none"),
        (lambda rows: tilesat.batch(rows[:7]), "not planned as a layer"),
        (lambda rows: [rows[0] | {"dtype": "bf17"}, *rows[1:]], "row 1 cannot be used: .*bf17"),
        (lambda rows: rows[1:], "no row for qkv in decode"),
        (lambda rows: [row | {"residual_grid": "many"} for row in rows], "residual_grid must be"),
    ],
)
def test_a_table_that_is_no_layer_is_refused_with_the_cause(edit, words):
    with pytest.raises(tilesat.InputError, match=words):
        exported(edit(table()))


def test_an_edit_of_gate_alone_is_not_dropped_in_silence():
    def is_told(rows):
        return any("differ for gate_up at 128 tokens" in note for note in exported(rows).notes)

    edited = [
        row | {"in0_block_w": 1} if (row["name"], row["tokens"]) == ("mlp.gate_proj", 128) else row
        for row in table()
    ]
    assert is_told(edited) and not is_told(table())


@pytest.mark.parametrize(
    "notes_of",
    [lambda rows: exported(rows).notes, lambda rows: tilesat.joint(rows).attrs["notes"]],
    ids=["export", "joint"],
)
def test_an_impossible_residual_grid_is_replaced_with_a_note(notes_of):
    edited = [row | {"residual_grid": row["residual_grid"] and "99x99"} for row in table()]
    assert any("residual_grid 99x99 is replaced" in note for note in notes_of(edited))
    assert not any("residual_grid" in note for note in notes_of(table()))

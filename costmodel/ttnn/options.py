"""What a TT-NN problem states beside its shape: the kernel config, the op, and where each tensor lies."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, TypeAlias

from tilesat.costmodel.column import Column, choice_column, count_column, flag_column, optional
from tilesat.costmodel.problem import Problem, UnsupportedError
from tilesat.costmodel.tensix import FIDELITY_COLUMN, TILE_BYTES
from tilesat.costmodel.ttnn.release import RELEASE_COLUMN, UNSTATED, Release
from tilesat.hwprofiles.ttnn import TtnnChip


class Layout(IntEnum):
    DRAM_INTERLEAVED = 0
    DRAM_HEIGHT_SHARDED = 1
    DRAM_WIDTH_SHARDED = 2
    DRAM_BLOCK_SHARDED = 3
    DRAM_ND_SHARDED = 4
    L1_INTERLEAVED = 5
    L1_HEIGHT_SHARDED = 6
    L1_WIDTH_SHARDED = 7
    L1_BLOCK_SHARDED = 8
    L1_ND_SHARDED = 9
    # For B alone: whichever of DRAM_LAYOUTS is faster.
    ANY = 10


class Op(IntEnum):
    MATMUL = 0
    MINIMAL = 1
    ANY = 2


class Preset(IntEnum):
    NONE = 0
    TT_TRANSFORMERS = 1
    TT_TRANSFORMERS_PERFORMANCE = 2


class Role(IntEnum):
    """A weight of a decoder, as a preset tells them apart."""

    NONE = 0
    QKV = 1
    WO = 2
    GATE_UP = 3
    DOWN = 4
    LM_HEAD = 5


LAYOUTS = tuple(layout.name.lower() for layout in Layout)
INTERLEAVED = (Layout.DRAM_INTERLEAVED, Layout.L1_INTERLEAVED)
L1_SHARDED = (Layout.L1_HEIGHT_SHARDED, Layout.L1_WIDTH_SHARDED, Layout.L1_BLOCK_SHARDED)
DRAM_LAYOUTS = (Layout.DRAM_INTERLEAVED, Layout.DRAM_WIDTH_SHARDED)
# The other layouts have names so that a log's rows are `unsupported`, not `invalid`.
MODELLED_LAYOUTS = {
    "in0_mem": (*INTERLEAVED, *L1_SHARDED),
    "in1_mem": (*INTERLEAVED, *L1_SHARDED, Layout.DRAM_WIDTH_SHARDED, Layout.ANY),
    "out_mem": (*INTERLEAVED, *L1_SHARDED),
}
ACTIVATIONS = ("none", "silu", "gelu", "relu", "gelu_approx")
OTHER_B_DTYPES = ("none", "bfp8_b", "bf16", "fp32")
PRESETS = tuple(preset.name.lower().replace("_", "-") for preset in Preset)
# What a log's reader calls the ops that no family could replace.
_UNMODELLED_OPS = {
    "gather_in0": "the 1D config that passes A round a ring of cores",
    "prefetched": "a matmul whose B comes from a prefetcher",
    "batched_dram_sharded": "the DRAM-sharded config for a batch",
    "tiny_tiles": "a matmul on tiles smaller than 32x32",
    "sparse": "sparse_matmul",
}


@dataclass(frozen=True)
class Options:
    """Choices are indices into FIDELITIES, Layout, Op, ACTIVATIONS, Preset and Role."""

    fidelity: int
    fp32_dest_acc: int
    packer_l1_acc: int
    l1_reserved: int
    fuse_batch: int = 0
    in0_mem: int = 0
    in1_mem: int = 0
    out_mem: int = 0
    shared_b: int = 0
    shared_a: int = 0
    op: int = 0
    fused_activation: int = 0
    # A second op adds the bias. No column sets this: the library does so for some of its default configs.
    bias_apart: int = 0
    # An index into OTHER_B_DTYPES: the plan also runs with a B of that type, and must fit L1 with it.
    other_b_dtype: int = 0
    ttnn_release: Release = UNSTATED
    # The rest of the kernel config. They are carried to the export, and not priced.
    math_approx: int = 0
    throttle_level: int = 0
    # These choose the baseline, and have no part in a plan.
    preset: int = 0
    preset_role: int = 0
    preset_heads: int = 0
    preset_workers: int = 0
    preset_chips: int = 0
    preset_gathered: int = 0


TtnnProblem: TypeAlias = Problem[TtnnChip, Options]


def _layout_column(name: str, help: str, labels: tuple[str, ...]) -> Column:
    """Its help offers only the layouts that can be planned."""
    offered = ", ".join(LAYOUTS[layout] for layout in MODELLED_LAYOUTS[name])
    return replace(choice_column(name, help, labels), help=f"{help}: {offered}")


def _op_column() -> Column:
    column = choice_column("op", "ttnn.matmul, minimal_matmul, or the faster", [op.name.lower() for op in Op])

    def parse(cell: object) -> int:
        if call := _UNMODELLED_OPS.get(str(cell).strip().lower()):
            raise UnsupportedError(f"op {cell} is {call}, which is not modelled")
        return int(column.parse(cell))

    return replace(column, parse=parse)


OPTION_COLUMNS = (
    FIDELITY_COLUMN,
    flag_column("fp32_dest_acc", "accumulate in fp32 in the destination registers"),
    flag_column("packer_l1_acc", "let the packer add partial sums in L1"),
    count_column("l1_reserved", "bytes of each core's L1 that other tensors hold", least=0),
    flag_column("fuse_batch", "the whole batch shares one B, and is stacked along M"),
    _layout_column("in0_mem", "where A lives", LAYOUTS[: Layout.ANY]),
    _layout_column("in1_mem", "where B lives", LAYOUTS),
    _layout_column("out_mem", "where the output lives", LAYOUTS[: Layout.ANY]),
    flag_column("shared_b", "the whole batch shares one B, even if it is not fused"),
    optional(flag_column("shared_a", "one A serves the whole batch of B")),
    _op_column(),
    optional(choice_column("fused_activation", "what the op applies to its output", ACTIVATIONS)),
    optional(choice_column("other_b_dtype", "a wider B that the plan must also fit", OTHER_B_DTYPES)),
    RELEASE_COLUMN,
    optional(flag_column("math_approx", "the kernel config's math_approx_mode")),
    optional(count_column("throttle_level", "the kernel config's throttle_level", least=0, most=5)),
    optional(choice_column("preset", "a stack whose rows and baseline a model takes", PRESETS)),
    optional(
        choice_column("preset_role", "the weight, for the preset", [role.name.lower() for role in Role])
    ),
    optional(count_column("preset_heads", "attention heads, for the preset's wo")),
    optional(count_column("preset_workers", "the preset's workers for each DRAM bank (default 1)", most=3)),
    optional(count_column("preset_chips", "the chips that share the preset's model (default 1)")),
    optional(flag_column("preset_gathered", "the preset's wo follows an all-gather")),
)


def with_options(problem: TtnnProblem, **changes: Any) -> TtnnProblem:
    return replace(problem, options=replace(problem.options, **changes))


def with_widest_b(problem: TtnnProblem) -> TtnnProblem:
    """The problem with the type of B that takes most of L1."""
    other = OTHER_B_DTYPES[problem.options.other_b_dtype]
    if TILE_BYTES.get(other, 0) <= TILE_BYTES[problem.matmul.b_dtype]:
        return problem
    return replace(problem, matmul=replace(problem.matmul, b_dtype=other))


def with_each_weight_layout(problem: TtnnProblem) -> list[TtnnProblem]:
    """The problem itself, or for `in1_mem=any` one for each layout that B can take, interleaved first."""
    if problem.options.in1_mem != Layout.ANY:
        return [problem]
    layouts = DRAM_LAYOUTS[:1] if problem.matmul.trans_b else DRAM_LAYOUTS
    return [with_options(problem, in1_mem=int(layout)) for layout in layouts]


def check_layouts(problem: TtnnProblem) -> None:
    """Raises UnsupportedError for a layout that no family models."""
    transposes = {"in0_mem": "trans_a", "in1_mem": "trans_b"}
    for column, modelled in MODELLED_LAYOUTS.items():
        layout, transpose = getattr(problem.options, column), transposes.get(column)
        stated = f"{column} is {LAYOUTS[layout]}"
        if layout not in modelled:
            raise UnsupportedError(
                f"{stated}; only {', '.join(LAYOUTS[each] for each in modelled)} are modelled"
            )
        if transpose and getattr(problem.matmul, transpose) and layout not in (*INTERLEAVED, Layout.ANY):
            raise UnsupportedError(f"{stated}; with {transpose}, only an interleaved tensor is modelled")

"""An Ascend plan and its options, named as in the vendor's tiling structs."""

from dataclasses import dataclass
from enum import IntEnum
from typing import TypeAlias

from tilesat.costmodel.algebra import Value
from tilesat.costmodel.column import Column, choice_column, count_column, flag_column, optional
from tilesat.costmodel.problem import Problem
from tilesat.hwprofiles.ascend import AscendChip
from tilesat.hwprofiles.errors import InputError

# The cube works on fractals of 16 x 16 outputs.
FRACTAL = 16
# Far beyond any buffer, yet small enough that the bytes of a refused pin fit the solver's integers.
MAX_BLOCK = 2**14
MAX_COUNT = 2**12


class Strategy(IntEnum):
    BASIC = 0
    A_FULL_LOAD = 1
    B_FULL_LOAD = 2
    STREAMK = 3


class Output(IntEnum):
    DIRECT = 0
    UB = 1


class Template(IntEnum):
    NORM = 0
    IBSHARE = 1
    MDL = 2
    BASIC_BLOCK = 3
    SPECIAL_MDL = 4


class L2State(IntEnum):
    COLD = 0
    WARM = 1
    # As inside a model: the operator before has just written A, and the weights are in HBM.
    WARM_A = 2


class Layout(IntEnum):
    ND = 0
    NZ = 1


class Dequant(IntEnum):
    CHANNEL = 0
    TOKEN = 1


@dataclass(frozen=True)
class Options:
    template: int = Template.MDL.value
    l1_to_gm: int = 0
    l0c_accumulate: int = 0
    l2: int = L2State.COLD.value
    b_layout: int = Layout.ND.value
    dequant: int = Dequant.CHANNEL.value
    group_rows: tuple[int, ...] = ()
    uneven_block_k: int = 0


@dataclass(frozen=True)
class BlockPlan:
    """The fields that the plans of every family have."""

    strategy: Value
    usedCoreNum: Value
    baseM: Value
    baseN: Value
    baseK: Value
    stepKa: Value
    stepKb: Value
    dbL0C: Value
    unit_flag: Value


@dataclass(frozen=True)
class Plan(BlockPlan):
    l1BufferNum: Value
    mTailCnt: Value
    nTailCnt: Value
    skSingleCoreK: Value
    output: Value

    @property
    def keeps_a(self) -> Value:
        return self.strategy == Strategy.A_FULL_LOAD.value

    @property
    def keeps_b(self) -> Value:
        return self.strategy == Strategy.B_FULL_LOAD.value

    @property
    def is_streamk(self) -> Value:
        return self.strategy == Strategy.STREAMK.value

    @property
    def through_ub(self) -> Value:
        return self.output == Output.UB.value


AscendProblem: TypeAlias = Problem[AscendChip, Options]


def _labels(choices: type[IntEnum]) -> list[str]:
    return [choice.name.lower() for choice in choices]


def _parse_group_rows(cell: object) -> tuple[int, ...]:
    items = cell if isinstance(cell, list | tuple) else str(cell).strip().removesuffix(";").split(";")
    if len(items) > MAX_COUNT:
        raise InputError(f"group_rows has {len(items)} groups; the limit is {MAX_COUNT}")
    if any("," in str(item) for item in items):
        raise InputError(f"group_rows takes counts separated by semicolons, such as 0;17;512, not {cell!r}")
    groups = tuple(map(count_column("group_rows", "", least=0).parse, items))
    if not any(groups):
        raise InputError("group_rows must give at least one group a row")
    return groups


STRATEGY_LABELS = tuple(_labels(Strategy))
TEMPLATE_LABELS = [label.replace("_", "-") for label in _labels(Template)]

OPTION_COLUMNS = (
    choice_column("template", "the Matmul API template", TEMPLATE_LABELS),
    flag_column("l1_to_gm", "the kernel also copies from L1 to global memory"),
    flag_column("l0c_accumulate", "several Iterate calls add up in L0C before one read-out"),
    choice_column("l2", "which operands start in L2, as far as they fit: none, both or A", _labels(L2State)),
    choice_column("b_layout", "how B is stored", _labels(Layout)),
    choice_column(
        "dequant", "the scales that turn int8 sums into floats; token adds one a row", _labels(Dequant)
    ),
    Column(
        "group_rows",
        "the rows of each group of a grouped matmul, such as 0;17;512",
        _parse_group_rows,
        lambda groups: ";".join(map(str, groups)) or None,
        is_list=True,
    ),
    optional(
        flag_column("uneven_block_k", "Triton's BLOCK_K need not be a multiple of its compiler's baseK")
    ),
)

PLAN_COLUMNS = (
    count_column("usedCoreNum", "cube cores launched", most=MAX_COUNT),
    count_column("baseM", "rows of an L0C block", most=MAX_BLOCK),
    count_column("baseN", "columns of an L0C block", most=MAX_BLOCK),
    count_column("baseK", "K of one MMAD", most=MAX_BLOCK),
    count_column("stepKa", "K steps in one L1 load of A", most=MAX_COUNT),
    count_column("stepKb", "K steps in one L1 load of B", most=MAX_COUNT),
    count_column("l1BufferNum", "L1 stages, 2 or 4", most=MAX_COUNT),
    count_column("dbL0C", "L0C buffers", most=2),
    flag_column("unit_flag", "Fixpipe follows the cube 512 B at a time"),
    count_column("mTailCnt", "pieces along M of a tile in the last round", most=MAX_COUNT),
    count_column("nTailCnt", "pieces along N of a tile in the last round", most=MAX_COUNT),
    count_column("skSingleCoreK", "K of one StreamK slice; it has no effect in other strategies"),
    choice_column("output", "the way from L0C to global memory", _labels(Output)),
)

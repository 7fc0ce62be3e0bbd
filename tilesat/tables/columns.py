"""The columns of the one table format, in their order."""

from collections.abc import Iterable
from functools import cache

from tilesat.costmodel.registry import TARGET_CLASSES, all_targets
from tilesat.costmodel.target import Target

SHAPE_COLUMNS = {
    "name": "A label of your choice",
    "m": "Rows of A and of the result",
    "k": "The size that is summed over",
    "n": "Columns of B and of the result",
    "batch": "Products in one call (default 1)",
    "dtype": "Type of A (default bf16)",
    "b_dtype": "Type of B (default: dtype)",
    "out_dtype": "Type of the result (default: dtype, or its usual output)",
    "trans_a": "1 if A is stored [k,m] (default 0)",
    "trans_b": "1 if B is stored [n,k] (default 0)",
    "bias": "1 if a bias is added (default 0)",
    "count": "How often the matmul occurs (default 1)",
    "tokens": "The token count that the row belongs to",
}
CHIP_COLUMNS = ("hw", "kernel")
ANSWER_COLUMNS = (
    "status",
    "reason",
    "time_us",
    "time_low_us",
    "time_high_us",
    "interval_basis",
    "gap",
    "lower_bound_us",
    "utilization",
    "limited_by",
    "evidence",
    "baseline_us",
    "speedup",
    "model_error",
    "speedup_verdict",
    "changes",
    "cores_used",
    "buffers",
    "version",
)
# A table has these only where some row fills them.
OCCASIONAL_COLUMNS = ("memory_warning", "later_release_us")
MEASURED_COLUMNS = ("measured_us", "error", "measured_plan")
# What the timing script adds.
TIMING_COLUMNS = (
    "measured_spread",
    "check_error",
    "timing_status",
    "timing_note",
    "timing_method",
    "timed_on",
    "timing_id",
)
BEST_COLUMNS = ("best_us", "saving_us", "best_plan")
JOINT_COLUMNS = ("variant_id", "alone_us", "joint_loss", "checked_m")
# What `joint` adds to the rows of a preset's layer. They belong to the rows' plans.
RESHARD_COLUMNS = ("reshard_us", "baseline_reshard_us")
LAYER_COLUMNS = (*RESHARD_COLUMNS, "in0_grid", "residual_grid")
RANGE_COLUMNS = ("m_from", "m_to")
# What a command works out. In its input they describe some earlier run, and are never carried through.
COMPUTED_COLUMNS = (*ANSWER_COLUMNS, *OCCASIONAL_COLUMNS, "error", *BEST_COLUMNS, *JOINT_COLUMNS)
COMMON_COLUMNS = (
    *SHAPE_COLUMNS,
    *CHIP_COLUMNS,
    "case",
    "rank",
    "repeat_id",
    *ANSWER_COLUMNS,
    *OCCASIONAL_COLUMNS,
    "weight_copies",
    *RANGE_COLUMNS,
    *JOINT_COLUMNS,
    *LAYER_COLUMNS,
    "preset_post_norms",
    "log_total_us",
    "previous_us",
    *MEASURED_COLUMNS,
    *TIMING_COLUMNS,
    *BEST_COLUMNS,
)
FLOAT_COLUMNS = ("gap", "utilization", "speedup", "model_error", "error", "joint_loss", "greedy_loss")


def option_names(target: Target) -> list[str]:
    return [column.name for column in target.option_columns]


def plan_names(target: Target) -> list[str]:
    return [column.name for column in target.plan_columns]


def alias_names(target: Target) -> list[str]:
    return [column.name for column in target.alias_columns]


def target_columns(target: Target) -> list[str]:
    return [*option_names(target), *plan_names(target), *target.cost_columns]


@cache
def all_plan_names() -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for target in all_targets() for name in plan_names(target)))


@cache
def cost_names() -> frozenset[str]:
    """The cost columns of all targets."""
    return frozenset(name for target in all_targets() for name in target.cost_columns)


@cache
def known_columns() -> tuple[str, ...]:
    """Every column that tilesat reads or writes."""
    own = (name for target in all_targets() for name in target_columns(target))
    aliases = (name for target in all_targets() for name in alias_names(target))
    return tuple(dict.fromkeys((*COMMON_COLUMNS, *own, *aliases)))


def columns_in(rows: Iterable[Iterable[str]]) -> tuple[str, ...]:
    """Every key of any row, in order of first appearance."""
    layouts = dict.fromkeys(map(tuple, rows))
    return tuple(dict.fromkeys(name for layout in layouts for name in layout))


def in_order(names: Iterable[str], used_targets: Iterable[Target]) -> tuple[str, ...]:
    """`names` and the columns of the targets: the common ones, each target's, then the rest as they came."""
    names, used = list(names), {target.name: target for target in used_targets}
    common = (name for name in COMMON_COLUMNS if name in names)
    own = (name for target in TARGET_CLASSES if target in used for name in target_columns(used[target]))
    return tuple(dict.fromkeys((*common, *own, *names)))

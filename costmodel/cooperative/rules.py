"""The hard rules of a cooperative plan."""

from collections.abc import Callable, Mapping

from tilesat.costmodel.algebra import Value, maximum, minimum
from tilesat.costmodel.column import Cell
from tilesat.costmodel.cooperative.outline import Outline, Usage, row_collisions
from tilesat.costmodel.cooperative.plan import CooperativeProblem, Mode, Placement
from tilesat.costmodel.cooperative.work import Work, work_of
from tilesat.costmodel.rule import Rule, broken
from tilesat.costmodel.tensix import divisors
from tilesat.hwprofiles.cooperative import CooperativeChip


def rules(problem: CooperativeProblem, plan: Outline) -> list[Rule]:
    chip, work = problem.chip, work_of(problem.matmul)
    return [
        *_group_rules(chip, work, plan),
        *_multicast_rules(chip, work, plan),
        *depth_rules(chip, work, plan.depth),
        *_core_rules(chip, plan),
        *_operand_rules("A", plan.a_endpoints, plan),
        *_operand_rules("B", plan.b_endpoints, plan),
        *_endpoint_rules(problem, plan),
    ]


def _equal(
    name: str, left: Value, right: Value, breach: Callable[[Mapping[str, Cell]], str], applies: Value = True
) -> Rule:
    return Rule(name, maximum(left, right), minimum(left, right), breach, applies)


def _group_rules(chip: CooperativeChip, work: Work, plan: Outline) -> list[Rule]:
    return [
        Rule(
            "group size",
            plan.members,
            chip.max_members,
            "the plan needs {needed} members; the driver takes {available}",
        ),
        Rule(
            "columns",
            plan.members,
            work.columns,
            "{needed} members need {needed} tile columns; Nt is {available}",
            applies=plan.mode != Mode.INDEPENDENT,
        ),
        Rule(
            "leader",
            plan.leader + 1,
            plan.members,
            "leader={leader} needs {needed} members; the group has {available}",
        ),
    ]


def _multicast_rules(chip: CooperativeChip, work: Work, plan: Outline) -> list[Rule]:
    cooperative = plan.mode == Mode.COOPERATIVE
    return [
        Rule(
            "receivers",
            2,
            plan.members,
            "cooperative mode needs {needed} members; the group has {available}",
            cooperative,
        ),
        Rule(
            "Nt divisibility",
            work.columns % plan.members,
            0,
            f"cooperative mode needs equal shares, and Nt={work.columns} over {{members}} members leaves "
            "a remainder of {needed}",
            cooperative,
        ),
        Rule(
            "multicast limit",
            plan.members - 1,
            chip.max_multicast_destinations,
            "{members} members need {needed} destinations; max_multicast_destinations is {available}",
            cooperative,
        ),
    ]


def depth_rules(chip: CooperativeChip, work: Work, depth: Value) -> list[Rule]:
    def undivided(cells: Mapping[str, Cell]) -> str:
        shrunk = max(divisor for divisor in divisors(work.inner) if divisor <= depth)
        return (
            f"depth={depth} does not divide Kt={work.inner} (the remainder is {cells['needed']}); "
            f"the driver would shrink it to {shrunk}"
        )

    return [
        Rule("Kt divisibility", work.inner % depth, 0, undivided),
        Rule(
            "L1 arena",
            work.l1_bytes(depth),
            chip.arena_bytes,
            "depth={depth} needs {needed} B; the arena has {available} B",
        ),
    ]


def legal_depths(chip: CooperativeChip, work: Work) -> list[int]:
    """In rising order."""
    return [depth for depth in divisors(work.inner) if not broken(depth_rules(chip, work, depth))]


def _core_rules(chip: CooperativeChip, plan: Outline) -> list[Rule]:
    cores, cooperative = plan.cores, plan.mode == Mode.COOPERATIVE
    return [
        _equal(
            "core list",
            cores.listed,
            plan.members,
            lambda _: f"members={plan.members} needs that many cores; the list has {cores.listed}",
        ),
        Rule(
            "live cores",
            plan.members,
            cores.distinct_live,
            "the group needs {needed} distinct live cores; it has {available}",
        ),
        _equal(
            "filled rectangle",
            cores.width * cores.height,
            plan.members,
            lambda _: (
                f"a {cores.width}x{cores.height} rectangle needs {cores.width * cores.height} members; "
                f"the group has {plan.members}"
            ),
            cooperative,
        ),
        Rule(
            "rectangle width",
            cores.width,
            cores.room,
            "the rectangle needs {needed} adjacent live columns; {available} lie before the gap or edge",
            cooperative,
        ),
        Rule(
            "rectangle height",
            cores.height,
            chip.tensix_rows,
            "the rectangle needs {needed} rows; the chip has {available}",
            cooperative,
        ),
    ]


def _operand_rules(operand: str, usage: Usage, plan: Outline) -> list[Rule]:
    return [
        _equal(
            f"{operand} endpoint list",
            usage.listed,
            plan.members,
            lambda _: f"members={plan.members} needs that many endpoints, or 1; the list has {usage.listed}",
            applies=usage.listed > 1,
        ),
        Rule(
            f"{operand} in one bank",
            usage.bank_count,
            1,
            "the endpoints need {needed} banks; placement={placement} has {available}",
            applies=plan.placement != Placement.SHARDED,
        ),
    ]


def _endpoint_rules(problem: CooperativeProblem, plan: Outline) -> list[Rule]:
    chip, used = problem.chip, plan.used
    return [
        Rule(
            "banks",
            maximum(chip.banks, *(used[end] * (end.bank + 1) for end in used if end.bank >= chip.banks)),
            chip.banks,
            "the endpoints need a card of {needed} banks; this one has {available}",
        ),
        Rule(
            "port 0",
            sum(used[end] for end in used if end.port),
            0,
            "the endpoints need {needed} ports other than port 0; placement=single-port has {available}",
            applies=plan.placement == Placement.SINGLE_PORT,
        ),
        Rule(
            "row collisions",
            row_collisions(chip, used),
            problem.options.max_row_collisions,
            "the endpoints need {needed} shared NoC rows; max_row_collisions is {available}",
        ),
    ]

"""The breakdown of a legal plan: its time by cause, its loads, and the plan in words."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tilesat.costmodel.algebra import ceil_div, ps_per_byte, scale
from tilesat.costmodel.cooperative import geometry
from tilesat.costmodel.cooperative.outline import Outline, row_collisions
from tilesat.costmodel.cooperative.plan import CooperativeProblem, Mode, Plan, per_member
from tilesat.costmodel.cooperative.time import GroupTime, Rates, busiest_by_resource
from tilesat.costmodel.cooperative.traffic import RESOURCES, loads_by_resource, streams_of
from tilesat.costmodel.cooperative.work import Work, work_of
from tilesat.costmodel.cost import Buffer, Cost, Roofline
from tilesat.costmodel.tensix import PADDED_COLUMNS, TILE, padded_cells
from tilesat.hwprofiles.cooperative import CooperativeChip

COST_COLUMNS = (
    "member_columns",
    "distinct_endpoints",
    "row_collisions",
    "l1_bytes",
    *PADDED_COLUMNS,
    "warning",
)

# The most cores that a multicast has reached without harm.
SAFE_MULTICAST_CORES = 4
# The card that the driver is built for (Foundry tt/ft_tt_memmap.h).
STOCK_CORES, STOCK_BANKS = 140, 8


@dataclass(frozen=True)
class Load:
    read_bytes: int
    busy_ps: int


def read_loads(problem: CooperativeProblem, plan: Plan) -> dict[str, dict[Any, Load]]:
    """What each "port" (by endpoint), "row" (by NoC 0 y) and "bank" that is read carries, batch included."""
    rates, batch = Rates(problem), problem.matmul.batch
    return {
        resource: {
            place: Load(batch * load * rates.work.steps, batch * rates.transfer_ps(resource, load))
            for place, load in sorted(loads.items())
        }
        for resource, loads in loads_by_resource(problem.chip, streams_of(rates.work, plan)).items()
    }


def weight_bytes_by_bank(problem: CooperativeProblem, plan: Plan) -> Counter[int]:
    """Where B is stored. Independent members that read one bank share its copy."""
    work = work_of(problem.matmul)
    columns: Counter[int] = Counter()
    shares = work.member_columns(plan.mode, plan.members)
    for endpoint, share in zip(per_member(plan.b_endpoints, plan.members), shares, strict=True):
        columns[endpoint.bank] = min(columns[endpoint.bank] + share, work.columns)
    return Counter(
        {bank: held * work.b_column_bytes * problem.matmul.batch for bank, held in columns.items()}
    )


def cost(problem: CooperativeProblem, plan: Plan) -> Cost:
    rates, matmul = Rates(problem), problem.matmul
    outline = Outline.of(problem.chip, plan)
    group = GroupTime(rates, plan.mode, plan.members, plan.depth)
    busiest_ps, a_banks = busiest_by_resource(rates, plan), outline.a_endpoints.bank_count
    busy_ps = {
        "reader": group.reader_ps,
        "compute": group.compute_ps,
        **busiest_ps,
        "card": group.card_ps,
        "stalls": group.stall_ps,
        "multicast": group.multicast_ps,
        "output": group.output_ps,
        "A copies": rates.copies_ps(a_banks),
        "stagger": group.stagger_ps,
        "launch": group.launch_ps,
    }
    critical, warnings = _critical_path(busy_ps), list(_warnings(problem, plan))
    total_ps = matmul.batch * group.total_ps(max(busiest_ps.values()), a_banks)
    l1_bytes, collisions = rates.work.l1_bytes(plan.depth), row_collisions(problem.chip, outline.used)
    return Cost(
        time_ps=total_ps,
        roofline=_roofline(rates, matmul.batch),
        utilization=matmul.macs / TILE**3 * _peak_product_ps(rates) / total_ps,
        limited_by=max(busy_ps, key=busy_ps.__getitem__),
        busy_ps={name: matmul.batch * busy for name, busy in busy_ps.items() if busy},
        buffers=(Buffer("L1 arena", l1_bytes, problem.chip.arena_bytes),),
        cells={
            "member_columns": ";".join(map(str, rates.work.member_columns(plan.mode, plan.members))),
            "distinct_endpoints": len(outline.used),
            "row_collisions": collisions,
            "l1_bytes": l1_bytes,
            **padded_cells(matmul),
            "warning": "; ".join(text for _, text in warnings) or None,
        },
        notes=(*_plan_notes(rates.work, plan), ("sum", " + ".join(critical)), *warnings),
        counts={
            "a_ports": len(outline.a_endpoints.used),
            "b_ports": len(outline.b_endpoints.used),
            "row_collisions": collisions,
        },
    )


def _peak_product_ps(rates: Rates) -> float:
    """The time of one tile product when every core works at its peak."""
    chip = rates.chip
    cycles = rates.phases * min(chip.peak_phase_cycles, chip.tile_phase_cycles)
    return cycles * rates.cycle_ps / geometry.core_count(chip)


def _roofline(rates: Rates, batch: int) -> Roofline:
    chip, work = rates.chip, rates.work
    moved_bytes = batch * (work.a_bytes + work.columns * work.b_column_bytes + work.out_bytes)
    peak_gb_s = max(chip.banks * chip.bank_gb_s, chip.card_write_gb_s)
    return Roofline(
        compute_ps=scale(batch * work.steps * work.columns, _peak_product_ps(rates)),
        memory_ps=scale(moved_bytes, ps_per_byte(peak_gb_s)),
        memory_bytes=moved_bytes,
    )


def _critical_path(busy_ps: dict[str, int]) -> list[str]:
    """The terms that add up to the time: the slowest way through the reads, and all that overlaps nothing."""
    reads = [
        ["reader", "stagger"],
        ["compute", "stagger"],
        ["card"],
        *([resource, "stalls"] for resource in RESOURCES),
    ]
    slowest = max(reads, key=lambda terms: sum(busy_ps[term] for term in terms))
    return [term for term in (*slowest, "multicast", "output", "A copies", "launch") if busy_ps[term]]


def _plan_notes(work: Work, plan: Plan) -> Iterator[tuple[str, str]]:
    yield "tiles", f"Mt={work.rows}, Kt={work.inner}, Nt={work.columns}; K in blocks of {plan.depth}"
    shares = Counter(work.member_columns(plan.mode, plan.members))
    yield "columns", ", ".join(f"{members} x {share} tile columns" for share, members in shares.items())
    if plan.mode == Mode.COOPERATIVE:
        width, height = geometry.bounding_size(plan.cores)
        yield (
            "multicast",
            f"core {plan.cores[plan.leader]} sends A to the rest of a {width}x{height} rectangle",
        )


def driver_warning(chip: CooperativeChip) -> str:
    """What must be done before the driver runs on this card; empty if nothing."""
    cores = geometry.core_count(chip)
    if (cores, chip.banks) == (STOCK_CORES, STOCK_BANKS):
        return ""
    return (
        f"the stock driver refuses any card but one of {STOCK_CORES} cores and {STOCK_BANKS} banks. Set "
        f"FT_TT_KERNEL_BUILD_L1_BANK_COUNT and TT_NUM_L1_BANKS to {cores}, "
        f"FT_TT_KERNEL_BUILD_DRAM_BANK_COUNT and TT_NUM_DRAM_BANKS to {chip.banks}, "
        "and rebuild its kernels; or use --kernel ttnn"
    )


def _warnings(problem: CooperativeProblem, plan: Plan) -> Iterator[tuple[str, str]]:
    if warning := driver_warning(problem.chip):
        yield "warning", warning
    if problem.matmul.bias:
        yield "warning", "the bias needs a separate op, which is not priced"
    if plan.mode == Mode.INDEPENDENT:
        yield (
            "warning",
            "every member computes the whole matmul: this mode measures the card and gains nothing",
        )
    if plan.mode == Mode.COOPERATIVE and plan.members > SAFE_MULTICAST_CORES + 1:
        yield "warning", "a multicast to more than 4 cores has left cores unable to boot"
    fullest_bytes, bank_bytes = max(weight_bytes_by_bank(problem, plan).values()), problem.chip.bank_bytes
    if fullest_bytes > bank_bytes:
        loads = ceil_div(fullest_bytes, bank_bytes)
        yield (
            "warning",
            f"B needs {fullest_bytes} B of a {bank_bytes} B bank, so {loads} loads, which are not priced",
        )

"""A table's plans, and a default for each of its matmuls, as the jobs of a timing script."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from textwrap import indent
from typing import Any

from tilesat.costmodel.ascend.kernels import is_950
from tilesat.costmodel.ascend.operands import MIB
from tilesat.costmodel.query import Result
from tilesat.exports import exporter_for
from tilesat.exports.bank_entry import bank_entry, bank_path
from tilesat.exports.exporter import RefusedError
from tilesat.exports.kernels.whole import WholeKernelExporter, default_of
from tilesat.exports.selection import Choice
from tilesat.exports.timing.listing import Listing
from tilesat.exports.timing.script import script_text
from tilesat.exports.ttnn import default_call, plan_call
from tilesat.tables.alternatives import matmul_key
from tilesat.tables.cells import DEFAULT_PLAN, counted, guard
from tilesat.tables.columns import (
    COMPUTED_COLUMNS,
    MEASURED_COLUMNS,
    RESHARD_COLUMNS,
    TIMING_COLUMNS,
    in_order,
    plan_names,
)
from tilesat.tables.queries import Cells, is_empty, shape_text

# Each limit is well above the rounding error of its types, and below 1, the error of an unwritten tile.
_ASCEND_TOLERANCE = 0.03
_TTNN_TOLERANCES = {"fp32 sums": 0.15, "bf16 sums": 0.3, "bfp4_b output": 0.5}
_SEARCHED_COLUMNS = ("status", "gap", "baseline_us", "speedup", "speedup_verdict")
_ID_DIGITS = 12


@dataclass(frozen=True)
class _Call:
    stack: str
    chip: str
    tolerance: float
    arguments: Mapping[str, Any]


@dataclass(frozen=True)
class _Job:
    id: str
    label: str
    call: _Call
    cells: Cells


class TimingJobs:
    """The jobs of one script. A script times one kernel, which is that of the first row added."""

    def __init__(self) -> None:
        self._stack, self._is_layer = "", False
        # For each matmul, its default's job and then its plans'.
        self._jobs: dict[object, list[_Job]] = {}

    def add(self, choice: Choice, row: Cells, result: Result) -> None:
        """Adds a row's plan, and its matmul's default if that is new. Raises RefusedError."""
        call = _call(result, default=False)
        if self._stack not in ("", call.stack):
            raise RefusedError("a script is for one kernel; export this row in a table of its own")
        self._stack = call.stack
        self._is_layer |= not is_empty(row.get("reshard_us"))
        # An earlier timing is of no use beside a new one.
        row = {name: cell for name, cell in row.items() if name not in (*MEASURED_COLUMNS, *TIMING_COLUMNS)}
        if (matmul := matmul_key(choice.request.row)) not in self._jobs:
            self._jobs[matmul] = [_job(_default_cells(row, result), result, _call(result, default=True))]
        if not choice.keeps_default:
            self._jobs[matmul].append(
                _job({**row, **_searched_cells(choice.request.given, row)}, result, call)
            )

    def script(self) -> str:
        # The default comes last, so that a table's ranks stay in their order.
        jobs = [job for default, *plans in self._jobs.values() for job in (*plans, default)]
        listing = Listing([job.cells for job in jobs])
        sources = [_job_source(job, listing) for job in jobs]
        return script_text(self._stack, listing.definitions(), sources)

    def advice(self) -> str:
        plans = sum(len(jobs) - 1 for jobs in self._jobs.values())
        export = "export timed.csv --fastest" + " --language tt-transformers" * self._is_layer
        return (
            f"It times {counted(plans, 'plan')} and {counted(len(self._jobs), 'default')}. On the device, "
            f"run `python SCRIPT -o timed.csv`; then `tilesat {export}` gives the winners."
        )


def _call(result: Result, *, default: bool) -> _Call:
    problem = result.query.problem
    if problem.kernel == "ttnn":
        return _ttnn_call(result, default)
    if problem.kernel == "matmul-v3" and not is_950(problem):
        return _bank_call(result, default)
    if isinstance(exporter := exporter_for(problem.kernel), WholeKernelExporter):
        return _kernel_call(exporter, default_of(result) if default else result)
    raise RefusedError(
        f"{problem.kernel} on {problem.profile.name} takes a plan only through a rebuild, so no script can "
        "time it; solve with --kernel ttnn, triton or cannbot, or with matmul-v3 on the 910B or A3"
    )


def _ttnn_call(result: Result, default: bool) -> _Call:
    problem = result.query.problem
    call = default_call(result) if default else plan_call(result)
    rounding = "fp32 sums" if problem.options.fp32_dest_acc else "bf16 sums"
    tolerance = _TTNN_TOLERANCES.get(f"{problem.matmul.out_dtype} output", _TTNN_TOLERANCES[rounding])
    return _Call("TtnnStack", problem.chip.architecture, tolerance, call)


def _bank_call(result: Result, default: bool) -> _Call:
    problem, entry = result.query.problem, bank_entry(result)
    call = {
        "l2_bytes": int(problem.chip.l2_mib * MIB),
        "bank_file": str(bank_path(problem)),
        "entry": None if default else entry,
    }
    return _Call("BankStack", problem.chip.soc_version, _ASCEND_TOLERANCE, call)


def _kernel_call(exporter: WholeKernelExporter, result: Result) -> _Call:
    chip = result.query.problem.chip
    # The predicted time changes with the profile, so it must stay out of the job's id.
    plan = {name: 0 if name == "predicted_us" else each for name, each in exporter.arguments(result).items()}
    call = {"l2_bytes": int(chip.l2_mib * MIB), "source": exporter.preamble("python"), "plan": plan}
    return _Call(exporter.timing_stack, chip.soc_version, _ASCEND_TOLERANCE, call)


def _searched_cells(given: Cells, row: Cells) -> Cells:
    """The stored cells that only a search can give, such as `gap`. None is kept if the time changed."""
    is_current = str(given.get("time_us")) == str(row["time_us"])
    return {name: given[name] for name in _SEARCHED_COLUMNS if is_current and not is_empty(given.get(name))}


def _default_cells(row: Cells, result: Result) -> Cells:
    target = result.query.target
    of_the_plan = {*plan_names(target), *target.cost_columns, *COMPUTED_COLUMNS, "rank", "previous_us"}
    of_the_plan |= {*RESHARD_COLUMNS, "in0_grid"}
    cells = {name: cell for name, cell in row.items() if name not in of_the_plan - {"version"}}
    if cells.get("preset") and cells.get("in1_mem") == "dram_interleaved":
        cells["in1_mem"] = target.option_cells(target.baseline_problem(result.query.problem))["in1_mem"]
    elif cells.get("in1_mem") == "dram_width_sharded" and not cells.get("preset"):
        cells["in1_mem"] = "dram_interleaved"
    return {**cells, "measured_plan": DEFAULT_PLAN}


def _job(row: Cells, result: Result, call: _Call) -> _Job:
    cells = {
        guard(name): guard(cell) if isinstance(cell, str) else cell
        for name in in_order(row, [result.query.target])
        if (cell := row.get(name)) is not None
    }
    which = cells.get("measured_plan") or (f"rank {row['rank']}" if row.get("rank") else "plan")
    label = ", ".join(str(part) for part in (row.get("name"), shape_text(row), which) if part is not None)
    # The profile's name stays out of the id, so that a run can resume after a calibration.
    stated = (call.arguments, call.chip, result.query.problem.matmul, row.get("l2"), row.get("b_layout"))
    # The letter keeps a spreadsheet from taking it for a number.
    timing_id = "t" + hashlib.sha256(ascii(stated).encode()).hexdigest()[:_ID_DIGITS]
    return _Job(timing_id, ascii(label)[1:-1], call, cells)


def _job_source(job: _Job, listing: Listing) -> str:
    call = job.call
    is_ttnn = call.stack == "TtnnStack"
    arguments = listing.function_of_ttnn(call.arguments) if is_ttnn else listing.literal(call.arguments)
    heading = ", ".join(map(ascii, (job.id, job.label, call.chip, call.tolerance)))
    return "Job(\n" + indent(f"{heading},\n{arguments},\n{listing.cells(job.cells)},\n", "    ") + ")"

"""What tilesat claims about a call, beside the call itself."""

from collections.abc import Mapping
from dataclasses import dataclass

import tilesat
from real_ttnn import seeded
from support.ttnn import TARGET, pins, problem
from tilesat.costmodel.tensix import FIDELITIES
from tilesat.costmodel.ttnn.work import Work
from tilesat.exports.exporter import ExportRow
from tilesat.exports.ttnn import TtnnExporter

FACTORIES = {
    "2d": "MatmulMultiCoreReuseMcast2DProgramFactory",
    "1d_mcast_in0": "MatmulMultiCoreReuseMcast1DProgramFactory",
    "1d_mcast_in1": "MatmulMultiCoreReuseMcast1DProgramFactory",
}
KERNEL_CONFIG_COLUMNS = ("fidelity", "fp32_dest_acc", "packer_l1_acc")


@dataclass(frozen=True)
class Trial:
    topic: str
    # The table row that repeats it.
    cells: Mapping
    # A Python export, and the keyword arguments that the call leaves to the library.
    code: str
    without: tuple
    # Why the library should refuse; else the facts that its verdict should hold.
    breaches: list
    facts: Mapping

    def disagreement(self, verdict):
        if "refused" in verdict:
            return None if self.breaches else f"legal, but refused: {verdict['refused']}"
        if self.breaches:
            return f"accepted, but illegal: {self.breaches[0]}"
        seen = {**verdict, **verdict["compute_arguments"], **verdict["kernel_config"]}
        seen["l1_bytes"] = sum(verdict["buffers"])
        wrong = {name: (ours, seen.get(name)) for name, ours in self.facts.items() if ours != seen.get(name)}
        return "; ".join(f"{name} is {theirs}, not {ours}" for name, (ours, theirs) in wrong.items())


def answer_trials(rng, chip):
    """The solver's answer to a problem, from the public export; and the library's defaults for it."""
    while True:
        cells = {**seeded.problem_cells(rng), "hw": chip, "kernel": "ttnn"}
        solution = tilesat.solve(**cells)
        if solution.time_us is not None:
            break
    row, case = solution.rows[0], problem(**cells)
    plan = TARGET.stated_plan(pins(**row))
    code = tilesat.export(solution, "python").content
    yield Trial("answers", {**cells, **TARGET.plan_cells(plan)}, code, (), [], _facts(case, plan))

    unfused, default = TARGET.baseline_problem(case), TARGET.stated_plan(TARGET.baseline(case))
    breaches = TARGET.breaches(unfused, default)
    facts = {} if breaches else _facts(unfused, default)
    yield Trial("default configs", cells, code, ("program_config",), breaches, facts)

    if not breaches and not cells.keys() & KERNEL_CONFIG_COLUMNS:
        without = ("program_config", "compute_kernel_config")
        yield Trial("default kernel configs", cells, code, without, [], _kernel_config(case))


def config_trial(rng, chip):
    """A config that may be illegal, which only the exporter itself will write."""
    cells = {**seeded.problem_cells(rng), "hw": chip, "kernel": "ttnn"}
    case = problem(**cells)
    config = seeded.config_cells(rng, case)
    plan, exporter = TARGET.stated_plan(pins(**config)), TtnnExporter()
    code = exporter.preamble("python") + exporter.render(ExportRow("", "mm", case, plan, {}), "python")
    breaches = TARGET.breaches(case, plan)
    return Trial("configs", {**cells, **config}, code, (), breaches, {} if breaches else _facts(case, plan))


def _facts(case, plan):
    """What the library runs must be what was priced."""
    work, matmul = Work.of(case), case.matmul
    return {
        "shape": [1, matmul.batch, matmul.m, matmul.n],
        "operations": 1 + work.adds_bias_apart,
        "factory": FACTORIES[TARGET.plan_cells(plan)["config_kind"]],
        "l1_bytes": TARGET.cost(case, plan).cells["l1_bytes"],
        "batch": work.batch,
        "in0_block_w": plan.in0_block_w,
        "out_subblock_h": plan.out_subblock_h,
        "out_subblock_w": plan.out_subblock_w,
        "in0_num_subblocks": plan.out_block_h // plan.out_subblock_h,
        "in1_num_subblocks": plan.out_block_w // plan.out_subblock_w,
        "num_blocks_h_dim": plan.per_core_M // plan.out_block_h,
        "num_blocks_w_dim": plan.per_core_N // plan.out_block_w,
        **_kernel_config(case),
    }


def _kernel_config(case):
    return {
        "math_fidelity": FIDELITIES[case.options.fidelity],
        "fp32_dest_acc_en": str(case.options.fp32_dest_acc),
        "packer_l1_acc": str(case.options.packer_l1_acc),
    }

"""What tilesat claims about a call, beside the call itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import tilesat
from real_ttnn.configs import config_cells
from real_ttnn.problems import SCENARIOS, problem_cells
from support.ttnn import TARGET
from tilesat.costmodel.query import Query, Result
from tilesat.costmodel.tensix import FIDELITIES
from tilesat.costmodel.ttnn.options import with_each_weight_layout
from tilesat.costmodel.ttnn.plan import Kind
from tilesat.exports.exporter import ExportRow
from tilesat.exports.ttnn import TtnnExporter
from tilesat.tables.queries import read_query

FACTORIES = {
    Kind.MCAST_2D: "MatmulMultiCoreReuseMcast2DProgramFactory",
    Kind.MCAST_IN0: "MatmulMultiCoreReuseMcast1DProgramFactory",
    Kind.MCAST_IN1: "MatmulMultiCoreReuseMcast1DProgramFactory",
    Kind.DRAM_SHARDED: "MatmulMultiCoreReuseMultiCastDRAMShardedProgramFactory",
    Kind.REUSE: "MatmulMultiCoreReuseOptimizedProgramFactory",
    Kind.MULTI_CORE: "MatmulMultiCoreProgramFactory",
    Kind.MINIMAL: "MinimalMatmulDeviceOperation::ProgramFactory",
}
# The library accepts a plan that breaks only these. Its kernels then hang or give wrong numbers, which a mock
# chip cannot show.
UNCHECKED_RULES = {
    *("row blocks in 2d", "padded row blocks", "K blocks of several products"),
    # These four hold only while no release is stated.
    *("row blocks in 1d", "one output block", "K block across shards", "workers and release"),
    *("whole width", "whole height", "whole K", "bank width", "sharded batch of B"),
    *("bias before activation", "loop over B", "empty shards", "split products", "replayed A"),
}
KERNEL_CONFIG_COLUMNS = ("fidelity", "fp32_dest_acc", "packer_l1_acc")
# A tensor's address in L1 is a multiple of this.
L1_ALIGNMENT = 64


@dataclass(frozen=True)
class Trial:
    topic: str
    # The table row that repeats it.
    cells: Mapping
    # A Python export, and the keyword arguments that the call leaves to the library.
    code: str
    without: tuple = ()
    # Why the plan is illegal; else the facts that the library's verdict should hold.
    breaches: Sequence[str] = ()
    facts: Mapping = field(default_factory=dict)

    @property
    def call(self):
        return {"code": self.code, "without": self.without, "l1_reserved": self.cells.get("l1_reserved", 0)}

    @property
    def fails_only_on_a_card(self):
        return bool(self.breaches) and {breach.split(":")[0] for breach in self.breaches} <= UNCHECKED_RULES

    def _is_plainly_wrong(self, verdict):
        """With a bias, the fallback has been seen to misshape its output, and to skip a transpose."""
        needed_ops = 1 + sum(self.cells.get(name, 0) for name in ("bias", "trans_a", "trans_b"))
        return verdict["factory"] == FACTORIES[Kind.MULTI_CORE] and (
            verdict["shape"][-2:] != [self.cells["m"], self.cells["n"]] or verdict["operations"] < needed_ops
        )

    def disagreement(self, verdict):
        if "refused" in verdict:
            return None if self.breaches else f"legal, but refused: {verdict['refused']}"
        if self.breaches and not self.fails_only_on_a_card:
            return (
                None
                if self._is_plainly_wrong(verdict)
                else f"accepted, but illegal: {'; '.join(self.breaches)}"
            )
        wrong = {name: ours for name, ours in self.facts.items() if ours != verdict.get(name)}
        return "; ".join(f"{name} is {verdict.get(name)}, not {ours}" for name, ours in wrong.items())


def answer_trial(topic, cells):
    """The solver's answer to a row, from the public export. None if it has none."""
    solution = tilesat.solve(**cells)
    if solution.time_us is None:
        return None
    query = read_query(solution.rows[0])
    plan, code = query.stated_plan, tilesat.export(solution, "python").content
    return Trial(topic, {**cells, **TARGET.plan_cells(plan)}, code, facts=facts_of(query.problem, plan))


def seeded_answer_trials(rng, chip):
    """An answer; and for DRAM-interleaved tensors, the library's own choices for the same problem."""
    scenario, answer = rng.choice([*SCENARIOS, *["in DRAM"] * 5]), None
    while answer is None:
        cells = {**problem_cells(rng, scenario), "hw": chip, "kernel": "ttnn"}
        answer = answer_trial("answers", cells)
    yield answer

    # Without its config, a call has no fused activation.
    if scenario != "in DRAM" or "fused_activation" in cells:
        return
    case = read_query(cells).problem
    unfused, default = TARGET.baseline_problem(case), TARGET.stated_plan(TARGET.baseline(case))
    breaches = TARGET.breaches(unfused, default)
    facts = {} if breaches else facts_of(unfused, default)
    yield Trial("default configs", cells, answer.code, ("program_config",), breaches, facts)

    if not breaches and not cells.keys() & KERNEL_CONFIG_COLUMNS:
        without = ("program_config", "compute_kernel_config")
        yield Trial("default kernel configs", cells, answer.code, without, facts=_kernel_config(case))


def seeded_config_trial(rng, chip):
    scenario = rng.choice([*SCENARIOS, "in DRAM"])
    cells = {**problem_cells(rng, scenario), "hw": chip, "kernel": "ttnn"}
    cells |= TARGET.option_cells(with_each_weight_layout(read_query(cells).problem)[-1])
    cells |= config_cells(rng, scenario, read_query(cells).problem)
    query = read_query(cells)
    plan = query.stated_plan
    if not query.breaches(plan) and rng.random() < 0.3:
        # Other tensors leave just enough of L1, or just too little.
        (l1,) = TARGET.cost(query.problem, plan).buffers
        spare_bytes = (l1.available_bytes - l1.used_bytes) // L1_ALIGNMENT * L1_ALIGNMENT
        cells["l1_reserved"] = spare_bytes + rng.choice([0, L1_ALIGNMENT])
    return config_trial(cells)


def config_trial(cells):
    """It may be illegal, so only the exporter itself will write it."""
    query = read_query(cells)
    plan = query.stated_plan
    row, exporter = ExportRow("", "mm", Result(Query(query.problem), plan, 0, 0)), TtnnExporter()
    code, breaches = exporter.preamble("python") + exporter.render(row, "python"), query.breaches(plan)
    return Trial(
        "configs", cells, code, breaches=breaches, facts={} if breaches else facts_of(query.problem, plan)
    )


def facts_of(case, plan):
    """What the library runs must be what was priced."""
    work, matmul = TARGET.family_of(plan).work(case), case.matmul
    transpose_ops = work.trans_a + work.trans_b if plan.config_kind == Kind.MULTI_CORE else 0
    return {
        "shape": [1, matmul.batch, matmul.m, matmul.n],
        "operations": transpose_ops + 1 + work.adds_bias_apart,
        "factory": FACTORIES[plan.config_kind],
        "l1_bytes": TARGET.cost(case, plan).cells["l1_bytes"],
        **_kernel_config(case),
        **_compute_arguments(work, plan),
    }


def _kernel_config(case):
    return {
        "math_fidelity": FIDELITIES[case.options.fidelity],
        "fp32_dest_acc_en": str(case.options.fp32_dest_acc),
        "packer_l1_acc": str(case.options.packer_l1_acc),
    }


def _compute_arguments(work, plan):
    """The sizes that the library derives, under the names that its compute kernel has for them."""
    if plan.config_kind in (Kind.MINIMAL, Kind.MULTI_CORE):
        return {}
    if plan.config_kind == Kind.REUSE:
        return {name: getattr(plan, name) for name in ("in0_block_w", "out_subblock_h", "out_subblock_w")}
    if plan.config_kind == Kind.DRAM_SHARDED:
        return {"out_subblock_w": plan.subblock_tiles(work), "in1_num_subblocks": plan.subblocks(work)}
    return {
        "batch": work.batch,
        "in0_block_w": plan.in0_block_w,
        "out_subblock_h": plan.out_subblock_h,
        "out_subblock_w": plan.out_subblock_w,
        "in0_num_subblocks": plan.out_block_h // plan.out_subblock_h,
        "in1_num_subblocks": plan.out_block_w // plan.out_subblock_w,
        "num_blocks_h_dim": plan.per_core_M // plan.out_block_h,
        "num_blocks_w_dim": plan.per_core_N // plan.out_block_w,
    }

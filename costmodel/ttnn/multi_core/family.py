"""The MultiCore kernel as a family. No config names it, so it is a plan only where it is the default."""

import math
from dataclasses import replace

from tilesat.costmodel.algebra import Value
from tilesat.costmodel.rule import Rule
from tilesat.costmodel.ttnn import rules
from tilesat.costmodel.ttnn.breakdown import padding_note
from tilesat.costmodel.ttnn.default.baseline import falls_back
from tilesat.costmodel.ttnn.family import TtnnFamily
from tilesat.costmodel.ttnn.multi_core import time
from tilesat.costmodel.ttnn.multi_core.time import busy_cores, core_tiles, output_tiles
from tilesat.costmodel.ttnn.options import INTERLEAVED, Layout, TtnnProblem, with_options
from tilesat.costmodel.ttnn.plan import MultiCorePlan as Plan
from tilesat.costmodel.ttnn.rules import L1Use
from tilesat.costmodel.ttnn.timing import Timing
from tilesat.costmodel.ttnn.work import Work, spread_bytes


class MultiCore(TtnnFamily[Plan]):
    name = "multi_core"
    kinds = (name,)
    plan_type = Plan
    columns = ()
    headline_fields = distinct_fields = block_fields = variant_fields = ("config_kind",)
    a_layouts = INTERLEAVED

    timing = staticmethod(time.timing)

    def work(self, problem: TtnnProblem) -> Work:
        """A second op adds any bias. A transposed input is copied first, within its own memory."""
        work, dram = Work.of(problem), int(Layout.DRAM_INTERLEAVED)
        copies = with_options(
            problem,
            in0_mem=work.in0_mem if work.trans_a else dram,
            in1_mem=work.in1_mem if work.trans_b else dram,
            out_mem=dram,
        )
        return replace(
            work,
            bias=False,
            adds_bias_apart=bool(problem.matmul.bias),
            interleaved_l1_bytes=work.interleaved_l1_bytes + spread_bytes(copies, (Layout.L1_INTERLEAVED,)),
        )

    def admission(self, problem: TtnnProblem, work: Work) -> list[Rule]:
        breach = "no config asks for multi_core, and the library does not fall back to it here"
        return [
            *rules.layouts(problem, self.name, {"in1_mem": INTERLEAVED, "out_mem": INTERLEAVED}),
            # A timed row may come from a release that does.
            Rule("fallback", 1, int(falls_back(problem)), breach, margin=1),
            Rule("activation", int(bool(work.activation)), 0, "multi_core has no fused_activation"),
        ]

    def is_meant_for(self, problem: TtnnProblem) -> bool:
        return False

    def plan_rules(self, problem: TtnnProblem, work: Work, plan: Plan) -> list[Rule]:
        use = self.l1_use(work, plan)
        return [rules.l1(problem, work, use, self.name), *rules.bias_op_l1(problem, work, use, plan)]

    def l1_use(self, work: Work, plan: Plan) -> L1Use:
        return L1Use(2 * (work.a_tile_bytes + work.b_tile_bytes + work.out_tile_bytes))

    def cores(self, problem: TtnnProblem, plan: Plan) -> Value:
        return busy_cores(problem.chip, Work.of(problem))

    def describe(self, problem: TtnnProblem, work: Work, plan: Plan, timing: Timing) -> dict[str, str]:
        chip = problem.chip
        return {
            "cores": f"{busy_cores(chip, work)} of {math.prod(chip.grid)}; each reads its own A and B",
            "blocks": f"{core_tiles(chip, work)} single tiles on the busiest core; "
            f"A is read {work.nt}x and B {work.mt}x",
            "padding": padding_note(problem, output_tiles(work) * work.kt),
        }

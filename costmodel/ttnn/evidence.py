"""What a prediction rests on: the traits of a row that the published sweeps of its family have too."""

from collections.abc import Collection, Mapping

from tilesat.costmodel.tensix import FIDELITIES
from tilesat.costmodel.ttnn.options import ACTIVATIONS, LAYOUTS, TtnnProblem
from tilesat.costmodel.ttnn.work import Work

# Of the Blackhole cards that were swept.
SWEPT_BANKS = 8
# Traits that several families' sweeps have. The tests hold each family's set to the shipped timings.
BF16_ON_BLACKHOLE = ("Blackhole", "bf16 A", "bf16 output")
ALL_IN_DRAM = ("dram_interleaved A", "dram_interleaved B", "dram_interleaved output")


def traits(problem: TtnnProblem, work: Work) -> list[str]:
    """What selects a term or a constant of the time."""
    chip, matmul = problem.chip, problem.matmul
    operands = {
        "A": (matmul.dtype, work.in0_mem),
        "B": (matmul.b_dtype, work.in1_mem),
        "output": (matmul.out_dtype, work.out_mem),
    }
    flags = {
        f"{chip.banks} DRAM banks": chip.ttnn_swept and chip.banks != SWEPT_BANKS,
        "a batch": work.batch > 1,
        "a shared A": work.shared_a,
        "a bias": matmul.bias,
        "trans_a": matmul.trans_a,
        "trans_b": matmul.trans_b,
        ACTIVATIONS[work.activation]: work.activation,
    }
    return [
        "Blackhole" if chip.ttnn_swept else "Wormhole",
        *(f"{dtype} {operand}" for operand, (dtype, _) in operands.items()),
        FIDELITIES[problem.options.fidelity],
        *(f"{LAYOUTS[layout]} {operand}" for operand, (_, layout) in operands.items()),
        *(name for name, applies in flags.items() if applies),
    ]


def evidence(problem: TtnnProblem, work: Work, swept: Collection[str], unswept: Mapping[str, bool]) -> str:
    """`unswept` names what no sweep has of the family's own plans, and whether this plan is such."""
    gaps = [trait for trait in traits(problem, work) if trait not in swept]
    gaps += [name for name, applies in unswept.items() if applies]
    if gaps:
        return f"no card sweep covers {', '.join(gaps)}"
    return "card sweeps of this config cover the chip, types, fidelity and layouts"

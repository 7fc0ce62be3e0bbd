"""The compute kernel config: the library's defaults, and the setting that computes wrongly."""

from collections.abc import Mapping

from tilesat.costmodel.matmul import Matmul
from tilesat.costmodel.tensix import FIDELITIES
from tilesat.costmodel.ttnn.options import TtnnProblem
from tilesat.hwprofiles.ttnn import TtnnChip

LOFI, HIFI2, HIFI3, HIFI4 = range(len(FIDELITIES))


def kernel_config(matmul: Matmul, chip: TtnnChip, given: Mapping[str, int]) -> dict[str, int]:
    """The given settings, completed with those that the library uses when it has no config at all."""
    inputs, wide_output = {matmul.dtype, matmul.b_dtype}, matmul.out_dtype == "fp32"
    if inputs == {"fp32"}:
        fidelity = HIFI3 if chip.ttnn_hifi4_fp32_faulty else HIFI4
    else:
        fidelity = HIFI2 if inputs & {"bf16", "fp32"} else LOFI
    # HiFi4 with fp32 accumulation computes wrongly on some chips, so no default forms that pair.
    is_faulty = chip.ttnn_hifi4_fp32_faulty and given.get("fidelity", fidelity) == HIFI4
    defaults = {
        "fidelity": fidelity,
        "fp32_dest_acc": int(wide_output and not is_faulty),
        "packer_l1_acc": int(not wide_output),
    }
    return {name: given.get(name, default) for name, default in defaults.items()}


def accuracy_warning(problem: TtnnProblem) -> str:
    options = problem.options
    if problem.chip.ttnn_hifi4_fp32_faulty and options.fidelity == HIFI4 and options.fp32_dest_acc:
        return "on Wormhole, HiFi4 with fp32 accumulation gives wrong elements; use HiFi3"
    return ""

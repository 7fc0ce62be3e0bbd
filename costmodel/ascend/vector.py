"""The work of the vector cores, two to a cube core: rewriting operands as NZ, and dequantising int8."""

from tilesat.costmodel.algebra import PS_PER_US, Value, ceil_div, maximum, ps_per_byte, scale, where
from tilesat.costmodel.ascend.dtypes import ps_of
from tilesat.costmodel.ascend.kernels import abilities, scales_in_fixpipe
from tilesat.costmodel.ascend.operands import footprint_of
from tilesat.costmodel.ascend.plan import AscendProblem

VECTOR_CORES = 2


def conversion_ps(problem: AscendProblem, cores: Value) -> Value:
    """It runs on every core launched, also those with no tile, and ends before the first load."""
    chip, footprint = problem.chip, footprint_of(problem)
    if not abilities(problem).converts_odd_rows:
        return 0
    cores_ps = ceil_div(scale(footprint.converted_bytes, ps_per_byte(chip.nz_gb_s)), cores)
    # What L2 cannot keep comes from HBM, and goes back there.
    hbm_ps = round(2 * footprint.converted_bytes * footprint.spilled_share * ps_per_byte(chip.hbm_gb_s))
    return where(footprint.converted_bytes > 0, ps_of(chip.vector_start_us) + maximum(cores_ps, hbm_ps), 0)


def dequantises_on_vector_cores(problem: AscendProblem) -> bool:
    matmul = problem.matmul
    return matmul.dtype == "int8" and matmul.out_dtype != "int32" and not scales_in_fixpipe(problem)


def dequantisation_ps(problem: AscendProblem, elements: Value) -> Value:
    if not dequantises_on_vector_cores(problem):
        return 0
    return scale(elements, PS_PER_US / (VECTOR_CORES * problem.chip.dequant_elements_per_us))

"""An Ascend plan as calls to the Ascend C Matmul API's tiler, and the kernel's MatmulConfig."""

from tilesat.costmodel.algebra import ceil_div, round_up
from tilesat.costmodel.ascend.dtypes import INPUT_TYPES
from tilesat.costmodel.ascend.kernels import dequantises_on_vector_cores, is_950, scales_in_fixpipe
from tilesat.costmodel.ascend.plan import FRACTAL
from tilesat.costmodel.ascend.rules import l1_bytes
from tilesat.exports.ascend import boolean, check_types, dequantisation_notes, has_nz_weight
from tilesat.exports.exporter import Exporter, ExportRow, Language, Piece, comment

_DATA_TYPES = {
    "fp16": "DT_FLOAT16",
    "bf16": "DT_BFLOAT16",
    "fp32": "DT_FLOAT",
    "hf32": "DT_FLOAT",
    "int8": "DT_INT8",
    "int32": "DT_INT32",
    "fp8": "DT_FLOAT8_E4M3FN",
    "mxfp8": "DT_FLOAT8_E4M3FN",
    "fp8_e5m2": "DT_FLOAT8_E5M2",
    "mxfp8_e5m2": "DT_FLOAT8_E5M2",
    "mxfp4": "DT_FLOAT4_E2M1",
}
# For each template: the kernel's MatmulConfig, and the host's argument to SetMatmulConfigParams.
_TEMPLATES = {
    "norm": ("CFG_NORM", 0),
    "ibshare": ("CFG_IBSHARE_NORM", 0),
    "basic-block": ("GetBasicConfig({plan.baseM}, {plan.baseN}, {plan.baseK})", 0),
    "mdl": ("CFG_MDL", 1),
    "special-mdl": ("GetSpecialMDLConfig()", 1),
}
_LONGEST_UNCHECKED_ROW = 65535
# mxTypePara packs four one-byte factors. With all at 1, L1 holds the scales of one load at a time.
_SCALES_OF_ONE_LOAD = 0x01010101
# What a plan can set in TCubeTiling.
_FIELDS = (
    *("usedCoreNum", "singleCoreM", "singleCoreN", "singleCoreK", "baseM", "baseN", "baseK"),
    *("stepM", "stepN", "stepKa", "stepKb", "depthA1", "depthB1", "dbL0A", "dbL0B", "dbL0C"),
    *("shareL1Size", "mxTypePara"),
)

_APPLY = (
    "For a kernel of your own. On the host, call <name>_tiling and launch usedCoreNum cube cores (a mixed",
    "kernel's SetDim counts vector cores: double it). In the kernel, give <name>_config to the Matmul",
    "object. Its single-core shape is one tile, so the loop is yours: core c takes tiles c,",
    "c + usedCoreNum, ..., each at the place that tilesat_block gives.",
)
_PREAMBLE = """\
// Include this after the API's headers. Define TILESAT_HOST_ONLY or TILESAT_KERNEL_ONLY to see one side.
#include <cstdint>

#if !defined(TILESAT_HOST_ONLY) && !defined(TILESAT_BLOCK_WALK)
#define TILESAT_BLOCK_WALK
struct TilesatBlock { uint64_t matrix, row, column; };

// The walk that the predicted time assumes: bands of four block rows, every other band from right to left.
__aicore__ inline TilesatBlock tilesat_block(uint64_t index, uint64_t rows, uint64_t columns) {
    const uint64_t matrix = index / (rows * columns), window = rows < 4 ? rows : 4;
    const uint64_t last_band = rows / window - 1, within = index % (rows * columns);
    const uint64_t reached = within / (window * columns), band = reached < last_band ? reached : last_band;
    const uint64_t height = band == last_band ? rows - band * window : window;
    const uint64_t place = within - band * window * columns, column = place / height;
    return {matrix, band * window + place % height, band % 2 ? columns - 1 - column : column};
}
#endif
"""
_MEMBER_SETTERS = "".join(
    f"    void set_{name}(int32_t value) {{ data.{name} = value; }}\n" for name in _FIELDS
)
_SETTERS = f"""
#if !defined(TILESAT_KERNEL_ONLY) && !defined(TILESAT_SETTERS)
#define TILESAT_SETTERS
// optiling::TCubeTiling has setters, and AscendC::tiling::TCubeTiling plain members. This serves both.
template <class CubeTiling> struct TilesatSetters {{
    CubeTiling &data;
{_MEMBER_SETTERS}}};
template <class CubeTiling>
auto tilesat_setters(CubeTiling &data, int) -> decltype(data.set_baseK(0), data) {{ return data; }}
template <class CubeTiling>
TilesatSetters<CubeTiling> tilesat_setters(CubeTiling &data, long) {{ return {{data}}; }}
#endif
"""


class MatmulApiExporter(Exporter):
    languages = ("cpp", "json")
    families = ("tiled",)

    def preamble(self, language: Language) -> str:
        return "".join(comment(line, language) + "\n" for line in _APPLY) + _PREAMBLE + _SETTERS

    def render(self, row: ExportRow, language: Language) -> Piece:
        check_types(row.problem)
        if language == "json":
            return {
                "calls": _calls(row),
                "tiling": _tiling(row),
                "config": {"base": _base_config(row), **_config_fields(row)},
                **_grid(row),
                **_shared_operand(row),
                "notes": _notes(row),
                "apply": " ".join(_APPLY),
            }
        notes = "".join(comment(note, language) + "\n" for note in _notes(row))
        return notes + _host_text(row) + _kernel_text(row)


def _tile(row: ExportRow) -> tuple[int, int]:
    """The output that a core takes at one time: a block or, under a full load, a whole line of blocks."""
    plan, matmul = row.plan, row.problem.matmul
    return (
        matmul.m if plan.keeps_a else min(plan.baseM, matmul.m),
        matmul.n if plan.keeps_b else min(plan.baseN, matmul.n),
    )


def _tiling(row: ExportRow) -> dict[str, int]:
    """The fields of TCubeTiling that the plan decides."""
    plan, matmul, (height, width) = row.plan, row.problem.matmul, _tile(row)
    step_m, step_n = ceil_div(height, plan.baseM), ceil_div(width, plan.baseN)
    all_steps = ceil_div(matmul.k, plan.baseK)
    return {
        "usedCoreNum": plan.usedCoreNum,
        "singleCoreM": height,
        "singleCoreN": width,
        "singleCoreK": matmul.k,
        # The API refuses a block that is larger than the single-core shape padded to whole fractals.
        "baseM": min(plan.baseM, round_up(matmul.m, FRACTAL)),
        "baseN": min(plan.baseN, round_up(matmul.n, FRACTAL)),
        "baseK": plan.baseK,
        "stepM": step_m,
        "stepN": step_n,
        "stepKa": all_steps if plan.keeps_a else plan.stepKa,
        "stepKb": all_steps if plan.keeps_b else plan.stepKb,
        "depthA1": step_m * all_steps if plan.keeps_a else plan.stepKa * plan.l1BufferNum,
        "depthB1": step_n * all_steps if plan.keeps_b else plan.stepKb * plan.l1BufferNum,
        "dbL0A": 2,
        "dbL0B": 2,
        "dbL0C": plan.dbL0C,
        # The kernel's own L1 buffers start here.
        "shareL1Size": l1_bytes(row.problem, plan),
        **({"mxTypePara": _SCALES_OF_ONE_LOAD} if INPUT_TYPES[matmul.dtype].scaled else {}),
    }


def _calls(row: ExportRow) -> list[str]:
    """The calls on a MultiCoreMatmulTiling, before GetTiling."""
    matmul, tiling = row.problem.matmul, _tiling(row)
    sizes = f"{matmul.m}, {matmul.n}, {matmul.k}"
    bias_type = "int32" if matmul.dtype == "int8" else "fp32"
    b_format = "NZ" if has_nz_weight(row.problem) else "ND"
    c_type = "int32" if dequantises_on_vector_cores(row.problem) else matmul.out_dtype
    scale_calls = [
        "SetMadType(mt::MatrixMadType::MXMODE)",
        f"SetScaleAType(mt::TPosition::GM, mt::CubeFormat::ND, {boolean(matmul.trans_a)})",
        f"SetScaleBType(mt::TPosition::GM, mt::CubeFormat::ND, {boolean(matmul.trans_b)})",
    ]
    return [
        f"SetAType({_tensor(matmul.dtype)}, {boolean(matmul.trans_a)})",
        f"SetBType({_tensor(matmul.b_dtype, b_format)}, {boolean(matmul.trans_b)})",
        f"SetCType({_tensor(c_type)})",
        *([f"SetBiasType({_tensor(bias_type)})"] if matmul.bias else []),
        *(scale_calls if INPUT_TYPES[matmul.dtype].scaled else []),
        # TENSOR is a scale for each column.
        *(["SetDequantType(mt::DequantType::TENSOR)"] if scales_in_fixpipe(row.problem) else []),
        f"EnableBias({boolean(matmul.bias)})",
        f"SetOrgShape({sizes})",
        f"SetShape({sizes})",
        "SetBufferSpace(-1, -1, -1)",
        f"SetDim({tiling['usedCoreNum']})",
        f"SetSingleShape({tiling['singleCoreM']}, {tiling['singleCoreN']}, {tiling['singleCoreK']})",
        # Only -1 is documented for baseK, so it is set afterwards with the steps and depths.
        f"SetFixSplit({tiling['baseM']}, {tiling['baseN']}, -1)",
        f"SetMatmulConfigParams({_TEMPLATES[str(row.cells['template'])][1]})",
    ]


def _base_config(row: ExportRow) -> str:
    return _TEMPLATES[str(row.cells["template"])][0].format(plan=row.plan)


def _config_fields(row: ExportRow) -> dict[str, bool]:
    matmul = row.problem.matmul
    rows = (matmul.m if matmul.trans_a else matmul.k, matmul.k if matmul.trans_b else matmul.n)
    needs_check = max(rows) > _LONGEST_UNCHECKED_ROW and not is_950(row.problem)
    return {"enUnitFlag": bool(row.plan.unit_flag), **({"intrinsicsCheck": True} if needs_check else {})}


def _grid(row: ExportRow) -> dict[str, int]:
    matmul, (height, width) = row.problem.matmul, _tile(row)
    rows, columns = ceil_div(matmul.m, height), ceil_div(matmul.n, width)
    if row.problem.options.group_rows:
        # The rows of the groups are known only on the device.
        return {"block_columns": columns}
    return {"block_rows": rows, "block_columns": columns, "blocks": matmul.batch * rows * columns}


def _shared_operand(row: ExportRow) -> dict[str, bool]:
    """The ibShare argument of each operand's MatmulType."""
    is_shared = {"a_ib_share": bool(row.plan.keeps_a), "b_ib_share": bool(row.plan.keeps_b)}
    return is_shared if any(is_shared.values()) else {}


def _notes(row: ExportRow) -> list[str]:
    """Notes on what the user's kernel must do for this row, beyond using the plan."""
    matmul = row.problem.matmul
    needs = {
        "Turn HF32 on in the kernel.": matmul.dtype == "hf32",
        "Give the kernel the MX scales of both operands, laid out like them.": matmul.dtype.startswith("mx"),
        "Use a mixed kernel, with a_ib_share and b_ib_share in the operands' types.": _shared_operand(row),
        "Give B's MatmulType the format NZ.": has_nz_weight(row.problem),
        "A group has ceil(rows / baseM) x block_columns blocks. Number them through all groups, and deal "
        "them to the cores in turn, with no barrier between groups.": row.problem.options.group_rows,
        "The bias is taken to be of the accumulator's type.": matmul.bias,
    }
    return [*(note for note, applies in needs.items() if applies), *dequantisation_notes(row)]


def _host_text(row: ExportRow) -> str:
    calls = "".join(f"    tiler.{call};\n" for call in _calls(row))
    settings = "".join(f"    fields.set_{name}({value});\n" for name, value in _tiling(row).items())
    return (
        "#ifndef TILESAT_KERNEL_ONLY\n"
        "template <class Platform, class CubeTiling>\n"
        f"bool {row.identifier}_tiling(const Platform &platform, CubeTiling &data) {{\n"
        "    namespace mt = matmul_tiling;\n"
        f"    mt::MultiCoreMatmulTiling tiler(platform);\n{calls}"
        f"    if (tiler.GetTiling(data) == -1) return false;\n"
        f"    auto &&fields = tilesat_setters(data, 0);\n{settings}"
        "    return true;\n}\n#endif\n"
    )


def _kernel_text(row: ExportRow) -> str:
    fields = _config_fields(row)
    settings = "".join(f"    config.{name} = {boolean(value)};\n" for name, value in fields.items())
    grid = "".join(f"constexpr uint64_t {row.identifier}_{name} = {n};\n" for name, n in _grid(row).items())
    shares = "".join(
        f"constexpr bool {row.identifier}_{name} = {boolean(value)};\n"
        for name, value in _shared_operand(row).items()
    )
    return (
        f"#ifndef TILESAT_HOST_ONLY\n{grid}{shares}"
        f"__aicore__ constexpr MatmulConfig {row.identifier}_make_config() {{\n"
        f"    MatmulConfig config = {_base_config(row)};\n{settings}"
        "    return config;\n}\n"
        f"constexpr MatmulConfig {row.identifier}_config = {row.identifier}_make_config();\n#endif\n"
    )


def _tensor(dtype: str, layout: str = "ND") -> str:
    return f"mt::TPosition::GM, mt::CubeFormat::{layout}, mt::DataType::{_DATA_TYPES[dtype]}"

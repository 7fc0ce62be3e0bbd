"""The C++ for the Matmul API and CATLASS, compiled against stand-ins that print what they are given."""

import json

import pytest

import tilesat
from support.compiling import run_cpp
from tilesat.costmodel.ascend.schedule import window_position

API_STAND_IN = r"""
#include <iostream>
#define __aicore__
#define SHOWN(name) template <class... T> void name(T... a) { \
    std::cout << #name; ((std::cout << ' ' << int(a)), ...); std::cout << '\n'; }
struct MatmulConfig { bool doNorm, enUnitFlag, intrinsicsCheck; };
constexpr MatmulConfig CFG_NORM{true, true, false}, CFG_IBSHARE_NORM{true, true, false}, CFG_MDL{};
constexpr MatmulConfig GetBasicConfig(int, int, int) { return {}; }
constexpr MatmulConfig GetSpecialMDLConfig() { return {}; }
struct Data {
    SHOWN(set_usedCoreNum) SHOWN(set_singleCoreM) SHOWN(set_singleCoreN) SHOWN(set_singleCoreK)
    SHOWN(set_baseM) SHOWN(set_baseN) SHOWN(set_baseK) SHOWN(set_stepM) SHOWN(set_stepN) SHOWN(set_stepKa)
    SHOWN(set_stepKb) SHOWN(set_depthA1) SHOWN(set_depthB1) SHOWN(set_dbL0A) SHOWN(set_dbL0B) SHOWN(set_dbL0C)
    SHOWN(set_shareL1Size) SHOWN(set_mxTypePara)
};
struct PlainData {
    int usedCoreNum, singleCoreM, singleCoreN, singleCoreK, baseM, baseN, baseK, stepM, stepN, stepKa, stepKb;
    int depthA1, depthB1, dbL0A, dbL0B, dbL0C, shareL1Size;
};
namespace matmul_tiling {
enum class TPosition { GM };
enum class CubeFormat { ND, NZ };
enum class DataType { DT_FLOAT, DT_FLOAT16, DT_BFLOAT16, DT_INT8, DT_INT32, DT_FLOAT8_E4M3FN };
enum class DequantType { SCALAR, TENSOR };
enum class MatrixMadType { NORMAL, MXMODE };
struct MultiCoreMatmulTiling {
    MultiCoreMatmulTiling(int) {}
    template <class T> int GetTiling(T &) { std::cout << "GetTiling\n"; return 0; }
    SHOWN(SetAType) SHOWN(SetBType) SHOWN(SetCType) SHOWN(SetBiasType) SHOWN(EnableBias) SHOWN(SetOrgShape)
    SHOWN(SetShape) SHOWN(SetBufferSpace) SHOWN(SetDim) SHOWN(SetSingleShape) SHOWN(SetFixSplit)
    SHOWN(SetMatmulConfigParams) SHOWN(SetMadType) SHOWN(SetScaleAType) SHOWN(SetScaleBType)
    SHOWN(SetDequantType)
};
}
"""
CATLASS_STAND_IN = r"""
#include <type_traits>
namespace tla { template <int> struct Int; template <class...> struct Shape; }
namespace Catlass {
template <int, int, int> struct GemmShape;
namespace layout { struct zN; struct nZ; }
namespace Arch { struct AtlasA2; struct Ascend950; }
namespace Gemm {
template <bool> struct MmadAtlasA2Pingpong;
template <bool> struct MmadAtlasA2PingpongBias;
template <class, bool, int, int, bool, int, int, int, int> struct MmadMx;
template <class, bool, bool, int, bool, int, int, int, int> struct MmadPingpong;
template <class, bool, bool, int, bool, int, int, int, int> struct MmadDequant;
namespace Block { template <int, int> struct GemmIdentityBlockSwizzle; }
namespace Block { template <class, class> struct BlockSchedulerAswt; }
}
}
using namespace Catlass;
using namespace Catlass::Gemm;
using namespace tla;
"""
ROW = {"name": "up", "m": 1024, "k": 2048, "n": 4096, "trans_b": 1, "hw": "ascend-910b3", "usedCoreNum": 20}
ROW |= {"baseM": 128, "baseN": 256, "baseK": 64, "stepKa": 4, "stepKb": 4, "l1BufferNum": 2, "unit_flag": 1}
API_ROW = {**ROW, "kernel": "matmul-api", "stepKa": 8, "stepKb": 2}
CATLASS_ROW = {**ROW, "kernel": "catlass"}


def api_output(folder, row, main):
    return run_cpp(folder, API_STAND_IN + tilesat.export([row]).content, main).decode().splitlines()


def as_json(row):
    return json.loads(tilesat.export([row], "json").content)[0]


def test_the_host_pins_the_block_and_then_overwrites_the_steps(tmp_path):
    main = "Data data; mm_up_m1024_tiling(0, data); static_assert(mm_up_m1024_config.enUnitFlag);"
    calls = api_output(tmp_path, {**API_ROW, "bias": 1}, main)
    before, after = set(calls[: calls.index("GetTiling")]), set(calls[calls.index("GetTiling") :])
    assert before >= {"SetOrgShape 1024 4096 2048", "SetFixSplit 128 256 -1", "SetDim 20", "EnableBias 1"}
    assert before >= {"SetAType 0 0 2 0", "SetBType 0 0 2 1", "SetMatmulConfigParams 1"}
    assert after >= {"set_baseK 64", "set_stepKa 8", "set_depthA1 16", "set_depthB1 4", "set_dbL0C 1"}


@pytest.mark.parametrize("template", ["norm", "basic-block", "special-mdl"])
def test_the_flag_is_turned_off_whatever_the_templates_default(tmp_path, template):
    row = {**API_ROW, "template": template, "unit_flag": 0, "baseN": 64, "dbL0C": 2}
    main = "Data data; mm_up_m1024_tiling(0, data); static_assert(!mm_up_m1024_config.enUnitFlag);"
    assert "set_dbL0C 2" in api_output(tmp_path, row, main)


def test_the_host_also_fills_a_struct_of_plain_members(tmp_path):
    main = "PlainData data; mm_up_m1024_tiling(0, data); std::cout << data.stepKa << ' ' << data.shareL1Size;"
    assert api_output(tmp_path, API_ROW, main)[-1] == f"8 {2 * 2 * 64 * (128 * 8 + 256 * 2)}"


def test_the_tiler_is_told_of_mx_scales_and_then_held_to_those_of_one_load(tmp_path):
    row = {**API_ROW, "hw": "ascend-950pr", "dtype": "mxfp8"}
    calls = api_output(tmp_path, row, "Data data; mm_up_m1024_tiling(0, data);")
    assert {"SetMadType 1", "SetScaleAType 0 0 0", "SetScaleBType 0 0 1"} <= set(
        calls[: calls.index("GetTiling")]
    )
    assert calls[-1] == f"set_mxTypePara {0x01010101}"


def test_ibshare_marks_one_operand_and_keeps_all_of_it(tmp_path):
    row = {**API_ROW, "template": "ibshare", "m": 40, "baseM": 32}
    main = """Data data; mm_up_m40_tiling(0, data);
        static_assert(mm_up_m40_a_ib_share && !mm_up_m40_b_ib_share && mm_up_m40_blocks == 16);"""
    assert set(api_output(tmp_path, row, main)) >= {"set_singleCoreM 40", "set_stepKa 32", "set_depthA1 64"}


def test_the_exported_walk_is_the_simulated_one(tmp_path):
    main = """for (int rows = 1; rows < 14; ++rows) for (int index = 0; index < 2 * rows * 3; ++index) {
        TilesatBlock at = tilesat_block(index, rows, 3);
        std::cout << at.matrix << ' ' << at.row << ' ' << at.column << '\\n'; }"""
    assert [tuple(map(int, line.split())) for line in api_output(tmp_path, API_ROW, main)] == [
        (matrix, *window_position(index, rows, 3))
        for rows in range(1, 14)
        for matrix in range(2)
        for index in range(rows * 3)
    ]


@pytest.mark.parametrize("row", [API_ROW, {**ROW, "hw": "ascend-950pr", "kernel": "matmul-v3"}])
def test_two_exported_headers_can_be_included_together(tmp_path, row):
    headers = [tilesat.export([{**row, "name": name}], "cpp").content for name in ("up", "down")]
    assert run_cpp(tmp_path, API_STAND_IN + "".join(headers), 'printf("built");') == b"built"


def test_long_rows_need_the_intrinsics_check_on_the_910b_only():
    row = {**API_ROW, "k": 65536}
    assert as_json(row)["config"] == {"base": "CFG_MDL", "enUnitFlag": True, "intrinsicsCheck": True}
    assert "intrinsicsCheck" not in as_json({**row, "hw": "ascend-950pr"})["config"]


def test_a_block_larger_than_the_matrix_is_clipped_for_the_api():
    tiling = as_json({**API_ROW, "m": 20})["tiling"]
    assert (tiling["singleCoreM"], tiling["baseM"]) == (20, 32)


@pytest.mark.parametrize(
    ("change", "policy", "l1_shape"),
    [
        ({}, "MmadAtlasA2Pingpong<true>", "GemmShape<128, 256, 256>"),
        ({"bias": 1}, "MmadAtlasA2PingpongBias<true>", "GemmShape<128, 256, 256>"),
        (
            {"hw": "ascend-950pr", "dtype": "mxfp8", "dbL0C": 1, "mTailCnt": 1, "nTailCnt": 2},
            "MmadMx<Arch::Ascend950, true, 1, 1, false, 2, 2, 2, 2>",
            "Shape<Int<128>, Int<256>, Int<256>>",
        ),
        *(
            (
                {"hw": hw, "dtype": "int8", "out_dtype": out_dtype, "unit_flag": 0, "dbL0C": 1},
                f"MmadDequant<Arch::{arch}, false, false, 1, false, 2, 2, 2, 2>",
                "Shape<Int<128>, Int<256>, Int<256>>",
            )
            for hw, arch, out_dtype in [
                ("ascend-910b3", "AtlasA2", "int8"),
                ("ascend-950pr", "Ascend950", "fp16"),
            ]
        ),
        (
            {"baseN": 128, "dbL0C": 2, "unit_flag": 0},
            "MmadPingpong<Arch::AtlasA2, false, false, 2, false, 2, 2, 2, 2>",
            "Shape<Int<128>, Int<128>, Int<256>>",
        ),
        (
            {"hw": "ascend-950pr", "dtype": "hf32", "baseK": 16, "l1BufferNum": 4, "dbL0C": 1},
            "MmadPingpong<Arch::Ascend950, true, true, 1, false, 4, 4, 2, 2>",
            "Shape<Int<128>, Int<256>, Int<64>>",
        ),
    ],
)
def test_catlass_gets_the_policy_that_can_run_the_plan(tmp_path, change, policy, l1_shape):
    main = f"""static_assert(std::is_same_v<mm_up_m1024::DispatchPolicy, {policy}>);
        static_assert(std::is_same_v<mm_up_m1024::L1TileShape, {l1_shape}>);
        printf("%u", mm_up_m1024::usedCoreNum);"""
    source = tilesat.export([{**CATLASS_ROW, **change}]).content
    assert run_cpp(tmp_path, CATLASS_STAND_IN + source, main) == b"20"


def test_catlass_says_what_a_split_round_and_the_ub_path_take():
    row = {**CATLASS_ROW, "hw": "ascend-950pr", "output": "ub"}
    exported = as_json(row)
    assert (exported["L0TileShape"], exported["mTailCnt"], exported["nTailCnt"]) == ([128, 256, 64], 1, 2)
    assert "BlockSchedulerAswt" in exported["BlockScheduler"]
    assert ["ASWT" in exported["notes"][0], "UB" in exported["notes"][1]] == [True, True]


@pytest.mark.parametrize("kernel", ["matmul-api", "catlass"])
@pytest.mark.parametrize("dtype", ["fp16", "fp32", "hf32", "int8", "fp8", "mxfp8", "mxfp4"])
def test_every_type_is_exported(kernel, dtype):
    exported = as_json({"m": 16, "k": 64, "n": 16, "hw": "ascend-950pr", "kernel": kernel, "dtype": dtype})
    assert exported["status"] == "legal"
    assert any("MX" in note for note in exported["notes"]) == dtype.startswith("mx")


ON_950 = {"m": 16, "k": 64, "n": 16, "hw": "ascend-950pr", "kernel": "matmul-api"}


@pytest.mark.parametrize(
    ("types", "formats"),
    [
        ({"dtype": "float8_e5m2"}, ["E5M2", "E5M2"]),
        ({"dtype": "mxfp8_e5m2"}, ["E5M2", "E5M2"]),
        ({"dtype": "float8_e5m2", "b_dtype": "float8_e4m3fn"}, ["E5M2", "E4M3FN"]),
    ],
)
def test_an_8_bit_format_costs_nothing_and_reaches_the_code_through_a_table(types, formats):
    (solved,) = tilesat.batch([ON_950 | types]).to_dict("records")
    calls = as_json(solved)["calls"]
    assert [f"DT_FLOAT8_{name}," in call for name, call in zip(formats, calls, strict=False)] == [True, True]
    plain = "mxfp8" if types["dtype"].startswith("mx") else "fp8"
    assert solved["time_us"] == as_json(ON_950 | {"dtype": plain})["time_us"]


@pytest.mark.parametrize("kernel", ["matmul-api", "catlass"])
@pytest.mark.parametrize(
    ("types", "words"),
    [
        ({"dtype": "float8_e4m3fnuz"}, "no fp8_e4m3fnuz"),
        ({"dtype": "fp8", "b_dtype": "float8_e5m2fnuz"}, "no fp8_e5m2fnuz"),
        ({"dtype": "fp8", "out_dtype": "e5m2"}, "not as fp8_e5m2"),
        ({"dtype": "int8", "out_dtype": "int8", "dequant": "token"}, "no scale for each row"),
    ],
)
def test_a_type_that_would_be_written_as_another_is_refused(kernel, types, words):
    assert words in tilesat.export([ON_950 | types | {"kernel": kernel}]).refusals[1]


def test_an_nz_weight_is_stated_to_both_libraries(tmp_path):
    calls = api_output(tmp_path, API_ROW | {"b_layout": "nz"}, "Data data; mm_up_m1024_tiling(0, data);")
    assert {"SetAType 0 0 2 0", "SetBType 0 1 2 1"} <= set(calls)
    layouts = [as_json(CATLASS_ROW | {"b_layout": "nz", "trans_b": flag})["LayoutB"] for flag in (0, 1)]
    assert layouts == ["Catlass::layout::zN", "Catlass::layout::nZ"] and "LayoutB" not in as_json(CATLASS_ROW)


def test_the_cube_writes_int32_where_the_vector_cores_dequantise():
    quantised = API_ROW | {"dtype": "int8", "out_dtype": "fp16"}
    by_column, by_token = as_json(quantised), as_json(quantised | {"dequant": "token"})
    assert "DT_FLOAT16" in by_column["calls"][2] and "Fixpipe" in by_column["notes"][0]
    assert "DT_INT32" in by_token["calls"][2] and "by column and by row" in by_token["notes"][0]


@pytest.mark.parametrize(("out_dtype", "scale_bytes"), [("fp16", 8), ("int8", 8), ("int32", 0), ("bf16", 0)])
def test_the_tiler_is_told_of_fixpipes_scales_and_l1_keeps_room_for_them(tmp_path, out_dtype, scale_bytes):
    row = API_ROW | {"dtype": "int8", "out_dtype": out_dtype}
    calls = api_output(tmp_path, row, "Data data; mm_up_m1024_tiling(0, data);")
    assert ("SetDequantType 1" in calls[: calls.index("GetTiling")]) == bool(scale_bytes)
    assert f"set_shareL1Size {2 * 64 * (128 * 8 + 256 * 2) + 256 * scale_bytes}" in calls


def test_groups_get_no_count_of_blocks_that_only_the_device_knows():
    grouped = {"group_rows": "0;17;1024"}
    found = as_json(API_ROW | grouped)
    assert found["block_columns"] == 16 and "blocks" not in found and "all groups" in found["notes"][0]
    assert as_json(CATLASS_ROW | grouped)["notes"] == ["Use a grouped kernel that slices M."]

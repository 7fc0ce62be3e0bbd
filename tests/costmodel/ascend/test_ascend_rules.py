"""Each Ascend rule, alone, at its edge."""

import pytest

from support.ascend_plans import TARGET, plan, problem
from tilesat.costmodel.problem import UnsupportedError
from tilesat.costmodel.rule import broken
from tilesat.hwprofiles.errors import InputError

SQUARE = (4096, 4096, 4096)
V3, API, CATLASS = (problem(*SQUARE, kernel=kernel) for kernel in ("matmul-v3", "matmul-api", "catlass"))
HALF = {"baseN": 128}
ON_910B = {"usedCoreNum": 20, "baseM": 128}
# Forty tiles: a whole round, and eight left over.
LEFT_OVER = problem(1024, 4096, 2560)
CATLASS_LEFT_OVER = problem(1024, 4096, 2560, kernel="catlass")
IBSHARE = problem(64, 3072, 4096, kernel="matmul-api", template="ibshare")
BASIC_BLOCK = problem(*SQUARE, kernel="matmul-api", template="basic-block")
STREAMK = {"strategy": "streamk", "skSingleCoreK": 1024}
BIASED = {"baseM": 16, "baseK": 16}

# The rule, a problem, a plan that just meets the rule, and the change that breaks that rule alone.
EDGES = [
    ("baseM alignment", V3, {}, {"baseM": 248}),
    ("baseN alignment", V3, {}, {"baseN": 248}),
    (
        "baseM alignment",
        problem(*SQUARE, "ascend-910b3", "catlass", dtype="int8"),
        {**ON_910B, "unit_flag": 0},
        {"baseM": 112},
    ),
    ("baseN alignment", problem(*SQUARE, kernel="catlass", dtype="mxfp4"), {"baseN": 16}, {"baseN": 24}),
    ("baseK alignment", V3, {"baseK": 48}, {"baseK": 40}),
    ("baseK alignment", problem(*SQUARE, dtype="int8"), {"baseK": 96}, {"baseK": 80}),
    ("baseK alignment", problem(*SQUARE, dtype="mxfp8"), {"baseK": 64}, {"baseK": 32}),
    (
        "baseK alignment",
        problem(*SQUARE, kernel="matmul-api", dtype="fp32", trans_b=True),
        {"baseK": 24},
        {"baseK": 20},
    ),
    ("baseK alignment", problem(256, 100, 256), {**STREAMK, "skSingleCoreK": 25, "baseK": 25}, {"baseK": 26}),
    ("L0A", V3, {"baseN": 64, "stepKa": 1, "stepKb": 1}, {"baseK": 80}),
    ("L0B", V3, {"baseM": 64, "stepKa": 1, "stepKb": 1}, {"baseK": 80}),
    ("L0C", V3, {**HALF, "dbL0C": 2}, {"baseN": 144}),
    ("L0C", problem(*SQUARE, "ascend-910b3"), ON_910B, {"baseM": 144}),
    (
        "L0C",
        problem(*SQUARE, kernel="matmul-api", template="special-mdl"),
        {**HALF, "unit_flag": 0},
        {"baseN": 144},
    ),
    ("L1", V3, {}, {"stepKa": 5, "stepKb": 5}),
    # 524288 B, of which the Matmul API reserves 256.
    (
        "L1",
        problem(*SQUARE, "ascend-910b3"),
        {**ON_910B, "baseN": 128, "stepKa": 4, "stepKb": 8},
        {"stepKa": 8},
    ),
    # Huawei's compiler needs 541696 B for this, since it pads the 240 to 256.
    (
        "L1",
        problem(*SQUARE, dtype="int8"),
        {"baseM": 112, "baseN": 224, "baseK": 32, "stepKa": 23, "stepKb": 23},
        {"baseN": 240},
    ),
    ("L1", IBSHARE, {"strategy": "a_full_load", "baseM": 32, "stepKb": 2}, {"baseM": 48}),
    ("strategy", IBSHARE, {"strategy": "a_full_load", "baseM": 32, "stepKb": 2}, {"strategy": "basic"}),
    ("whole blocks along m", BASIC_BLOCK, {"unit_flag": 0}, {"baseM": 160}),
    ("whole blocks along n", BASIC_BLOCK, {"unit_flag": 0}, {"baseN": 192}),
    ("full load of A and UB", problem(32, 512, 4096), {"strategy": "a_full_load"}, {"output": "ub"}),
    (
        "L1 stages",
        problem(*SQUARE, kernel="catlass", bias=True),
        {"stepKa": 1, "stepKb": 1},
        {"l1BufferNum": 4},
    ),
    ("output path", problem(*SQUARE, kernel="catlass", dtype="mxfp8"), {}, {"output": "ub"}),
    ("last-round split", problem(1024, 4096, 2560, kernel="catlass", dtype="mxfp4"), {}, {"mTailCnt": 2}),
    ("scheduler's split", CATLASS_LEFT_OVER, {"mTailCnt": 2, "nTailCnt": 2}, {"mTailCnt": 4, "nTailCnt": 1}),
    ("scheduler's split", CATLASS_LEFT_OVER, {}, {"output": "ub"}),
    ("UB", problem(*SQUARE, out_dtype="fp32"), {"baseN": 240, "output": "ub"}, {"baseN": 256}),
    (
        "UnitFlag and mxfp8",
        problem(*SQUARE, kernel="matmul-api", dtype="mxfp8"),
        {"unit_flag": 0},
        {"unit_flag": 1},
    ),
    # The stock operator runs these steps, in 9 and 17 loads.
    (
        "MDL steps",
        problem(4096, 4352, 4096, "ascend-910b3"),
        {**ON_910B, "stepKa": 8, "baseM": 112},
        {"stepKa": 7},
    ),
    # Their 2 and 4 loads divide, but step 19 would lie outside A's load.
    (
        "MDL steps",
        problem(32, 3584, 3584, "ascend-910b3", "matmul-v3"),
        {**ON_910B, "baseM": 32, "baseN": 64, "baseK": 96, "stepKa": 20, "stepKb": 10},
        {"stepKa": 19},
    ),
    # One load of A covers K.
    ("MDL steps", problem(4096, 320, 4096, kernel="matmul-api"), {"stepKa": 5, "stepKb": 3}, {"stepKa": 4}),
    *(
        (
            "L1",
            problem(*SQUARE, kernel=kernel, dtype="int8", out_dtype="fp16"),
            {"baseK": 128, "stepKa": 3, "stepKb": 3, "unit_flag": 0},
            {"stepKa": 4, "stepKb": 4},
        )
        for kernel in ("matmul-v3", "matmul-api", "catlass")
    ),
    (
        "L1 stages",
        problem(*SQUARE, kernel="catlass", dtype="int8", out_dtype="fp16"),
        {"stepKa": 1, "stepKb": 1, "unit_flag": 0},
        {"l1BufferNum": 4},
    ),
    ("L1", V3, {"stepKa": 2, "stepKb": 2, "l1BufferNum": 4}, {"stepKa": 3, "stepKb": 3}),
    ("L1", problem(*SQUARE, bias=True), {"stepKa": 3, "stepKb": 3}, {"stepKa": 4, "stepKb": 4}),
    (
        "L1",
        problem(*SQUARE, dtype="mxfp4"),
        {"baseK": 256, "stepKa": 3, "stepKb": 3},
        {"stepKa": 4, "stepKb": 4},
    ),
    ("L1", problem(32, 4096, 4096), {"strategy": "a_full_load"}, {"stepKa": 5, "stepKb": 5}),
    ("L1", problem(4096, 4096, 32), {"strategy": "b_full_load"}, {"stepKa": 5, "stepKb": 5}),
    ("bias table", problem(*SQUARE, bias=True), {**BIASED, "baseN": 512}, {"baseN": 528}),
    ("bias table", problem(*SQUARE, "ascend-910b3", bias=True), {**ON_910B, **BIASED}, {"baseN": 272}),
    ("UB", problem(*SQUARE, "ascend-950pr@ub_bytes=65536"), {**HALF, "output": "ub"}, {"baseN": 144}),
    ("UnitFlag", problem(*SQUARE, "ascend-910b3", "matmul-v3"), {**ON_910B, "stepKa": 8}, {"unit_flag": 0}),
    ("cores", V3, {}, {"usedCoreNum": 33}),
    ("strategy", problem(32, 512, 4096, kernel="catlass"), {}, {"strategy": "a_full_load"}),
    ("L1 stages", V3, {"stepKa": 1, "stepKb": 1, "l1BufferNum": 4}, {"l1BufferNum": 3}),
    ("L1 stages", API, {"stepKa": 1, "stepKb": 1}, {"l1BufferNum": 4}),
    ("output path", API, {}, {"output": "ub"}),
    ("output path", problem(*SQUARE, "ascend-910b3", "catlass"), ON_910B, {"output": "ub"}),
    ("last-round split", problem(1024, 4096, 2560, kernel="matmul-api"), {}, {"mTailCnt": 2}),
    ("equal steps", CATLASS, {}, {"stepKa": 2}),
    ("MDL steps", API, {"stepKa": 2}, {"stepKa": 3}),
    ("UnitFlag and template", problem(*SQUARE, template="special-mdl"), {"unit_flag": 0}, {"unit_flag": 1}),
    ("UnitFlag and l1_to_gm", problem(*SQUARE, l1_to_gm=1), {"unit_flag": 0}, {"unit_flag": 1}),
    ("UnitFlag and l0c_accumulate", problem(*SQUARE, l0c_accumulate=1), {"unit_flag": 0}, {"unit_flag": 1}),
    (
        "UnitFlag and int8",
        problem(*SQUARE, kernel="catlass", dtype="int8"),
        {"unit_flag": 0},
        {"unit_flag": 1},
    ),
    ("UnitFlag and dbL0C", API, HALF, {"dbL0C": 2}),
    ("UnitFlag and dbL0C", CATLASS, HALF, {"dbL0C": 2}),
    ("full load of A", problem(32, 512, 1024), {"strategy": "a_full_load", "nTailCnt": 2}, {"mTailCnt": 2}),
    ("full load of B", problem(1024, 512, 32), {"strategy": "b_full_load", "mTailCnt": 2}, {"nTailCnt": 2}),
    ("last round", LEFT_OVER, {"mTailCnt": 2, "nTailCnt": 2}, {"nTailCnt": 3}),
    ("last round", LEFT_OVER, STREAMK, {"skSingleCoreK": 1023}),
    ("partial last round", LEFT_OVER, {**STREAMK, "skSingleCoreK": 4096}, {"usedCoreNum": 20}),
    ("StreamK dbL0C", LEFT_OVER, {**STREAMK, **HALF, "skSingleCoreK": 2048}, {"dbL0C": 2}),
    ("StreamK l1BufferNum", LEFT_OVER, {**STREAMK, "stepKa": 2, "stepKb": 2}, {"l1BufferNum": 4}),
    ("StreamK mTailCnt", LEFT_OVER, {**STREAMK, "skSingleCoreK": 2048}, {"mTailCnt": 2}),
    *(
        (
            "StreamK workspace",
            problem(272, 4096, 240, dtype=dtype),
            {**STREAMK, "baseM": 272, "baseN": 240, "baseK": 16},
            {"output": "ub"},
        )
        for dtype in ("fp32", "bf16")
    ),
]


@pytest.mark.parametrize(("rule", "case", "legal", "change"), EDGES, ids=[edge[0] for edge in EDGES])
def test_rule_at_its_edge(rule, case, legal, change):
    assert TARGET.breaches(case, plan(**legal)) == []
    illegal = plan(**{**legal, **change})
    assert [item.name for item in broken(TARGET.rules(case, illegal))] == [rule]
    assert TARGET.breaches(case, illegal)[0].startswith(f"{rule}: ")


def test_a_breach_gives_both_amounts():
    assert TARGET.breaches(V3, plan(dbL0C=2)) == [
        "L0C: dbL0C=2 with a 256x256 block needs 524288 B; the chip has 262144 B"
    ]


@pytest.mark.parametrize(
    ("hw", "types"),
    [
        *(("ascend-910b2", {"dtype": dtype}) for dtype in ("fp8", "mxfp8", "mxfp4")),
        ("ascend-950pr", {"dtype": "bfp8_b"}),
        ("ascend-950pr", {"dtype": "bf16", "b_dtype": "int8"}),
        ("ascend-950pr", {"dtype": "bf16", "out_dtype": "int32"}),
    ],
)
def test_a_type_that_the_chip_lacks_is_unsupported(hw, types):
    with pytest.raises(UnsupportedError, match=list(types.values())[-1]):
        problem(*SQUARE, hw, **types)


@pytest.mark.parametrize(
    ("dtype", "usual"), [("fp16", "fp16"), ("hf32", "fp32"), ("int8", "int32"), ("mxfp4", "bf16")]
)
def test_the_output_type_defaults_to_the_usual_one(dtype, usual):
    assert problem(*SQUARE, dtype=dtype).matmul.out_dtype == usual


@pytest.mark.parametrize("override", ["l2_line_bytes=96", "cores=0", "usual_base_m=100", "hbm_gb_s=0"])
def test_a_senseless_constant_is_refused_by_name(override):
    with pytest.raises(InputError, match=override.split("=")[0]):
        problem(*SQUARE, f"ascend-950pr@{override}")

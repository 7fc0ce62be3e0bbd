import pytest

from tilesat.calibration.timings import case_of
from tilesat.costmodel.ascend.baseline import published_time_ps
from tilesat.hwprofiles.loader import load_profile
from tilesat.tables.queries import read_query

CHIP = load_profile("ascend-950pr@hbm_gb_s=1600@l2_gb_s=5000@fixpipe_gb_s=100")
PLAN = {"strategy": "basic", "usedCoreNum": 32, "baseM": 256, "baseN": 256, "baseK": 64, "stepKa": 1}
PLAN |= {"stepKb": 1, "l1BufferNum": 2, "dbL0C": 1, "unit_flag": 1, "mTailCnt": 1, "nTailCnt": 1}
PLAN |= {"skSingleCoreK": 64, "output": "direct"}


@pytest.mark.parametrize(
    ("cells", "time_us"),
    [
        # 2^39 MACs at 4096 a cycle on 32 cores at 1650 MHz.
        pytest.param({"m": 8192, "k": 8192, "n": 8192}, 2542.0, id="cube"),
        # 134,479,872 B once from HBM, and A's 262,144 B another 31 times from L2.
        pytest.param({"m": 16, "k": 8192, "n": 8192}, 84.05 + 1.63, id="MTE2"),
        # 2^27 B over 32 cores at 100 GB/s each.
        pytest.param({"m": 8192, "k": 16, "n": 8192}, 41.94, id="Fixpipe"),
        # 2^30 / 16 elements of 2 B for each operand, at 256 B a cycle on one core.
        pytest.param(
            {"m": 1024, "k": 1024, "n": 1024, "baseM": 16, "baseN": 16, "usedCoreNum": 1}, 635.5, id="MTE1"
        ),
    ],
)
def test_the_slowest_pipe_sets_the_time(cells, time_us):
    case = case_of(read_query(PLAN | cells, CHIP))
    assert published_time_ps(case.problem, case.plan) / 1e6 == pytest.approx(time_us, rel=1e-3)

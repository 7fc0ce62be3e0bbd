"""ZigZag on its `ascend_like` core. It solves its own problem, so this compares waiting time only."""

import json
import logging
import tempfile
import time
from importlib.resources import files
from pathlib import Path

from tilesat.costmodel.matmul import Matmul

SHAPES = (Matmul(4096, 4096, 4096), Matmul(32, 4608, 1536), Matmul(2048, 14336, 4096))


def zigzag_cpu_seconds(matmul: Matmul) -> float:
    """One API call with ZigZag's defaults and 8-bit operands."""
    from zigzag.api import get_hardware_performance_zigzag

    logging.disable(logging.WARNING)
    layer = {
        "id": 0,
        "name": "matmul",
        "operator_type": "Gemm",
        "equation": "O[b][k]+=I[b][c]*W[c][k]",
        "loop_dims": ["B", "C", "K"],
        "loop_sizes": [matmul.m, matmul.k, matmul.n],
        "operand_precision": {"W": 8, "I": 8, "O": 16, "O_final": 8},
        "operand_source": {"I": 0, "W": 0},
    }
    inputs = files("zigzag") / "inputs"
    with tempfile.TemporaryDirectory() as folder:
        workload = Path(folder) / "workload.yaml"
        # JSON is a subset of YAML.
        workload.write_text(json.dumps([layer]))
        start = time.process_time()
        get_hardware_performance_zigzag(
            str(workload),
            str(inputs / "hardware" / "ascend_like.yaml"),
            str(inputs / "mapping" / "ascend_like.yaml"),
            dump_folder=folder,
            loma_show_progress_bar=False,
        )
        return time.process_time() - start

"""As much of Triton as an exported kernel needs to be launched. A plan's key is its BLOCK_M."""

from collections import defaultdict

import torch


def jit(kernel):
    def launch(a, b, ones, bias, c, m, *, BLOCK_M, TRANS_B, HAS_BIAS, multibuffer, **_):
        torch.launch_kernel(BLOCK_M, a, b, bias if HAS_BIAS else None, c, TRANS_B)

    return defaultdict(lambda: launch)

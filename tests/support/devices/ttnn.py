"""As much of ttnn as the timing script uses. A plan's key is its in0_block_w."""

import time
from types import SimpleNamespace

import numpy as np
import stand_in

# What the host spends on a call that is in no trace, and on a wait.
DISPATCH_US, WAIT_US = 80.0, 17.0

__version__ = stand_in.SETTINGS.get("version", "0.81.1")
time.perf_counter = lambda: stand_in.clock_us / 1e6
bfloat16 = float32 = TILE_LAYOUT = DRAM_MEMORY_CONFIG = None
MatmulMultiCoreReuseMultiCastProgramConfig = WormholeComputeKernelConfig = SimpleNamespace
MathFidelity = SimpleNamespace(LoFi=0, HiFi2=2, HiFi3=3, HiFi4=4)
UnaryOpType = SimpleNamespace(SILU=lambda x: x / (1 + np.exp(-x)))
_traces, _capturing = [], False


class Tensor:
    def __init__(self, array, dtype=None, *, layout=None):
        self.array = array

    def to_numpy(self):
        return self.array

    def deallocate(self):
        del self.array


def UnaryWithParam(function):
    return function


def open_device(*, device_id, trace_region_size):
    stand_in.open_device()
    arch = SimpleNamespace(name=stand_in.SETTINGS.get("chip", "BLACKHOLE"))
    return SimpleNamespace(
        arch=lambda: arch, compute_with_storage_grid_size=lambda: SimpleNamespace(x=13, y=10)
    )


def _same(tensor, *_, **__):
    return tensor


to_device = from_device = to_dtype = close_device = release_trace = _same


def linear(a, b, *, transpose_a, transpose_b, bias=None, program_config=None, activation=None, **_):
    a = a.array.swapaxes(-1, -2) if transpose_a else a.array
    b = b.array.swapaxes(-1, -2) if transpose_b else b.array
    activation = (program_config.fused_activation if program_config else activation) or _same
    key = program_config.in0_block_w if program_config else "default"
    result, time_us = stand_in.run(key, lambda: activation(a @ b + (bias.array if bias else 0)))
    if _capturing:
        _traces[-1] += time_us
    else:
        stand_in.spend(max(time_us, DISPATCH_US))
    return Tensor(result)


matmul = linear


def synchronize_device(device):
    stand_in.spend(WAIT_US)


def begin_trace_capture(device, *, cq_id):
    global _capturing
    _capturing = True
    _traces.append(0.0)
    return len(_traces) - 1


def end_trace_capture(device, trace, *, cq_id):
    global _capturing
    _capturing = False


def execute_trace(device, trace, *, cq_id, blocking):
    stand_in.spend(_traces[trace])

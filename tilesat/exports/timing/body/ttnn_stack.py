"""Times TT-NN. A job's call takes the `ttnn` module, and returns the op, its arguments and its tensors."""

from __future__ import annotations

import math
import os
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tilesat.exports.timing.body.job import (
    CALLS_A_ROUND,
    ROUNDS,
    WARM_UP_CALLS,
    Job,
    RowError,
    Samples,
    Stack,
)
from tilesat.exports.ttnn_version import require_ttnn, ttnn_version

# With any of these, ttnn runs but no card computes.
MOCK_VARIABLES = ("TT_METAL_MOCK_CLUSTER_DESC_PATH", "TT_METAL_SIMULATOR", "TT_METAL_NULL_KERNELS")
TRACE_REGION_BYTES = 32 * 2**20
# A round ends with one wait for the device, of about 20 us. This length makes that wait 0.1% of the round.
LEAST_ROUND_SECONDS = 0.02


class TtnnStack(Stack):
    packages = ("numpy", "ttnn")
    methods = ("host_trace", "host_pipelined")

    @staticmethod
    def is_mock() -> bool:
        return any(os.environ.get(name) for name in MOCK_VARIABLES)

    @classmethod
    def environment(cls, job: Job, scratch: Path) -> dict[str, str]:
        # A card must never find a mock's kernels in the cache.
        return {"TT_METAL_CACHE": str(scratch), "TT_METAL_LOGS_PATH": str(scratch)} if cls.is_mock() else {}

    def __init__(self, options: Namespace) -> None:
        import ttnn

        super().__init__(options)
        self.ttnn = ttnn
        self.device = ttnn.open_device(device_id=options.device, trace_region_size=TRACE_REGION_BYTES)
        # A card that an earlier row left hung stops here, and not in this row's call.
        ttnn.synchronize_device(self.device)
        self.chip = self.device.arch().name.lower().split("_")[0]
        grid = self.device.compute_with_storage_grid_size()
        kind = f"mock {self.chip}" if self.is_mock() else self.chip
        self.description = f"{kind}, {grid.x}x{grid.y} cores, ttnn {ttnn_version(ttnn)}".strip()

    def load(self, job: Job, random: Callable[[Any], Any]) -> None:
        ttnn = self.ttnn
        if release := job.cells.get("ttnn_release"):
            try:
                require_ttnn(ttnn, release)
            except RuntimeError as error:
                raise RowError("skipped", str(error)) from None
        self.plan, self.cells = job.call(ttnn), job.cells
        self.on_host, self.on_device = {}, {}
        for name in ("a", "b", "bias"):
            if f"{name}_shape" in self.plan:
                shape, dtype, memory = (self.plan[f"{name}_{part}"] for part in ("shape", "dtype", "memory"))
                self.on_host[name] = ttnn.Tensor(random(shape), dtype, layout=ttnn.TILE_LAYOUT)
                self.on_device[name] = ttnn.to_device(self.on_host[name], self.device, memory_config=memory)
        self.kwargs = dict(self.plan["kwargs"])
        if "bias" in self.on_device:
            self.kwargs[self.plan["bias_keyword"]] = self.on_device["bias"]

    def result(self) -> Any:
        output = self._call()
        array = self._array(self.ttnn.from_device(output))
        output.deallocate()
        return array

    def reference(self) -> Any:
        a, b = self._array(self.on_host["a"]), self._array(self.on_host["b"])
        a = a.swapaxes(-1, -2) if self.cells["trans_a"] else a
        b = b.swapaxes(-1, -2) if self.cells["trans_b"] else b
        product = a @ b + (self._array(self.on_host["bias"]) if "bias" in self.on_host else 0)
        return activated(product, self.cells.get("fused_activation"))

    def time(self) -> Samples:
        ttnn, device = self.ttnn, self.device
        # The first call also compiles the kernels, which a trace cannot do.
        self._calls(WARM_UP_CALLS)
        ttnn.synchronize_device(device)
        # The library crashes if a mock chip is asked for a trace.
        if self.options.method == "host_pipelined" or self.is_mock():
            return self._rounds("host_pipelined", lambda: self._calls(CALLS_A_ROUND))
        trace = ttnn.begin_trace_capture(device, cq_id=0)
        try:
            self._calls(CALLS_A_ROUND)
        finally:
            ttnn.end_trace_capture(device, trace, cq_id=0)
        samples = self._rounds(
            "host_trace", lambda: ttnn.execute_trace(device, trace, cq_id=0, blocking=False)
        )
        ttnn.release_trace(device, trace)
        return samples

    def close(self) -> None:
        self.ttnn.close_device(self.device)

    def _rounds(self, method: str, enqueue: Callable[[], None]) -> Samples:
        """`enqueue` sends CALLS_A_ROUND calls, and does not wait for them."""

        def seconds(repeats: int) -> float:
            start = time.perf_counter()
            for _ in range(repeats):
                enqueue()
            self.ttnn.synchronize_device(self.device)
            return time.perf_counter() - start

        repeats = math.ceil(LEAST_ROUND_SECONDS / min(seconds(1), seconds(1)))
        calls = repeats * CALLS_A_ROUND
        times_us = [seconds(repeats) * 1e6 / calls for _ in range(ROUNDS)]
        return Samples(times_us, f"{method}: median of {ROUNDS} rounds of {calls} calls, after warming up")

    def _call(self) -> Any:
        return self.plan["op"](self.on_device["a"], self.on_device["b"], **self.kwargs)

    def _calls(self, count: int) -> None:
        for _ in range(count):
            # L1 may have no room for a second output.
            self._call().deallocate()

    def _array(self, host_tensor: Any) -> Any:
        return self.ttnn.to_dtype(host_tensor, self.ttnn.float32).to_numpy()


def activated(x: Any, activation: str | None) -> Any:
    import numpy as np

    if activation == "silu":
        return x * (1 + np.tanh(x / 2)) / 2
    if activation in ("gelu", "gelu_approx"):
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    return np.maximum(x, 0) if activation == "relu" else x

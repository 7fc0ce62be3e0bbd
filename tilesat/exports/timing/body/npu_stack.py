"""Puts operands on an NPU with torch_npu, and times the call that a subclass makes."""

from __future__ import annotations

import csv
import math
from abc import abstractmethod
from argparse import Namespace
from collections.abc import Callable
from itertools import cycle
from typing import Any

from tilesat.exports.timing.body.job import (
    CALLS_A_ROUND,
    ROUNDS,
    WARM_UP_CALLS,
    Job,
    Samples,
    Stack,
)
from tilesat.exports.timing.body.worker import error_text

TORCH_TYPES = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "hf32": "float32", "int8": "int8"}
TIMED_CALLS = ROUNDS * CALLS_A_ROUND


class NpuStack(Stack):
    packages: tuple[str, ...] = ("numpy", "torch", "torch_npu")
    methods = ("device_kernel", "device_events")
    # The task that a call should run. The time of any other is named in a note.
    operator: str

    def __init__(self, options: Namespace) -> None:
        import torch
        import torch_npu

        super().__init__(options)
        self.torch: Any = torch
        self.torch_npu, self.npu = torch_npu, torch_npu.npu
        self.npu.set_device(options.device)
        # A device that an earlier row left hung stops here, and not in this row's call.
        self.npu.synchronize()
        self.chip = self.npu.get_device_name(options.device)
        self.description = f"{self.chip}, torch_npu {torch_npu.__version__}"

    def load(self, job: Job, random: Callable[[Any], Any]) -> None:
        self.call, self.cells = job.call, job.cells
        m, k, n, dtype = (self.cells[name] for name in ("m", "k", "n", "dtype"))
        a_shape, b_shape = (
            (k, m) if self.cells["trans_a"] else (m, k),
            (n, k) if self.cells["trans_b"] else (k, n),
        )
        stack = (self.cells["batch"],) if self.cells["batch"] > 1 else ()
        shapes = [stack + a_shape, stack + b_shape] + [(n,)] * self.cells["bias"]
        torch_type, spread = getattr(self.torch, TORCH_TYPES[dtype]), 20 if dtype == "int8" else 1
        self.on_host = [self.torch.from_numpy(random(shape) * spread).to(torch_type) for shape in shapes]
        self.copies = [self._on_device()]

    def result(self) -> Any:
        return self._call(*self.copies[0]).cpu().float().numpy()

    def reference(self) -> Any:
        a, b, *bias = (tensor.float().numpy() for tensor in self.on_host)
        a = a.swapaxes(-1, -2) if self.cells["trans_a"] else a
        b = b.swapaxes(-1, -2) if self.cells["trans_b"] else b
        return a @ b + (bias[0] if bias else 0)

    def time(self) -> Samples:
        if self.cells["l2"] != "warm":
            # The calls rotate through copies of the operands, so a copy has left L2 before it is used again.
            # A warm A stays in L2 because all calls read the same copy of it.
            warm = self.copies[0][:1] if self.cells["l2"] == "warm_a" else []
            copy_bytes = sum(tensor.numel() * tensor.element_size() for tensor in self.on_host[len(warm) :])
            count = min(TIMED_CALLS, math.ceil(2 * self.call["l2_bytes"] / copy_bytes))
            self.copies += [warm + self._on_device()[len(warm) :] for _ in range(count - 1)]
        self.turns = cycle(self.copies)
        if self.options.method == "device_events":
            return self._by_events("")
        try:
            tasks = self._profiled_tasks()
        except Exception as error:  # The profiler is a tool of its own, which a machine may lack.
            return self._by_events(f"The profiler failed ({error_text(error)}). ")
        return self._by_tasks(tasks)

    def close(self) -> None:
        """The device is free once the process ends."""

    def _profiled_tasks(self) -> list[dict[str, str]]:
        """The rows of the profiler's kernel_details.csv, in order of time."""
        profiler, folder = self.torch_npu.profiler, self.options.scratch / "profile"
        self._warm_up()
        with profiler.profile(
            activities=[profiler.ProfilerActivity.CPU, profiler.ProfilerActivity.NPU],
            on_trace_ready=profiler.tensorboard_trace_handler(str(folder)),
            # Level 0 records neither an operator's type nor its cores.
            experimental_config=profiler._ExperimentalConfig(profiler_level=profiler.ProfilerLevel.Level1),
        ):
            self._calls(TIMED_CALLS)
            self.npu.synchronize()
        texts = [path.read_text(encoding="utf-8") for path in folder.rglob("kernel_details.csv")]
        tasks = [task for text in texts for task in csv.DictReader(text.splitlines())]
        if not tasks or len(tasks) % TIMED_CALLS:
            raise RuntimeError(f"it recorded {len(tasks)} tasks for {TIMED_CALLS} calls")
        return sorted(tasks, key=lambda task: float(task["Start Time(us)"]))

    def _by_tasks(self, tasks: list[dict[str, str]]) -> Samples:
        size = len(tasks) // TIMED_CALLS
        # What CANN runs around the matmul, such as the Cast of a bf16 bias, is the same under any plan.
        operators = [task["Type"] for task in tasks[:size]]
        timed = [name for name in operators if "MatMul" in name] or operators
        durations_us = [float(task["Duration(us)"]) * (task["Type"] in timed) for task in tasks]
        times_us = [sum(durations_us[start : start + size]) for start in range(0, len(tasks), size)]
        note = "" if timed == [self.operator] else f"The time is of {' + '.join(timed)}. "
        if others := [name for name in operators if name not in timed]:
            note += f"The call also runs {' + '.join(others)}, which the time leaves out."
        method = f"device_kernel: median of {TIMED_CALLS} calls, after warming up; L2 {self.cells['l2']}"
        return Samples(times_us, method, note.strip())

    def _by_events(self, note: str) -> Samples:
        self._warm_up()
        times_us = []
        for _ in range(ROUNDS):
            start, end = self.npu.Event(enable_timing=True), self.npu.Event(enable_timing=True)
            start.record()
            self._calls(CALLS_A_ROUND)
            end.record()
            self.npu.synchronize()
            times_us.append(start.elapsed_time(end) * 1000 / CALLS_A_ROUND)
        method = f"device_events: median of {ROUNDS} rounds of {CALLS_A_ROUND} calls, after warming up"
        return Samples(times_us, f"{method}; L2 {self.cells['l2']}", note.strip())

    def _warm_up(self) -> None:
        self._calls(WARM_UP_CALLS)
        if self.cells["l2"] != "warm":
            # Reading twice L2's size evicts the operands.
            self.torch.ones(2 * self.call["l2_bytes"] // 4, dtype=self.torch.float32, device="npu").sum()
        self.npu.synchronize()

    def _on_device(self) -> list[Any]:
        return [tensor.npu() for tensor in self.on_host]

    @abstractmethod
    def _call(self, a: Any, b: Any, *bias: Any) -> Any: ...

    def _calls(self, count: int) -> None:
        for _ in range(count):
            self._call(*next(self.turns))

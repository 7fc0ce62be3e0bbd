"""torch_npu. A job's call has the knowledge bank that holds its plan; the default's has no entry."""

from __future__ import annotations

import csv
import ctypes
import json
import math
import os
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from itertools import cycle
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
from tilesat.exports.timing.body.worker import error_text

TORCH_TYPES = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "hf32": "float32"}
FRACTAL_NZ = 29
TIMED_CALLS = ROUNDS * CALLS_A_ROUND
# MatMulV3's tiler logs from this function, at the info level, only when it takes a bank's entry.
ENTRY_TAKEN = b"TranslateAoeTiling"
LOG_INFO = 1
LOG_ERROR = 3
ALL_LOG_MODULES = -1
STANDARD_OUTPUT = 1


class NpuStack(Stack):
    packages = ("numpy", "torch", "torch_npu")
    methods = ("device_kernel", "device_events")

    @classmethod
    def environment(cls, job: Job, scratch: Path) -> dict[str, str]:
        """CANN reads its bank once, at the start, and its cache would remember another bank's tiling."""
        bank, cache = scratch / "bank", scratch / "cache"
        bank.mkdir()
        cache.mkdir()
        if job.call["entry"]:
            path = bank / job.call["bank_file"]
            path.parent.mkdir(parents=True)
            path.write_text(json.dumps(job.call["entry"], separators=(",", ":")) + "\n")
        return {
            "TUNE_BANK_PATH": str(bank),
            "ASCEND_CACHE_PATH": str(cache),
            # The default logs too, so that both are timed alike.
            "ASCEND_GLOBAL_LOG_LEVEL": str(LOG_INFO),
            "ASCEND_MODULE_LOG_LEVEL": f"OP={LOG_INFO}",
            "ASCEND_SLOG_PRINT_TO_STDOUT": "1",
        }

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
        self.npu.matmul.allow_hf32 = dtype == "hf32"
        self.npu.config.allow_internal_format = self.cells["b_layout"] == "nz"
        a_shape, b_shape = (
            (k, m) if self.cells["trans_a"] else (m, k),
            (n, k) if self.cells["trans_b"] else (k, n),
        )
        shapes = [a_shape, b_shape, (n,)] if self.cells["bias"] else [a_shape, b_shape]
        torch_type = getattr(self.torch, TORCH_TYPES[dtype])
        self.on_host = [self.torch.from_numpy(random(shape)).to(torch_type) for shape in shapes]
        self.copies = [self._on_device()]
        self.widens = self.cells["out_dtype"] == "fp32" and dtype in ("fp16", "bf16")
        self.first_log = b""

    def result(self) -> Any:
        """CANN tiles a shape on its first call, so that call's log is kept."""
        log, console = self.options.scratch / "first-call.log", os.dup(STANDARD_OUTPUT)
        with log.open("wb") as file:
            os.dup2(file.fileno(), STANDARD_OUTPUT)
        try:
            result = self._call(*self.copies[0]).cpu().float().numpy()
        finally:
            print(end="", flush=True)
            ctypes.CDLL(None).fflush(None)
            os.dup2(console, STANDARD_OUTPUT)
        self.first_log = log.read_bytes()
        return result

    def reference(self) -> Any:
        a, b, *bias = self._transposed(*(tensor.float() for tensor in self.on_host))
        return a.numpy() @ b.numpy() + (bias[0].numpy() if bias else 0)

    def time(self) -> Samples:
        # The log slows the host, which events would count.
        self.is_logging = True
        with suppress(OSError, AttributeError):
            self.is_logging = (
                ctypes.CDLL("libascendalog.so").dlog_setlevel(ALL_LOG_MODULES, LOG_ERROR, 0) != 0
            )
        if self.cells["l2"] == "cold":
            # The calls take turns, so that L2 has lost a copy before it is used again.
            copy_bytes = sum(tensor.numel() * tensor.element_size() for tensor in self.on_host)
            count = min(TIMED_CALLS, math.ceil(2 * self.call["l2_bytes"] / copy_bytes))
            self.copies += [self._on_device() for _ in range(count - 1)]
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
        if self.call["entry"]:
            self._check_operator(tasks[:size])
            self._check_log()
        # What CANN runs around the matmul, such as the Cast of a bf16 bias, is the same under any plan.
        operators = [task["Type"] for task in tasks[:size]]
        timed = [name for name in operators if "MatMul" in name] or operators
        durations_us = [float(task["Duration(us)"]) * (task["Type"] in timed) for task in tasks]
        times_us = [sum(durations_us[start : start + size]) for start in range(0, len(tasks), size)]
        note = "" if timed == ["MatMulV3"] else f"The time is of {' + '.join(timed)}. "
        if others := [name for name in operators if name not in timed]:
            note += f"The call also runs {' + '.join(others)}, which the time leaves out."
        method = f"device_kernel: median of {TIMED_CALLS} calls, after warming up; L2 {self.cells['l2']}"
        return Samples(times_us, method, note.strip())

    def _check_log(self) -> None:
        """The stock tiling often has the plan's cores, so only the log tells them apart."""
        if self.options.no_check or ENTRY_TAKEN in self.first_log:
            return
        if b"[INFO]" in self.first_log:
            raise RowError(
                "ignored", "CANN's log of the first call shows that it took no entry from the bank."
            )
        raise RowError(
            "ignored",
            "CANN wrote no log, so nothing shows that it took the entry. --no-check times it anyway.",
        )

    def _check_operator(self, tasks: list[dict[str, str]]) -> None:
        """CANN ignores an entry without a word, and the time would then be the default's."""
        matmuls = [task for task in tasks if task["Type"] == "MatMulV3"]
        if not matmuls:
            operators = " + ".join(task["Type"] for task in tasks)
            raise RowError("ignored", f"CANN ran {operators}, and only MatMulV3 reads the bank.")
        cores = matmuls[0].get("Block Dim") or matmuls[0].get("Block Num") or ""
        planned = self.call["entry"]["knowledge"]["usedCoreNum"]
        if cores.isdecimal() and int(cores) not in (0, planned):
            raise RowError("ignored", f"MatMulV3 ran on {cores} cores, not on the plan's {planned}.")

    def _by_events(self, note: str) -> Samples:
        if self.call["entry"]:
            self._check_log()
        if self.cells["bias"] and self.cells["dtype"] == "bf16":
            raise RowError("skipped", f"{note}Events cannot tell the Cast of a bf16 bias from the matmul.")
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
        doubt = "CANN's log stayed on, which slows the host between calls." if self.is_logging else ""
        return Samples(times_us, f"{method}; L2 {self.cells['l2']}", (note + doubt).strip())

    def _warm_up(self) -> None:
        self._calls(WARM_UP_CALLS)
        if self.cells["l2"] == "cold":
            # Reading twice its size empties L2 of the operands.
            self.torch.ones(2 * self.call["l2_bytes"] // 4, dtype=self.torch.float32, device="npu").sum()
        self.npu.synchronize()

    def _on_device(self) -> list[Any]:
        a, b, *bias = (tensor.npu() for tensor in self.on_host)
        if self.cells["b_layout"] == "nz":
            b = self.torch_npu.npu_format_cast(b, FRACTAL_NZ)
        return self._transposed(a, b, *bias)

    def _transposed(self, a: Any, b: Any, *bias: Any) -> list[Any]:
        """These are views, which CANN turns into the operator's transpose flags."""
        return [a.t() if self.cells["trans_a"] else a, b.t() if self.cells["trans_b"] else b, *bias]

    def _call(self, a: Any, b: Any, *bias: Any) -> Any:
        if self.widens:
            wide = {"out_dtype": self.torch.float32}
            return self.torch.addmm(bias[0], a, b, **wide) if bias else self.torch.mm(a, b, **wide)
        return self.torch.addmm(bias[0], a, b) if bias else self.torch.matmul(a, b)

    def _calls(self, count: int) -> None:
        for _ in range(count):
            self._call(*next(self.turns))

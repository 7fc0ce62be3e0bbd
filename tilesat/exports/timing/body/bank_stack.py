"""Times CANN's stock operator. Each plan runs with a bank that holds it, and the default with none."""

from __future__ import annotations

import ctypes
import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tilesat.exports.timing.body.job import Job, RowError, Samples
from tilesat.exports.timing.body.npu_stack import TIMED_CALLS, NpuStack

FRACTAL_NZ = 29
# MatMulV3's tiler logs from this function, at the info level, only when it takes a bank's entry.
ENTRY_TAKEN = b"TranslateAoeTiling"
LOG_INFO = 1
LOG_ERROR = 3
ALL_LOG_MODULES = -1
STANDARD_OUTPUT = 1


class BankStack(NpuStack):
    operator = "MatMulV3"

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
            # The default runs with the log on too, so that both are timed alike.
            "ASCEND_GLOBAL_LOG_LEVEL": str(LOG_INFO),
            "ASCEND_MODULE_LOG_LEVEL": f"OP={LOG_INFO}",
            "ASCEND_SLOG_PRINT_TO_STDOUT": "1",
        }

    def load(self, job: Job, random: Callable[[Any], Any]) -> None:
        self.npu.matmul.allow_hf32 = job.cells["dtype"] == "hf32"
        self.npu.config.allow_internal_format = job.cells["b_layout"] == "nz"
        self.widens = job.cells["out_dtype"] == "fp32" and job.cells["dtype"] in ("fp16", "bf16")
        self.first_log = b""
        super().load(job, random)

    def result(self) -> Any:
        """Makes the first call and keeps its log, because CANN chooses a shape's tiling in that call."""
        log, console = self.options.scratch / "first-call.log", os.dup(STANDARD_OUTPUT)
        with log.open("wb") as file:
            os.dup2(file.fileno(), STANDARD_OUTPUT)
        try:
            result = super().result()
        finally:
            print(end="", flush=True)
            ctypes.CDLL(None).fflush(None)
            os.dup2(console, STANDARD_OUTPUT)
        self.first_log = log.read_bytes()
        return result

    def time(self) -> Samples:
        # Logging slows the host, and timing by events would count that delay.
        self.is_logging = True
        with suppress(OSError, AttributeError):
            self.is_logging = (
                ctypes.CDLL("libascendalog.so").dlog_setlevel(ALL_LOG_MODULES, LOG_ERROR, 0) != 0
            )
        return super().time()

    def _by_tasks(self, tasks: list[dict[str, str]]) -> Samples:
        if self.call["entry"]:
            self._check_operator(tasks[: len(tasks) // TIMED_CALLS])
            self._check_log()
        return super()._by_tasks(tasks)

    def _by_events(self, note: str) -> Samples:
        if self.call["entry"]:
            self._check_log()
        if self.cells["bias"] and self.cells["dtype"] == "bf16":
            raise RowError("skipped", f"{note}Events cannot tell the Cast of a bf16 bias from the matmul.")
        doubt = "CANN's log stayed on, which slows the host between calls." if self.is_logging else ""
        return super()._by_events(note + doubt)

    def _check_log(self) -> None:
        """Checks that CANN took the entry. Only the log shows it, as the stock cores may be the same."""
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
        """Checks the operator and its cores. If CANN ignored the entry, the time is the default's."""
        matmuls = [task for task in tasks if task["Type"] == "MatMulV3"]
        if not matmuls:
            operators = " + ".join(task["Type"] for task in tasks)
            raise RowError("ignored", f"CANN ran {operators}, and only MatMulV3 reads the bank.")
        cores = matmuls[0].get("Block Dim") or matmuls[0].get("Block Num") or ""
        planned = self.call["entry"]["knowledge"]["usedCoreNum"]
        if cores.isdecimal() and int(cores) not in (0, planned):
            raise RowError("ignored", f"MatMulV3 ran on {cores} cores, not on the plan's {planned}.")

    def _on_device(self) -> list[Any]:
        a, b, *bias = super()._on_device()
        if self.cells["b_layout"] == "nz":
            b = self.torch_npu.npu_format_cast(b, FRACTAL_NZ)
        # These are views, which CANN turns into the operator's transpose flags.
        return [a.t() if self.cells["trans_a"] else a, b.t() if self.cells["trans_b"] else b, *bias]

    def _call(self, a: Any, b: Any, *bias: Any) -> Any:
        if self.widens:
            wide = {"out_dtype": self.torch.float32}
            return self.torch.addmm(bias[0], a, b, **wide) if bias else self.torch.mm(a, b, **wide)
        return self.torch.addmm(bias[0], a, b) if bias else self.torch.matmul(a, b)

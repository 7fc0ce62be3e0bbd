"""Times a kernel that tilesat wrote. A job's call holds the kernel file's text and its plan's arguments."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tilesat.exports.timing.body.job import Job
from tilesat.exports.timing.body.npu_stack import TORCH_TYPES, NpuStack


class KernelStack(NpuStack):
    @classmethod
    def environment(cls, job: Job, scratch: Path) -> dict[str, str]:
        return {}

    def load(self, job: Job, random: Callable[[Any], Any]) -> None:
        # Both languages read a kernel's source from its file.
        (self.options.scratch / "timed_kernel.py").write_text(job.call["source"], encoding="utf-8")
        sys.path.insert(0, str(self.options.scratch))
        self.kernel: Any = importlib.import_module("timed_kernel")
        super().load(job, random)


class TritonStack(KernelStack):
    packages = (*NpuStack.packages, "triton")
    operator = "matmul_kernel"

    def _call(self, a: Any, b: Any, *bias: Any) -> Any:
        return self.kernel.launch(self.kernel.Plan(**self.call["plan"]), a, b, *bias)


class CannbotStack(KernelStack):
    packages = (*NpuStack.packages, "cannbotdsl")
    operator = "kernel_blocks_0"

    def load(self, job: Job, random: Callable[[Any], Any]) -> None:
        super().load(job, random)
        self.compiled = self.kernel.build(**job.call["plan"])

    def _on_device(self) -> list[Any]:
        a, b, *bias = self.on_host
        return [a.npu(), b.npu(), *(each.float().npu() for each in bias)]

    def _call(self, a: Any, b: Any, *bias: Any) -> Any:
        out_type = getattr(self.torch, TORCH_TYPES[self.cells["out_dtype"]])
        c = a.new_empty((*a.shape[:-1], self.cells["n"]), dtype=out_type)
        self.compiled(a, b, *bias, c)
        return c

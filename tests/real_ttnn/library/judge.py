"""Runs Python exports on a mock chip: judge.py CHIP SCRATCH VERDICTS < calls.jsonl

It runs in the library's own environment and knows nothing of tilesat. A call is an export's `code`, the
keyword arguments to do `without`, and the L1 that other tensors hold. A verdict is the library's refusal,
or what it was seen to do.
"""

import json
import re
import shutil
import signal
import sys
from collections import Counter
from itertools import product
from pathlib import Path

from mock_chip import open_mock_chip

# The library has been seen to hang. The alarm ends the process, which the caller takes as a refusal.
SECONDS_A_CALL = 120
BUFFER_NODES = ("dataflow_buffer_allocate", "circular_buffer_allocate", "scratchpad_allocate")


class Judge:
    def __init__(self, chip, scratch):
        self.ttnn, self.device = open_mock_chip(chip, scratch)
        self.scratch = scratch

    def verdict(self, code, without, l1_reserved):
        self._forget_programs()
        names = {}
        try:
            names["other_tensor"] = self._l1_tensor(l1_reserved) if l1_reserved else None
            exec(code, names)
            (plan,) = names["PLANS"]
            call = self._call_of(plan, without)
            nodes = self._captured(call)
            self.device.clear_program_cache()
            # Only a plain call sees the buffers clash with a tensor in L1.
            shape = list(call().shape)
        except RuntimeError as error:
            return {"refused": " ".join(str(error).split("backtrace")[0].split())}
        finally:
            names.clear()  # Frees its tensors now.
        return {**self._compute_arguments(), **_operations(nodes), "shape": shape}

    def _call_of(self, plan, without):
        kwargs = {name: value for name, value in plan["kwargs"].items() if name not in without}
        a, b = self._tensor(plan, "a"), self._tensor(plan, "b")
        if "bias_keyword" in plan:
            kwargs[plan["bias_keyword"]] = self._tensor(plan, "bias")
        return lambda: plan["op"](a, b, **kwargs)

    def _tensor(self, plan, operand):
        shape, dtype, memory = (plan[f"{operand}_{part}"] for part in ("shape", "dtype", "memory"))
        ttnn = self.ttnn
        return ttnn.allocate_tensor_on_device(ttnn.Shape(shape), dtype, ttnn.TILE_LAYOUT, self.device, memory)

    def _l1_tensor(self, core_bytes):
        """A row on every core."""
        ttnn, grid = self.ttnn, self.device.compute_with_storage_grid_size()
        shape = ttnn.Shape([grid.x * grid.y, core_bytes])
        return ttnn.allocate_tensor_on_device(
            shape, ttnn.uint8, ttnn.ROW_MAJOR_LAYOUT, self.device, ttnn.L1_MEMORY_CONFIG
        )

    def _captured(self, call):
        graph = self.ttnn._ttnn.graph  # The wrappers in ttnn.graph import torch.
        graph.begin_graph_capture(graph.RunMode.NO_DISPATCH)  # Only this mode lists the buffers.
        try:
            call()
        finally:
            nodes = graph.end_graph_capture()
        return nodes

    def _forget_programs(self):
        self.device.clear_program_cache()
        for kernels in self.scratch.glob("cache/*/kernels"):
            shutil.rmtree(kernels)
        self.ttnn._ttnn.device.ClearKernelCache()

    def _compute_arguments(self):
        """The sizes that the library wrote out for its compute kernel. They show which config it chose."""
        text = "".join(path.read_text() for path in self.scratch.glob("cache/*/kernels/bmm*/*/*args*.h"))
        return {name: int(value) for name, value in re.findall(r"CtaVal<uint32_t> (\w+)\{(\d+)u\}", text)}


def _operations(nodes):
    """How many operations ran, and the matmul's program factory, kernel config and buffers."""
    operations = []
    for node in nodes:
        params = node["params"] or {}
        if "program_factory_type" in params:
            operations.append({"node": node, "core_bytes": Counter()})
        elif node["node_type"] in BUFFER_NODES:
            lies_in_a_tensor = "1" in (params.get("borrows_memory"), params.get("globally_allocated"))
            for core in [] if lies_in_a_tensor else _cores(params["core_range_set"]):
                operations[-1]["core_bytes"][core] += params["size"]
    matmul = next(each for each in operations if "Matmul" in each["node"]["params"]["name"])
    kernel_config = re.search(r"ComputeKernelConfig\((.*?)\)", matmul["node"]["arguments"][0])[1]
    return {
        "operations": len(operations),
        "factory": matmul["node"]["params"]["program_factory_type"].split("prim::")[-1],
        "l1_bytes": max(matmul["core_bytes"].values(), default=0),
        **dict(re.findall(r"(\w+)=(\w+)", kernel_config)),
    }


def _cores(ranges):
    """They are printed as {[0-0 - 7-1], [0-2 - 3-2]}."""
    for corners in re.findall(r"\[(\d+)-(\d+) - (\d+)-(\d+)\]", ranges):
        left, top, right, bottom = map(int, corners)
        yield from product(range(left, right + 1), range(top, bottom + 1))


def main(chip, scratch, verdicts_path):
    judge = Judge(chip, Path(scratch))
    with Path(verdicts_path).open("w") as verdicts:
        for line in sys.stdin:
            signal.alarm(SECONDS_A_CALL)
            print(json.dumps(judge.verdict(**json.loads(line))), file=verdicts, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""As much of torch_npu as the timing script uses. A plan's key is the baseM in the bank that it finds."""

import csv
import json
import os
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import stand_in

__version__ = "stand-in"
CHIP = stand_in.SETTINGS.get("chip", "Ascend910B3")
# A weight that is still in L2 makes a call this much shorter.
WARM_FACTOR = 0.5

# As in CANN, the bank is read once, and only under its chip's name.
_bank = Path(
    os.environ.get("TUNE_BANK_PATH", ""), CHIP, "unified_bank", f"{CHIP}_20_AiCore_MatMulV3_runtime_kb.json"
)
_tiling = json.loads(_bank.read_text())["knowledge"] if _bank.exists() else {}
if "TUNE_BANK_PATH" in os.environ:
    assert not any(Path(os.environ["ASCEND_CACHE_PATH"]).iterdir())
    Path(os.environ["ASCEND_CACHE_PATH"], "tilings").touch()
in_l2, _tasks = set(), []
_logs = os.environ.get("ASCEND_GLOBAL_LOG_LEVEL") == os.environ.get("ASCEND_SLOG_PRINT_TO_STDOUT") == "1"


def launch(product, weight):
    key = _tiling.get("baseM", "default")
    result, time_us = stand_in.run(key, product)
    time_us *= WARM_FACTOR if weight in in_l2 else 1
    in_l2.add(weight)
    behaviour = stand_in.SETTINGS.get(str(key))
    operator = "MatMulV2" if behaviour == "other operator" else "MatMulV3"
    cores = 24 if behaviour == "other cores" else _tiling.get("usedCoreNum", 20)
    if _logs and behaviour != "no log":
        took_entry = _tiling and behaviour not in ("own tiling", "other operator")
        print(f"[INFO] OP(1,python) [{'TranslateAoeTiling' if took_entry else 'DoOpTiling'}] stand-in")
    record(operator, time_us, cores)
    return result


def record(operator, time_us, cores=1):
    # The profiler ends a start time with a tab.
    _tasks.append([operator, f"{stand_in.clock_us}\t", time_us, cores])
    stand_in.spend(time_us)


def cast_bias():
    record("Cast", 2.0)


def npu_format_cast(tensor, layout):
    assert npu.config.allow_internal_format
    return tensor


class _Event:
    def __init__(self, *, enable_timing):
        pass

    def record(self):
        self.time_us = stand_in.clock_us

    def elapsed_time(self, end):
        return (end.time_us - self.time_us) / 1000


@contextmanager
def _profile(*, activities, on_trace_ready, experimental_config):
    _tasks.clear()
    yield
    if not stand_in.SETTINGS.get("no_profiler"):
        folder = Path(on_trace_ready, "host_1_ascend_pt", "ASCEND_PROFILER_OUTPUT")
        folder.mkdir(parents=True)
        with (folder / "kernel_details.csv").open("w", newline="") as file:
            csv.writer(file).writerows([["Type", "Start Time(us)", "Duration(us)", "Block Dim"], *_tasks])


npu = SimpleNamespace(
    set_device=lambda number: stand_in.open_device(),
    synchronize=lambda: None,
    get_device_name=lambda number: CHIP,
    matmul=SimpleNamespace(),
    config=SimpleNamespace(),
    Event=_Event,
)
profiler = SimpleNamespace(
    profile=_profile,
    tensorboard_trace_handler=str,
    ProfilerActivity=SimpleNamespace(CPU=0, NPU=1),
    ProfilerLevel=SimpleNamespace(Level1=1),
    _ExperimentalConfig=SimpleNamespace,
)

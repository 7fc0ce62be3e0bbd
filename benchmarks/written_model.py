"""How soon stock CP-SAT, given only a `--write-model` file, comes within 1% of tilesat's optimum."""

import tempfile
import threading
import time
from pathlib import Path

from ortools.sat.python import cp_model

import tilesat
from tilesat.costmodel.algebra import PS_PER_US

CHIPS = ("ascend-950pr", "blackhole-p150a-140")
NEAR = 1.01
# Of all threads together, so that other work on the machine does not count.
CPU_LIMIT_S = 60


class _StopWhenNear(cp_model.CpSolverSolutionCallback):
    def __init__(self, optimum_ps: int) -> None:
        super().__init__()
        self._optimum_ps = optimum_ps
        self.ratio = float("inf")

    def on_solution_callback(self) -> None:
        self.ratio = self.objective_value / self._optimum_ps
        if self.ratio <= NEAR:
            self.stop_search()


def stock_solve(path: Path, optimum_ps: int) -> tuple[float, float]:
    """The best time found over the optimum, and the CPU seconds spent. No parameter is set."""
    model, solver, progress = cp_model.CpModel(), cp_model.CpSolver(), _StopWhenNear(optimum_ps)
    model.proto.parse_text_format(path.read_text(encoding="utf-8"))
    search = threading.Thread(target=solver.solve, args=(model, progress))
    start_s = time.process_time()
    search.start()
    while search.is_alive():
        search.join(0.1)
        if time.process_time() - start_s >= CPU_LIMIT_S:
            solver.stop_search()
    return progress.ratio, time.process_time() - start_s


def main() -> None:
    shapes = tilesat.shapes("minicpm5-1b", tokens=32).drop_duplicates(["k", "n"]).to_dict("records")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        for hw in CHIPS:
            for row in shapes:
                best = tilesat.solve(m=row["m"], k=row["k"], n=row["n"], trans_b=row["trans_b"], hw=hw)
                assert best.time_us
                ratio, cpu_s = stock_solve(
                    best.write_model(Path(folder, "m.pbtxt")), round(best.time_us * PS_PER_US)
                )
                ratios.append(ratio)
                print(
                    f"{hw} {row['name']}: {ratio - 1:.2%} above the optimum after {cpu_s:.1f} CPU s",
                    flush=True,
                )
    print(f"Within {NEAR - 1:.0%}: {sum(ratio <= NEAR for ratio in ratios)} of {len(ratios)}")


if __name__ == "__main__":
    main()

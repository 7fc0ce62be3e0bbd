"""Time and peak memory of reading a large profiler log: `python -m benchmarks.reading [--megabytes 500]`."""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import count
from pathlib import Path

import click

from tilesat.sources import ModelOptions, read_source

SAMPLES = Path(__file__).parents[1] / "tests" / "data" / "samples"
LOGS = ("ascend_kernel_details", "tt_ops_perf_two_devices")
# The samples' most common size is replaced by this many others, so that the log is not one shape repeated.
VARIED_SIZES = 200
BYTES_PER_MB = 10**6


def write_log(sample: str, megabytes: float, path: Path) -> int:
    """Repeat a sample's rows up to the size asked for, and return how many were written."""
    header, *rows = (SAMPLES / f"{sample}.csv").read_bytes().splitlines(keepends=True)
    blocks = [b"".join(rows).replace(b"1536", b"%d" % (8192 + 32 * step)) for step in range(VARIED_SIZES)]
    with path.open("wb") as file:
        file.write(header)
        for written in count():
            if file.tell() >= megabytes * BYTES_PER_MB:
                break
            file.write(blocks[written % VARIED_SIZES])
    return written * len(rows)


def measure(path: Path) -> tuple[int, float, float]:
    """Matmuls found, CPU seconds, and the process's peak MB."""
    start = time.process_time()
    source = read_source(path, ModelOptions(), ())
    cpu_s = time.process_time() - start
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    return len(source.rows), cpu_s, peak_bytes / BYTES_PER_MB


@click.command()
@click.option("--megabytes", default=500.0, show_default=True, help="Size of the larger log.")
def main(megabytes: float) -> None:
    click.echo(
        "| log | MB | rows | matmuls | CPU s | peak MB | time over the tenth |\n|---|--:|--:|--:|--:|--:|--:|"
    )
    for sample in LOGS:
        times_s: list[float] = []
        for size_mb in (megabytes / 10, megabytes):
            fresh_process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            with tempfile.TemporaryDirectory() as folder, fresh_process:
                path = Path(folder) / "log.csv"
                rows = write_log(sample, size_mb, path)
                matmuls, cpu_s, peak_mb = fresh_process.submit(measure, path).result()
            times_s.append(cpu_s)
            click.echo(
                f"| {sample} | {size_mb:g} | {rows} | {matmuls} | {cpu_s:.2f} | {peak_mb:.0f} "
                f"| {cpu_s / times_s[0]:.1f} |"
            )


if __name__ == "__main__":
    main()

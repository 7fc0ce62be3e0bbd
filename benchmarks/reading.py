"""Time and peak memory of reading a large profiler log: `python -m benchmarks.reading [--megabytes 500]`."""

import json
import os
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

import click

SAMPLES = Path(__file__).parents[1] / "tests" / "data" / "samples"
LOGS = ("ascend_kernel_details.csv", "tt_ops_perf_two_devices.csv", "torch_trace.json")
# The samples' most common size is replaced by this many others, so that the log is not one shape repeated.
VARIED_SIZES = 200
BYTES_PER_MB = 10**6


def parts(sample: str) -> tuple[bytes, list[bytes], bytes]:
    """What comes before a sample's rows or events, these themselves, and what comes after."""
    content = (SAMPLES / sample).read_bytes()
    if sample.endswith(".json"):
        events = [json.dumps(event).encode() + b",\n" for event in json.loads(content)["traceEvents"]]
        return b'{"traceEvents": [\n', events, b"{}]}"
    header, *rows = content.splitlines(keepends=True)
    return header, rows, b""


def write_log(sample: str, megabytes: float, path: Path) -> int:
    """Repeat a sample's rows up to the size asked for, and return how many were written."""
    header, rows, footer = parts(sample)
    blocks = [b"".join(rows).replace(b"1536", b"%d" % (8192 + 32 * step)) for step in range(VARIED_SIZES)]
    with path.open("wb") as file:
        file.write(header)
        for written in count():
            if file.tell() >= megabytes * BYTES_PER_MB:
                break
            file.write(blocks[written % VARIED_SIZES])
        file.write(footer)
    return written * len(rows)


def measure(log: Path) -> tuple[int, float, float]:
    """The matmuls that `tilesat shapes` finds, its CPU seconds, and its peak MB."""
    output = log.with_name("shapes.csv")
    command = [sys.executable, "-m", "tilesat", "shapes", str(log), "-o", str(output)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(f"{' '.join(command)} failed")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return (
        len(output.read_text().splitlines()) - 1,
        usage.ru_utime + usage.ru_stime,
        peak_bytes / BYTES_PER_MB,
    )


@click.command()
@click.option("--megabytes", default=500.0, show_default=True, help="Size of the larger log.")
def main(megabytes: float) -> None:
    click.echo(
        "| log | MB | rows | matmuls | CPU s | peak MB | time over the tenth |\n|---|--:|--:|--:|--:|--:|--:|"
    )
    for sample in LOGS:
        times_s: list[float] = []
        for size_mb in (megabytes / 10, megabytes):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / sample
                rows = write_log(sample, size_mb, path)
                matmuls, cpu_s, peak_mb = measure(path)
            times_s.append(cpu_s)
            click.echo(
                f"| {sample} | {size_mb:g} | {rows} | {matmuls} | {cpu_s:.2f} | {peak_mb:.0f} "
                f"| {cpu_s / times_s[0]:.1f} |"
            )


if __name__ == "__main__":
    main()

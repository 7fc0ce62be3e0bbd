"""Time of `tilesat joint --preset`, imports included: `python -m benchmarks.layer`."""

import csv
import io
import resource
import subprocess
import sys

import click

LIMIT_SECONDS = 15
TOKENS = "32,128,2048"
JOBS = (
    "llama-3.1-8b --hw blackhole-p150a --preset tt-transformers",
    "llama-3.1-8b --hw wormhole-n150 --preset tt-transformers-performance",
    "qwen3-32b --hw blackhole-p150a --preset tt-transformers --tp 4 --ttnn-release 0.81.1",
    "gemma-3-27b --hw blackhole-p150a-140 --preset tt-transformers-performance",
    "llama-3-70b --hw wormhole-n150 --preset tt-transformers --tp 8",
)


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@click.command()
def main() -> None:
    click.echo(f"| tilesat joint ... --tokens {TOKENS} | CPU s | status |\n|---|--:|---|")
    for job in JOBS:
        command = [
            sys.executable,
            "-m",
            "tilesat",
            "joint",
            *job.split(),
            "--tokens",
            TOKENS,
            "--format",
            "csv",
        ]
        start = children_cpu_seconds()
        table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        seconds, rows = children_cpu_seconds() - start, list(csv.DictReader(io.StringIO(table)))
        click.echo(f"| {job} | {seconds:.1f} | {', '.join(sorted({row['status'] for row in rows}))} |")
        if seconds > LIMIT_SECONDS or not all(row.get("reshard_us") for row in rows):
            raise click.ClickException(f"no layer was planned within {LIMIT_SECONDS} s")


if __name__ == "__main__":
    main()

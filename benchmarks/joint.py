"""Time, memory and proof of `tilesat joint`: `python -m benchmarks.joint [--hw HW] [--max-configs N]`."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from benchmarks.reading import BYTES_PER_MB

MODEL = "llama-3.1-8b"
TOKENS = "1,8,32,128,512,1024,2048,4096"


def percent(fraction: float | None) -> str:
    return "" if fraction is None else f"{fraction:.3%}"


@click.command()
@click.option("--hw", default="ascend-950pr", show_default=True)
@click.option("--kernel", help="Default: the chip's first.")
@click.option("--max-configs", default=4, show_default=True)
def main(hw: str, kernel: str | None, max_configs: int) -> None:
    words = ["joint", MODEL, "--hw", hw, *(["--kernel", kernel] if kernel else []), "--tokens", TOKENS]
    words += ["--max-configs", str(max_configs)]
    with tempfile.TemporaryDirectory() as folder:
        curve_file = Path(folder) / "curve.json"
        command = [sys.executable, "-m", "tilesat", *words, "--curve", str(curve_file)]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        if status:
            raise click.ClickException(f"{' '.join(command)} failed")
        curve = json.loads(curve_file.read_text())
    peak_mb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / BYTES_PER_MB
    click.echo(f"tilesat {' '.join(words)}: {usage.ru_utime + usage.ru_stime:.1f} CPU s, {peak_mb:.0f} MB\n")
    click.echo("| variants | status | gap | above the free total | greedy, above it |\n|--:|---|--:|--:|--:|")
    for point in curve:
        figures = " | ".join(percent(point[name]) for name in ("gap", "joint_loss", "greedy_loss"))
        click.echo(f"| {point['max_configs']} | {point['status']} | {figures} |")


if __name__ == "__main__":
    main()

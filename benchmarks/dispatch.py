"""What a dispatch table loses at values of m that it did not check: `python -m benchmarks.dispatch`."""

import random
import time

import click

import tilesat
from tilesat.costmodel.registry import target_for

WEIGHT = {"k": 4096, "n": 4096, "trans_b": 1}
LAST_M = 8192
MAX_LOSS_PERCENT = 5
CHIPS = (("ascend-950pr", "matmul-v3"), ("blackhole-p150a-140", "ttnn"))


@click.command()
@click.option("--step", type=int, help="Default: the usual grid.")
@click.option("--samples", default=200, show_default=True, help="Values of m, drawn log-uniformly.")
def main(step: int | None, samples: int) -> None:
    draw = random.Random(0)
    counts = [round(LAST_M ** draw.random()) for _ in range(samples)]
    click.echo("| kernel | CPU s | ranges | status | mean loss | worst loss | over the limit |")
    click.echo("|---|--:|--:|---|--:|--:|--:|")
    for hw, kernel in CHIPS:
        started = time.process_time()
        table = tilesat.joint(
            [{"m": 1, **WEIGHT}],
            hw=hw,
            kernel=kernel,
            dispatch=(1, LAST_M),
            max_loss=MAX_LOSS_PERCENT,
            step=step,
        )
        cpu_s = time.process_time() - started
        variants = table[list(target_for(kernel).variant_fields)].iloc[table.m_to.searchsorted(counts)]
        priced = tilesat.evaluate(variants.assign(m=counts, **WEIGHT), hw=hw, kernel=kernel, best=True)
        losses = priced.time_us / priced.best_us - 1
        if losses.isna().any():
            raise click.ClickException(f"a variant of {kernel} is illegal inside its range")
        click.echo(
            f"| {kernel} | {cpu_s:.0f} | {len(table)} | {table.status[0]} | {losses.mean():.1%} "
            f"| {losses.max():.1%} | {(losses > MAX_LOSS_PERCENT / 100).sum()} of {samples} |"
        )


if __name__ == "__main__":
    main()

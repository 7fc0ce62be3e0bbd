"""How near `--search cp-sat` comes to the default search's optimum, and how long it takes."""

import sys
import time

import tilesat

CHIPS = ("ascend-950pr", "blackhole-p150a")
NEAR = 1.01


def main() -> None:
    shapes = tilesat.shapes("minicpm5-1b", tokens=32).drop_duplicates(["k", "n"]).to_dict("records")
    ratios = []
    for hw in CHIPS:
        for row in shapes:
            sizes = {name: row[name] for name in ("m", "k", "n", "trans_b")}
            best = tilesat.solve(**sizes, hw=hw)
            start_s = time.process_time()
            alone = tilesat.solve(**sizes, hw=hw, search="cp-sat")
            cpu_s = time.process_time() - start_s
            assert best.time_us
            ratios.append((alone.time_us or float("inf")) / best.time_us)
            print(f"{hw} {row['name']}: {alone.status}, {ratios[-1] - 1:.2%} above, {cpu_s:.1f} CPU s")
    print(f"Within {NEAR - 1:.0%}: {sum(ratio <= NEAR for ratio in ratios)} of {len(ratios)}")
    sys.exit(max(ratios) > NEAR)


if __name__ == "__main__":
    main()

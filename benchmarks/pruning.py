"""The CPU time of pruning 200 configs: `python -m benchmarks.pruning`."""

import itertools
import statistics
import time

import tilesat

SHAPES = ((16, 4096, 4096), (384, 5120, 1024), (2048, 4096, 14336), (4096, 14336, 4096), (777, 1000, 3000))


def main() -> None:
    blocks = itertools.product((16, 32, 64, 128, 256), (32, 64, 96, 128, 256), range(32, 257, 32))
    configs = [{"BLOCK_M": m, "BLOCK_N": n, "BLOCK_K": k} for m, n, k in blocks]
    times_s = []
    for m, k, n in SHAPES:
        start_s = time.process_time()
        tilesat.prune(configs, m=m, k=k, n=n, hw="ascend-910b3", top=5)
        times_s.append(time.process_time() - start_s)
    first_s, *later_s = times_s
    print(f"{len(configs)} configs: {statistics.median(later_s):.3f} s; {first_s:.3f} s with the imports")


if __name__ == "__main__":
    main()

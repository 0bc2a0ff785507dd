"""float32 matrix products in GFLOP/s, beside faer and PyTorch.

Arguments such as ``64x784x256xNT`` replace the shapes: M, K, N, and a T for each factor that is transposed.
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path

import torch

ROUNDS = 3
BENCH = ["cargo", "bench", "--quiet", "-p", "rushlight-cpu", "--features", "faer", "--bench", "matmul", "--"]


def in_rust(cases: list[str]) -> dict[str, list[float]]:
    """Our rate and faer's for each case."""
    lines = subprocess.check_output([*BENCH, *cases], cwd=Path(__file__).parent, text=True).splitlines()
    return {"x".join(cells[:4]): [float(rate) for rate in cells[4:]] for cells in map(str.split, lines)}


def in_pytorch(case: str) -> float:
    *sizes, layout = case.split("x")
    m, k, n = map(int, sizes)
    a = torch.randn(k, m).t() if layout[0] == "T" else torch.randn(m, k)
    b = torch.randn(n, k).t() if layout[1] == "T" else torch.randn(k, n)
    out = torch.empty(m, n)
    samples: list[float] = []
    while sum(samples) < 0.06 or len(samples) < 5:
        start = time.perf_counter()
        torch.mm(a, b, out=out)
        samples.append(time.perf_counter() - start)
    return 2e-9 * m * k * n / sorted(samples)[len(samples) // 10]


def main() -> None:
    print(f"{'M x K x N':22}{'Rushlight':>10}{'faer':>8}{'PyTorch':>9}{'ratio':>7}")
    ratios = []
    for case in sys.argv[1:] or in_rust([]):
        # The three take turns, so that a busy moment costs them alike.
        rounds = [[*in_rust([case])[case], in_pytorch(case)] for _ in range(ROUNDS)]
        ours, faer, pytorch = map(max, zip(*rounds, strict=True))
        ratios.append(ours / max(faer, pytorch))
        print(f"{case:22}{ours:10.1f}{faer:8.1f}{pytorch:9.1f}{ratios[-1]:7.2f}", flush=True)
    print(f"against the faster peer: lowest {min(ratios):.2f}, median {statistics.median(ratios):.2f}")


if __name__ == "__main__":
    main()

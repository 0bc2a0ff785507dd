"""The fixed costs of using Rushlight from Python, beside PyTorch's: a small ``a + b``, and the import."""

import os
import subprocess
import sys

ROUNDS = 5
PROGRAM = """
import time, timeit
start = time.perf_counter()
import {framework} as torch
imported = time.perf_counter() - start
a, b = torch.ones(8), torch.ones(8)
print(min(timeit.repeat("a + b", globals=globals(), number=10_000, repeat=30)) / 10_000, imported)
"""


def measure(framework: str) -> list[float]:
    # With cached bytecode, as users have it: the first round writes that.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    output = subprocess.check_output([sys.executable, "-c", PROGRAM.format(framework=framework)], env=environment)
    return [float(seconds) for seconds in output.split()]


def main() -> None:
    rounds = [(measure("rushlight"), measure("torch")) for _ in range(ROUNDS)]
    print(f"{'':14}{'Rushlight':>10}{'PyTorch':>10}{'ratio':>8}")
    for column, (name, unit) in enumerate([("a + b, ns", 1e9), ("import, ms", 1e3)]):
        ours, theirs = (min(pair[side][column] for pair in rounds) * unit for side in (0, 1))
        print(f"{name:14}{ours:10.0f}{theirs:10.0f}{ours / theirs:8.3f}")


if __name__ == "__main__":
    main()

"""Trains a convolutional network on Fashion-MNIST. It reads the files with NumPy."""

import argparse
import gzip
import sys
import zlib
from pathlib import Path

import numpy as np

import rushlight as torch
import rushlight.nn.functional as F
from rushlight import Tensor, nn

BATCH, PEAK_LR = 128, 3e-3


def read(path: Path, header: int, *shape: int) -> Tensor:
    """The bytes of an IDX file that follow its header, as ``shape``."""
    try:
        return torch.from_numpy(
            np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header).reshape(shape)
        )
    except (OSError, EOFError, ValueError, zlib.error) as error:
        sys.exit(f"error: {path}: {error}")


def load(folder: Path, part: str) -> tuple[Tensor, Tensor]:
    images = read(folder / f"{part}-images-idx3-ubyte.gz", 16, -1, 1, 28, 28)
    return images / 255, read(folder / f"{part}-labels-idx1-ubyte.gz", 8, len(images)).long()


def stage(inputs: int, outputs: int) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return nn.Sequential(conv, nn.MaxPool2d(2), nn.BatchNorm2d(outputs), nn.ReLU())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data",
        type=Path,
        metavar="FOLDER",
        default="/usr/share/datasets/fashion-mnist",
        help="the folder with the four gzipped IDX files; Debian's dataset-fashion-mnist installs the default",
    )
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    (images, labels), (test_images, test_labels) = load(args.data, "train"), load(args.data, "t10k")
    torch.manual_seed(args.seed)
    model = nn.Sequential(
        stage(1, 32),
        stage(32, 64),
        nn.Flatten(),
        nn.Linear(64 * 7 * 7, 128),
        nn.BatchNorm1d(128),
        nn.ReLU(),
        nn.Dropout(0.2),
        nn.Linear(128, 10),
    )
    optimizer = torch.optim.AdamW(model.parameters(), lr=PEAK_LR)

    batches = len(labels) // BATCH
    for epoch in range(args.epochs):
        model.train()
        order = torch.randperm(len(labels))
        for batch in range(batches):
            optimizer.param_groups[0]["lr"] = PEAK_LR * (1 - (epoch * batches + batch) / (args.epochs * batches))
            chosen = order[batch * BATCH : (batch + 1) * BATCH]
            optimizer.zero_grad()
            F.cross_entropy(model(images[chosen]), labels[chosen]).backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            logits = torch.cat([model(some) for some in test_images.split(BATCH)])
        accuracy = (logits.argmax(1) == test_labels).float().mean()
        print(f"epoch {epoch + 1}: test accuracy {accuracy.item():.1%}")


if __name__ == "__main__":
    main()

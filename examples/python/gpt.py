"""Trains a character-level GPT, prints a sample, and saves the weights."""

import argparse
import math
import sys
from pathlib import Path

import rushlight as torch
import rushlight.nn.functional as F
from rushlight import Tensor, nn
from rushlight.safetensors import save_file

LAYERS, HEADS, WIDTH, CONTEXT, BATCH, PEAK_LR = 4, 4, 128, 64, 12, 2e-3


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)
        self.norm2 = nn.LayerNorm(WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        batch, time, width = x.shape
        q, k, v = self.qkv(self.norm1(x)).view(batch, time, 3, HEADS, -1).permute(2, 0, 3, 1, 4).unbind(0)
        y = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(y.transpose(1, 2).reshape(batch, time, width))
        return x + self.mlp(self.norm2(x))


class GPT(nn.Module):
    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocabulary, WIDTH)
        nn.init.normal_(self.tokens.weight, std=0.1)
        self.positions = nn.Parameter(0.1 * torch.randn(CONTEXT, WIDTH))
        self.blocks = nn.Sequential(*(Block() for _ in range(LAYERS)))
        self.norm = nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, vocabulary)

    def forward(self, ids: Tensor) -> Tensor:
        """The logits of the next character at each position of ``ids`` ``[batch, time]``."""
        return self.head(self.norm(self.blocks(self.tokens(ids) + self.positions[: ids.size(1)])))

    def loss(self, data: Tensor, starts: Tensor) -> Tensor:
        """The mean loss over the windows of ``data`` that begin at ``starts``."""
        windows = data[starts[:, None] + torch.arange(CONTEXT + 1)]
        return F.cross_entropy(self(windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--text", type=Path, metavar="FILE", help="a UTF-8 text file (default: Rushlight's own sources)"
    )
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, metavar="FILE", default="gpt.safetensors", help="where to save the weights")
    args = parser.parse_args()

    files = [args.text] if args.text else sorted(Path(torch.__file__).parent.rglob("*.py"))
    try:
        text = "".join(file.read_text(encoding="utf-8-sig") for file in files)
    except (OSError, UnicodeError) as error:
        sys.exit(f"error: cannot read {args.text} as UTF-8 text: {error}")
    if len(text) // 10 <= CONTEXT:
        sys.exit(f"error: the text has {len(text)} characters, but {10 * (CONTEXT + 1)} are needed")
    alphabet = sorted(set(text))
    id_of = {char: position for position, char in enumerate(alphabet)}
    train, held_out = torch.tensor([id_of[char] for char in text]).split(len(text) - len(text) // 10)

    torch.manual_seed(args.seed)
    model = GPT(len(alphabet))
    optimizer = torch.optim.AdamW(model.parameters(), lr=PEAK_LR, betas=(0.9, 0.99), weight_decay=0.1)
    for step in range(args.steps):
        warm_up = min((step + 1) / 100, 1.0)
        optimizer.param_groups[0]["lr"] = PEAK_LR * warm_up * (0.55 + 0.45 * math.cos(math.pi * step / args.steps))
        loss = model.loss(train, torch.randint(len(train) - CONTEXT, (BATCH,)))
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        if sys.stderr.isatty():
            done = "█" * (40 * (step + 1) // args.steps)
            end = "\n" if step + 1 == args.steps else ""
            print(f"\r{done:░<40} {step + 1}/{args.steps} loss {loss.item():.2f}", end=end, file=sys.stderr, flush=True)

    torch.set_grad_enabled(False)
    sample = held_out[:1]
    for _ in range(300):
        logits = model(sample[None, -CONTEXT:])[0, -1]
        sample = torch.cat([sample, (logits / 0.8).softmax(0).multinomial(1)])
    print("".join(alphabet[position] for position in sample.tolist()), end="\n\n")
    save_file(model.state_dict(), args.out)
    print(f"saved {args.out}")

    starts = torch.arange(0, len(held_out) - CONTEXT, CONTEXT)
    total = sum(model.loss(held_out, some).item() * len(some) for some in starts.split(32))
    print(f"validation loss {total / len(starts):.2f}")


if __name__ == "__main__":
    main()

"""Weight files."""

import json
import struct

import pytest

import rushlight as torch
from rushlight.safetensors import load_file, save_file


def tensors(framework):
    counting = framework.arange(6).view(2, 3)
    dtypes = [framework.bool, framework.uint8, framework.int64, framework.float32, framework.float64]
    return {str(dtype): counting.to(dtype, copy=True) for dtype in dtypes} | {
        'é"\n': framework.ones(()),
        "empty": framework.ones(0, 2),
    }


def described(loaded):
    return {name: (str(value.dtype), tuple(value.shape), value.tolist()) for name, value in loaded.items()}


def test_a_file_gives_back_what_was_saved(tmp_path):
    saved = tensors(torch) | {"strided": torch.arange(12.0, requires_grad=True).view(3, 4).t()[1::2]}
    save_file(saved, tmp_path / "weights")
    assert described(load_file(tmp_path / "weights")) == described(saved)


@pytest.mark.peer
def test_each_framework_opens_what_the_other_wrote(tmp_path):
    peer, library = pytest.importorskip("torch"), pytest.importorskip("safetensors.torch")
    save_file(tensors(torch), tmp_path / "ours", {"format": "pt"})
    library.save_file(tensors(peer), tmp_path / "theirs")
    assert (
        described(library.load_file(tmp_path / "ours"))
        == described(load_file(tmp_path / "theirs"))
        == described(tensors(peer))
    )
    assert library.safe_open(tmp_path / "ours", "pt").metadata() == {"format": "pt"}


def with_header(dtype, shape, length):
    header = json.dumps({"w": {"dtype": dtype, "shape": shape, "data_offsets": [0, length]}}).encode()
    return struct.pack("<Q", len(header)) + header + bytes(length)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"version https://git-lfs.github.com/spec/v1\n",
        with_header("F32", [2], 8)[:-1],
        with_header("F32", [2**40, 2**40], 8),
        with_header("F32", [0, 2**62, 2**62], 0),
        with_header("F16", [2], 4),
    ],
    ids=["empty", "text", "cut", "huge", "huge-but-empty", "half"],
)
def test_a_bad_file_is_refused_by_name(tmp_path, content):
    (tmp_path / "bad.safetensors").write_bytes(content)
    with pytest.raises(RuntimeError, match=r"bad\.safetensors"):
        load_file(tmp_path / "bad.safetensors")


def test_a_failed_save_leaves_the_old_file(tmp_path):
    path = tmp_path / "weights"
    save_file({"w": torch.ones(1)}, path)
    with pytest.raises(RuntimeError, match=r'"w".*meta'):
        save_file({"w": torch.ones(1, device="meta")}, path)
    assert load_file(path)["w"].item() == 1 and list(tmp_path.iterdir()) == [path]
    with pytest.raises(FileNotFoundError, match="missing"):
        save_file({}, tmp_path / "missing" / "weights")
    with pytest.raises(FileNotFoundError, match="missing"):
        load_file(tmp_path / "missing")

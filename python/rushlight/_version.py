"""A version string that compares by its numbers, as PyTorch's does: ``"2.16" > "2.9"``."""

from itertools import takewhile


def _release(version: str | tuple[object, ...]) -> tuple[int, ...] | None:
    """The numbers of a version without trailing zeros, or ``None`` if it does not start with one."""
    text = version if isinstance(version, str) else ".".join(map(str, version))
    digits = "".join(takewhile(lambda char: char in "0123456789.", text.removeprefix("v")))
    numbers = [int(part) for part in digits.split(".") if part]
    while len(numbers) > 1 and numbers[-1] == 0:
        numbers.pop()
    return tuple(numbers) or None


class Version(str):
    __slots__ = ()

    def _compare(self, other: str | tuple[object, ...]) -> int:
        ours, theirs = _release(self), _release(other)
        if ours is None or theirs is None:
            raise TypeError(f"cannot compare the version {self} with {other!r}")
        return (ours > theirs) - (ours < theirs)

    def __lt__(self, other: str | tuple[object, ...]) -> bool:
        return self._compare(other) < 0

    def __le__(self, other: str | tuple[object, ...]) -> bool:
        return self._compare(other) <= 0

    def __gt__(self, other: str | tuple[object, ...]) -> bool:
        return self._compare(other) > 0

    def __ge__(self, other: str | tuple[object, ...]) -> bool:
        return self._compare(other) >= 0

"""The CPU back end."""

from ._C import empty_cache, memory_stats, simd_name as get_simd

__all__ = ["empty_cache", "get_simd", "is_available", "memory_stats"]


def is_available() -> bool:
    """It always is."""
    return True

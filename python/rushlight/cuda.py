"""What programs ask before they choose a device. Rushlight has no CUDA back end."""

__all__ = ["device_count", "is_available"]


def device_count() -> int:
    """The number of GPUs that tensors can be made on."""
    return 0


def is_available() -> bool:
    """Whether tensors can be made on a GPU."""
    return device_count() > 0

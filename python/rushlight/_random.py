"""The global generator."""

from typing import SupportsInt

from ._C import Generator, Tensor, default_generator


def manual_seed(seed: SupportsInt) -> Generator:
    """Seeds the global generator, and returns it."""
    return default_generator.manual_seed(int(seed))


def seed() -> int:
    """Gives the global generator an arbitrary seed, and returns that."""
    return default_generator.seed()


def initial_seed() -> int:
    """The seed of the global generator."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The state of the global generator."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Returns the global generator to a state that ``get_rng_state`` gave."""
    default_generator.set_state(new_state)

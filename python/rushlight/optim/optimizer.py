"""The base class of optimizers."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from .._C import Tensor
from ..autograd import enable_grad
from ..nn.modules.module import _zeroed

__all__ = ["Optimizer"]

_Params = Iterable[Tensor] | Iterable[dict[str, Any]] | Iterable[tuple[str, Tensor]]


class Optimizer:
    """Holds groups of parameters, each with its settings, and the state of each parameter."""

    def __init__(self, params: _Params, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("an optimizer takes an iterable of tensors or of dicts, not one Tensor")
        self.defaults = defaults
        self.state: defaultdict[Any, Any] = defaultdict(dict)
        self.param_groups: list[dict[str, Any]] = []
        groups: list[Any] = list(params)
        if not groups:
            raise ValueError("optimizer got an empty parameter list")
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Adds ``param_group["params"]``, with the group's other entries as their settings."""
        params = param_group["params"]
        if isinstance(params, set):
            raise TypeError("an optimizer needs its parameters in an order that repeats; use a list, not a set")
        params = [params] if isinstance(params, Tensor) else list(params)
        if params and all(isinstance(param, tuple) for param in params):
            param_group["param_names"], params = map(list, zip(*params, strict=True))
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(f"optimizer can only optimize Tensors, but one of the params is {type(param).__name__}")
            if not param.is_leaf:
                raise ValueError(f"can't optimize a non-leaf Tensor of shape {list(param.shape)}, from {param.grad_fn}")
        if not set(params).isdisjoint(self._params()):
            raise ValueError("some parameters appear in more than one parameter group")
        param_group.update({**self.defaults, **param_group, "params": params})
        self.param_groups.append(param_group)

    def _params(self) -> Iterator[Tensor]:
        return (param for group in self.param_groups for param in group["params"])

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops the gradients, or sets them to zero."""
        for group in self.param_groups:
            for param in group["params"]:
                param.grad = None if set_to_none or param.grad is None else _zeroed(param.grad)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates each parameter that has a gradient. ``closure`` is called first, and its result is returned."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        for group in self.param_groups:
            self._update(group)
        return loss

    def _update(self, group: dict[str, Any]) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define step")

    def state_dict(self) -> dict[str, Any]:
        """The state and the settings, with each parameter given by its position. The tensors are not copies."""
        positions: dict[Any, int] = {}
        for position, param in enumerate(self._params()):
            positions.setdefault(param, position)
        return {
            "state": {positions.get(key, key): copy.copy(state) for key, state in self.state.items()},
            "param_groups": [
                {**group, "params": [positions[param] for param in group["params"]]} for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continues from a copy of what ``state_dict`` gave."""
        saved = copy.deepcopy(state_dict["param_groups"])
        found, wanted = ([len(group["params"]) for group in groups] for groups in (saved, self.param_groups))
        if found != wanted:
            raise ValueError(
                f"load_state_dict: the state has groups of {found} parameters, but the optimizer of {wanted}"
            )
        params = dict(zip((position for group in saved for position in group["params"]), self._params(), strict=True))

        def fitted(param: Tensor, name: str, value: Any) -> Any:
            if isinstance(value, Tensor) and name != "step":
                return value.detach().to(param.device, param.dtype if value.is_floating_point() else None, copy=True)
            return copy.deepcopy(value)

        state = {}
        for key, entries in state_dict["state"].items():
            if key in params:
                state[params[key]] = {name: fitted(params[key], name, value) for name, value in entries.items()}
            else:
                state[key] = copy.deepcopy(entries)
        self.state = defaultdict(dict, state)
        for group, settings in zip(self.param_groups, saved, strict=True):
            group.update(settings, params=group["params"])

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for position, group in enumerate(self.param_groups):
            lines += [
                f"Parameter Group {position}",
                *(f"    {name}: {group[name]}" for name in sorted(group) if name != "params"),
            ]
        return "\n".join([*lines, ")"])

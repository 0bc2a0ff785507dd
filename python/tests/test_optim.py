"""Optimizers and gradient clipping."""

import numpy as np
import pytest

import rushlight as torch

SETTINGS = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "dampening": 0.1, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.9, "nesterov": True, "maximize": True}),
    ("Adam", {"weight_decay": 0.1, "betas": (0.5, 0.6), "amsgrad": True}),
    ("AdamW", {}),
    ("AdamW", {"eps": 0.1, "maximize": True, "weight_decay": 0.5}),
]


def parameters(framework, dtype):
    """Small, empty, large, transposed and gapped ones."""
    rng = np.random.default_rng(0)
    tensors = [
        framework.tensor(rng.standard_normal(shape).astype(dtype)) for shape in [(), (0,), (70_001,), (5, 7), (6, 4)]
    ]
    return [tensor.requires_grad_() for tensor in (*tensors[:3], tensors[3].t(), tensors[4][::2])]


def train(framework, optimizer, params, steps):
    for step in steps:
        rng = np.random.default_rng(step)
        for position, param in enumerate(params):
            grad = framework.tensor(rng.standard_normal(tuple(param.shape)), dtype=param.dtype)
            param.grad = None if (step, position) == (1, 3) else grad
        optimizer.param_groups[0]["lr"] *= 0.9
        optimizer.step()
    return [param.detach().numpy() for param in params]


def make(framework, name, params, settings):
    return getattr(framework.optim, name)(
        [{"params": params[:3]}, {"params": params[3:], "lr": 0.03}], lr=0.1, **settings
    )


@pytest.mark.peer
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize(("name", "settings"), SETTINGS)
def test_steps_and_state_are_pytorchs(name, settings, dtype, tolerance):
    results, states = [], []
    for framework in (torch, pytest.importorskip("torch")):
        params = parameters(framework, dtype)
        optimizer = make(framework, name, params, settings)
        results.append(train(framework, optimizer, params, range(5)))
        state = optimizer.state_dict()
        states.append(
            (state["param_groups"], {position: list(entries) for position, entries in state["state"].items()})
        )
    assert states[0] == states[1]
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("name", "settings"), SETTINGS)
def test_a_loaded_state_continues_with_the_same_bits(name, settings):
    params = parameters(torch, np.float32)
    first = make(torch, name, params, settings)
    train(torch, first, params, range(2))
    copies = [param.detach().clone().requires_grad_() for param in params]
    second = make(torch, name, copies, {})
    second.load_state_dict(first.state_dict())
    for ours, resumed in zip(
        train(torch, first, params, range(2, 4)), train(torch, second, copies, range(2, 4)), strict=True
    ):
        np.testing.assert_array_equal(ours, resumed)


def test_parameters_that_share_memory_are_each_updated():
    first = torch.zeros(50_000, requires_grad=True)
    second = first.detach().requires_grad_()
    first.grad = second.grad = torch.ones(50_000)
    torch.optim.SGD([first, second], lr=1).step()
    assert (first == -2).all()


def test_a_closure_runs_with_gradients_and_zero_grad_can_keep_them():
    param = torch.ones(1, requires_grad=True)
    optimizer = torch.optim.SGD([param], lr=0.25)
    with torch.no_grad():
        assert optimizer.step(lambda: (param * 2).backward() or "loss") == "loss"
    grad = param.grad
    optimizer.zero_grad(set_to_none=False)
    assert (param.item(), grad.item()) == (0.5, 0) and param.grad is grad


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda p: torch.optim.SGD([p], lr=-1), ValueError, "learning rate: -1"),
        (lambda p: torch.optim.SGD([p], nesterov=True), ValueError, "Nesterov"),
        (lambda p: torch.optim.AdamW([p], betas=(0.9, 1.0)), ValueError, "betas"),
        (lambda p: torch.optim.AdamW([p], differentiable=True), NotImplementedError, "differentiable"),
        (lambda p: torch.optim.AdamW([]), ValueError, "empty"),
        (lambda p: torch.optim.AdamW([p * 2]), ValueError, "non-leaf"),
        (lambda p: torch.optim.AdamW([{"params": p}, {"params": p}]), ValueError, "more than one"),
    ],
)
def test_bad_settings_are_refused(build, error, message):
    with pytest.raises(error, match=message):
        build(torch.ones(1, requires_grad=True))


@pytest.mark.parametrize(("norm_type", "norm"), [(2, 5), (1, 7), ("inf", 4)])
def test_clipping_scales_all_gradients_together(norm_type, norm):
    params = [torch.zeros(1, requires_grad=True) for _ in range(3)]
    params[0].grad, params[1].grad = torch.tensor([3.0]), torch.tensor([-4.0])
    assert torch.nn.utils.clip_grad_norm_(iter(params), 1, norm_type).item() == norm
    assert [param.grad.item() for param in params[:2]] == pytest.approx([3 / norm, -4 / norm], rel=1e-5)
    torch.nn.utils.clip_grad_value_(params, 0.25)
    assert [param.grad.item() for param in params[:2]] == [0.25, -0.25]
    params[0].grad.fill_(torch.inf)
    with pytest.raises(RuntimeError, match="non-finite"):
        torch.nn.utils.clip_grad_norm_(params, 1, norm_type, error_if_nonfinite=True)


def test_adamw_stays_adamw_after_loading_adams_state_and_takes_any_scheduled_rate():
    param = torch.ones(1, requires_grad=True)
    param.grad = torch.zeros(1)
    adam, adamw = torch.optim.Adam([param], lr=0.5), torch.optim.AdamW([param])
    adam.step()
    adam.state["note"] = 1
    state = adam.state_dict()
    state["state"][0]["step"], state["param_groups"][0]["weight_decay"] = 1, 0.5
    adamw.load_state_dict(state)
    adamw.step()
    adamw.param_groups[0]["lr"] = -1e-18
    adamw.step()
    assert (param.item(), adamw.state[param]["step"].item(), adamw.state["note"]) == (0.75, 3, 1)

"""linscan for PyTorch: autograd, and the shapes that torch.compile needs."""

from ._loader import load

libraries = load("torch", "linscan_cpu", cuda="linscan_cuda")

import torch  # noqa: E402  (after the loader, which explains a missing torch)


def scan(a: torch.Tensor, b: torch.Tensor, h0: torch.Tensor | None = None) -> torch.Tensor:
    """h[t] = a[t] * h[t-1] + b[t]. a and b are (..., steps, width); h0 is (..., width), and zero by default."""
    if h0 is None:
        h0 = a.new_zeros(a.shape[:-2] + a.shape[-1:])
    return torch.ops.linscan.scan(a, b, h0)


@torch.library.register_fake("linscan::scan")
def _fake_scan(a, b, h0):
    torch._check(a.device == b.device == h0.device, lambda: "linscan: all inputs must be on the same device")
    return a.new_empty(a.shape)


@torch.library.register_fake("linscan::scan_backward")
def _fake_scan_backward(a, h, h0, grad_h):
    return a.new_empty(a.shape), a.new_empty(a.shape)


def _save(ctx, inputs, output):
    a, _, h0 = inputs
    ctx.save_for_backward(a, output, h0)


def _backward(ctx, grad_h):
    a, h, h0 = ctx.saved_tensors
    grad_a, grad_b = torch.ops.linscan.scan_backward(a, h, h0, grad_h)
    return grad_a, grad_b, (a[..., :1, :] * grad_b[..., :1, :]).sum(-2)


def _no_second_derivative(ctx, *grads):
    raise NotImplementedError("linscan has no second derivative")


torch.library.register_autograd("linscan::scan", _backward, setup_context=_save)
torch.library.register_autograd("linscan::scan_backward", _no_second_derivative)

if libraries.cuda is None:
    torch.library.impl("linscan::scan", "cuda", lambda *tensors: libraries.require_cuda())

"""linscan for JAX: FFI calls, with a reverse-mode gradient."""

from ._loader import load

libraries = load("jax", "linscan_cpu", cuda="linscan_cuda")

import jax  # noqa: E402  (after the loader, which explains a missing JAX)

for _platform, _library in {"cpu": libraries.cpu, "CUDA": libraries.cuda}.items():
    for _name in ("linscan_scan", "linscan_scan_backward") if _library else ():
        jax.ffi.register_ffi_target(_name, jax.ffi.pycapsule(getattr(_library, _name)), platform=_platform)


@jax.jit
def scan(a: jax.Array, b: jax.Array, h0: jax.Array | None = None) -> jax.Array:
    """h[t] = a[t] * h[t-1] + b[t]. a and b are (..., steps, width); h0 is (..., width), and zero by default."""
    if h0 is None:
        h0 = jax.numpy.zeros(a.shape[:-2] + a.shape[-1:], a.dtype)
    return _scan(a, b, h0)


def _call(name, outputs, *inputs):
    results = [jax.ShapeDtypeStruct(inputs[0].shape, inputs[0].dtype)] * outputs
    # Under vmap every input gains a leading axis, which the kernels take as one more batch axis.
    call = jax.ffi.ffi_call(name, results, vmap_method="broadcast_all")
    if libraries.cuda is not None:
        return call(*inputs)

    def refuse(*inputs):
        return jax.pure_callback(lambda *_: libraries.require_cuda(), results, *inputs, vmap_method="broadcast_all")

    return jax.lax.platform_dependent(*inputs, cuda=refuse, default=call)


@jax.custom_vjp
def _scan(a, b, h0):
    return _call("linscan_scan", 1, a, b, h0)[0]


def _forward(a, b, h0):
    h = _scan(a, b, h0)
    return h, (a, h, h0)


def _backward(saved, grad_h):
    a, h, h0 = saved
    grad_a, grad_b = _call("linscan_scan_backward", 2, a, h, h0, grad_h)
    return grad_a, grad_b, (a[..., :1, :] * grad_b[..., :1, :]).sum(-2)


_scan.defvjp(_forward, _backward)

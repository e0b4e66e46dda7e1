"""linscan for TensorFlow: the op and its gradient."""

from ._loader import load

libraries = load("tensorflow", "linscan_cpu", cuda="linscan_cuda")

import tensorflow as tf  # noqa: E402  (after the loader, which explains a missing TensorFlow)


def scan(a: tf.Tensor, b: tf.Tensor, h0: tf.Tensor | None = None) -> tf.Tensor:
    """h[t] = a[t] * h[t-1] + b[t]. a and b are (..., steps, width); h0 is (..., width), and zero by default."""
    a = tf.convert_to_tensor(a)
    if libraries.cuda is None and _would_run_on_gpu(a):
        libraries.require_cuda()  # TensorFlow would move the op to the CPU without a word.
    if h0 is None:
        shape = tf.shape(a)
        h0 = tf.zeros(tf.concat([shape[:-2], shape[-1:]], 0), a.dtype)
    return libraries.cpu.linscan(a, b, h0)


def _would_run_on_gpu(a):
    # A graph is placed later: outside a tf.device block its device is still empty.
    return bool(tf.config.get_visible_devices("GPU")) and "CPU" not in tf.identity(a).device


@tf.RegisterGradient("Linscan")
def _backward(op, grad_h):
    a, _, h0 = op.inputs
    grad_a, grad_b = libraries.cpu.linscan_backward(a, op.outputs[0], h0, grad_h)
    return grad_a, grad_b, tf.reduce_sum(a[..., :1, :] * grad_b[..., :1, :], -2)

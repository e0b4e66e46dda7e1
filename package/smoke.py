"""Call the installed op on one device, and compare its result and gradients with plain Python.

OPWHEEL_FRAMEWORK names the framework, and OPWHEEL_SMOKE_DEVICE is cpu or cuda. Nothing else need be installed.
"""

import math
import os
import random

import linscan

BATCH, STEPS, WIDTH = 2, 5, 131  # wider than one block of CUDA threads


def run_torch(device, dtype, inputs, grad_h):
    import torch

    options = {"device": device, "dtype": getattr(torch, dtype)}
    inputs = [torch.tensor(values, requires_grad=True, **options) for values in inputs]
    h = linscan.scan(*inputs)
    results = [h, *torch.autograd.grad(h, inputs, torch.tensor(grad_h, **options))]
    return [(result.device.type, result.tolist()) for result in results]


def run_tensorflow(device, dtype, inputs, grad_h):
    import tensorflow as tf

    tf.config.set_soft_device_placement(False)
    with tf.device("GPU:0" if device == "cuda" else "CPU:0"):
        inputs = [tf.constant(values, dtype) for values in inputs]
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            h = linscan.scan(*inputs)
        results = [h, *tape.gradient(h, inputs, tf.constant(grad_h, dtype))]
    return [("cuda" if "GPU" in result.device else "cpu", result.numpy().tolist()) for result in results]


def run_jax(device, dtype, inputs, grad_h):
    import jax

    jax.config.update("jax_enable_x64", True)
    *inputs, grad_h = (jax.numpy.array(values, dtype, device=jax.devices(device)[0]) for values in [*inputs, grad_h])
    h, pull_back = jax.vjp(linscan.scan, *inputs)
    return [
        ("cpu" if result.device.platform == "cpu" else "cuda", result.tolist()) for result in [h, *pull_back(grad_h)]
    ]


def reference(a, b, h0, grad_h):
    h, grad_a, grad_b = (filled(float, BATCH, STEPS, WIDTH) for _ in range(3))
    grad_h0 = filled(float, BATCH, WIDTH)
    for n in range(BATCH):
        for c in range(WIDTH):
            states = [h0[n][c]]
            for t in range(STEPS):
                h[n][t][c] = a[n][t][c] * states[t] + b[n][t][c]
                states.append(h[n][t][c])
            carried = 0.0
            for t in reversed(range(STEPS)):
                carried += grad_h[n][t][c]
                grad_a[n][t][c], grad_b[n][t][c] = carried * states[t], carried
                carried *= a[n][t][c]
            grad_h0[n][c] = carried
    return {"h": h, "grad_a": grad_a, "grad_b": grad_b, "grad_h0": grad_h0}


def filled(value, *shape):
    return [filled(value, *shape[1:]) for _ in range(shape[0])] if shape else value()


def close(actual, expected, tolerance):
    if isinstance(expected, list):
        return all(close(x, y, tolerance) for x, y in zip(actual, expected, strict=True))
    return math.isclose(actual, expected, abs_tol=tolerance, rel_tol=0)


def main():
    framework = os.environ.get("OPWHEEL_FRAMEWORK", "torch")
    device = os.environ.get("OPWHEEL_SMOKE_DEVICE", "cpu")
    run = {"torch": run_torch, "tensorflow": run_tensorflow, "jax": run_jax}[framework]
    random.seed(0)
    a, b, grad_h = (filled(random.random, BATCH, STEPS, WIDTH) for _ in range(3))
    h0 = filled(random.random, BATCH, WIDTH)
    expected = reference(a, b, h0, grad_h)
    for dtype, tolerance in {"float32": 1e-4, "float64": 1e-12}.items():
        for name, (ran_on, values) in zip(expected, run(device, dtype, [a, b, h0], grad_h), strict=True):
            if ran_on != device:
                raise SystemExit(f"{name} was computed on {ran_on}, not on {device}")
            if not close(values, expected[name], tolerance):
                raise SystemExit(f"{name} is wrong in {dtype} on {device}")
    print(f"linscan is right on {framework}, {device}: forward and backward, float32 and float64")


if __name__ == "__main__":
    main()

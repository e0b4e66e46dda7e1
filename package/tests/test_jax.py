import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from linscan import scan

jax.config.update("jax_enable_x64", True)
needs_gpu = pytest.mark.skipif(jax.default_backend() != "gpu", reason="JAX sees no GPU")
# JAX reports a kernel's error as one or the other, by release.
KERNEL_ERRORS = (jax.errors.JaxRuntimeError, ValueError)


@pytest.fixture(autouse=True, params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    with jax.default_device(jax.devices(request.param)[0]):
        yield


def reference(a, b, h0):
    def step(h, at_t):
        h = at_t[0] * h + at_t[1]
        return h, h

    return jnp.moveaxis(jax.lax.scan(step, h0, (jnp.moveaxis(a, -2, 0), jnp.moveaxis(b, -2, 0)))[1], 0, -2)


def inputs(shape=(2, 5, 3), dtype="float64"):
    random = np.random.default_rng(0)
    return [random.random(each).astype(dtype) for each in (shape, shape, shape[:-2] + shape[-1:])]


def assert_matches_the_reference(arguments, transform=lambda function: function):
    def result_and_gradients(function):
        h, pull_back = jax.vjp(transform(function), *arguments)
        return h, *pull_back(jnp.cos(h))

    results = [jax.jit(result_and_gradients, static_argnums=0)(function) for function in (scan, reference)]
    for actual, expected in zip(*results, strict=True):
        tolerance = 1e-5 if expected.dtype == "float32" else 1e-12
        np.testing.assert_allclose(actual, expected, atol=tolerance, rtol=0, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_matches_the_reference_under_jit(shape, dtype):
    assert_matches_the_reference(inputs(shape, dtype))


def test_the_initial_state_defaults_to_zero():
    a, b, h0 = inputs()
    np.testing.assert_allclose(scan(a, b), reference(a, b, jnp.zeros_like(h0)))


def test_the_gradient_matches_finite_differences():
    check_grads(scan, inputs(), order=1, modes=["rev"])


@pytest.mark.parametrize("axes", [(0, 0, 0), (0, None, None), (None, 2, 1)], ids=str)
def test_vmap(axes):
    arguments = [x[0] if axis is None else x for x, axis in zip(inputs((3, 3, 3)), axes, strict=True)]
    assert_matches_the_reference(arguments, lambda function: jax.vmap(function, axes))


def test_wrong_shapes_raise(wrong_shapes):
    *shapes, message = wrong_shapes
    with pytest.raises(KERNEL_ERRORS, match=message):
        scan(*map(jnp.ones, shapes)).block_until_ready()


def test_wrong_dtypes_raise():
    a, b, h0 = inputs()
    with pytest.raises(KERNEL_ERRORS, match="same dtype"):
        scan(a, b, h0.astype("float32")).block_until_ready()
    with pytest.raises(KERNEL_ERRORS, match="float32 or float64"):
        scan(*inputs(dtype="int32")).block_until_ready()

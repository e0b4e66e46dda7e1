import numpy as np
import pytest
import tensorflow as tf
from linscan import scan
from linscan._binding import libraries
from tensorflow.python.framework.kernels import get_registered_kernels_for_op

needs_gpu = pytest.mark.skipif(not tf.config.list_physical_devices("GPU"), reason="TensorFlow sees no GPU")


@pytest.fixture(autouse=True, params=["CPU:0", pytest.param("GPU:0", marks=needs_gpu)])
def device(request):
    tf.config.set_soft_device_placement(False)
    with tf.device(request.param):
        yield request.param


def reference(a, b, h0):
    states = [h0]
    for t in range(a.shape[-2]):
        states.append(a[..., t, :] * states[-1] + b[..., t, :])
    return tf.stack(states, -2)[..., 1:, :]


def inputs(shape=(2, 5, 3), dtype="float64"):
    random = np.random.default_rng(0)
    return [tf.constant(random.random(each), dtype) for each in (shape, shape, shape[:-2] + shape[-1:])]


def assert_matches_the_reference(function, arguments):
    results = []
    for each in (function, reference):
        with tf.GradientTape() as tape:
            tape.watch(arguments)
            h = each(*arguments)
            loss = tf.sin(h)
        results.append([h, *tape.gradient(loss, arguments, unconnected_gradients="zero")])
    for actual, expected in zip(*results, strict=True):
        tolerance = 1e-5 if expected.dtype == tf.float32 else 1e-12
        np.testing.assert_allclose(actual.numpy(), expected.numpy(), atol=tolerance, rtol=0, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_matches_the_reference(shape, dtype):
    assert_matches_the_reference(scan, inputs(shape, dtype))


def test_runs_on_the_device_asked_for(device):
    assert scan(*inputs()).device.endswith(device)


def test_the_gpu_has_a_kernel_or_else_the_loaders_explanation(monkeypatch):
    if libraries.cuda is not None:
        assert {kernel.device_type for kernel in get_registered_kernels_for_op("Linscan").kernel} == {"CPU", "GPU"}
        return
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["a GPU"])
    with tf.Graph().as_default():
        with tf.device("CPU:0"):
            scan(*inputs())
        with pytest.raises(RuntimeError, match="linscan cannot run on the GPU"):
            scan(*inputs())


def test_the_initial_state_defaults_to_zero():
    a, b, h0 = inputs()
    np.testing.assert_allclose(scan(a, b), reference(a, b, tf.zeros_like(h0)))


def test_the_gradient_matches_finite_differences():
    for exact, numeric in zip(*tf.test.compute_gradient(scan, inputs(), delta=1e-6), strict=True):
        np.testing.assert_allclose(exact, numeric, atol=1e-6)


def test_runs_in_a_graph_with_unknown_sizes():
    sequence, state = tf.TensorSpec([None, None, 3], "float64"), tf.TensorSpec([None, 3], "float64")
    graph = tf.function(scan).get_concrete_function(sequence, sequence, state)
    assert graph.output_shapes.as_list() == [None, None, 3]
    for shape in [(2, 5, 3), (4, 9, 3)]:
        assert_matches_the_reference(graph, inputs(shape))


def test_wrong_shapes_raise(wrong_shapes):
    *shapes, message = wrong_shapes
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        scan(*map(tf.ones, shapes))


def test_wrong_dtypes_raise():
    a, b, h0 = inputs()
    with pytest.raises(tf.errors.InvalidArgumentError, match="expected to be a double"):
        scan(a, b, tf.cast(h0, "float32"))
    with pytest.raises(tf.errors.InvalidArgumentError, match="not in the list of allowed values"):
        scan(*inputs(dtype="float16"))

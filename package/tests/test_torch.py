import pytest
import torch
from linscan import scan
from linscan._binding import libraries

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no CUDA GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return request.param


def reference(a, b, h0):
    states = [h0]
    for t in range(a.shape[-2]):
        states.append(a[..., t, :] * states[-1] + b[..., t, :])
    return torch.stack(states, -2)[..., 1:, :]


def inputs(device, shape=(2, 5, 3), dtype=torch.float64):
    torch.manual_seed(0)
    shapes = [shape, shape, shape[:-2] + shape[-1:]]
    return [torch.rand(each, dtype=dtype, device=device, requires_grad=True) for each in shapes]


def result_and_gradients(function, arguments):
    h = function(*arguments)
    return h, torch.autograd.grad(h.sin().sum(), arguments, materialize_grads=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_matches_the_reference(device, shape, dtype):
    arguments = inputs(device, shape, dtype)
    torch.testing.assert_close(result_and_gradients(scan, arguments), result_and_gradients(reference, arguments))


def test_the_initial_state_defaults_to_zero(device):
    a, b, h0 = inputs(device)
    torch.testing.assert_close(scan(a, b), reference(a, b, torch.zeros_like(h0)))


def test_takes_any_strides(device):
    a, b, h0 = inputs(device, (3, 3, 3))
    arguments = [a.transpose(0, 2), b[:, :1].expand(3, 3, 3), h0.T]
    torch.testing.assert_close(result_and_gradients(scan, arguments), result_and_gradients(reference, arguments))


def test_gradcheck(device):
    assert torch.autograd.gradcheck(scan, inputs(device))


def test_a_second_derivative_is_refused(device):
    a, b, h0 = inputs(device)
    (grad_a,) = torch.autograd.grad(scan(a, b, h0).sum(), a, create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivative"):
        grad_a.sum().backward()


def test_opcheck(device):
    a, b, h0 = inputs(device, (3, 3, 3))
    torch.library.opcheck(torch.ops.linscan.scan, (a, b, h0))
    torch.library.opcheck(torch.ops.linscan.scan, (a.detach().transpose(0, 2), b, h0))
    torch.library.opcheck(torch.ops.linscan.scan_backward, tuple(each.detach() for each in (a, b, h0, b)))


def test_compiles_into_one_graph(device):
    compiled = torch.compile(scan, fullgraph=True, dynamic=True)
    for shape in [(2, 5, 3), (4, 9, 6)]:
        arguments = inputs(device, shape)
        torch.testing.assert_close(
            result_and_gradients(compiled, arguments), result_and_gradients(reference, arguments)
        )


def test_wrong_shapes_raise(device, wrong_shapes):
    *shapes, message = wrong_shapes
    with pytest.raises(RuntimeError, match=message):
        scan(*(torch.ones(shape, device=device) for shape in shapes))


def test_wrong_dtypes_raise(device):
    a, b, h0 = inputs(device)
    with pytest.raises(RuntimeError, match="same dtype"):
        scan(a, b, h0.float())
    with pytest.raises(RuntimeError, match="float32 or float64"):
        scan(a.half(), b.half())


@pytest.mark.parametrize("other", ["meta", pytest.param("cuda", marks=needs_gpu)])
def test_mixed_devices_raise(other):
    a, b, h0 = inputs("cpu")
    with pytest.raises(RuntimeError, match="same device"):
        scan(a, b.to(other), h0)


def test_cuda_has_a_kernel_or_else_the_loaders_explanation():
    assert torch._C._dispatch_has_kernel_for_dispatch_key("linscan::scan", "CUDA")
    if libraries.cuda is None:
        with pytest.raises(RuntimeError, match="linscan cannot run on the GPU"):
            torch.ops.linscan.scan.default.redispatch(torch.DispatchKeySet(torch.DispatchKey.CUDA), *inputs("cpu"))


@needs_gpu
def test_runs_on_the_current_stream():
    a, b, h0 = (each.detach() for each in inputs("cuda"))
    scan(a, b, h0)
    # Capture records only the current stream, so a replay follows new inputs only if the kernel went there.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        h = scan(a, b, h0)
    b += 1
    graph.replay()
    torch.testing.assert_close(h, reference(a, b, h0))

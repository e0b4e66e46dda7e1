// Compiled twice: for the CPU library, which also declares the ops, and with LINSCAN_CUDA for the CUDA library.
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include "scan.h"

namespace {

using torch::headeronly::ScalarType;
using torch::stable::contiguous;
using torch::stable::empty_like;
using torch::stable::Tensor;

// torch does the throwing, since it cannot catch an exception from another compiler's runtime.
void require(bool condition, const char* message) {
  if (!condition) aoti_torch_check(false, "linscan", __FILE__, __LINE__, message);
}

template <typename... Others>
linscan::Shape check(const Tensor& a, const Tensor& h0, const Others&... others) {
  const ScalarType dtype = a.scalar_type();
  require(dtype == ScalarType::Float || dtype == ScalarType::Double, "linscan: the dtype must be float32 or float64");
  for (const Tensor* other : {&h0, &others...}) {
    require(other->scalar_type() == dtype, "linscan: all inputs must have the same dtype");
    require(other->is_cuda() == a.is_cuda() && other->get_device_index() == a.get_device_index(),
            "linscan: all inputs must be on the same device");
  }
  linscan::Shape shape{};
  const char* error = linscan::check_shapes(shape, a.sizes(), h0.sizes(), others.sizes()...);
  require(!error, error);
  return shape;
}

template <template <typename> class Pass, typename... Rest>
void launch(linscan::Shape shape, const Tensor& a, const Rest&... rest) {
  void* stream = nullptr;
#ifdef LINSCAN_CUDA
  const torch::stable::accelerator::DeviceGuard guard(a.get_device_index());
  require(aoti_torch_get_current_cuda_stream(a.get_device_index(), &stream) == 0, "linscan: no current CUDA stream");
#endif
  const auto run_as = [&](auto zero) {
    using T = decltype(zero);
    return linscan::run(Pass<T>{static_cast<T*>(a.data_ptr()), static_cast<T*>(rest.data_ptr())...}, shape, stream);
  };
  const char* error = a.scalar_type() == ScalarType::Float ? run_as(0.0f) : run_as(0.0);
  require(!error, error);
}

Tensor scan(Tensor a, Tensor b, Tensor h0) {
  const linscan::Shape shape = check(a, h0, b);
  a = contiguous(a);
  Tensor h = empty_like(a);
  launch<linscan::Forward>(shape, a, contiguous(b), contiguous(h0), h);
  return h;
}

std::tuple<Tensor, Tensor> scan_backward(Tensor a, Tensor h, Tensor h0, Tensor grad_h) {
  const linscan::Shape shape = check(a, h0, h, grad_h);
  a = contiguous(a);
  Tensor grad_a = empty_like(a), grad_b = empty_like(a);
  launch<linscan::Backward>(shape, a, contiguous(h), contiguous(h0), contiguous(grad_h), grad_a, grad_b);
  return {grad_a, grad_b};
}

}  // namespace

#ifdef LINSCAN_CUDA
STABLE_TORCH_LIBRARY_IMPL(linscan, CUDA, library) {
#else
STABLE_TORCH_LIBRARY(linscan, library) {
  library.def("scan(Tensor a, Tensor b, Tensor h0) -> Tensor");
  library.def("scan_backward(Tensor a, Tensor h, Tensor h0, Tensor grad_h) -> (Tensor, Tensor)");
}

STABLE_TORCH_LIBRARY_IMPL(linscan, CPU, library) {
#endif
  library.impl("scan", TORCH_BOX(&scan));
  library.impl("scan_backward", TORCH_BOX(&scan_backward));
}

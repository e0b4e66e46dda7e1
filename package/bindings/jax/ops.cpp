// Compiled twice: for the CPU library, and with LINSCAN_CUDA for the CUDA library.
#include "scan.h"
#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

namespace {

using Array = ffi::AnyBuffer;
using Result = ffi::Result<Array>;

// Results are checked like inputs, because the caller chooses their shapes.
template <typename... Others>
const char* check(linscan::Shape& shape, Array a, Array h0, Others... others) {
  const ffi::DataType dtype = a.element_type();
  if (dtype != ffi::F32 && dtype != ffi::F64) return "linscan: the dtype must be float32 or float64";
  if (h0.element_type() != dtype || ((others.element_type() != dtype) || ...))
    return "linscan: all inputs must have the same dtype";
  return linscan::check_shapes(shape, a.dimensions(), h0.dimensions(), others.dimensions()...);
}

template <template <typename> class Pass, typename... Rest>
ffi::Error launch(linscan::Shape shape, void* stream, Array a, Rest... rest) {
  const auto run_as = [&](auto zero) {
    using T = decltype(zero);
    const Pass<T> pass{static_cast<T*>(a.untyped_data()), static_cast<T*>(rest.untyped_data())...};
    return linscan::run(pass, shape, stream);
  };
  const char* error = a.element_type() == ffi::F32 ? run_as(0.0f) : run_as(0.0);
  return error ? ffi::Error::Internal(error) : ffi::Error::Success();
}

ffi::Error scan(void* stream, Array a, Array b, Array h0, Result h) {
  linscan::Shape shape{};
  if (const char* error = check(shape, a, h0, b, *h)) return ffi::Error::InvalidArgument(error);
  return launch<linscan::Forward>(shape, stream, a, b, h0, *h);
}

ffi::Error scan_backward(void* stream, Array a, Array h, Array h0, Array grad_h, Result grad_a, Result grad_b) {
  linscan::Shape shape{};
  if (const char* error = check(shape, a, h0, h, grad_h, *grad_a, *grad_b)) return ffi::Error::InvalidArgument(error);
  return launch<linscan::Backward>(shape, stream, a, h, h0, grad_h, *grad_a, *grad_b);
}

#ifdef LINSCAN_CUDA
auto binding() { return ffi::Ffi::Bind().Ctx<ffi::PlatformStream<void*>>(); }
template <auto function>
constexpr auto on_device = function;
#else
auto binding() { return ffi::Ffi::Bind(); }
template <auto function>
constexpr auto on_device = [](auto... arrays) { return function(nullptr, arrays...); };
#endif

}  // namespace

#ifdef _WIN32
#define EXPORTED extern "C" __declspec(dllexport)
#else
#define EXPORTED extern "C" __attribute__((visibility("default")))
#endif

EXPORTED XLA_FFI_Error* linscan_scan(XLA_FFI_CallFrame* frame) {
  static const auto* handler =
      binding().Arg<Array>().Arg<Array>().Arg<Array>().Ret<Array>().To(on_device<scan>).release();
  return handler->Call(frame);
}

EXPORTED XLA_FFI_Error* linscan_scan_backward(XLA_FFI_CallFrame* frame) {
  static const auto* handler = binding().Arg<Array>().Arg<Array>().Arg<Array>().Arg<Array>()
                                   .Ret<Array>().Ret<Array>().To(on_device<scan_backward>).release();
  return handler->Call(frame);
}

// h[t] = a[t] * h[t-1] + b[t], over dense row-major arrays of shape (..., steps, width). No framework appears here.
#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define LINSCAN_ANY_DEVICE __host__ __device__
#else
#define LINSCAN_ANY_DEVICE
#endif

namespace linscan {

struct Shape {
  int64_t batch, steps, width;
};

// A pass computes one element at a time. Lanes, which are (batch, channel) pairs, are independent of each other.
// Within a lane, `order` counts up from 0 and each element may read what the one before it wrote.
template <typename T>
struct Forward {
  const T *a, *b, *h0;
  T* h;

  LINSCAN_ANY_DEVICE void operator()(Shape shape, int64_t batch, int64_t order, int64_t channel) const {
    const int64_t t = order, i = (batch * shape.steps + t) * shape.width + channel;
    const T previous = t == 0 ? h0[batch * shape.width + channel] : h[i - shape.width];
    h[i] = a[i] * previous + b[i];
  }
};

// The gradient of h0 is a[0] * grad_b[0], which the bindings compute.
template <typename T>
struct Backward {
  const T *a, *h, *h0, *grad_h;
  T *grad_a, *grad_b;

  LINSCAN_ANY_DEVICE void operator()(Shape shape, int64_t batch, int64_t order, int64_t channel) const {
    const int64_t t = shape.steps - 1 - order, i = (batch * shape.steps + t) * shape.width + channel;
    const T previous = t == 0 ? h0[batch * shape.width + channel] : h[i - shape.width];
    const T from_later = order == 0 ? T(0) : a[i + shape.width] * grad_b[i + shape.width];
    grad_b[i] = grad_h[i] + from_later;
    grad_a[i] = grad_b[i] * previous;
  }
};

// Runs a pass, and returns an error message or null. Each library links one definition:
// that of scan_cpu.cpp, or that of scan_cuda.cu, which only enqueues the work on `stream`.
template <typename Pass>
const char* run(Pass pass, Shape shape, void* stream);

// Fills `shape`, or returns why it cannot. Dims is any sequence of sizes; `others` are the remaining sequences.
template <typename Dims, typename... Others>
const char* check_shapes(Shape& shape, const Dims& a, const Dims& h0, const Others&... others) {
  const size_t rank = a.size();
  if (rank < 2) return "linscan: a must have shape (..., steps, width)";
  bool same = ((static_cast<size_t>(others.size()) == rank) && ...);
  for (size_t i = 0; same && i < rank; ++i) same = ((others[i] == a[i]) && ...);
  if (!same) return "linscan: a and b must have the same shape";

  shape = {1, a[rank - 2], a[rank - 1]};
  bool fits = static_cast<size_t>(h0.size()) == rank - 1 && h0[rank - 2] == shape.width;
  for (size_t i = 0; fits && i < rank - 2; ++i) {
    fits = h0[i] == a[i];
    shape.batch *= a[i];
  }
  return fits ? nullptr : "linscan: h0 must have the shape of a without its steps axis";
}

}  // namespace linscan

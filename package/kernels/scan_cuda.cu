// No unnamed namespace or static kernel here: nvcc would mangle this file's path into their names.
#include "scan.h"

namespace linscan {

// One thread to a lane. Neighbouring threads take neighbouring channels, so their memory accesses coalesce.
template <typename Pass>
__global__ void scan_lanes(Pass pass, Shape shape) {
  const int64_t lane = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (lane >= shape.batch * shape.width) return;
  const int64_t batch = lane / shape.width, channel = lane % shape.width;
  for (int64_t order = 0; order < shape.steps; ++order) pass(shape, batch, order, channel);
}

template <typename Pass>
const char* run(Pass pass, Shape shape, void* stream) {
  constexpr int threads = 128;
  const int64_t lanes = shape.batch * shape.width;
  if (lanes == 0) return nullptr;  // CUDA refuses an empty grid.
  const int64_t blocks = (lanes + threads - 1) / threads;
  if (blocks > INT32_MAX) return "linscan: too many (batch, channel) pairs for one CUDA grid";
  scan_lanes<<<static_cast<unsigned>(blocks), threads, 0, static_cast<cudaStream_t>(stream)>>>(pass, shape);
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

template const char* run(Forward<float>, Shape, void*);
template const char* run(Forward<double>, Shape, void*);
template const char* run(Backward<float>, Shape, void*);
template const char* run(Backward<double>, Shape, void*);

}  // namespace linscan

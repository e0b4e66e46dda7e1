// Enough of CUDA to run a simple kernel on the CPU. It includes little, since each planted bug compiles it again.
#pragma once

#include <cstddef>

#define __global__
#define __host__
#define __device__

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
extern thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;
void __syncthreads();

using cudaStream_t = struct CUstream_st*;
enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration, cudaErrorNoKernelImageForDevice };
cudaError_t cudaGetLastError();
const char* cudaGetErrorString(cudaError_t error);

namespace cuda_on_cpu {

// What stands between <<< and >>>.
struct Configuration {
  Configuration(dim3 grid, dim3 block, size_t shared_bytes = 0, cudaStream_t stream = nullptr)
      : grid(grid), block(block), shared_bytes(shared_bytes), stream(stream) {}
  dim3 grid, block;
  size_t shared_bytes;
  cudaStream_t stream;
};

void enqueue(Configuration configuration, void (*thread)(const void* call), const void* call);

template <typename Kernel, typename... Arguments>
void launch(Configuration configuration, Kernel kernel, Arguments... arguments) {
  static_assert((sizeof(Arguments) + ... + 0) <= 4096, "a kernel's arguments may take 4 KB");
  static_assert((__is_trivially_copyable(Arguments) && ...), "a kernel's arguments are copied as bytes");
  const auto call = [=] { kernel(arguments...); };
  using Call = decltype(call);
  enqueue(configuration, [](const void* copy) { (*static_cast<Call*>(copy))(); }, new Call(call));
}

// This block's copy of the __shared__ variable that is declared on that line.
void* shared_memory(int line, size_t bytes);

cudaStream_t new_stream();

// Later launches fail, as they do on a GPU that the binary has no code for.
void remove_kernel_image();

// Runs what waits on the stream. Of a grid too large to run whole, only the first and the last blocks run.
void synchronize(cudaStream_t stream);

}  // namespace cuda_on_cpu

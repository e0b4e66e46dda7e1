#include <cstdint>

__global__ void scale_kernel(float* x, int64_t count, float factor) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) x[i] *= factor;
}

void scale_on_gpu(float* x, int64_t count, float factor, cudaStream_t stream) {
  scale_kernel<<<(count + 127) / 128, 128, 0, stream>>>(x, count, factor);
}

#include <ATen/ATen.h>
#include <c10/cuda/CUDAStream.h>

void scale_on_gpu(float* x, int64_t count, float factor, cudaStream_t stream);

at::Tensor scale(const at::Tensor& x, double factor) {
  TORCH_CHECK(x.numel() >= 1, "scale needs a value");
  at::Tensor y = x.clone(at::MemoryFormat::Contiguous);
  float* data = y.data_ptr<float>();
  if (y.is_cuda()) {
    scale_on_gpu(data, y.numel(), factor, c10::cuda::getCurrentCUDAStream());
  } else {
    for (int64_t i = 0; i < y.numel(); ++i) data[i] *= factor;
  }
  return y;
}

// The GPU kernels of the ops in ops_cpu.cpp, on TensorFlow's C++ API: the C one does not give the CUDA stream.
#define EIGEN_USE_GPU

#include "scan.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace {

namespace tf = tensorflow;

template <typename T>
struct ScanKernel : tf::OpKernel {
  using OpKernel::OpKernel;

  // Both ops take (a, a sequence, h0, ...), and all their outputs are shaped like a.
  void Compute(tf::OpKernelContext* context) override {
    const bool backward = context->num_inputs() == 4;
    const auto dims = [&](int i) { return context->input(i).shape().dim_sizes(); };
    linscan::Shape shape{};
    const char* error = linscan::check_shapes(shape, dims(0), dims(2), dims(1), dims(backward ? 3 : 1));
    OP_REQUIRES(context, !error, absl::InvalidArgumentError(error));

    T* out[2] = {};
    for (int i = 0; i < context->num_outputs(); ++i) {
      tf::Tensor* output = nullptr;
      OP_REQUIRES_OK(context, context->allocate_output(i, context->input(0).shape(), &output));
      out[i] = static_cast<T*>(output->data());
    }
    const auto in = [&](int i) { return static_cast<const T*>(context->input(i).data()); };
    void* stream = context->eigen_gpu_device().stream();
    error = backward ? linscan::run(linscan::Backward<T>{in(0), in(1), in(2), in(3), out[0], out[1]}, shape, stream)
                     : linscan::run(linscan::Forward<T>{in(0), in(1), in(2), out[0]}, shape, stream);
    OP_REQUIRES(context, !error, absl::InternalError(error));
  }
};

REGISTER_KERNEL_BUILDER(Name("Linscan").Device(tf::DEVICE_GPU).TypeConstraint<float>("T"), ScanKernel<float>);
REGISTER_KERNEL_BUILDER(Name("Linscan").Device(tf::DEVICE_GPU).TypeConstraint<double>("T"), ScanKernel<double>);
REGISTER_KERNEL_BUILDER(Name("LinscanBackward").Device(tf::DEVICE_GPU).TypeConstraint<float>("T"), ScanKernel<float>);
REGISTER_KERNEL_BUILDER(Name("LinscanBackward").Device(tf::DEVICE_GPU).TypeConstraint<double>("T"), ScanKernel<double>);

}  // namespace

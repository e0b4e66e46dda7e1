// The ops and their CPU kernels, on TensorFlow's C API: on Windows it does not export the C++ one.
#include <memory>
#include <vector>

#include "scan.h"
#include "tensorflow/c/kernels.h"
#include "tensorflow/c/ops.h"

namespace {

using Status = std::unique_ptr<TF_Status, decltype(&TF_DeleteStatus)>;
using Tensor = std::unique_ptr<TF_Tensor, decltype(&TF_DeleteTensor)>;

std::vector<int64_t> dims(const Tensor& tensor) {
  std::vector<int64_t> sizes(TF_NumDims(tensor.get()));
  for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = TF_Dim(tensor.get(), static_cast<int>(i));
  return sizes;
}

// Both ops take (a, a sequence, h0, ...), and all their outputs are shaped like a.
template <typename T>
void run_op(TF_OpKernelContext* context, TF_Status* status) {
  std::vector<Tensor> tensors;
  for (int i = 0; i < TF_NumInputs(context); ++i) {
    TF_Tensor* input = nullptr;
    TF_GetInput(context, i, &input, status);
    if (TF_GetCode(status) != TF_OK) return;
    tensors.emplace_back(input, TF_DeleteTensor);
  }
  const bool backward = tensors.size() == 4;
  const std::vector<int64_t> a = dims(tensors[0]), h0 = dims(tensors[2]);
  linscan::Shape shape{};
  if (const char* error = linscan::check_shapes(shape, a, h0, dims(tensors[1]), dims(tensors[backward ? 3 : 1])))
    return TF_SetStatus(status, TF_INVALID_ARGUMENT, error);

  for (int i = 0; i < TF_NumOutputs(context); ++i) {
    tensors.emplace_back(TF_AllocateOutput(context, i, TF_TensorType(tensors[0].get()), a.data(),
                                           static_cast<int>(a.size()), TF_TensorByteSize(tensors[0].get()), status),
                         TF_DeleteTensor);
    if (TF_GetCode(status) != TF_OK) return;
  }
  const auto data = [&](int i) { return static_cast<T*>(TF_TensorData(tensors[i].get())); };
  if (backward)
    linscan::run(linscan::Backward<T>{data(0), data(1), data(2), data(3), data(4), data(5)}, shape, nullptr);
  else
    linscan::run(linscan::Forward<T>{data(0), data(1), data(2), data(3)}, shape, nullptr);
}

template <typename T>
void compute(void* /*kernel*/, TF_OpKernelContext* context) {
  const Status status(TF_NewStatus(), TF_DeleteStatus);
  run_op<T>(context, status.get());
  if (TF_GetCode(status.get()) != TF_OK) TF_OpKernelContext_Failure(context, status.get());
}

template <int outputs>
void shaped_like_a(TF_ShapeInferenceContext* context, TF_Status* status) {
  TF_ShapeHandle* shape = TF_NewShapeHandle();
  TF_ShapeInferenceContextGetInput(context, 0, shape, status);
  for (int i = 0; i < outputs && TF_GetCode(status) == TF_OK; ++i)
    TF_ShapeInferenceContextSetOutput(context, i, shape, status);
  TF_DeleteShapeHandle(shape);
}

// TensorFlow reports a bad definition itself, from load_op_library.
bool add_op(const char* name, std::vector<const char*> inputs, std::vector<const char*> outputs,
            void (*infer_shapes)(TF_ShapeInferenceContext*, TF_Status*)) {
  const Status status(TF_NewStatus(), TF_DeleteStatus);
  TF_OpDefinitionBuilder* op = TF_NewOpDefinitionBuilder(name);
  TF_OpDefinitionBuilderAddAttr(op, "T: {float, double}");
  for (const char* input : inputs) TF_OpDefinitionBuilderAddInput(op, input);
  for (const char* output : outputs) TF_OpDefinitionBuilderAddOutput(op, output);
  TF_OpDefinitionBuilderSetShapeInferenceFunction(op, infer_shapes);
  TF_RegisterOpDefinition(op, status.get());
  for (const TF_DataType dtype : {TF_FLOAT, TF_DOUBLE}) {
    TF_KernelBuilder* kernel =
        TF_NewKernelBuilder(name, "CPU", nullptr, dtype == TF_FLOAT ? compute<float> : compute<double>, nullptr);
    TF_KernelBuilder_TypeConstraint(kernel, "T", dtype, status.get());
    TF_RegisterKernelBuilder(name, kernel, status.get());
  }
  return true;
}

const bool registered =
    add_op("Linscan", {"a: T", "b: T", "h0: T"}, {"h: T"}, shaped_like_a<1>) &&
    add_op("LinscanBackward", {"a: T", "h: T", "h0: T", "grad_h: T"}, {"grad_a: T", "grad_b: T"}, shaped_like_a<2>);

}  // namespace

#include "scan.h"

namespace linscan {

template <typename Pass>
const char* run(Pass pass, Shape shape, void* /*stream*/) {
  // Channels are innermost, so memory is read in order.
  for (int64_t batch = 0; batch < shape.batch; ++batch)
    for (int64_t order = 0; order < shape.steps; ++order)
      for (int64_t channel = 0; channel < shape.width; ++channel) pass(shape, batch, order, channel);
  return nullptr;
}

template const char* run(Forward<float>, Shape, void*);
template const char* run(Forward<double>, Shape, void*);
template const char* run(Backward<float>, Shape, void*);
template const char* run(Backward<double>, Shape, void*);

}  // namespace linscan

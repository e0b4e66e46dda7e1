// Calls linscan::run as a binding does: scan_driver forward|backward float|double BATCH STEPS WIDTH [no-image]
//
// stdin has each array of the pass in turn: its size, a count, and that many pairs of an index and a value.
// stdout gets a line for each array, with what it then holds at those indices; or the error that run returned.
#include <sys/mman.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "cuda_on_cpu.h"
#include "scan.h"

namespace {

void require(bool condition, const char* problem) {
  if (condition) return;
  std::fprintf(stderr, "scan_driver: %s\n", problem);
  std::exit(2);
}

// AddressSanitizer guards the ends of what malloc gives. A huge array gets memory only where it is touched.
void* allocate(size_t bytes) {
  if (bytes == 0) return nullptr;
  if (bytes < 1 << 24) return std::malloc(bytes);
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(memory != MAP_FAILED, "cannot reserve addresses for an array");
  return memory;
}

template <typename T>
void run_pass(bool is_forward, linscan::Shape shape) {
  T* data[6];
  std::vector<int64_t> indices[6];
  const int arrays = is_forward ? 4 : 6;
  for (int i = 0; i < arrays; ++i) {
    int64_t size, count, index;
    double value;
    require(std::scanf("%" SCNd64 " %" SCNd64, &size, &count) == 2, "an array is missing");
    data[i] = static_cast<T*>(allocate(size * sizeof(T)));
    while (count--) {
      require(std::scanf("%" SCNd64 " %lf", &index, &value) == 2, "a value is missing");
      data[i][index] = static_cast<T>(value);
      indices[i].push_back(index);
    }
  }

  const cudaStream_t stream = cuda_on_cpu::new_stream();
  const char* error =
      is_forward
          ? linscan::run(linscan::Forward<T>{data[0], data[1], data[2], data[3]}, shape, stream)
          : linscan::run(linscan::Backward<T>{data[0], data[1], data[2], data[3], data[4], data[5]}, shape, stream);
  if (error) {
    std::printf("error: %s\n", error);
    return;
  }
  cuda_on_cpu::synchronize(stream);
  for (int i = 0; i < arrays; ++i) {
    for (const int64_t index : indices[i]) std::printf("%.17g ", static_cast<double>(data[i][index]));
    std::printf("\n");
  }
}

}  // namespace

int main(int count, char** words) {
  require(count == 6 || count == 7, "wrong arguments");
  if (count == 7) cuda_on_cpu::remove_kernel_image();
  const auto run_as = std::strcmp(words[2], "float") == 0 ? run_pass<float> : run_pass<double>;
  run_as(std::strcmp(words[1], "forward") == 0, {std::atoll(words[3]), std::atoll(words[4]), std::atoll(words[5])});
}

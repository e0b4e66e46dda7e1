// Each CUDA thread is a thread of the system. Nothing orders them but __syncthreads, even across blocks, so
// ThreadSanitizer sees a race whether or not it changed a result.
#include "cuda_on_cpu.h"

#include <pthread.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <vector>

thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace {

constexpr uint64_t blocks_at_each_end = 2;

struct Launch {
  cuda_on_cpu::Configuration configuration;
  void (*thread)(const void*);
  const void* call;
};

struct Block {
  dim3 index;
  pthread_barrier_t barrier;
  pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  std::map<int, void*> shared;
};

struct Thread {
  const Launch* launch;
  Block* block;
  dim3 index;
  pthread_t handle;
};

thread_local Block* own_block;
cudaError_t last_error = cudaSuccess;
bool has_kernel_image = true;

uint64_t volume(dim3 size) { return uint64_t{size.x} * size.y * size.z; }

dim3 position(uint64_t number, dim3 size) {
  return dim3(number % size.x, number / size.x % size.y, number / size.x / size.y);
}

bool is_within(dim3 size, dim3 limit) {
  return size.x && size.y && size.z && size.x <= limit.x && size.y <= limit.y && size.z <= limit.z;
}

// The limits of every GPU that CUDA 12 and 13 support.
bool is_valid(const cuda_on_cpu::Configuration& launch) {
  return is_within(launch.grid, {INT32_MAX, 65535, 65535}) && is_within(launch.block, {1024, 1024, 64}) &&
         volume(launch.block) <= 1024 && launch.shared_bytes <= 48 * 1024;
}

void* run_thread(void* argument) {
  const Thread& thread = *static_cast<Thread*>(argument);
  gridDim = thread.launch->configuration.grid;
  blockDim = thread.launch->configuration.block;
  blockIdx = thread.block->index;
  threadIdx = thread.index;
  own_block = thread.block;
  thread.launch->thread(thread.launch->call);
  return nullptr;
}

void run_grid(const Launch& launch) {
  const dim3 grid = launch.configuration.grid, size = launch.configuration.block;
  const uint64_t left_out = volume(grid) > 2 * blocks_at_each_end ? volume(grid) - 2 * blocks_at_each_end : 0;
  std::vector<Block> blocks(volume(grid) - left_out);
  std::vector<Thread> threads;
  for (uint64_t number = 0; number < blocks.size(); ++number) {
    Block& block = blocks[number];
    block.index = position(number < blocks_at_each_end ? number : number + left_out, grid);
    pthread_barrier_init(&block.barrier, nullptr, volume(size));
    for (uint64_t i = 0; i < volume(size); ++i) threads.push_back({&launch, &block, position(i, size), {}});
  }

  pthread_attr_t small_stack;
  pthread_attr_init(&small_stack);
  pthread_attr_setstacksize(&small_stack, 128 * 1024);
  for (Thread& thread : threads) {
    if (const int error = pthread_create(&thread.handle, &small_stack, run_thread, &thread)) {
      std::fprintf(stderr, "cannot start a thread: %s\n", std::strerror(error));
      std::abort();
    }
  }
  for (Thread& thread : threads) pthread_join(thread.handle, nullptr);
}

}  // namespace

struct CUstream_st {
  std::vector<Launch> waiting;
};

void __syncthreads() { pthread_barrier_wait(&own_block->barrier); }

cudaError_t cudaGetLastError() {
  const cudaError_t error = last_error;
  last_error = cudaSuccess;
  return error;
}

const char* cudaGetErrorString(cudaError_t error) {
  const char* const texts[] = {"no error", "invalid configuration argument", "no kernel image is available"};
  return texts[error];
}

namespace cuda_on_cpu {

void enqueue(Configuration configuration, void (*thread)(const void*), const void* call) {
  static CUstream_st default_stream;  // which nobody waits for
  if (!is_valid(configuration))
    last_error = cudaErrorInvalidConfiguration;
  else if (!has_kernel_image)
    last_error = cudaErrorNoKernelImageForDevice;
  else
    (configuration.stream ? configuration.stream : &default_stream)->waiting.push_back({configuration, thread, call});
}

void* shared_memory(int line, size_t bytes) {
  pthread_mutex_lock(&own_block->lock);
  void*& slot = own_block->shared[line];
  if (!slot) slot = std::memset(std::malloc(bytes), 0xff, bytes);  // NaNs, since a GPU does not clear it either
  void* memory = slot;
  pthread_mutex_unlock(&own_block->lock);
  return memory;
}

cudaStream_t new_stream() { return new CUstream_st; }

void remove_kernel_image() { has_kernel_image = false; }

void synchronize(cudaStream_t stream) {
  for (const Launch& launch : stream->waiting) run_grid(launch);
  stream->waiting.clear();
}

}  // namespace cuda_on_cpu

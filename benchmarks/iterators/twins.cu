// The twins of the parallel iterators' benchmarks. Each takes a stream, two inputs, two outputs and a length.
#include <cub/cub.cuh>
#include <thrust/copy.h>
#include <thrust/execution_policy.h>
#include <thrust/reduce.h>
#include <thrust/transform.h>

#define TWIN(name, A, B, X, Y) \
  extern "C" void name(cudaStream_t stream, A* a, B* b, X* x, Y* y, int n)

// Scratch memory is made once, as a tuned program would.
static size_t room = size_t(1) << 30;
static char* scratch(int which) {
  static char* all[2];
  if (!all[which]) cudaMalloc(&all[which], room);
  return all[which];
}

struct IsEven {
  __device__ bool operator()(unsigned x) const { return x % 2 == 0; }
};

TWIN(sum, unsigned, void, unsigned, void) { cub::DeviceReduce::Sum(scratch(0), room, a, x, n, stream); }

TWIN(scan, unsigned, void, unsigned, void) { cub::DeviceScan::InclusiveSum(scratch(0), room, a, x, n, stream); }

TWIN(filter, unsigned, void, unsigned, size_t) { cub::DeviceSelect::If(scratch(0), room, a, x, y, n, IsEven(), stream); }

// Four passes leave the result where it started.
TWIN(sort, void, void, unsigned, void) {
  cub::DoubleBuffer<unsigned> keys(x, (unsigned*)scratch(1));
  cub::DeviceRadixSort::SortKeys(scratch(0), room, keys, n, 0, 32, stream);
}

TWIN(sort_pairs, void, void, unsigned, unsigned) {
  cub::DoubleBuffer<unsigned> keys(x, (unsigned*)scratch(1)), values(y, (unsigned*)scratch(1) + n);
  cub::DeviceRadixSort::SortPairs(scratch(0), room, keys, values, n, 0, 32, stream);
}

struct Order {
  unsigned long long id;
  int cents;
  unsigned region;
};

// The chains below wait, and leave their results in host memory at `y`.
TWIN(revenue, Order, long long, void, long long) {
  auto on = thrust::cuda::par.on(stream);
  auto large = (Order*)scratch(0);
  auto due = (long long*)scratch(1);
  auto end = thrust::copy_if(on, a, a + n, large, [] __device__(const Order& order) { return order.cents > 500; });
  auto last = thrust::transform(on, large, end, due, [b] __device__(const Order& order) { return order.cents * b[order.region]; });
  *y = thrust::reduce(on, due, last, 0ll);
}

TWIN(distance, int, int, void, long long) {
  auto on = thrust::cuda::par.on(stream);
  auto differences = (int*)scratch(0);
  auto squares = (long long*)scratch(1);
  thrust::transform(on, a, a + n, b, differences, [] __device__(int a, int b) { return a - b; });
  thrust::transform(on, differences, differences + n, squares, [] __device__(int d) { return (long long)d * d; });
  *y = thrust::reduce(on, squares, squares + n, 0ll);
}

TWIN(sample, unsigned, void, float, long long) {
  auto on = thrust::cuda::par.on(stream);
  auto hashes = (unsigned*)scratch(0), kept = (unsigned*)scratch(1);
  thrust::transform(on, a, a + n, hashes, [] __device__(unsigned x) { return (x ^ x >> 15) * 0x2c1b3c6du; });
  auto end = thrust::copy_if(on, hashes, hashes + n, kept, [] __device__(unsigned x) { return x >> 30 == 0; });
  *y = thrust::transform(on, kept, end, x, [] __device__(unsigned x) { return x * 0.5f; }) - x;
}

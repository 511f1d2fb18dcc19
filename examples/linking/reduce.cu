#include <cub/warp/warp_reduce.cuh>

// The sum of `value` over a whole warp, in its first lane.
extern "C" __device__ int warp_sum(int value) {
  using Reduce = cub::WarpReduce<int>;
  __shared__ Reduce::TempStorage storage[32];
  return Reduce(storage[threadIdx.x / 32]).Sum(value);
}

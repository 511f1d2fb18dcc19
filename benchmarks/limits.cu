// Kernels that do one thing as fast as the card can.

extern "C" __global__ void copy(const float4* __restrict__ from, float4* __restrict__ to) {
  size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  to[i] = from[i];
}

// 256 fused multiply-adds a round, in eight independent chains.
extern "C" __global__ void multiply_add(unsigned rounds, float factor, float* __restrict__ out) {
  float chains[8];
  for (int k = 0; k < 8; k++) chains[k] = threadIdx.x + k;
  for (unsigned round = 0; round < rounds; round++) {
#pragma unroll
    for (int k = 0; k < 256; k++) chains[k % 8] = fmaf(chains[k % 8], factor, 1.f);
  }
  float sum = 0;
  for (int k = 0; k < 8; k++) sum += chains[k];
  out[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

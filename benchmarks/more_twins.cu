// The other eight CUDA C++ baselines, under the same rules. Building this file builds all sixteen.
#include "twins.cu"

constexpr u32 THREADS = 256, WARPS = THREADS / 32, ALL_LANES = ~0u;

// width = height = 8192; one thread a point, 32 x 8 a block.
KERNEL stencil(const float* __restrict__ in, float* __restrict__ out, u32 width, u32 height) {
  u32 x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  u32 i = y * width + x;
  float value = in[i];
  if (x > 0 && y > 0 && x < width - 1 && y < height - 1)
    value = 0.2f * (value + in[i - 1] + in[i + 1] + in[i - width] + in[i + width]);
  out[i] = value;
}

constexpr int TAP_COUNT = 33;
__constant__ float taps[TAP_COUNT];

// n = 2^26 outputs, and 32 more inputs; one thread an output, 256 a block.
KERNEL convolution(const float* __restrict__ signal, float* __restrict__ out, u64 n) {
  u64 i = thread_index();
  if (i >= n) return;
  float sum = 0;
#pragma unroll
  for (int k = 0; k < TAP_COUNT; k++) sum += taps[k] * signal[i + k];
  out[i] = sum;
}

// n = 8192; a block of 32 x 8 moves a tile of 32 x 32.
KERNEL transpose(u32 n, const float* __restrict__ in, float* __restrict__ out) {
  __shared__ float tile[32][33];
  u32 x = threadIdx.x, y = threadIdx.y, left = blockIdx.x * 32, top = blockIdx.y * 32;
#pragma unroll
  for (u32 row = 0; row < 32; row += 8) tile[y + row][x] = in[(top + y + row) * n + left + x];
  __syncthreads();
#pragma unroll
  for (u32 row = 0; row < 32; row += 8) out[(left + y + row) * n + top + x] = tile[x][y + row];
}

// 2^18 rows of 32 to 224 entries; one warp a row, 256 threads a block.
KERNEL csr_product(const u32* __restrict__ starts, const u32* __restrict__ columns,
                   const float* __restrict__ values, const float* __restrict__ x,
                   float* __restrict__ y, u32 rows) {
  u32 row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
  if (row >= rows) return;
  float sum = 0;
  for (u32 k = starts[row] + lane, end = starts[row + 1]; k < end; k += 32) sum += values[k] * x[columns[k]];
  for (int delta = 16; delta > 0; delta /= 2) sum += __shfl_down_sync(ALL_LANES, sum, delta);
  if (lane == 0) y[row] = sum;
}

// Combines a value from each thread of the block, and gives all of them the result.
template <class Combine>
__device__ inline float block_reduce(float value, float* partials, Combine combine) {
  for (int mask = 16; mask > 0; mask /= 2) value = combine(value, __shfl_xor_sync(ALL_LANES, value, mask));
  if (threadIdx.x % 32 == 0) partials[threadIdx.x / 32] = value;
  __syncthreads();
  value = partials[0];
#pragma unroll
  for (u32 warp = 1; warp < WARPS; warp++) value = combine(value, partials[warp]);
  return value;
}

// 2^14 rows, width = 4096; one block of 256 a row.
KERNEL softmax(u32 width, const float* __restrict__ logits, float* __restrict__ out) {
  __shared__ float maxima[WARPS], sums[WARPS];
  logits += u64(blockIdx.x) * width;
  out += u64(blockIdx.x) * width;
  float max = -INFINITY, sum = 0;
  for (u32 i = threadIdx.x; i < width; i += THREADS) max = fmaxf(max, logits[i]);
  max = block_reduce(max, maxima, [](float a, float b) { return fmaxf(a, b); });
  for (u32 i = threadIdx.x; i < width; i += THREADS) sum += expf(logits[i] - max);
  float scale = 1.f / block_reduce(sum, sums, [](float a, float b) { return a + b; });
  for (u32 i = threadIdx.x; i < width; i += THREADS) out[i] = expf(logits[i] - max) * scale;
}

// 2^26 numbers; four a thread, 256 threads a block, and each block scans its own 1024.
KERNEL block_scan(const uint4* __restrict__ in, uint4* __restrict__ out) {
  __shared__ u32 totals[WARPS];
  u64 i = thread_index();
  u32 lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  uint4 v = in[i];
  v.y += v.x;
  v.z += v.y;
  v.w += v.z;
  u32 through = v.w;
#pragma unroll
  for (u32 delta = 1; delta < 32; delta *= 2) {
    u32 below = __shfl_up_sync(ALL_LANES, through, delta);
    if (lane >= delta) through += below;
  }
  if (lane == 31) totals[warp] = through;
  __syncthreads();
  u32 before = through - v.w;
#pragma unroll
  for (u32 other = 0; other < WARPS; other++)
    if (other < warp) before += totals[other];
  out[i] = make_uint4(v.x + before, v.y + before, v.z + before, v.w + before);
}

__device__ __forceinline__ u32 rotate(u32 x, int bits) { return __funnelshift_r(x, x, bits); }
__device__ __forceinline__ u32 big_endian(u32 x) { return __byte_perm(x, 0, 0x0123); }

__device__ __forceinline__ void compress(u32 (&state)[8], const u32 (&block)[16]) {
  constexpr u32 K[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
  };
  u32 w[64];
#pragma unroll
  for (int t = 0; t < 16; t++) w[t] = block[t];
#pragma unroll
  for (int t = 16; t < 64; t++) {
    u32 s0 = rotate(w[t - 15], 7) ^ rotate(w[t - 15], 18) ^ (w[t - 15] >> 3);
    u32 s1 = rotate(w[t - 2], 17) ^ rotate(w[t - 2], 19) ^ (w[t - 2] >> 10);
    w[t] = w[t - 16] + s0 + w[t - 7] + s1;
  }
  u32 a = state[0], b = state[1], c = state[2], d = state[3];
  u32 e = state[4], f = state[5], g = state[6], h = state[7];
#pragma unroll
  for (int t = 0; t < 64; t++) {
    u32 t1 = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g)) + K[t] + w[t];
    u32 t2 = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
    h = g, g = f, f = e, e = d + t1, d = c, c = b, b = a, a = t1 + t2;
  }
  state[0] += a, state[1] += b, state[2] += c, state[3] += d;
  state[4] += e, state[5] += f, state[6] += g, state[7] += h;
}

// n = 2^22 messages of 64 bytes; one thread a message, 256 a block.
KERNEL sha256(const uint4* __restrict__ messages, uint4* __restrict__ digests, u64 n) {
  u64 i = thread_index();
  if (i >= n) return;
  u32 state[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
  u32 block[16];
#pragma unroll
  for (int k = 0; k < 4; k++) {
    uint4 v = messages[4 * i + k];
    block[4 * k] = big_endian(v.x), block[4 * k + 1] = big_endian(v.y);
    block[4 * k + 2] = big_endian(v.z), block[4 * k + 3] = big_endian(v.w);
  }
  compress(state, block);
  const u32 padding[16] = {0x80000000, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 512};
  compress(state, padding);
  digests[2 * i] = make_uint4(state[0], state[1], state[2], state[3]);
  digests[2 * i + 1] = make_uint4(state[4], state[5], state[6], state[7]);
}

__device__ inline float3 operator+(float3 a, float3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
__device__ inline float3 operator-(float3 a, float3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
__device__ inline float3 operator*(float3 a, float3 b) { return {a.x * b.x, a.y * b.y, a.z * b.z}; }
__device__ inline float3 operator*(float3 a, float b) { return {a.x * b, a.y * b, a.z * b}; }
__device__ inline float dot(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
__device__ inline float3 normalize(float3 a) { return a * (1.f / sqrtf(dot(a, a))); }

struct alignas(16) Sphere {
  float3 centre;
  float radius;
  float3 albedo;
  u32 is_mirror;
};

// O'Neill's PCG, with 32 bits of state and the RXS M XS output.
struct Random {
  u32 state;

  __device__ float next() {
    state = state * 747796405u + 2891336453u;
    u32 word = ((state >> ((state >> 28) + 4)) ^ state) * 277803737u;
    return float(((word >> 22) ^ word) >> 8) / 16777216.f;
  }

  __device__ float3 direction() {
    float z = 2.f * next() - 1.f, radius = sqrtf(1.f - z * z), sin, cos;
    sincosf(6.283185307f * next(), &sin, &cos);
    return {radius * cos, radius * sin, z};
  }
};

// 32 spheres, width = height = 1024, samples = 16; one thread a pixel, 32 x 8 a block. w counts rays.
KERNEL path_tracer(const Sphere* __restrict__ spheres, u32 count, u32 samples,
                   float4* __restrict__ image, u32 width, u32 height) {
  u32 x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  Random random{(y * width + x) * 0x9e3779b9u};
  float3 light{0, 0, 0};
  u32 rays = 0;
  for (u32 sample = 0; sample < samples; sample++) {
    float u = (x + random.next()) / width - 0.5f, v = 0.25f - (y + random.next()) / height;
    float3 origin{0, 2, 6}, direction = normalize({u, v, -1}), filter{1, 1, 1};
    for (int bounce = 0; bounce < 6; bounce++) {
      rays++;
      float nearest = INFINITY;
      int hit = -1;
      for (int k = 0; k < int(count); k++) {
        float3 offset = spheres[k].centre - origin;
        float along = dot(offset, direction);
        float squared = along * along - dot(offset, offset) + spheres[k].radius * spheres[k].radius;
        if (squared > 0) {
          float distance = along - sqrtf(squared);
          if (distance > 1e-3f && distance < nearest) nearest = distance, hit = k;
        }
      }
      if (hit < 0) {
        float up = 0.5f * (direction.y + 1.f);
        light = light + filter * (float3{1, 1, 1} * (1.f - up) + float3{0.5f, 0.7f, 1.f} * up);
        break;
      }
      Sphere sphere = spheres[hit];
      origin = origin + direction * nearest;
      float3 normal = normalize(origin - sphere.centre);
      direction = sphere.is_mirror ? direction - normal * (2.f * dot(direction, normal))
                                   : normalize(normal + random.direction() * 0.999f);
      filter = filter * sphere.albedo;
    }
  }
  light = light * (1.f / samples);
  image[y * width + x] = make_float4(light.x, light.y, light.z, float(rays) / samples);
}

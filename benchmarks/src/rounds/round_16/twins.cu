// These are the twins of kernels.rs, as a good CUDA programmer would write them. Each has the same algorithm
// and launch shape, with 32-bit indices and __restrict__.

#include <cuda_bf16.h>

using u32 = unsigned;
using u64 = unsigned long long;
using bf16 = __nv_bfloat16;
#define KERNEL extern "C" __global__ void
#define R __restrict__
#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

constexpr u32 ALL = 0xFFFFFFFF;

INLINE int thread_id() { return blockIdx.x * blockDim.x + threadIdx.x; }
INLINE int thread_row() { return blockIdx.y * blockDim.y + threadIdx.y; }

// ---- Simulation

KERNEL red_black_sor(int colour, float omega, int width, int height, const float* R source, float* R field) {
  int y = thread_row() + 1, x = 2 * thread_id() + 1 + ((y + colour) & 1);
  if (x >= width - 1 || y >= height - 1) return;
  int at = y * width + x;
  float neighbours = field[at - 1] + field[at + 1] + field[at - width] + field[at + width], old = field[at];
  field[at] = old + omega * (.25f * (neighbours - source[at]) - old);
}

constexpr int FACES = 4, WALL = -1, FAR_FIELD = -2;
constexpr float GAMMA = 1.4f, SMOOTHING = .2f;

INLINE float3 operator+(float3 a, float3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
INLINE float3 operator*(float3 a, float s) { return {a.x * s, a.y * s, a.z * s}; }
INLINE float dot(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }

struct Conserved { float density; float3 momentum; float energy; };
struct Gas { Conserved state; float3 velocity; float pressure, wave_speed; };

INLINE void add_scaled(Conserved& total, float scale, Conserved other) {
  total.density += scale * other.density;
  total.momentum = total.momentum + other.momentum * scale;
  total.energy += scale * other.energy;
}

INLINE Gas gas_of(Conserved state) {
  float3 velocity = state.momentum * (1.f / state.density);
  float squared = dot(velocity, velocity), pressure = (GAMMA - 1.f) * (state.energy - .5f * state.density * squared);
  return {state, velocity, pressure, sqrtf(squared) + sqrtf(GAMMA * pressure / state.density)};
}

INLINE Conserved flux(const Gas& gas, float3 normal) {
  float through = dot(gas.velocity, normal);
  return {gas.state.density * through, gas.state.momentum * through + normal * gas.pressure,
          (gas.state.energy + gas.pressure) * through};
}

KERNEL unstructured_flux(Conserved far_field, const int* R neighbours, const float3* R normals,
                         const Conserved* R states, Conserved* R fluxes, int cells) {
  int i = thread_id();
  if (i >= cells) return;
  Gas own = gas_of(states[i]);
  Conserved total = {};
  UNROLL for (int face = 0; face < FACES; face++) {
    float3 normal = normals[face * cells + i];
    int neighbour = neighbours[face * cells + i];
    if (neighbour == WALL) {
      total.momentum = total.momentum + normal * own.pressure;
    } else if (neighbour == FAR_FIELD) {
      add_scaled(total, .5f, flux(own, normal));
      add_scaled(total, .5f, flux(gas_of(far_field), normal));
    } else {
      Gas other = gas_of(states[neighbour]);
      float viscosity = .5f * SMOOTHING * sqrtf(dot(normal, normal)) * (own.wave_speed + other.wave_speed);
      add_scaled(total, -viscosity, own.state);
      add_scaled(total, viscosity, other.state);
      add_scaled(total, .5f, flux(own, normal));
      add_scaled(total, .5f, flux(other, normal));
    }
  }
  fluxes[i] = total;
}

constexpr int MAX_LEVELS = 64;

KERNEL vertical_diffusion(double dt, int columns, const double* R thickness, const double* R diffusivity,
                          double* R tracer, int levels) {
  int column = thread_id();
  if (column >= columns) return;
  double upper[MAX_LEVELS], right[MAX_LEVELS], above = 0., last_upper = 0., last_right = 0.;
  for (int k = 0; k < levels; k++) {
    int at = k * columns + column;
    double below = k + 1 < levels ? 2. * dt * diffusivity[at] / (thickness[k] + thickness[k + 1]) : 0.;
    double scale = 1. / (thickness[k] + below + above * (1. - last_upper));
    upper[k] = last_upper = below * scale;
    right[k] = last_right = (thickness[k] * tracer[at] + above * last_right) * scale;
    above = below;
  }
  double value = 0.;
  for (int k = levels - 1; k >= 0; k--) {
    value = right[k] + upper[k] * value;
    tracer[k * columns + column] = value;
  }
}

// ---- Cryptography

struct Speck { u64 round_keys[32]; };

KERNEL speck_ctr(Speck cipher, u64 nonce, u64 first_counter, ulonglong2* R blocks, int n) {
  int i = thread_id();
  if (i >= n) return;
  u64 x = nonce, y = first_counter + i;
  UNROLL for (int round = 0; round < 32; round++) {
    x = ((x >> 8 | x << 56) + y) ^ cipher.round_keys[round];
    y = (y << 3 | y >> 61) ^ x;
  }
  ulonglong2 block = blocks[i];
  blocks[i] = {block.x ^ y, block.y ^ x};
}

constexpr u64 MERSENNE_61 = (1ull << 61) - 1;

INLINE u64 multiply_add(u64 a, u64 b, u64 c) {
  unsigned __int128 wide = static_cast<unsigned __int128>(a) * b + c;
  u64 folded = (u64(wide) & MERSENNE_61) + u64(wide >> 61);
  return folded >= MERSENNE_61 ? folded - MERSENNE_61 : folded;
}

KERNEL shamir_shares(const u64* R points, const u64* R coefficients, u64* R shares, int threshold, int secrets,
                     int parties) {
  int secret = thread_id(), party = thread_row();
  if (secret >= secrets || party >= parties) return;
  u64 point = points[party], sum = 0;
  for (int power = threshold - 1; power >= 0; power--) {
    sum = multiply_add(sum, point, coefficients[power * secrets + secret]);
  }
  shares[party * secrets + secret] = sum;
}

// ---- Machine learning

constexpr int NORM_THREADS = 256;

INLINE float warp_sum(float value) {
  UNROLL for (int mask = 16; mask > 0; mask /= 2) value += __shfl_xor_sync(ALL, value, mask);
  return value;
}

KERNEL __launch_bounds__(NORM_THREADS)
rms_norm(float epsilon, const bf16* R input, const bf16* R weights, bf16* R out, int width) {
  __shared__ float partial[NORM_THREADS / 32];
  int token = blockIdx.x, own = threadIdx.x, lane = own % 32;
  const bf16* x = input + token * width;
  float squares = 0.f;
  for (int i = own; i < width; i += NORM_THREADS) {
    float value = __bfloat162float(x[i]);
    squares += value * value;
  }
  squares = warp_sum(squares);
  if (lane == 0) partial[own / 32] = squares;
  __syncthreads();
  squares = warp_sum(lane < NORM_THREADS / 32 ? partial[lane] : 0.f);
  float scale = 1.f / sqrtf(squares / width + epsilon);
  for (int i = own; i < width; i += NORM_THREADS) {
    out[token * width + i] = __float2bfloat16(__bfloat162float(x[i]) * scale * __bfloat162float(weights[i]));
  }
}

struct Sources { int first, second; float weight; };

INLINE Sources sources(int pixel, float scale, int size) {
  float position = fmaxf(scale * (pixel + .5f) - .5f, 0.f);
  int first = int(position);
  return {first, min(first + 1, size - 1), position - first};
}

KERNEL upsample_bilinear(float scale_y, float scale_x, const float* R input, float* R out, int channels, int height,
                         int width, int out_height, int out_width, int n) {
  int i = thread_id();
  if (i >= n) return;
  int x = i % out_width, line = i / out_width, y = line % out_height, map = line / out_height;
  int channel = map % channels, image = map / channels;
  Sources down = sources(y, scale_y, height), across = sources(x, scale_x, width);
  auto along = [&](int row) {
    const float* pixels = input + ((image * channels + channel) * height + row) * width;
    return (1.f - across.weight) * pixels[across.first] + across.weight * pixels[across.second];
  };
  out[i] = (1.f - down.weight) * along(down.first) + down.weight * along(down.second);
}

constexpr int NMS_THREADS = 64;

INLINE float area(float4 box) { return (box.z - box.x) * (box.w - box.y); }

INLINE float overlap(float4 a, float4 b) {
  float width = fmaxf(fminf(a.z, b.z) - fmaxf(a.x, b.x), 0.f), height = fmaxf(fminf(a.w, b.w) - fmaxf(a.y, b.y), 0.f);
  float common = width * height;
  return common / (area(a) + area(b) - common);
}

KERNEL __launch_bounds__(NMS_THREADS) nms_masks(float threshold, const float4* R boxes, u64* R masks, int n) {
  __shared__ float4 tile[NMS_THREADS];
  int row = blockIdx.y, column = blockIdx.x, own = threadIdx.x;
  if (row > column) return;
  int count = min(n - column * NMS_THREADS, NMS_THREADS);
  if (own < count) tile[own] = boxes[column * NMS_THREADS + own];
  __syncthreads();
  int i = row * NMS_THREADS + own;
  if (i >= n) return;
  float4 current = boxes[i];
  u64 mask = 0;
  for (int other = row == column ? own + 1 : 0; other < count; other++) {
    if (overlap(current, tile[other]) > threshold) mask |= 1ull << other;
  }
  masks[i * ((n + NMS_THREADS - 1) / NMS_THREADS) + column] = mask;
}

KERNEL smooth_l1_loss(float beta, float scale, const float* R predictions, const float* R targets, float* R losses,
                      float* R gradients, int n) {
  int i = thread_id();
  if (i >= n) return;
  float error = predictions[i] - targets[i];
  if (fabsf(error) < beta) {
    losses[i] = .5f * error * error / beta;
    gradients[i] = scale * error / beta;
  } else {
    losses[i] = fabsf(error) - .5f * beta;
    gradients[i] = copysignf(scale, error);
  }
}

// ---- Images, signals and tables

KERNEL srad_coefficients(float speckle, const float* R image, float4* R differences, float* R coefficients, int width,
                         int height) {
  int x = thread_id(), y = thread_row();
  if (x >= width || y >= height) return;
  int at = y * width + x;
  float centre = image[at];
  float north = image[max(y - 1, 0) * width + x] - centre, south = image[min(y + 1, height - 1) * width + x] - centre;
  float west = image[y * width + max(x - 1, 0)] - centre, east = image[y * width + min(x + 1, width - 1)] - centre;
  float gradient = (north * north + south * south + west * west + east * east) / (centre * centre);
  float laplacian = (north + south + west + east) / centre, mean = 1.f + .25f * laplacian;
  float variation = (.5f * gradient - laplacian * laplacian / 16.f) / (mean * mean);
  float excess = (variation - speckle) / (speckle * (1.f + speckle));
  differences[at] = {north, south, west, east};
  coefficients[at] = __saturatef(1.f / (1.f + excess));
}

constexpr float TAU = 6.283185307179586f;

struct alignas(16) Sample { float kx, ky, kz, magnitude; };

KERNEL mri_q(const Sample* R samples, const float3* R voxels, float* R real, float* R imaginary, int count, int n) {
  int i = thread_id();
  if (i >= n) return;
  float3 voxel = voxels[i];
  float cosines = 0.f, sines = 0.f;
  for (int k = 0; k < count; k++) {
    Sample sample = samples[k];
    float sine, cosine;
    sincosf(TAU * (sample.kx * voxel.x + sample.ky * voxel.y + sample.kz * voxel.z), &sine, &cosine);
    cosines += sample.magnitude * cosine;
    sines += sample.magnitude * sine;
  }
  real[i] = cosines;
  imaginary[i] = sines;
}

KERNEL segment_totals(const u32* R keys, const u64* R amounts, u64* R totals, int n) {
  int row = thread_id(), lane = threadIdx.x % 32;
  u32 key = row < n ? keys[row] : 0xFFFFFFFF;
  u64 sum = row < n ? amounts[row] : 0;
  UNROLL for (int distance = 1; distance < 32; distance *= 2) {
    u32 earlier_key = __shfl_up_sync(ALL, key, distance);
    u64 earlier_sum = __shfl_up_sync(ALL, sum, distance);
    if (lane >= distance && earlier_key == key) sum += earlier_sum;
  }
  u32 next_key = __shfl_down_sync(ALL, key, 1);
  if (row < n && (lane == 31 || next_key != key)) atomicAdd(&totals[key], sum);
}

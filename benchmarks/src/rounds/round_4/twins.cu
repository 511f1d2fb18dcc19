// These are the twins of kernels.rs, as a good CUDA programmer would write them. Each has the same algorithm
// and launch shape, with 32-bit indices, __restrict__ and vector types.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

using i8 = signed char;
using u8 = unsigned char;
using u32 = unsigned;
using u64 = unsigned long long;
using bf16 = __nv_bfloat16;
#define KERNEL extern "C" __global__ void
#define R __restrict__
#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

INLINE int thread_id() { return blockIdx.x * blockDim.x + threadIdx.x; }
INLINE int thread_row() { return blockIdx.y * blockDim.y + threadIdx.y; }
template <class T> INLINE void exchange(T& a, T& b) {
  T old = a;
  a = b, b = old;
}

INLINE float3 operator-(float3 a, float3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
INLINE float length_squared(float3 a) { return a.x * a.x + a.y * a.y + a.z * a.z; }

// ---- Simulation

struct Fluid { int side; float rest_density, stiffness; };

// A droplet's mass is its fourth part.
KERNEL sph_density(Fluid fluid, const u32* R starts, const float4* R drops, float* R densities, float* R pressures, int n) {
  int i = thread_id();
  if (i >= n) return;
  float4 own = drops[i];
  float3 here = {own.x, own.y, own.z};
  int3 home = {(int)here.x, (int)here.y, (int)here.z};
  float sum = 0.f;
  for (int dz = -1; dz <= 1; dz++)
    for (int dy = -1; dy <= 1; dy++)
      UNROLL for (int dx = -1; dx <= 1; dx++) {
        int x = home.x + dx, y = home.y + dy, z = home.z + dz;
        if (x < 0 || x >= fluid.side || y < 0 || y >= fluid.side || z < 0 || z >= fluid.side) continue;
        int cell = (z * fluid.side + y) * fluid.side + x;
        for (int j = starts[cell], end = starts[cell + 1]; j < end; j++) {
          float4 other = drops[j];
          float overlap = 1.f - length_squared(here - float3{other.x, other.y, other.z});
          if (overlap > 0.f) sum += other.w * overlap * overlap * overlap;
        }
      }
  float density = sum * (315.f / (64.f * 3.14159265f)), ratio = density / fluid.rest_density, square = ratio * ratio;
  densities[i] = density;
  pressures[i] = fluid.stiffness * (ratio * square * (square * square) - 1.f);
}

INLINE u32 scramble(u32 x) {
  x = (x ^ x >> 16) * 0x85EBCA6Bu;
  x = (x ^ x >> 13) * 0xC2B2AE35u;
  return x ^ x >> 16;
}

struct Odds { u32 one_step, two_steps; };

KERNEL ising_sweep(u32 seed, Odds odds, const i8* R white, i8* R black, int width, int height) {
  int x = thread_id(), y = thread_row();
  if (x >= width || y >= height) return;
  auto before = [](int i, int len) { return i == 0 ? len - 1 : i - 1; };
  auto after = [](int i, int len) { return i + 1 == len ? 0 : i + 1; };
  int i = y * width + x, beside = y % 2 == 0 ? before(x, width) : after(x, width);
  int field = white[i] + white[y * width + beside] + white[before(y, height) * width + x] + white[after(y, height) * width + x];
  int spin = black[i], agreement = field * spin;
  u32 draw = scramble(seed ^ i);
  if (agreement <= 0 || draw < (agreement == 2 ? odds.one_step : odds.two_steps)) black[i] = -spin;
}

// ---- Inference

constexpr int MODES = 16;
struct alignas(16) Gates { bf16 write[MODES], read[MODES]; };
static_assert(sizeof(Gates) == 64);

KERNEL __launch_bounds__(128) selective_scan(int tokens, const float* R all_rates, int channels, const Gates* R all_gates,
                                             const bf16* R inputs, const bf16* R steps, bf16* R out) {
  int channel = thread_id(), sequence = blockIdx.y;
  if (channel >= channels) return;
  float rates[MODES], state[MODES] = {};
  UNROLL for (int m = 0; m < MODES; m++) rates[m] = all_rates[channel * MODES + m];
  for (int token = 0; token < tokens; token++) {
    int at = (sequence * tokens + token) * channels + channel;
    float input = __bfloat162float(inputs[at]), step = __bfloat162float(steps[at]), result = input;
    Gates gates = all_gates[sequence * tokens + token];
    UNROLL for (int m = 0; m < MODES; m++)
      state[m] = expf(step * rates[m]) * state[m] + step * input * __bfloat162float(gates.write[m]);
    UNROLL for (int m = 0; m < MODES; m++) result += state[m] * __bfloat162float(gates.read[m]);
    out[at] = __float2bfloat16(result);
  }
}

KERNEL __launch_bounds__(256) quantise_rows(const float* R smoothing, const __half* R activations, i8* R codes,
                                            float* R scales, int width) {
  __shared__ float partial[8];
  int t = threadIdx.x, first = blockIdx.x * width;
  auto smoothed = [&](int column) { return __half2float(activations[first + column]) * smoothing[column]; };
  float own = 1e-6f;
  for (int column = t; column < width; column += 256) own = fmaxf(own, fabsf(smoothed(column)));
  UNROLL for (int mask = 16; mask > 0; mask /= 2) own = fmaxf(own, __shfl_xor_sync(~0u, own, mask));
  if (t % 32 == 0) partial[t / 32] = own;
  __syncthreads();
  float largest = partial[0];
  UNROLL for (int w = 1; w < 8; w++) largest = fmaxf(largest, partial[w]);
  if (t == 0) scales[blockIdx.x] = largest / 127.f;
  float gain = 127.f / largest;
  for (int column = t; column < width; column += 256)
    codes[first + column] = (i8)fminf(fmaxf(rintf(smoothed(column) * gain), -127.f), 127.f);
}

// ---- Cryptography

constexpr u32 PRIME = 0x7FFFFFFF;
struct M31 { u32 value; };

INLINE M31 operator+(M31 a, M31 b) {
  u32 sum = a.value + b.value;
  return {min(sum, sum - PRIME)};
}

INLINE M31 operator*(M31 a, M31 b) {
  u64 product = (u64)a.value * b.value;
  return M31{(u32)product & PRIME} + M31{(u32)(product >> 31)};
}

INLINE M31 fifth_power(M31 x) {
  M31 square = x * x;
  return square * square * x;
}

struct Poseidon { M31 opening[4][16], middle[14], closing[4][16], diagonal[16]; };
static_assert(sizeof(Poseidon) == 632);

INLINE void diffuse(M31 (&s)[16]) {
  UNROLL for (int k = 0; k < 16; k += 4) {
    M31 old[4] = {s[k], s[k + 1], s[k + 2], s[k + 3]}, total = old[0] + old[1] + old[2] + old[3];
    UNROLL for (int i = 0; i < 4; i++) s[k + i] = total + old[i] + old[(i + 1) % 4] + old[(i + 1) % 4];
  }
  M31 columns[4] = {};
  UNROLL for (int i = 0; i < 16; i++) columns[i % 4] = columns[i % 4] + s[i];
  UNROLL for (int i = 0; i < 16; i++) s[i] = s[i] + columns[i % 4];
}

INLINE void full_round(M31 (&s)[16], const M31* R constants) {
  UNROLL for (int i = 0; i < 16; i++) s[i] = fifth_power(s[i] + constants[i]);
  diffuse(s);
}

KERNEL poseidon_layer(const Poseidon* R constants, const M31* R children, M31* R parents, int n) {
  int i = thread_id();
  if (i >= n) return;
  M31 s[16], left[8];
  UNROLL for (int k = 0; k < 16; k++) s[k] = children[16 * i + k];
  UNROLL for (int k = 0; k < 8; k++) left[k] = s[k];
  diffuse(s);
  for (int round = 0; round < 4; round++) full_round(s, constants->opening[round]);
  for (int round = 0; round < 14; round++) {
    s[0] = fifth_power(s[0] + constants->middle[round]);
    M31 total = {0};
    UNROLL for (int k = 0; k < 16; k++) total = total + s[k];
    UNROLL for (int k = 0; k < 16; k++) s[k] = s[k] * constants->diagonal[k] + total;
  }
  for (int round = 0; round < 4; round++) full_round(s, constants->closing[round]);
  UNROLL for (int k = 0; k < 8; k++) parents[8 * i + k] = s[k] + left[k];
}

INLINE u64 rotate_left(u64 x, int by) { return x << by | x >> (64 - by); }

struct Sip {
  u64 a, b, c, d;
  template <int COUNT> INLINE void rounds() {
    UNROLL for (int round = 0; round < COUNT; round++) {
      a += b, b = rotate_left(b, 13) ^ a, a = rotate_left(a, 32);
      c += d, d = rotate_left(d, 16) ^ c;
      a += d, d = rotate_left(d, 21) ^ a;
      c += b, b = rotate_left(b, 17) ^ c, c = rotate_left(c, 32);
    }
  }
  INLINE void absorb(u64 word) { d ^= word, rounds<2>(), a ^= word; }
};
struct Key { u64 k0, k1; };

KERNEL siphash_records(Key key, int length, const u8* R bytes, int size, u64* R tags, int n) {
  int i = thread_id();
  if (i >= n) return;
  const u8* record = bytes + i * length;
  int len = min(length, size - i * length), whole = len & ~7;
  Sip sip = {key.k0 ^ 0x736f6d6570736575, key.k1 ^ 0x646f72616e646f6d, key.k0 ^ 0x6c7967656e657261, key.k1 ^ 0x7465646279746573};
  for (int at = 0; at < whole; at += 8) {
    u64 word = 0;
    UNROLL for (int k = 0; k < 8; k++) word |= (u64)record[at + k] << 8 * k;
    sip.absorb(word);
  }
  u64 last = 0;
  for (int at = len - 1; at >= whole; at--) last = last << 8 | record[at];
  sip.absorb(last | (u64)len << 56);
  sip.c ^= 0xff;
  sip.rounds<4>();
  tags[i] = sip.a ^ sip.b ^ sip.c ^ sip.d;
}

// ---- Numerics

struct alignas(8) Complex { float re, im; };
INLINE float squared(Complex a) { return a.re * a.re + a.im * a.im; }
INLINE Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
INLINE Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
INLINE Complex operator*(Complex a, Complex b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
INLINE Complex operator/(Complex a, Complex b) {
  float scale = 1.f / squared(b);
  return a * Complex{b.re * scale, -b.im * scale};
}

constexpr int DEGREE = 6;
struct Sextet { Complex at[DEGREE]; };
static_assert(sizeof(Sextet) == 48);

KERNEL durand_kerner(Sextet guesses, const Sextet* R polynomials, Sextet* R out, int n) {
  int index = thread_id();
  if (index >= n) return;
  Sextet coefficients = polynomials[index], roots = guesses;
  float movement = INFINITY;
  for (int passes = 0; movement > 1e-10f && passes < 40; passes++) {
    movement = 0.f;
    UNROLL for (int i = 0; i < DEGREE; i++) {
      Complex z = roots.at[i], value = {1.f, 0.f}, spread = {1.f, 0.f};
      UNROLL for (int k = DEGREE - 1; k >= 0; k--) value = value * z + coefficients.at[k];
      UNROLL for (int j = 0; j < DEGREE; j++)
        if (j != i) spread = spread * (z - roots.at[j]);
      Complex correction = value / spread;
      roots.at[i] = z - correction;
      movement += squared(correction);
    }
  }
  out[index] = roots;
}

// ---- Image and signal processing

constexpr int POINTS = 512, HALF = POINTS / 2;

KERNEL __launch_bounds__(HALF) stockham_fft(const Complex* R twiddles, const Complex* R samples, Complex* R spectra, int rows) {
  __shared__ Complex buffers[2][POINTS];
  Complex *from = buffers[0], *to = buffers[1];
  int t = threadIdx.x;
  for (int row = blockIdx.x; row < rows; row += gridDim.x) {
    from[t] = samples[row * POINTS + t];
    from[t + HALF] = samples[row * POINTS + t + HALF];
    __syncthreads();
    UNROLL for (int span = 1; span < POINTS; span *= 2) {
      int k = t & (span - 1);
      Complex even = from[t], odd = from[t + HALF] * twiddles[k * (HALF / span)];
      to[2 * t - k] = even + odd;
      to[2 * t - k + span] = even - odd;
      __syncthreads();
      exchange(from, to);
    }
    spectra[row * POINTS + t] = from[t];
    spectra[row * POINTS + t + HALF] = from[t + HALF];
    __syncthreads();
  }
}

KERNEL stereo_match(int radius, int furthest, const u8* R left, const u8* R right, u8* R disparities, int width, int height) {
  int x = thread_id(), y = thread_row(), side = 2 * radius + 1, best = 0;
  if (x >= width || y >= height) return;
  if (x >= radius && y >= radius && x + radius < width && y + radius < height) {
    u32 least = ~0u;
    for (int shift = 0, last = min(furthest, x - radius); shift <= last; shift++) {
      u32 cost = 0;
      for (int row = y - radius; row <= y + radius; row++) {
        int start = row * width + x - radius;
        for (int k = 0; k < side; k++) cost += abs(left[start + k] - right[start - shift + k]);
      }
      if (cost < least) least = cost, best = shift;
    }
  }
  disparities[y * width + x] = best;
}

// ---- Data processing

// A key of zero is null, or marks an empty entry.
struct alignas(8) Entry { u32 key, value; };

INLINE bool look_up(const Entry* R table, u32 mask, u32 key, u32& value) {
  for (u32 at = scramble(key) & mask;; at = (at + 1) & mask) {
    Entry entry = table[at];
    if (entry.key == 0) return false;
    if (entry.key == key) {
      value = entry.value;
      return true;
    }
  }
}

KERNEL hash_join(int has_fallback, u32 fallback, const Entry* R table, int capacity, const u32* R keys, u32* R joined, int n) {
  int i = thread_id();
  if (i >= n) return;
  u32 key = keys[i], value = fallback;
  if ((key != 0 && look_up(table, capacity - 1, key, value)) || has_fallback) joined[i] = value;
}

// ---- Geometry

struct Shape {
  enum : u32 { SPHERE, CUBOID, UNION, DIFFERENCE, BLEND } kind;
  union {
    struct { float3 centre; float radius; } sphere;
    struct { float3 centre, reach; } cuboid;
    struct { float width; } blend;
  };
};
static_assert(sizeof(Shape) == 28);

KERNEL csg_distance(float spacing, const Shape* R program, int count, float* R field, int width, int height, int depth) {
  int x = thread_id(), y = thread_row(), z = blockIdx.z * blockDim.z + threadIdx.z;
  if (x >= width || y >= height || z >= depth) return;
  float3 point = {x * spacing, y * spacing, z * spacing};
  float stack[8];
  int len = 0;
  auto combine = [&](auto operation) {
    len--;
    stack[len - 1] = operation(stack[len - 1], stack[len]);
  };
  for (int i = 0; i < count; i++) {
    const Shape& shape = program[i];
    switch (shape.kind) {
      case Shape::SPHERE:
        stack[len++] = sqrtf(length_squared(point - shape.sphere.centre)) - shape.sphere.radius;
        break;
      case Shape::CUBOID: {
        float3 offset = point - shape.cuboid.centre;
        float3 gaps = float3{fabsf(offset.x), fabsf(offset.y), fabsf(offset.z)} - shape.cuboid.reach;
        float outside = sqrtf(length_squared({fmaxf(gaps.x, 0.f), fmaxf(gaps.y, 0.f), fmaxf(gaps.z, 0.f)}));
        stack[len++] = outside + fminf(fmaxf(fmaxf(gaps.x, gaps.y), gaps.z), 0.f);
        break;
      }
      case Shape::UNION:
        combine([](float a, float b) { return fminf(a, b); });
        break;
      case Shape::DIFFERENCE:
        combine([](float a, float b) { return fmaxf(a, -b); });
        break;
      default:
        combine([band = shape.blend.width](float a, float b) {
          float closeness = fmaxf(band - fabsf(a - b), 0.f) / band;
          return fminf(a, b) - 0.25f * band * closeness * closeness;
        });
    }
  }
  field[(z * height + y) * width + x] = stack[len - 1];
}

constexpr int SAMPLERS = 256, SHARE = 8, CLOUD = SAMPLERS * SHARE;
struct Candidate { float distance; u32 index; };

INLINE Candidate further(Candidate a, Candidate b) {
  return b.distance > a.distance || (b.distance == a.distance && b.index < a.index) ? b : a;
}

KERNEL __launch_bounds__(SAMPLERS) farthest_points(int count, const float3* R clouds, u32* R picks) {
  __shared__ Candidate buffers[2][SAMPLERS / 32];
  Candidate *leaders = buffers[0], *spare = buffers[1];
  int t = threadIdx.x, cloud = blockIdx.x;
  const float3* points = clouds + cloud * CLOUD;
  float3 own[SHARE];
  float nearest[SHARE];
  UNROLL for (int k = 0; k < SHARE; k++) own[k] = points[k * SAMPLERS + t], nearest[k] = INFINITY;
  u32 latest = 0;
  for (int pick = 0; pick < count; pick++) {
    float3 anchor = points[latest];
    Candidate best = {-1.f, 0}, winner = {-1.f, 0};
    UNROLL for (int k = 0; k < SHARE; k++) {
      nearest[k] = fminf(nearest[k], length_squared(own[k] - anchor));
      best = further(best, {nearest[k], (u32)(k * SAMPLERS + t)});
    }
    UNROLL for (int mask = 16; mask > 0; mask /= 2)
      best = further(best, {__shfl_xor_sync(~0u, best.distance, mask), __shfl_xor_sync(~0u, best.index, mask)});
    if (t % 32 == 0) leaders[t / 32] = best;
    __syncthreads();
    UNROLL for (int w = 0; w < SAMPLERS / 32; w++) winner = further(winner, leaders[w]);
    latest = winner.index;
    if (t == 0) picks[cloud * count + pick] = latest;
    exchange(leaders, spare);
  }
}

// These are the twins of kernels.rs, as a good CUDA programmer would write them. Each has the same algorithm
// and launch shape, with 32-bit indices and __restrict__.

#include <cuda_fp16.h>

using u8 = unsigned char;
using u32 = unsigned;
using u64 = unsigned long long;
#define KERNEL extern "C" __global__ void
#define R __restrict__
#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

constexpr u32 ALL = 0xFFFFFFFF;

INLINE int thread_id() { return blockIdx.x * blockDim.x + threadIdx.x; }
INLINE int thread_row() { return blockIdx.y * blockDim.y + threadIdx.y; }
INLINE int thread_layer() { return blockIdx.z * blockDim.z + threadIdx.z; }
INLINE int clamp_index(int at, int len) { return min(max(at, 0), len - 1); }

// ---- Simulation

KERNEL adi_columns(int width, int height, const float* R ratios, const float* R field, float* R factors, float* R next,
                   int columns) {
  int column = thread_id();
  if (column >= columns) return;
  int plane = column / width, x = column % width, top = plane * height * width + x;
  float factor = 0.f, partial = 0.f;
  for (int y = 0; y < height; y++) {
    int at = top + y * width;
    float ratio = ratios[at], own = field[at];
    float left = x > 0 ? field[at - 1] : 0.f, right = x + 1 < width ? field[at + 1] : 0.f;
    float pivot = 1.f / (1.f + ratio * (2.f - factor));
    factor = ratio * pivot;
    partial = (own + ratio * (left - 2.f * own + right + partial)) * pivot;
    factors[at] = factor;
    next[at] = partial;
  }
  float below = 0.f;
  for (int y = height - 1; y >= 0; y--) {
    int at = top + y * width;
    below = next[at] + factors[at] * below;
    next[at] = below;
  }
}

struct Mixture { double mobility, stiffness, dt; };

template <class F> INLINE double laplacian(F value, int y, int x) {
  return value(y - 1, x) + value(y + 1, x) + value(y, x - 1) + value(y, x + 1) - 4. * value(y, x);
}

KERNEL cahn_hilliard(Mixture mixture, const double* R phase, double* R next, int rows, int columns) {
  int cell = thread_id();
  if (cell >= rows * columns) return;
  int row = cell / columns, column = cell % columns;
  auto near = [&](int dy, int dx) {
    return phase[clamp_index(row + dy, rows) * columns + clamp_index(column + dx, columns)];
  };
  auto potential = [&](int dy, int dx) {
    double own = near(dy, dx);
    return own * own * own - own - mixture.stiffness * laplacian(near, dy, dx);
  };
  next[cell] = near(0, 0) + mixture.dt * mixture.mobility * laplacian(potential, 0, 0);
}

constexpr int FACES = 4, WALL = -1, FAR_FIELD = -2;
constexpr float GAMMA = 1.4f, SMOOTHING = .2f;

struct Conserved { float parts[5]; };
struct Gas { Conserved conserved; float3 velocity; float pressure; };

INLINE float dot(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }

INLINE Gas make_gas(Conserved c) {
  float density = c.parts[0], volume = 1.f / density;
  float3 velocity = {c.parts[1] * volume, c.parts[2] * volume, c.parts[3] * volume};
  return {c, velocity, (GAMMA - 1.f) * (c.parts[4] - .5f * density * dot(velocity, velocity))};
}

INLINE Gas load_gas(const float* R variables, int n, int element) {
  Conserved c;
  UNROLL for (int k = 0; k < 5; k++) c.parts[k] = variables[k * n + element];
  return make_gas(c);
}

INLINE float fastest_wave(const Gas& gas) {
  return sqrtf(dot(gas.velocity, gas.velocity)) + sqrtf(GAMMA * gas.pressure / gas.conserved.parts[0]);
}

INLINE Conserved flux(const Gas& gas, float3 normal) {
  float speed = dot(gas.velocity, normal), push[5] = {0.f, normal.x, normal.y, normal.z, speed};
  Conserved out;
  UNROLL for (int k = 0; k < 5; k++) out.parts[k] = gas.conserved.parts[k] * speed + gas.pressure * push[k];
  return out;
}

KERNEL euler_fluxes(Conserved far_field, const int* R neighbours, const float* R normals, const float* R variables,
                    float* R fluxes, int n) {
  int i = thread_id();
  if (i >= n) return;
  Gas own = load_gas(variables, n, i);
  float own_wave = fastest_wave(own), total[5] = {};
  UNROLL for (int face = 0; face < FACES; face++) {
    float3 normal = {normals[3 * face * n + i], normals[(3 * face + 1) * n + i], normals[(3 * face + 2) * n + i]};
    int element = neighbours[face * n + i];
    if (element == WALL) {
      total[1] += own.pressure * normal.x;
      total[2] += own.pressure * normal.y;
      total[3] += own.pressure * normal.z;
      continue;
    }
    Gas other;
    float viscosity = 0.f;
    if (element == FAR_FIELD) {
      other = make_gas(far_field);
    } else {
      other = load_gas(variables, n, element);
      viscosity = .5f * SMOOTHING * sqrtf(dot(normal, normal)) * (own_wave + fastest_wave(other));
    }
    Conserved inner = flux(own, normal), outer = flux(other, normal);
    UNROLL for (int k = 0; k < 5; k++) {
      total[k] +=
          .5f * (inner.parts[k] + outer.parts[k]) + viscosity * (other.conserved.parts[k] - own.conserved.parts[k]);
    }
  }
  UNROLL for (int k = 0; k < 5; k++) fluxes[k * n + i] = total[k];
}

// ---- Cryptography

struct Limb { u64 prime, barrett, half, inverse, inverse_shoup; };

INLINE u64 reduce_once(u64 value, u64 prime) { return value >= prime ? value - prime : value; }

KERNEL ckks_rescale(u64 dropped, const Limb* R limbs, const u64* R residues, u64* R rescaled, int degree, int kept,
                    int polynomials) {
  int power = thread_id(), level = thread_row(), polynomial = thread_layer();
  if (power >= degree || level >= kept || polynomial >= polynomials) return;
  Limb limb = limbs[level];
  u64 last = reduce_once(residues[(polynomial * (kept + 1) + kept) * degree + power] + dropped / 2, dropped);
  last = reduce_once(last - __umul64hi(last, limb.barrett) * limb.prime, limb.prime);
  u64 value = residues[(polynomial * (kept + 1) + level) * degree + power] + limb.half + limb.prime - last;
  rescaled[(polynomial * kept + level) * degree + power] =
      reduce_once(value * limb.inverse - __umul64hi(value, limb.inverse_shoup) * limb.prime, limb.prime);
}

struct Lea { u32 round_keys[24][6]; };
struct Nonce { u32 words[2]; };

INLINE u32 rotate_left(u32 word, int by) { return __funnelshift_l(word, word, by); }
INLINE u32 rotate_right(u32 word, int by) { return __funnelshift_r(word, word, by); }
INLINE u32 swap_bytes(u32 word) { return __byte_perm(word, 0, 0x0123); }

KERNEL lea_counter(Lea cipher, Nonce nonce, u64 first, uint4* R blocks, int n) {
  int i = thread_id();
  if (i >= n) return;
  u64 counter = first + i;
  uint4 s = {nonce.words[0], nonce.words[1], swap_bytes(u32(counter >> 32)), swap_bytes(u32(counter))};
  UNROLL for (int round = 0; round < 24; round++) {
    const u32* key = cipher.round_keys[round];
    s = make_uint4(rotate_left((s.x ^ key[0]) + (s.y ^ key[1]), 9), rotate_right((s.y ^ key[2]) + (s.z ^ key[3]), 5),
                   rotate_right((s.z ^ key[4]) + (s.w ^ key[5]), 3), s.x);
  }
  uint4 block = blocks[i];
  blocks[i] = make_uint4(block.x ^ s.x, block.y ^ s.y, block.z ^ s.z, block.w ^ s.w);
}

constexpr int CRC_THREADS = 256;

KERNEL __launch_bounds__(CRC_THREADS)
    crc32c_sectors(int pieces, const u32* R tables, const uint4* R data, u32* R checksums, int n) {
  __shared__ u32 slices[4][256];
  UNROLL for (int k = 0; k < 4; k++) slices[k][threadIdx.x] = tables[k * 256 + threadIdx.x];
  __syncthreads();
  int sector = thread_id();
  if (sector >= n) return;
  u32 crc = ALL;
  for (int k = 0; k < pieces; k++) {
    uint4 piece = data[sector * pieces + k];
    u32 words[4] = {piece.x, piece.y, piece.z, piece.w};
    UNROLL for (int j = 0; j < 4; j++) {
      u32 x = crc ^ words[j];
      crc = slices[3][x & 255] ^ slices[2][x >> 8 & 255] ^ slices[1][x >> 16 & 255] ^ slices[0][x >> 24];
    }
  }
  checksums[sector] = ~crc;
}

// ---- Machine learning

KERNEL bias_gelu(const __half* R bias, const __half* R input, __half* R out, int width, int n) {
  int i = thread_id();
  if (i >= n) return;
  float x = __half2float(input[i]) + __half2float(bias[i % width]);
  out[i] = __float2half(.5f * x * (1.f + tanhf(.7978846f * (x + .044715f * x * x * x))));
}

constexpr int NORM_THREADS = 256;

struct Channel { float mean, inverse_deviation, weight; };

KERNEL __launch_bounds__(NORM_THREADS)
    batch_norm_backward(int batch, int pixels, const Channel* R channels, const float* R input, const float* R upstream,
                        float* R to_input, float2* R to_parameters, int count) {
  __shared__ float2 partials[NORM_THREADS / 32];
  int channel = blockIdx.x;
  Channel own = channels[channel];
  float sum = 0.f, product = 0.f;
  for (int image = 0; image < batch; image++) {
    int start = (image * count + channel) * pixels;
    for (int pixel = threadIdx.x; pixel < pixels; pixel += NORM_THREADS) {
      sum += upstream[start + pixel];
      product += upstream[start + pixel] * (input[start + pixel] - own.mean);
    }
  }
  UNROLL for (int mask = 16; mask > 0; mask /= 2) {
    sum += __shfl_xor_sync(ALL, sum, mask);
    product += __shfl_xor_sync(ALL, product, mask);
  }
  if (threadIdx.x % 32 == 0) partials[threadIdx.x / 32] = make_float2(sum, product);
  __syncthreads();
  sum = product = 0.f;
  UNROLL for (int warp = 0; warp < NORM_THREADS / 32; warp++) {
    sum += partials[warp].x;
    product += partials[warp].y;
  }
  if (threadIdx.x == 0) to_parameters[channel] = make_float2(product * own.inverse_deviation, sum);
  float share = 1.f / (batch * pixels);
  float shift = sum * share, slope = product * share * own.inverse_deviation * own.inverse_deviation;
  for (int image = 0; image < batch; image++) {
    int start = (image * count + channel) * pixels;
    for (int pixel = threadIdx.x; pixel < pixels; pixel += NORM_THREADS) {
      int at = start + pixel;
      to_input[at] = (upstream[at] - shift - (input[at] - own.mean) * slope) * (own.inverse_deviation * own.weight);
    }
  }
}

KERNEL grid_sample(int channels, int height, int width, int samples, const float* R images, const float2* R places,
                   float* R out, int n) {
  int i = thread_id();
  if (i >= n) return;
  int image = i / samples, sample = i % samples;
  float2 place = places[i];
  float x = .5f * ((place.x + 1.f) * width - 1.f), y = .5f * ((place.y + 1.f) * height - 1.f);
  int left = int(floorf(x)), top = int(floorf(y));
  float across = x - floorf(x), down = y - floorf(y);
  float weights[4] = {(1.f - across) * (1.f - down), across * (1.f - down), (1.f - across) * down, across * down};
  for (int plane = image * channels; plane < (image + 1) * channels; plane++) {
    float value = 0.f;
    UNROLL for (int corner = 0; corner < 4; corner++) {
      int column = left + corner % 2, row = top + corner / 2;
      if (column >= 0 && column < width && row >= 0 && row < height) {
        value += weights[corner] * images[(plane * height + row) * width + column];
      }
    }
    out[plane * samples + sample] = value;
  }
}

// ---- Images and signals

constexpr int TONES = 8;

struct Coefficients { float tones[TONES]; };
struct alignas(16) Powers { float tones[TONES]; };

KERNEL goertzel_bank(Coefficients coefficients, int length, int hop, const short* R samples, Powers* R powers, int n) {
  int frame = thread_id();
  if (frame >= n) return;
  float last[TONES] = {}, before[TONES] = {};
  for (int k = 0; k < length; k++) {
    float level = samples[frame * hop + k] / 32768.f;
    UNROLL for (int tone = 0; tone < TONES; tone++) {
      float next = level + coefficients.tones[tone] * last[tone] - before[tone];
      before[tone] = last[tone];
      last[tone] = next;
    }
  }
  Powers power;
  UNROLL for (int tone = 0; tone < TONES; tone++) {
    power.tones[tone] =
        last[tone] * last[tone] + before[tone] * before[tone] - coefficients.tones[tone] * last[tone] * before[tone];
  }
  powers[frame] = power;
}

constexpr int HOUGH_THREADS = 512, MAX_DISTANCES = 8192;

KERNEL __launch_bounds__(HOUGH_THREADS)
    hough_lines(const float2* R directions, const ushort2* R edges, u32* R votes, int count, int distances) {
  __shared__ u32 bins[MAX_DISTANCES];
  int angle = blockIdx.x, middle = distances / 2;
  for (int distance = threadIdx.x; distance < distances; distance += HOUGH_THREADS) bins[distance] = 0;
  __syncthreads();
  float2 direction = directions[angle];
  for (int k = threadIdx.x; k < count; k += HOUGH_THREADS) {
    ushort2 edge = edges[k];
    atomicAdd(&bins[middle + __float2int_rn(fmaf(float(edge.x), direction.x, float(edge.y) * direction.y))], 1);
  }
  __syncthreads();
  for (int distance = threadIdx.x; distance < distances; distance += HOUGH_THREADS) {
    votes[angle * distances + distance] = bins[distance];
  }
}

struct Taps { int pixels[6]; float weights[6]; };

INLINE float lanczos(float distance) {
  float angle = 3.14159265f * distance;
  return fabsf(distance) < 1e-4f ? 1.f : 3.f * sinf(angle) * sinf(angle / 3.f) / (angle * angle);
}

INLINE Taps lanczos_taps(int pixel, int from, int to) {
  float centre = (pixel + .5f) * (float(from) / float(to)) - .5f;
  int first = int(floorf(centre)) - 2;
  Taps taps;
  UNROLL for (int tap = 0; tap < 6; tap++) {
    taps.pixels[tap] = clamp_index(first + tap, from);
    taps.weights[tap] = lanczos(centre - float(first + tap));
  }
  return taps;
}

INLINE u8 to_byte(float level) { return u8(fminf(fmaxf(level, 0.f), 255.f) + .5f); }

KERNEL lanczos_resize(int width, int height, const uchar4* R pixels, uchar4* R resized, int new_width, int new_height) {
  int x = thread_id(), y = thread_row();
  if (x >= new_width || y >= new_height) return;
  Taps columns = lanczos_taps(x, width, new_width), rows = lanczos_taps(y, height, new_height);
  float4 colour = {};
  float total = 0.f;
  UNROLL for (int j = 0; j < 6; j++) {
    UNROLL for (int i = 0; i < 6; i++) {
      float weight = rows.weights[j] * columns.weights[i];
      uchar4 pixel = pixels[rows.pixels[j] * width + columns.pixels[i]];
      colour.x += weight * pixel.x;
      colour.y += weight * pixel.y;
      colour.z += weight * pixel.z;
      colour.w += weight * pixel.w;
      total += weight;
    }
  }
  float scale = 1.f / total;
  resized[y * new_width + x] = make_uchar4(to_byte(colour.x * scale), to_byte(colour.y * scale),
                                           to_byte(colour.z * scale), to_byte(colour.w * scale));
}

// These are the twins of kernels.rs, as a good CUDA programmer would write them. Each has the same algorithm
// and launch shape, with 32-bit indices and __restrict__.

#include <climits>
#include <cuda_bf16.h>

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;
using bf16x2 = __nv_bfloat162;
#define KERNEL extern "C" __global__ void
#define R __restrict__
#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

constexpr u32 ALL = 0xFFFFFFFF;

INLINE int thread_id() { return blockIdx.x * blockDim.x + threadIdx.x; }
INLINE int thread_row() { return blockIdx.y * blockDim.y + threadIdx.y; }

template <class T> INLINE T warp_sum(T value) {
  UNROLL for (int mask = 1; mask < 32; mask *= 2) value += __shfl_xor_sync(ALL, value, mask);
  return value;
}

// ---- Simulation and numerical computing

constexpr int MAX_TERMS = 64;
struct Complex { double re, im; };
struct Droplet { double radius; Complex index; };

INLINE Complex operator+(Complex a, double b) { return {a.re + b, a.im}; }
INLINE Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
INLINE Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
INLINE Complex operator*(Complex a, double b) { return {a.re * b, a.im * b}; }
INLINE Complex operator*(Complex a, Complex b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
INLINE double dot(Complex a, Complex b) { return a.re * b.re + a.im * b.im; }
INLINE Complex recip(Complex a) { return Complex{a.re, -a.im} * (1. / dot(a, a)); }
INLINE Complex operator/(Complex a, Complex b) { return a * recip(b); }

KERNEL mie_scattering(double wavenumber, const Droplet* R droplets, double3* R efficiencies, int count) {
  int i = thread_id();
  if (i >= count) return;
  Complex index = droplets[i].index;
  double x = wavenumber * droplets[i].radius;
  int terms = min(int(x + 4. * cbrt(x) + 2.), MAX_TERMS);
  Complex y = index * x, inverse_y = recip(y), inverse_index = recip(index);
  double inverse_x = 1. / x;

  Complex derivatives[MAX_TERMS], derivative = {};
  for (int n = max(terms, int(sqrt(dot(y, y)))) + 14; n >= 1; n--) {
    Complex ratio = inverse_y * double(n + 1);
    derivative = ratio - recip(derivative + ratio);
    if (n <= terms) derivatives[n - 1] = derivative;
  }

  double sine, cosine, extinction = 0., scattering = 0., asymmetry = 0.;
  sincos(x, &sine, &cosine);
  Complex older = {cosine, sine}, old = {sine, -cosine}, last_a = {}, last_b = {};
  for (int k = 0; k < terms; k++) {
    double n = k + 1;
    Complex xi = old * ((2. * n - 1.) * inverse_x) - older;
    auto coefficient = [&](Complex factor) {
      factor = factor + n * inverse_x;
      return (factor * xi.re + -old.re) / (factor * xi - old);
    };
    Complex a = coefficient(derivatives[k] * inverse_index), b = coefficient(derivatives[k] * index);
    extinction += (2. * n + 1.) * (a.re + b.re);
    scattering += (2. * n + 1.) * (dot(a, a) + dot(b, b));
    asymmetry += (2. * n + 1.) / (n * (n + 1.)) * dot(a, b) + (n * n - 1.) / n * (dot(last_a, a) + dot(last_b, b));
    older = old;
    old = xi;
    last_a = a;
    last_b = b;
  }
  double scale = 2. * inverse_x * inverse_x;
  efficiencies[i] = {scale * extinction, scale * scattering, 2. * asymmetry / scattering};
}

constexpr int MAX_ORDER = 6;

INLINE float4 operator+(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }
INLINE float4 operator*(float4 a, float s) { return {a.x * s, a.y * s, a.z * s, a.w * s}; }

INLINE int basis(const float* R knots, int controls, int degree, float t, float* values) {
  int span = degree;
  for (int size = controls - degree; size > 1; size -= size / 2) {
    if (knots[span + size / 2] <= t) span += size / 2;
  }
  values[0] = 1.f;
  for (int j = 1; j <= degree; j++) {
    float carried = 0.f;
    for (int r = 0; r < j; r++) {
      float left = t - knots[span + 1 + r - j], right = knots[span + 1 + r] - t;
      float share = values[r] / (left + right);
      values[r] = carried + right * share;
      carried = left * share;
    }
    values[j] = carried;
  }
  return span - degree;
}

KERNEL nurbs_surface(const float* R u_knots, const float* R v_knots, const float4* R net, const float2* R parameters,
                     float3* R points, int rows, int columns, int u_degree, int v_degree, int n) {
  int i = thread_id();
  if (i >= n) return;
  float2 uv = parameters[i];
  float down[MAX_ORDER], across[MAX_ORDER];
  int top = basis(u_knots, rows, u_degree, uv.x, down), left = basis(v_knots, columns, v_degree, uv.y, across);
  float4 sum = {};
  for (int row = 0; row <= u_degree; row++) {
    float4 curve = {};
    for (int column = 0; column <= v_degree; column++) {
      curve = curve + net[(top + row) * columns + left + column] * across[column];
    }
    sum = sum + curve * down[row];
  }
  points[i] = {sum.x / sum.w, sum.y / sum.w, sum.z / sum.w};
}

constexpr int QR_THREADS = 128, MAX_ROWS = 64, MAX_COLUMNS = 32;

KERNEL __launch_bounds__(QR_THREADS)
householder_qr(const float* R matrices, float* R factors, float* R taus, int rows, int columns) {
  __shared__ float a[MAX_COLUMNS][MAX_ROWS];
  int matrix = blockIdx.x, rank = threadIdx.x, lane = threadIdx.x % 32, warp = threadIdx.x / 32, size = rows * columns;
  for (int at = rank; at < size; at += QR_THREADS) a[at / rows][at % rows] = matrices[matrix * size + at];
  __syncthreads();
  for (int k = 0; k < columns; k++) {
    float pivot = a[k][k], squares = 0.f;
    for (int i = k + lane; i < rows; i += 32) squares += a[k][i] * a[k][i];
    float beta = -copysignf(sqrtf(warp_sum(squares)), pivot), tau = (beta - pivot) / beta;
    __syncthreads();
    if (rank == k) taus[matrix * columns + k] = tau;
    if (rank >= k && rank < rows) a[k][rank] = rank == k ? beta : a[k][rank] / (pivot - beta);
    __syncthreads();
    auto reflector = [&](int i) { return i == k ? 1.f : a[k][i]; };
    for (int j = k + 1 + warp; j < columns; j += QR_THREADS / 32) {
      float along = 0.f;
      for (int i = k + lane; i < rows; i += 32) along += reflector(i) * a[j][i];
      along = tau * warp_sum(along);
      for (int i = k + lane; i < rows; i += 32) a[j][i] -= along * reflector(i);
    }
    __syncthreads();
  }
  for (int at = rank; at < size; at += QR_THREADS) factors[matrix * size + at] = a[at / rows][at % rows];
}

struct Sponge { int cells; float strength; };

KERNEL seismic_wave(float dt, Sponge sponge, const float* R weights, const float* R speeds, const float* R current,
                    float* R previous, int radius, int nx, int ny, int nz) {
  int x = thread_id(), y = thread_row(), z = blockIdx.z * blockDim.z + threadIdx.z;
  // A thread outside the field has a negative margin.
  int margin = min(min(min(x, nx - 1 - x), min(y, ny - 1 - y)), min(z, nz - 1 - z));
  if (margin < radius) return;
  int at = (z * ny + y) * nx + x;
  float laplacian = 3.f * weights[0] * current[at];
  for (int r = 1; r <= radius; r++) {
    auto pair = [&](int stride) { return current[at - r * stride] + current[at + r * stride]; };
    laplacian += weights[r] * (pair(1) + pair(nx) + pair(nx * ny));
  }
  float depth = max(sponge.cells - margin, 0), damping = sponge.strength * (depth * depth), reach = speeds[at] * dt;
  previous[at] = (2.f * current[at] - (1.f - damping) * previous[at] + reach * reach * laplacian) / (1.f + damping);
}

// ---- Machine learning, images and signals

struct Convolution { int side, out_side, groups, taps, stride, padding; };
struct Rescale { int bias, multiplier, shift, zero; };

KERNEL quantised_conv(Convolution shape, const char4* R input, const char4* R filters, const Rescale* R rescales,
                      u8* R out, int channels, int pixels) {
  int channel = thread_id(), pixel = thread_row();
  if (channel >= channels || pixel >= pixels) return;
  int line = pixel / shape.out_side, column = pixel % shape.out_side;
  int image = line / shape.out_side, row = line % shape.out_side, sum = 0;
  for (int ky = 0; ky < shape.taps; ky++) {
    int y = row * shape.stride + ky - shape.padding;
    if (y < 0 || y >= shape.side) continue;
    for (int kx = 0; kx < shape.taps; kx++) {
      int x = column * shape.stride + kx - shape.padding;
      if (x < 0 || x >= shape.side) continue;
      const char4* values = input + ((image * shape.side + y) * shape.side + x) * shape.groups;
      int first = (ky * shape.taps + kx) * shape.groups;
      for (int group = 0; group < shape.groups; group++) {
        // Each `char4` is read as one word, which is what the instruction takes.
        int value = reinterpret_cast<const int*>(values)[group];
        int weight = reinterpret_cast<const int*>(filters)[(first + group) * channels + channel];
        sum = __dp4a(value, weight, sum);
      }
    }
  }
  Rescale rescale = rescales[channel];
  i64 scaled = (i64(sum + rescale.bias) * rescale.multiplier + (1ll << (rescale.shift - 1))) >> rescale.shift;
  out[pixel * channels + channel] = min(max(int(scaled) + rescale.zero, 0), 255);
}

constexpr int LORA_THREADS = 256, MAX_RANK = 64;

KERNEL __launch_bounds__(LORA_THREADS)
lora_update(float scale, const int* R adapters, const bf16x2* R down, const bf16x2* R up, const bf16x2* R input,
            bf16x2* R output, int rank, int in_pairs, int out_pairs) {
  __shared__ float hidden[MAX_RANK];
  int token = blockIdx.x, lane = threadIdx.x % 32, adapter = adapters[token];
  if (adapter < 0) return;
  const bf16x2* x = input + token * in_pairs;
  for (int r = threadIdx.x / 32; r < rank; r += LORA_THREADS / 32) {
    const bf16x2* weights = down + (adapter * rank + r) * in_pairs;
    float sum = 0.f;
    for (int i = lane; i < in_pairs; i += 32) {
      float2 a = __bfloat1622float2(x[i]), b = __bfloat1622float2(weights[i]);
      sum += a.x * b.x + a.y * b.y;
    }
    sum = warp_sum(sum);
    if (lane == 0) hidden[r] = scale * sum;
  }
  __syncthreads();
  const bf16x2* weights = up + adapter * rank * out_pairs;
  bf16x2* row = output + token * out_pairs;
  for (int column = threadIdx.x; column < out_pairs; column += LORA_THREADS) {
    float2 sum = __bfloat1622float2(row[column]);
    for (int r = 0; r < rank; r++) {
      float2 weight = __bfloat1622float2(weights[r * out_pairs + column]);
      sum.x += weight.x * hidden[r];
      sum.y += weight.y * hidden[r];
    }
    row[column] = __float22bfloat162_rn(sum);
  }
}

KERNEL lucas_kanade(int radius, int iterations, float ridge, const float* R before, const float* R after,
                    float2* R flows, int width, int height) {
  int x = thread_id(), y = thread_row();
  if (x >= width || y >= height) return;
  auto at = [&](int u, int v) { return min(max(v, 0), height - 1) * width + min(max(u, 0), width - 1); };
  auto gradient = [&](int u, int v) {
    return float2{0.5f * (before[at(u + 1, v)] - before[at(u - 1, v)]),
                  0.5f * (before[at(u, v + 1)] - before[at(u, v - 1)])};
  };
  auto between = [&](int u, int v, float2 part) {
    auto along = [&](int row) { return after[at(u, row)] * (1.f - part.x) + after[at(u + 1, row)] * part.x; };
    return along(v) * (1.f - part.y) + along(v + 1) * part.y;
  };
  float xx = ridge, xy = 0.f, yy = ridge;
  for (int v = y - radius; v <= y + radius; v++) {
    for (int u = x - radius; u <= x + radius; u++) {
      float2 g = gradient(u, v);
      xx += g.x * g.x;
      xy += g.x * g.y;
      yy += g.y * g.y;
    }
  }
  float inverse = 1.f / (xx * yy - xy * xy);
  float2 flow = {};
  for (int iteration = 0; iteration < iterations; iteration++) {
    int2 whole = {int(floorf(flow.x)), int(floorf(flow.y))};
    float2 part = {flow.x - floorf(flow.x), flow.y - floorf(flow.y)}, error = {};
    for (int v = y - radius; v <= y + radius; v++) {
      for (int u = x - radius; u <= x + radius; u++) {
        float2 g = gradient(u, v);
        float change = before[at(u, v)] - between(u + whole.x, v + whole.y, part);
        error.x += g.x * change;
        error.y += g.y * change;
      }
    }
    flow.x += (yy * error.x - xy * error.y) * inverse;
    flow.y += (xx * error.y - xy * error.x) * inverse;
  }
  flows[y * width + x] = flow;
}

constexpr float PI = 3.14159265358979f, TAU = 2.f * PI;
struct Scan { float origin[2], spacing[2], sample_rate, carrier, f_number; int samples; };

KERNEL delay_and_sum(Scan scan, const float2* R directions, const float* R elements, const short2* R echoes,
                     float* R image, int waves, int channels, int width, int height) {
  int x = thread_id(), y = thread_row();
  if (x >= width || y >= height) return;
  float2 point = {scan.origin[0] + scan.spacing[0] * x, scan.origin[1] + scan.spacing[1] * y};
  float narrowness = 2.f * scan.f_number / point.y, brightness = 0.f;
  for (int wave = 0; wave < waves; wave++) {
    float2 direction = directions[wave], sum = {};
    float outward = direction.x * point.x + direction.y * point.y;
    for (int channel = 0; channel < channels; channel++) {
      float aside = point.x - elements[channel], off_axis = aside * narrowness;
      if (fabsf(off_axis) >= 1.f) continue;
      float path = outward + sqrtf(aside * aside + point.y * point.y), position = path * scan.sample_rate;
      const short2* trace = echoes + (wave * channels + channel) * scan.samples;
      int index = int(position);
      if (index < 0 || index >= scan.samples - 1) continue;
      short2 early = trace[index], late = trace[index + 1];
      float part = position - index, sine, cosine;
      float re = early.x + (float(late.x) - early.x) * part, im = early.y + (float(late.y) - early.y) * part;
      float window = 0.5f + 0.5f * cosf(PI * off_axis);
      sincosf(TAU * scan.carrier * path, &sine, &cosine);
      sum.x += (cosine * re - sine * im) * window;
      sum.y += (sine * re + cosine * im) * window;
    }
    brightness += sqrtf(sum.x * sum.x + sum.y * sum.y);
  }
  image[y * width + x] = brightness;
}

// ---- Cryptography, coding and graphs

struct Digest { u64 words[8]; };
struct Block { u64 words[16]; };

__device__ constexpr u64 SHA512_ROUNDS[80] = {
  0x428a2f98d728ae22, 0x7137449123ef65cd, 0xb5c0fbcfec4d3b2f, 0xe9b5dba58189dbbc, 0x3956c25bf348b538,
  0x59f111f1b605d019, 0x923f82a4af194f9b, 0xab1c5ed5da6d8118, 0xd807aa98a3030242, 0x12835b0145706fbe,
  0x243185be4ee4b28c, 0x550c7dc3d5ffb4e2, 0x72be5d74f27b896f, 0x80deb1fe3b1696b1, 0x9bdc06a725c71235,
  0xc19bf174cf692694, 0xe49b69c19ef14ad2, 0xefbe4786384f25e3, 0x0fc19dc68b8cd5b5, 0x240ca1cc77ac9c65,
  0x2de92c6f592b0275, 0x4a7484aa6ea6e483, 0x5cb0a9dcbd41fbd4, 0x76f988da831153b5, 0x983e5152ee66dfab,
  0xa831c66d2db43210, 0xb00327c898fb213f, 0xbf597fc7beef0ee4, 0xc6e00bf33da88fc2, 0xd5a79147930aa725,
  0x06ca6351e003826f, 0x142929670a0e6e70, 0x27b70a8546d22ffc, 0x2e1b21385c26c926, 0x4d2c6dfc5ac42aed,
  0x53380d139d95b3df, 0x650a73548baf63de, 0x766a0abb3c77b2a8, 0x81c2c92e47edaee6, 0x92722c851482353b,
  0xa2bfe8a14cf10364, 0xa81a664bbc423001, 0xc24b8b70d0f89791, 0xc76c51a30654be30, 0xd192e819d6ef5218,
  0xd69906245565a910, 0xf40e35855771202a, 0x106aa07032bbd1b8, 0x19a4c116b8d2d0c8, 0x1e376c085141ab53,
  0x2748774cdf8eeb99, 0x34b0bcb5e19b48a8, 0x391c0cb3c5c95a63, 0x4ed8aa4ae3418acb, 0x5b9cca4f7763e373,
  0x682e6ff3d6b2b8a3, 0x748f82ee5defb2fc, 0x78a5636f43172f60, 0x84c87814a1f0ab72, 0x8cc702081a6439ec,
  0x90befffa23631e28, 0xa4506cebde82bde9, 0xbef9a3f7b2c67915, 0xc67178f2e372532b, 0xca273eceea26619c,
  0xd186b8c721c0c207, 0xeada7dd6cde0eb1e, 0xf57d4f7fee6ed178, 0x06f067aa72176fba, 0x0a637dc5a2c898a6,
  0x113f9804bef90dae, 0x1b710b35131c471b, 0x28db77f523047d84, 0x32caab7b40c72493, 0x3c9ebe0a15c9bebc,
  0x431d67c49c100d4c, 0x4cc5d4becb3e42b6, 0x597f299cfc657e2a, 0x5fcb6fab3ad6faec, 0x6c44198c4a475817,
};

INLINE u64 rotr(u64 x, int by) { return x >> by | x << (64 - by); }

INLINE Digest sha512_compress(Digest state, Block block) {
  u64 *s = state.words, *w = block.words;
  u64 a = s[0], b = s[1], c = s[2], d = s[3], e = s[4], f = s[5], g = s[6], h = s[7];
  UNROLL for (int i = 0; i < 80; i++) {
    if (i >= 16) {
      u64 x = w[(i + 1) % 16], y = w[(i + 14) % 16];
      w[i % 16] += (rotr(x, 1) ^ rotr(x, 8) ^ x >> 7) + w[(i + 9) % 16] + (rotr(y, 19) ^ rotr(y, 61) ^ y >> 6);
    }
    u64 t1 = h + (rotr(e, 14) ^ rotr(e, 18) ^ rotr(e, 41)) + ((e & f) ^ (~e & g)) + SHA512_ROUNDS[i] + w[i % 16];
    u64 t2 = (rotr(a, 28) ^ rotr(a, 34) ^ rotr(a, 39)) + ((a & b) ^ (a & c) ^ (b & c));
    h = g, g = f, f = e, e = d + t1, d = c, c = b, b = a, a = t1 + t2;
  }
  return {{s[0] + a, s[1] + b, s[2] + c, s[3] + d, s[4] + e, s[5] + f, s[6] + g, s[7] + h}};
}

INLINE void put_byte(Block& block, int at, u8 byte) { block.words[at / 8] |= u64(byte) << (56 - at % 8 * 8); }

INLINE Digest sha512_keyed(Block password, u64 pad) {
  const Digest start = {{
    0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b, 0xa54ff53a5f1d36f1,
    0x510e527fade682d1, 0x9b05688c2b3e6c1f, 0x1f83d9abfb41bd6b, 0x5be0cd19137e2179,
  }};
  UNROLL for (int j = 0; j < 16; j++) password.words[j] ^= pad;
  return sha512_compress(start, password);
}

INLINE Digest sha512_finish(Digest state, Digest digest) {
  Block block = {};
  UNROLL for (int j = 0; j < 8; j++) block.words[j] = digest.words[j];
  block.words[8] = 1ull << 63;
  block.words[15] = 8 * (128 + 64);
  return sha512_compress(state, block);
}

KERNEL pbkdf2_sha512(int iterations, const u8* R salt, const int* R offsets, const u8* R passwords, Digest* R keys,
                     int salt_length, int n) {
  int i = thread_id();
  if (i >= n) return;
  Block password = {}, first = {};
  int start = offsets[i], length = offsets[i + 1] - start;
  for (int at = 0; at < length; at++) put_byte(password, at, passwords[start + at]);
  Digest inner = sha512_keyed(password, 0x3636363636363636), outer = sha512_keyed(password, 0x5c5c5c5c5c5c5c5c);
  for (int at = 0; at < salt_length; at++) put_byte(first, at, salt[at]);
  put_byte(first, salt_length + 3, 1);
  put_byte(first, salt_length + 4, 0x80);
  first.words[15] = 8 * (128 + salt_length + 4);
  Digest link = sha512_finish(outer, sha512_compress(inner, first)), sum = link;
  for (int iteration = 1; iteration < iterations; iteration++) {
    link = sha512_finish(outer, sha512_finish(inner, link));
    UNROLL for (int j = 0; j < 8; j++) sum.words[j] ^= link.words[j];
  }
  keys[i] = sum;
}

KERNEL __launch_bounds__(256)
reed_solomon(const u8* R logarithms, const u8* R powers, const u8* R matrix, const u32* R data, u32* R parity,
             int shards, int words) {
  __shared__ u8 logs[256], exps[512];
  int own = threadIdx.x, word = thread_id(), row = blockIdx.y;
  logs[own] = logarithms[own];
  exps[own] = powers[own];
  exps[own + 256] = powers[own + 256];
  __syncthreads();
  if (word >= words) return;
  auto multiply = [&](u32 a, u32 b) -> u32 { return a == 0 || b == 0 ? 0 : exps[logs[a] + logs[b]]; };
  u32 sum = 0;
  for (int shard = 0; shard < shards; shard++) {
    u32 factor = matrix[row * shards + shard], bytes = data[shard * words + word];
    UNROLL for (int shift = 0; shift < 32; shift += 8) sum ^= multiply(factor, bytes >> shift & 255) << shift;
  }
  parity[row * words + word] = sum;
}

constexpr u32 RANS_FLOOR = 1 << 16;
struct Share { u16 start, frequency; };

KERNEL rans_decode(int precision, const u8* R symbols, const Share* R shares, const int* R offsets,
                   const u16* R words, u8* R decoded, u8* R sound, int length, int streams) {
  int stream = thread_id();
  if (stream >= streams) return;
  int next = offsets[stream], end = offsets[stream + 1];
  auto read = [&]() -> u32 { return next < end ? words[next++] : 0; };
  u32 state = read() << 16;
  state |= read();
  for (int at = stream; at < length; at += streams) {
    u32 slot = state & ((1u << precision) - 1);
    u8 symbol = symbols[slot];
    Share share = shares[symbol];
    state = share.frequency * (state >> precision) + slot - share.start;
    if (state < RANS_FLOOR) state = state << 16 | read();
    decoded[at] = symbol;
  }
  sound[stream] = state == RANS_FLOOR && next == end;
}

constexpr int LOUVAIN_THREADS = 128, SLOTS = 256;
constexpr u32 EMPTY = 0xFFFFFFFF;
struct Edge { u32 to, weight; };

INLINE u32 warp_total(u32 value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_add_sync(ALL, value);
#else
  return warp_sum(value);
#endif
}

INLINE u32 warp_least(u32 value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_min_sync(ALL, value);
#else
  UNROLL for (int mask = 1; mask < 32; mask *= 2) value = min(value, __shfl_xor_sync(ALL, value, mask));
  return value;
#endif
}

KERNEL __launch_bounds__(LOUVAIN_THREADS)
louvain_moves(u32 total, const int* R offsets, const Edge* R edges, const u32* R communities, const u32* R volumes,
              u32* R moves, int n) {
  __shared__ u32 all_keys[LOUVAIN_THREADS / 32][SLOTS], all_sums[LOUVAIN_THREADS / 32][SLOTS];
  int vertex = thread_id() / 32, lane = threadIdx.x % 32;
  if (vertex >= n) return;
  u32 *keys = all_keys[threadIdx.x / 32], *sums = all_sums[threadIdx.x / 32];
  u32 own = communities[vertex], strength = 0;
  int start = offsets[vertex], end = offsets[vertex + 1], size = 1 << (32 - __clz(2 * (end - start) + 1));
  for (int slot = lane; slot < size; slot += 32) {
    keys[slot] = EMPTY;
    sums[slot] = 0;
  }
  __syncwarp();
  auto add = [&](u32 community, u32 weight) {
    int slot = (community * 0x9e3779b9u >> 16) & (size - 1);
    while (true) {
      u32 key = atomicCAS(&keys[slot], EMPTY, community);
      if (key == EMPTY || key == community) break;
      slot = (slot + 1) & (size - 1);
    }
    atomicAdd(&sums[slot], weight);
  };
  if (lane == 0) add(own, 0);
  for (int at = start + lane; at < end; at += 32) {
    Edge edge = edges[at];
    strength += edge.weight;
    if (edge.to != u32(vertex)) add(communities[edge.to], edge.weight);
  }
  strength = warp_total(strength);
  __syncwarp();
  i64 best = LLONG_MIN;
  u32 target = EMPTY;
  for (int slot = lane; slot < size; slot += 32) {
    u32 community = keys[slot];
    if (community == EMPTY) continue;
    u32 others = volumes[community] - (community == own ? strength : 0);
    i64 gain = i64(total) * sums[slot] - i64(strength) * others;
    if (gain > best || (gain == best && community < target)) {
      best = gain;
      target = community;
    }
  }
  i64 most = best;
  UNROLL for (int mask = 1; mask < 32; mask *= 2) most = max(most, __shfl_xor_sync(ALL, most, mask));
  target = warp_least(best == most ? target : EMPTY);
  if (lane == 0) moves[vertex] = target;
}

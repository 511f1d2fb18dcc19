// These are the twins of kernels.rs, as a good CUDA programmer would write them. Each has the same algorithm
// and launch shape, with 32-bit indices and __restrict__.

#include <cfloat>
#include <cuda_bf16.h>

using i8 = signed char;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using bf16 = __nv_bfloat16;
#define KERNEL extern "C" __global__ void
#define R __restrict__
#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

constexpr u32 ALL = 0xFFFFFFFF;

INLINE int thread_id() { return blockIdx.x * blockDim.x + threadIdx.x; }

// ---- Simulation

struct Level { float density, exner, pressure, thickness; };

KERNEL kessler_rain(float dt, const Level* R levels, float* R theta, float* R vapour, float* R cloud, float* R rain,
                    float* R precipitation, int count, int columns) {
  int column = thread_id();
  if (column >= columns) return;
  float inflow = 0.f;
  for (int k = 0; k < count; k++) {
    Level level = levels[k];
    int at = k * columns + column;
    float qv = vapour[at], qc = cloud[at], qr = rain[at];
    float mass = level.density * level.thickness;
    float speed = 36.34f * powf(0.001f * level.density * qr, 0.1364f) * sqrtf(1.2f / level.density);
    float outflow = qr * mass * fminf(speed * dt / level.thickness, 0.9f);
    float collected = qc - (qc - dt * fmaxf(0.001f * (qc - 0.001f), 0.f)) / (1.f + 2.2f * dt * powf(qr, 0.875f));
    qc = fmaxf(qc - collected, 0.f);
    qr = fmaxf(qr + collected + (inflow - outflow) / mass, 0.f);
    inflow = outflow;

    float potential = theta[at];
    float t = potential * level.exner;
    float saturated = 380.f / level.pressure * expf(17.27f * (t - 273.f) / (t - 36.f));
    float excess = (qv - saturated) / (1.f + saturated * 1.02e7f / ((t - 36.f) * (t - 36.f)));
    float dryness = fmaxf(saturated - qv, 0.f) / saturated;
    float evaporated =
        fminf(fminf(dt * 0.002f * dryness * powf(level.density * qr, 0.525f), fmaxf(-excess - qc, 0.f)), qr);
    float condensed = fmaxf(excess, -qc);
    theta[at] = potential + 2490.f / level.exner * (condensed - evaporated);
    vapour[at] = qv - condensed + evaporated;
    cloud[at] = qc + condensed;
    rain[at] = qr - evaporated;
  }
  precipitation[column] += inflow;
}

struct Prism { double east[2], north[2], depth[2], density; };

INLINE double pull(const Prism& prism, double3 station) {
  double sum = 0.;
  for (int i = 0; i < 2; i++) {
    for (int j = 0; j < 2; j++) {
      for (int k = 0; k < 2; k++) {
        double x = prism.east[i] - station.x, y = prism.north[j] - station.y, z = prism.depth[k] - station.z;
        double r = sqrt(x * x + y * y + z * z);
        double term = x * log(y + r) + y * log(x + r) - z * atan2(x * y, z * r);
        sum += (i + j + k) % 2 == 0 ? term : -term;
      }
    }
  }
  return prism.density * sum;
}

KERNEL gravity_prisms(const Prism* R prisms, const double3* R stations, double* R anomalies, int count, int n) {
  int i = thread_id();
  if (i >= n) return;
  double3 station = stations[i];
  double sum = 0.;
  for (int p = 0; p < count; p++) sum += pull(prisms[p], station);
  anomalies[i] = 6.6743e-6 * sum;
}

INLINE float3 operator+(float3 a, float3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
INLINE float3 operator-(float3 a, float3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
INLINE float3 operator*(float3 a, float s) { return {a.x * s, a.y * s, a.z * s}; }
INLINE float4 operator+(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }
INLINE float4 operator*(float4 a, float s) { return {a.x * s, a.y * s, a.z * s, a.w * s}; }
INLINE float dot(float4 a, float4 b) { return (a.x * b.x + a.z * b.z) + (a.y * b.y + a.w * b.w); }
INLINE float3 cross(float3 a, float3 b) {
  return {a.y * b.z - b.y * a.z, a.z * b.x - b.z * a.x, a.x * b.y - b.x * a.y};
}

struct Bone { float4 real, dual; };
struct Vertex { float3 position, normal; u8 joints[4], weights[4]; };
static_assert(sizeof(Bone) == 32 && sizeof(Vertex) == 32);

KERNEL skin_vertices(const Bone* R bones, const Vertex* R vertices, float3* R positions, float3* R normals, int n) {
  int i = thread_id();
  if (i >= n) return;
  Vertex vertex = vertices[i];
  float4 pivot = bones[vertex.joints[0]].real, real = {}, dual = {};
  UNROLL for (int k = 0; k < 4; k++) {
    Bone bone = bones[vertex.joints[k]];
    float weight = copysignf(float(vertex.weights[k]), dot(pivot, bone.real));
    real = real + bone.real * weight;
    dual = dual + bone.dual * weight;
  }
  float scale = 1.f / sqrtf(dot(real, real));
  real = real * scale;
  dual = dual * scale;
  float3 axis = {real.x, real.y, real.z}, moment = {dual.x, dual.y, dual.z};
  auto rotate = [&](float3 v) { return v + cross(axis, cross(axis, v) + v * real.w) * 2.f; };
  float3 shift = (moment * real.w - axis * dual.w + cross(axis, moment)) * 2.f;
  positions[i] = rotate(vertex.position) + shift;
  normals[i] = rotate(vertex.normal);
}

// ---- Cryptography

constexpr int CIPHERS = 8;

INLINE u32 blowfish_mix(const u32 (*s)[256], u32 x) {
  return ((s[0][x >> 24] + s[1][x >> 16 & 255]) ^ s[2][x >> 8 & 255]) + s[3][x & 255];
}

INLINE uint2 blowfish(const u32* subkeys, const u32 (*boxes)[256], uint2 block) {
  u32 left = block.x, right = block.y;
  UNROLL for (int j = 0; j < 16; j += 2) {
    left ^= subkeys[j];
    right ^= blowfish_mix(boxes, left) ^ subkeys[j + 1];
    left ^= blowfish_mix(boxes, right);
  }
  return {right ^ subkeys[17], left ^ subkeys[16]};
}

KERNEL __launch_bounds__(CIPHERS) blowfish_setup(const u32* R initial, const uint4* R keys, uint2* R blocks, int n) {
  __shared__ u32 all_boxes[CIPHERS][4][256];
  int i = thread_id();
  if (i >= n) return;
  auto boxes = all_boxes[threadIdx.x];
  uint4 words = keys[i];
  u32 key[4] = {words.x, words.y, words.z, words.w}, subkeys[18];
  UNROLL for (int j = 0; j < 18; j++) subkeys[j] = initial[j] ^ key[j % 4];
  for (int j = 0; j < 1024; j++) boxes[j / 256][j % 256] = initial[18 + j];
  uint2 chain = {0, 0};
  UNROLL for (int j = 0; j < 18; j += 2) {
    chain = blowfish(subkeys, boxes, chain);
    subkeys[j] = chain.x;
    subkeys[j + 1] = chain.y;
  }
  for (int table = 0; table < 4; table++) {
    for (int j = 0; j < 256; j += 2) {
      chain = blowfish(subkeys, boxes, chain);
      boxes[table][j] = chain.x;
      boxes[table][j + 1] = chain.y;
    }
  }
  blocks[i] = blowfish(subkeys, boxes, blocks[i]);
}

constexpr int LETTERS = 7;
__device__ constexpr int MD5_SHIFTS[4][4] = {{7, 12, 17, 22}, {5, 9, 14, 20}, {4, 11, 16, 23}, {6, 10, 15, 21}};
__device__ constexpr u32 MD5_SINES[64] = {
  0xd76aa478, 0xe8c7b756, 0x242070db, 0xc1bdceee, 0xf57c0faf, 0x4787c62a, 0xa8304613, 0xfd469501,
  0x698098d8, 0x8b44f7af, 0xffff5bb1, 0x895cd7be, 0x6b901122, 0xfd987193, 0xa679438e, 0x49b40821,
  0xf61e2562, 0xc040b340, 0x265e5a51, 0xe9b6c7aa, 0xd62f105d, 0x02441453, 0xd8a1e681, 0xe7d3fbc8,
  0x21e1cde6, 0xc33707d6, 0xf4d50d87, 0x455a14ed, 0xa9e3e905, 0xfcefa3f8, 0x676f02d9, 0x8d2a4c8a,
  0xfffa3942, 0x8771f681, 0x6d9d6122, 0xfde5380c, 0xa4beea44, 0x4bdecfa9, 0xf6bb4b60, 0xbebfbc70,
  0x289b7ec6, 0xeaa127fa, 0xd4ef3085, 0x04881d05, 0xd9d4d039, 0xe6db99e5, 0x1fa27cf8, 0xc4ac5665,
  0xf4292244, 0x432aff97, 0xab9423a7, 0xfc93a039, 0x655b59c3, 0x8f0ccc92, 0xffeff47d, 0x85845dd1,
  0x6fa87e4f, 0xfe2ce6e0, 0xa3014314, 0x4e0811a1, 0xf7537e82, 0xbd3af235, 0x2ad7d2bb, 0xeb86d391,
};

INLINE uint4 md5(const u32* words) {
  const uint4 start = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476};
  u32 a = start.x, b = start.y, c = start.z, d = start.w;
  UNROLL for (int i = 0; i < 64; i++) {
    u32 mixed;
    int word;
    switch (i / 16) {
      case 0: mixed = (b & c) | (~b & d); word = i; break;
      case 1: mixed = (d & b) | (~d & c); word = 5 * i + 1; break;
      case 2: mixed = b ^ c ^ d; word = 3 * i + 5; break;
      default: mixed = c ^ (b | ~d); word = 7 * i;
    }
    u32 sum = a + mixed + MD5_SINES[i] + words[word % 16];
    int shift = MD5_SHIFTS[i / 16][i % 4];
    a = d;
    d = c;
    c = b;
    b += sum << shift | sum >> (32 - shift);
  }
  return {start.x + a, start.y + b, start.z + c, start.w + d};
}

KERNEL rainbow_chains(u32 steps, u64 space, const u8* R alphabet, u64* R links, u32 radix, int n) {
  int i = thread_id();
  if (i >= n) return;
  u64 number = links[i];
  for (u32 step = 0; step < steps; step++) {
    u32 words[16] = {};
    UNROLL for (int at = 0; at < LETTERS; at++) {
      words[at / 4] |= u32(alphabet[number % radix]) << (at % 4 * 8);
      number /= radix;
    }
    words[LETTERS / 4] |= 0x80u << (LETTERS % 4 * 8);
    words[14] = 8 * LETTERS;
    uint4 digest = md5(words);
    number = ((u64(digest.y) << 32 | digest.x) + step) % space;
  }
  links[i] = number;
}

constexpr int Q = 8380417, TAU = 39, COEFFICIENTS = 4 * 256, GAMMA = (Q - 1) / 88;
struct Secret { short s2, t0; };
struct Term { u8 power; i8 sign; };
struct Parts { int high, low; };

INLINE Parts decompose(int value) {
  value %= Q;
  if (value < 0) value += Q;
  int high = (value + GAMMA - 1) / (2 * GAMMA), low = value - high * 2 * GAMMA;
  return high == 44 ? Parts{0, low - 1} : Parts{high, low};
}

KERNEL mldsa_hints(const Secret* R key, const Term* R challenges, const int* R commitments, u32* R hints,
                   u32* R weights, int n) {
  int attempt = thread_id() / 32, lane = threadIdx.x % 32;
  if (attempt >= n) return;
  const int* w = commitments + attempt * COEFFICIENTS;
  u32 ones = 0;
  bool too_large = false;
  for (int word = 0; word < COEFFICIENTS / 32; word++) {
    int at = 32 * word + lane, power = at & 255, cs2 = 0, ct0 = 0;
    const Secret* polynomial = key + at / 256 * 256;
    for (int k = 0; k < TAU; k++) {
      Term term = challenges[attempt * TAU + k];
      int from = power - term.power, sign = from < 0 ? -term.sign : term.sign;
      Secret secret = polynomial[from & 255];
      cs2 += sign * secret.s2;
      ct0 += sign * secret.t0;
    }
    Parts parts = decompose(w[at] - cs2);
    too_large |= abs(parts.low) >= GAMMA - 78 || abs(ct0) >= GAMMA;
    u32 bits = __ballot_sync(ALL, decompose(w[at] - cs2 + ct0).high != parts.high);
    ones += __popc(bits);
    if (lane == word) hints[attempt * (COEFFICIENTS / 32) + word] = bits;
  }
  bool rejected = __any_sync(ALL, too_large) || ones > 80;
  if (lane == 0) weights[attempt] = rejected ? 0 : ones;
}

// ---- Machine learning

struct alignas(8) Gates { bf16 i, f, g, o; };

INLINE float sigmoid(float x) { return 1.f / (1.f + expf(-x)); }

KERNEL lstm_backward(u32 step, const u32* R lengths, const Gates* R gates, const float* R old_cells,
                     const bf16* R d_hidden, Gates* R d_gates, float* R d_cells, int width, int height) {
  int unit = thread_id(), sequence = blockIdx.y * blockDim.y + threadIdx.y;
  if (unit >= width || sequence >= height) return;
  int at = sequence * width + unit;
  if (step >= lengths[sequence]) {
    d_gates[at] = Gates{};
    return;
  }
  Gates gate = gates[at];
  float i = sigmoid(__bfloat162float(gate.i)), f = sigmoid(__bfloat162float(gate.f));
  float g = tanhf(__bfloat162float(gate.g)), o = sigmoid(__bfloat162float(gate.o));
  float old = old_cells[at], dh = __bfloat162float(d_hidden[at]);
  float squashed = tanhf(f * old + i * g);
  float dc = d_cells[at] + dh * o * (1.f - squashed * squashed);
  d_gates[at] = Gates{__float2bfloat16(dc * g * i * (1.f - i)), __float2bfloat16(dc * old * f * (1.f - f)),
                      __float2bfloat16(dc * i * (1.f - g * g)), __float2bfloat16(dh * squashed * o * (1.f - o))};
  d_cells[at] = dc * f;
}

KERNEL mixture_posteriors(const float* R biases, const float* R means, const float* R precisions,
                          const float* R frames, float* R posteriors, int dimensions, int components, int n) {
  int row = thread_id() / 32, lane = threadIdx.x % 32;
  if (row >= n) return;
  const float* frame = frames + row * dimensions;
  float* posterior = posteriors + row * components;
  float best = -FLT_MAX, total = 0.f;
  for (int c = lane; c < components; c += 32) {
    float distance = 0.f;
    for (int d = 0; d < dimensions; d++) {
      float apart = frame[d] - means[d * components + c];
      distance += apart * apart * precisions[d * components + c];
    }
    posterior[c] = biases[c] - 0.5f * distance;
    best = fmaxf(best, posterior[c]);
  }
  UNROLL for (int mask = 1; mask < 32; mask *= 2) best = fmaxf(best, __shfl_xor_sync(ALL, best, mask));
  for (int c = lane; c < components; c += 32) {
    posterior[c] = expf(posterior[c] - best);
    total += posterior[c];
  }
  UNROLL for (int mask = 1; mask < 32; mask *= 2) total += __shfl_xor_sync(ALL, total, mask);
  for (int c = lane; c < components; c += 32) posterior[c] /= total;
}

struct Layout { float a, b, rate; int degree, negatives; u32 seed; };
struct Link { u32 to; float strength; };

INLINE u32 draw(u32& state) {
  state = state * 747796405u + 2891336453u;
  u32 word = ((state >> ((state >> 28) + 4)) ^ state) * 277803737u;
  return (word >> 22) ^ word;
}

INLINE float clip(float force) { return fminf(fmaxf(force, -4.f), 4.f); }

KERNEL umap_epoch(Layout layout, const Link* R links, const float2* R points, float2* R moved, int n) {
  int i = thread_id();
  if (i >= n) return;
  float a = layout.a, b = layout.b;
  float2 here = points[i], force = {0.f, 0.f};
  u32 random = layout.seed ^ u32(i) * 0x9e3779b9u;
  for (int k = 0; k < layout.degree; k++) {
    Link link = links[i * layout.degree + k];
    if (float(draw(random) >> 8) / 16777216.f >= link.strength) continue;
    float2 other = points[link.to];
    float dx = here.x - other.x, dy = here.y - other.y, squared = dx * dx + dy * dy;
    if (squared > 0.f) {
      float power = powf(squared, b), scale = -2.f * a * b * power / (squared * (a * power + 1.f));
      force.x += clip(dx * scale);
      force.y += clip(dy * scale);
    }
    for (int j = 0; j < layout.negatives; j++) {
      other = points[draw(random) % u32(n)];
      dx = here.x - other.x;
      dy = here.y - other.y;
      squared = dx * dx + dy * dy;
      float scale = 2.f * b / ((0.001f + squared) * (a * powf(squared, b) + 1.f));
      force.x += clip(dx * scale);
      force.y += clip(dy * scale);
    }
  }
  moved[i] = {here.x + force.x * layout.rate, here.y + force.y * layout.rate};
}

// ---- Images, signals and text

constexpr int TILE_X = 32, TILE_Y = 8;
enum class Slope { Across, Down, Falling, Rising };

INLINE Slope slope_of(int gx, int gy) {
  if (128 * abs(gy) < 53 * abs(gx)) return Slope::Across;
  if (128 * abs(gx) < 53 * abs(gy)) return Slope::Down;
  return (gx < 0) == (gy < 0) ? Slope::Falling : Slope::Rising;
}

KERNEL __launch_bounds__(TILE_X * TILE_Y)
canny_thinning(int weak, int strong, const u8* R image, u8* R edges, int width, int height) {
  __shared__ short2 tile[TILE_Y + 2][TILE_X + 2];
  int left = int(blockIdx.x) * TILE_X - 1, top = int(blockIdx.y) * TILE_Y - 1;
  for (int at = threadIdx.y * TILE_X + threadIdx.x; at < (TILE_X + 2) * (TILE_Y + 2); at += TILE_X * TILE_Y) {
    int row = at / (TILE_X + 2), column = at % (TILE_X + 2), x = left + column, y = top + row;
    short p[3][3];
    UNROLL for (int j = 0; j < 3; j++) {
      UNROLL for (int i = 0; i < 3; i++) {
        p[j][i] = image[min(max(y + j - 1, 0), height - 1) * width + min(max(x + i - 1, 0), width - 1)];
      }
    }
    short gx = p[0][2] + 2 * p[1][2] + p[2][2] - p[0][0] - 2 * p[1][0] - p[2][0];
    short gy = p[2][0] + 2 * p[2][1] + p[2][2] - p[0][0] - 2 * p[0][1] - p[0][2];
    tile[row][column] = make_short2(gx, gy);
  }
  __syncthreads();
  auto strength = [&](int x, int y) {
    short2 g = tile[y][x];
    return g.x * g.x + g.y * g.y;
  };
  int x = threadIdx.x + 1, y = threadIdx.y + 1, before, after;
  if (left + x >= width || top + y >= height) return;
  short2 g = tile[y][x];
  switch (slope_of(g.x, g.y)) {
    case Slope::Across: before = strength(x - 1, y); after = strength(x + 1, y); break;
    case Slope::Down: before = strength(x, y - 1); after = strength(x, y + 1); break;
    case Slope::Falling: before = strength(x - 1, y - 1); after = strength(x + 1, y + 1); break;
    default: before = strength(x + 1, y - 1); after = strength(x - 1, y + 1);
  }
  int own = strength(x, y);
  edges[(top + y) * width + left + x] = own <= before || own < after || own < weak ? 0 : own < strong ? 128 : 255;
}

constexpr int LIFT = 128, LAYERS = 12, CHECKED = 7, CODE_BITS = 24 * LIFT;
struct Circulant { u16 column, shift; };

KERNEL __launch_bounds__(LIFT)
ldpc_decode(int iterations, const Circulant* R code, const i8* R received, short* R decoded, int layers, int width) {
  __shared__ short beliefs[CODE_BITS];
  __shared__ i8 messages[LAYERS][CHECKED][LIFT];
  int word = blockIdx.x, check = threadIdx.x;
  for (int bit = check; bit < width; bit += LIFT) beliefs[bit] = received[word * CODE_BITS + bit];
  __syncthreads();
  for (int iteration = 0; iteration < iterations; iteration++) {
    bool failed = false;
    for (int layer = 0; layer < layers; layer++) {
      int bits[CHECKED], inputs[CHECKED], least = 127, second = 127;
      bool negative = false, parity = false;
      UNROLL for (int e = 0; e < CHECKED; e++) {
        Circulant c = code[layer * CHECKED + e];
        bits[e] = c.column * LIFT + (check + c.shift) % LIFT;
        int belief = beliefs[bits[e]];
        inputs[e] = belief - (iteration == 0 ? 0 : messages[layer][e][check]);
        parity ^= belief < 0;
        negative ^= inputs[e] < 0;
        second = min(second, max(abs(inputs[e]), least));
        least = min(least, abs(inputs[e]));
      }
      UNROLL for (int e = 0; e < CHECKED; e++) {
        int size = 3 * (abs(inputs[e]) == least ? second : least) / 4;
        int message = negative != (inputs[e] < 0) ? -size : size;
        messages[layer][e][check] = message;
        beliefs[bits[e]] = inputs[e] + message;
      }
      failed |= parity;
      __syncthreads();
    }
    if (__syncthreads_count(failed) == 0) break;
  }
  for (int bit = check; bit < width; bit += LIFT) decoded[word * width + bit] = beliefs[bit];
}

constexpr int SPAN = 128, LONGEST = 8;

// A keyword or a suffix of zero stands for none.
struct State { u16 next[26], keyword, suffix; };

KERNEL keyword_counts(const State* R states, const u8* R text, u32* R counts, int n) {
  int start = thread_id() * SPAN, end = min(n, start + SPAN), state = 0;
  if (start >= n) return;
  for (int at = max(start - (LONGEST - 1), 0); at < end; at++) {
    int letter = text[at];
    if (letter >= 'A' && letter <= 'Z') letter |= 32;
    state = letter >= 'a' && letter <= 'z' ? states[state].next[letter - 'a'] : 0;
    if (at < start) continue;
    for (int found = state; found != 0; found = states[found].suffix) {
      int keyword = states[found].keyword;
      if (keyword != 0) atomicAdd(&counts[keyword - 1], 1);
    }
  }
}

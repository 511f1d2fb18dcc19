// These are the twins of kernels.rs, as a good CUDA programmer would write them. Each has the same algorithm
// and launch shape, with 32-bit indices and __restrict__.

#include <climits>
#include <cmath>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
#define KERNEL extern "C" __global__ void
#define R __restrict__
#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

constexpr u32 ALL = 0xFFFFFFFF;

INLINE int thread_id() { return blockIdx.x * blockDim.x + threadIdx.x; }

template <typename T> INLINE T square(T x) { return x * x; }

INLINE float3 operator+(float3 a, float3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
INLINE float3 operator-(float3 a, float3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
INLINE float3 operator-(float3 a) { return {-a.x, -a.y, -a.z}; }
INLINE float3 operator*(float3 a, float s) { return {a.x * s, a.y * s, a.z * s}; }
INLINE float3 operator/(float3 a, float s) { return {a.x / s, a.y / s, a.z / s}; }
INLINE float dot(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
INLINE float length(float3 a) { return sqrtf(dot(a, a)); }
INLINE float3 cross(float3 a, float3 b) {
  return {a.y * b.z - b.y * a.z, a.z * b.x - b.z * a.x, a.x * b.y - b.x * a.y};
}

// ---- Simulation

struct Grain { float3 position; float radius; float3 velocity, spin; };
struct Material { float stiffness, damping, viscosity, friction; };
static_assert(sizeof(Grain) == 40);

KERNEL granular_contacts(Material material, const Grain* R grains, const u32* R offsets, const u32* R neighbours,
                         float3* R forces, float3* R torques, int n) {
  int i = thread_id();
  if (i >= n) return;
  Grain grain = grains[i];
  float3 force = {0.f, 0.f, 0.f}, torque = {0.f, 0.f, 0.f};
  for (int e = offsets[i], end = offsets[i + 1]; e < end; e++) {
    const Grain& other = grains[neighbours[e]];
    float3 apart = grain.position - other.position;
    float reach = grain.radius + other.radius;
    if (dot(apart, apart) >= reach * reach) continue;
    float distance = length(apart);
    float3 normal = apart / distance;
    float3 rolling = grain.spin * grain.radius + other.spin * other.radius;
    float overlap = fmaxf(reach - distance, 0.f), radius = grain.radius * other.radius / reach;
    float3 velocity = grain.velocity - other.velocity - cross(rolling, normal);

    float parting = dot(velocity, normal);
    float elastic = material.stiffness * sqrtf(radius * overlap) * overlap;
    float pressure = fmaxf(elastic * (1.f - material.damping * parting), 0.f);
    float3 slip = velocity - normal * parting;
    float drag = fminf(material.viscosity, material.friction * pressure / (length(slip) + 0.01f));
    float3 push = normal * pressure - slip * drag;
    force = force + push;
    torque = torque + cross(push, normal) * grain.radius;
  }
  forces[i] = force;
  torques[i] = torque;
}

struct Torsion { u32 atoms[4]; float barrier, phase; u32 periodicity; };
static_assert(sizeof(Torsion) == 28);
constexpr float FIXED_POINT = 1048576.f;

INLINE void add_force(int* forces, int atom, float3 force) {
  atomicAdd(&forces[3 * atom], (int)(force.x * FIXED_POINT));
  atomicAdd(&forces[3 * atom + 1], (int)(force.y * FIXED_POINT));
  atomicAdd(&forces[3 * atom + 2], (int)(force.z * FIXED_POINT));
}

KERNEL torsion_forces(const Torsion* R torsions, const float3* R positions, int* R forces, float* R energies, int n) {
  int t = thread_id();
  if (t >= n) return;
  Torsion torsion = torsions[t];
  float3 p0 = positions[torsion.atoms[0]], p1 = positions[torsion.atoms[1]];
  float3 p2 = positions[torsion.atoms[2]], p3 = positions[torsion.atoms[3]];
  float3 f = p0 - p1, g = p1 - p2, h = p3 - p2;
  float3 a = cross(f, g), b = cross(h, g);
  float axis = length(g);
  float angle = atan2f(dot(cross(b, a), g) / axis, dot(a, b));
  float s, c;
  sincosf((float)torsion.periodicity * angle - torsion.phase, &s, &c);
  energies[t] = torsion.barrier * (1.f + c);

  float slope = -torsion.barrier * (float)torsion.periodicity * s;
  float3 first = a * (slope * axis / dot(a, a)), last = b * (-slope * axis / dot(b, b));
  float3 shift = first * (dot(f, g) / dot(g, g)) + last * (dot(h, g) / dot(g, g));
  add_force(forces, torsion.atoms[0], first);
  add_force(forces, torsion.atoms[1], -first - shift);
  add_force(forces, torsion.atoms[2], shift - last);
  add_force(forces, torsion.atoms[3], last);
}

INLINE void order(float& low, float& high) {
  if (low > high) {
    float held = low;
    low = high;
    high = held;
  }
}

INLINE float arrival(float a, float b, float c, float cost) {
  order(a, b);
  order(b, c);
  order(a, b);
  float time = a + cost;
  if (time <= b) return time;
  time = 0.5f * (a + b + sqrtf(2.f * cost * cost - square(a - b)));
  if (time <= c) return time;
  float spread = square(a - b) + square(a - c) + square(b - c);
  return (a + b + c + sqrtf(3.f * cost * cost - spread)) / 3.f;
}

KERNEL eikonal_update(float spacing, const float* R speeds, const float* R times, float* R next, int w, int h, int d) {
  int x = thread_id(), y = blockIdx.y * blockDim.y + threadIdx.y, z = blockIdx.z * blockDim.z + threadIdx.z;
  if (x >= w || y >= h || z >= d) return;
  int i = (z * h + y) * w + x;
  float a = fminf(x > 0 ? times[i - 1] : INFINITY, x + 1 < w ? times[i + 1] : INFINITY);
  float b = fminf(y > 0 ? times[i - w] : INFINITY, y + 1 < h ? times[i + w] : INFINITY);
  float c = fminf(z > 0 ? times[i - w * h] : INFINITY, z + 1 < d ? times[i + w * h] : INFINITY);
  next[i] = fminf(times[i], arrival(a, b, c, spacing / speeds[i]));
}

// ---- Cryptography

__device__ constexpr int LEFT_WORDS[80] = {
  0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15,
  7, 4, 13, 1, 10, 6, 15, 3, 12, 0, 9, 5, 2, 14, 11, 8,
  3, 10, 14, 4, 9, 15, 8, 1, 2, 7, 0, 6, 13, 11, 5, 12,
  1, 9, 11, 10, 0, 8, 12, 4, 13, 3, 7, 15, 14, 5, 6, 2,
  4, 0, 5, 9, 7, 12, 2, 10, 14, 1, 3, 8, 11, 6, 15, 13,
};
__device__ constexpr int RIGHT_WORDS[80] = {
  5, 14, 7, 0, 9, 2, 11, 4, 13, 6, 15, 8, 1, 10, 3, 12,
  6, 11, 3, 7, 0, 13, 5, 10, 14, 15, 8, 12, 4, 9, 1, 2,
  15, 5, 1, 3, 7, 14, 6, 9, 11, 8, 12, 2, 10, 0, 4, 13,
  8, 6, 4, 1, 3, 11, 15, 0, 5, 12, 2, 13, 9, 7, 10, 14,
  12, 15, 10, 4, 1, 5, 8, 7, 6, 2, 13, 14, 0, 3, 9, 11,
};
__device__ constexpr u32 LEFT_TURNS[80] = {
  11, 14, 15, 12, 5, 8, 7, 9, 11, 13, 14, 15, 6, 7, 9, 8,
  7, 6, 8, 13, 11, 9, 7, 15, 7, 12, 15, 9, 11, 7, 13, 12,
  11, 13, 6, 7, 14, 9, 13, 15, 14, 8, 13, 6, 5, 12, 7, 5,
  11, 12, 14, 15, 14, 15, 9, 8, 9, 14, 5, 6, 8, 6, 5, 12,
  9, 15, 5, 11, 6, 8, 13, 12, 5, 12, 13, 14, 11, 8, 5, 6,
};
__device__ constexpr u32 RIGHT_TURNS[80] = {
  8, 9, 9, 11, 13, 15, 15, 5, 7, 7, 8, 11, 14, 14, 12, 6,
  9, 13, 15, 7, 12, 8, 9, 11, 7, 7, 12, 7, 6, 15, 13, 11,
  9, 7, 15, 11, 8, 6, 6, 14, 12, 13, 5, 14, 13, 13, 7, 5,
  15, 5, 8, 11, 14, 14, 6, 14, 6, 9, 12, 9, 12, 5, 15, 8,
  8, 5, 12, 9, 12, 5, 14, 6, 8, 13, 6, 5, 15, 13, 11, 11,
};
__device__ constexpr u32 LEFT_KEYS[5] = {0, 0x5A827999, 0x6ED9EBA1, 0x8F1BBCDC, 0xA953FD4E};
__device__ constexpr u32 RIGHT_KEYS[5] = {0x50A28BE6, 0x5C4DD124, 0x6D703EF3, 0x7A6D76E9, 0};
__device__ constexpr u32 RIPEMD_START[5] = {0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476, 0xC3D2E1F0};

INLINE u32 rotate_left(u32 x, u32 turn) { return __funnelshift_l(x, x, turn); }

INLINE void ripemd_step(u32 (&s)[5], int function, u32 word, u32 key, u32 turn) {
  u32 a = s[0], b = s[1], c = s[2], d = s[3], e = s[4], mixed;
  switch (function) {
    case 0: mixed = b ^ c ^ d; break;
    case 1: mixed = (b & c) | (~b & d); break;
    case 2: mixed = (b | ~c) ^ d; break;
    case 3: mixed = (b & d) | (c & ~d); break;
    default: mixed = b ^ (c | ~d);
  }
  s[0] = e;
  s[1] = rotate_left(a + mixed + word + key, turn) + e;
  s[2] = b;
  s[3] = rotate_left(c, 10);
  s[4] = d;
}

KERNEL ripemd160(const u32* R messages, u32* R digests, int n) {
  int i = thread_id();
  if (i >= n) return;
  u32 words[16] = {}, left[5], right[5];
  UNROLL for (int k = 0; k < 8; k++) words[k] = messages[8 * i + k];
  words[8] = 0x80;
  words[14] = 256;
  UNROLL for (int k = 0; k < 5; k++) left[k] = right[k] = RIPEMD_START[k];
  UNROLL for (int j = 0; j < 80; j++) {
    int round = j / 16;
    ripemd_step(left, round, words[LEFT_WORDS[j]], LEFT_KEYS[round], LEFT_TURNS[j]);
    ripemd_step(right, 4 - round, words[RIGHT_WORDS[j]], RIGHT_KEYS[round], RIGHT_TURNS[j]);
  }
  UNROLL for (int k = 0; k < 5; k++)
    digests[5 * i + k] = RIPEMD_START[(k + 1) % 5] + left[(k + 2) % 5] + right[(k + 3) % 5];
}

constexpr int KEM_PRIME = 3329, QUADS = 64;

INLINE short montgomery_product(short a, short b) {
  int product = a * b;
  short factor = (short)((short)product * -3327);
  return (product - factor * KEM_PRIME) >> 16;
}

INLINE short barrett(short a) { return a - ((20159 * a + (1 << 25)) >> 26) * KEM_PRIME; }

INLINE void add_base_product(short& r0, short& r1, short a0, short a1, short b0, short b1, short zeta) {
  r0 += montgomery_product(montgomery_product(a1, b1), zeta) + montgomery_product(a0, b0);
  r1 += montgomery_product(a0, b1) + montgomery_product(a1, b0);
}

KERNEL mlkem_products(int rank, const short* R zetas, const short4* R matrices, const short4* R secrets,
                      short4* R out, int n) {
  int i = thread_id();
  if (i >= n) return;
  int row = i / QUADS, quad = i % QUADS, first = row / rank * rank;
  short zeta = zetas[quad];
  short4 sum = {0, 0, 0, 0};
  for (int k = 0; k < rank; k++) {
    short4 a = matrices[(row * rank + k) * QUADS + quad], b = secrets[(first + k) * QUADS + quad];
    add_base_product(sum.x, sum.y, a.x, a.y, b.x, b.y, zeta);
    add_base_product(sum.z, sum.w, a.z, a.w, b.z, b.w, -zeta);
  }
  out[i] = make_short4(barrett(sum.x), barrett(sum.y), barrett(sum.z), barrett(sum.w));
}

constexpr u64 GOLDILOCKS = 0xFFFFFFFF00000001, EPSILON = 0xFFFFFFFF;
constexpr int SUMCHECK_THREADS = 256, SUMCHECK_WARPS = SUMCHECK_THREADS / 32;

INLINE u64 field_add(u64 a, u64 b) {
  u64 sum = a + b;
  return sum < a || sum >= GOLDILOCKS ? sum - GOLDILOCKS : sum;
}

INLINE u64 field_sub(u64 a, u64 b) { return a < b ? a - b + GOLDILOCKS : a - b; }

INLINE u64 field_mul(u64 a, u64 b) {
  u64 low = a * b, high = __umul64hi(a, b);
  u64 rest = low - (high >> 32);
  if (low < (high >> 32)) rest -= EPSILON;
  u64 sum = rest + (high & EPSILON) * EPSILON;
  if (sum < rest) sum += EPSILON;
  return sum >= GOLDILOCKS ? sum - GOLDILOCKS : sum;
}

KERNEL __launch_bounds__(SUMCHECK_THREADS)
sumcheck_round(const u64* R eq, const u64* R a, const u64* R b, const u64* R c, u64* R partials, int n) {
  __shared__ u64 warp_sums[SUMCHECK_WARPS][4];
  int half = n / 2;
  u64 sums[4] = {};
  for (int i = thread_id(); i < half; i += gridDim.x * blockDim.x) {
    u64 value[4] = {eq[i], a[i], b[i], c[i]}, slope[4] = {eq[half + i], a[half + i], b[half + i], c[half + i]};
    UNROLL for (int k = 0; k < 4; k++) slope[k] = field_sub(slope[k], value[k]);
    UNROLL for (int t = 0; t < 4; t++) {
      sums[t] = field_add(sums[t], field_mul(value[0], field_sub(field_mul(value[1], value[2]), value[3])));
      UNROLL for (int k = 0; k < 4; k++) value[k] = field_add(value[k], slope[k]);
    }
  }
  UNROLL for (int t = 0; t < 4; t++) {
    UNROLL for (int mask = 16; mask > 0; mask /= 2) sums[t] = field_add(sums[t], __shfl_xor_sync(ALL, sums[t], mask));
    if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32][t] = sums[t];
  }
  __syncthreads();
  if (threadIdx.x < 4) {
    u64 total = warp_sums[0][threadIdx.x];
    UNROLL for (int w = 1; w < SUMCHECK_WARPS; w++) total = field_add(total, warp_sums[w][threadIdx.x]);
    partials[4 * blockIdx.x + threadIdx.x] = total;
  }
}

// ---- Machine learning

constexpr int DELTA_WIDTH = 64;
struct Gate { float log_decay, rate; };

KERNEL __launch_bounds__(DELTA_WIDTH)
gated_delta(const __nv_bfloat16* R queries, const __nv_bfloat16* R keys, const __nv_bfloat16* R values,
            const Gate* R gates, float* R out, int width) {
  __shared__ float query[DELTA_WIDTH], key[DELTA_WIDTH];
  int head = blockIdx.x, rank = threadIdx.x;
  float state[DELTA_WIDTH] = {};
  for (int column = rank; column < width; column += DELTA_WIDTH) {
    int at = head * width + column;
    query[rank] = __bfloat162float(queries[at]);
    key[rank] = __bfloat162float(keys[at]);
    __syncthreads();

    Gate gate = gates[at / DELTA_WIDTH];
    float decay = expf(gate.log_decay), recalled = 0.f;
    UNROLL for (int k = 0; k < DELTA_WIDTH; k++) {
      state[k] *= decay;
      recalled += state[k] * key[k];
    }
    float delta = gate.rate * (__bfloat162float(values[at]) - recalled), answer = 0.f;
    UNROLL for (int k = 0; k < DELTA_WIDTH; k++) {
      state[k] += key[k] * delta;
      answer += state[k] * query[k];
    }
    out[at] = answer;
    __syncthreads();
  }
}

INLINE void winograd_line(const float (&d)[6], float (&out)[6]) {
  out[0] = 4.f * d[0] - 5.f * d[2] + d[4];
  out[1] = d[3] + d[4] - 4.f * (d[1] + d[2]);
  out[2] = d[4] - d[3] + 4.f * (d[1] - d[2]);
  out[3] = d[4] - d[2] + 2.f * (d[3] - d[1]);
  out[4] = d[4] - d[2] - 2.f * (d[3] - d[1]);
  out[5] = 4.f * d[1] - 5.f * d[3] + d[5];
}

KERNEL winograd_input(int width, int height, const float* R input, float* R out, int tiles) {
  int across = (width + 3) / 4, down = (height + 3) / 4, tile = thread_id();
  if (tile >= tiles) return;
  int left = tile % across * 4 - 1, top = tile / across % down * 4 - 1, plane = tile / (across * down);
  float rows[6][6], line[6], column[6];
  UNROLL for (int r = 0; r < 6; r++) {
    UNROLL for (int c = 0; c < 6; c++) {
      int x = left + c, y = top + r;
      line[c] = x >= 0 && x < width && y >= 0 && y < height ? input[(plane * height + y) * width + x] : 0.f;
    }
    winograd_line(line, rows[r]);
  }
  UNROLL for (int c = 0; c < 6; c++) {
    UNROLL for (int r = 0; r < 6; r++) line[r] = rows[r][c];
    winograd_line(line, column);
    UNROLL for (int r = 0; r < 6; r++) out[(r * 6 + c) * tiles + tile] = column[r];
  }
}

constexpr int PAGE_TOKENS = 16;
struct alignas(8) Half4 { __half part[4]; };
struct Decoder { u32 heads, cache_heads, max_pages; float scale; };

KERNEL paged_decode(Decoder decoder, const u32* R lengths, const u32* R page_tables, const Half4* R queries,
                    const Half4* R keys, const Half4* R values, Half4* R out, int rows) {
  int row = thread_id() / 32, lane = threadIdx.x % 32;
  if (row >= rows) return;
  int sequence = row / decoder.heads, head = row % decoder.heads;
  int cache_head = head / (decoder.heads / decoder.cache_heads);
  const u32* table = page_tables + sequence * decoder.max_pages;
  Half4 packed = queries[row * 32 + lane];
  float query[4], sum[4] = {}, peak = -INFINITY, total = 0.f;
  UNROLL for (int k = 0; k < 4; k++) query[k] = __half2float(packed.part[k]) * decoder.scale;
  for (int token = 0, len = lengths[sequence]; token < len; token++) {
    int page = table[token / PAGE_TOKENS] * decoder.cache_heads + cache_head;
    int at = (page * PAGE_TOKENS + token % PAGE_TOKENS) * 32 + lane;
    Half4 key = keys[at];
    float score = 0.f;
    UNROLL for (int k = 0; k < 4; k++) score += query[k] * __half2float(key.part[k]);
    UNROLL for (int mask = 16; mask > 0; mask /= 2) score += __shfl_xor_sync(ALL, score, mask);
    Half4 value = values[at];
    float next_peak = fmaxf(peak, score), fade = expf(peak - next_peak), weight = expf(score - next_peak);
    peak = next_peak;
    total = total * fade + weight;
    UNROLL for (int k = 0; k < 4; k++) sum[k] = sum[k] * fade + weight * __half2float(value.part[k]);
  }
  UNROLL for (int k = 0; k < 4; k++) packed.part[k] = __float2half(sum[k] / total);
  out[row * 32 + lane] = packed;
}

// ---- Images, text and signals

struct Superpixel { int x, y, colour[3]; };

KERNEL slic_assign(int spacing, int compactness, const uchar3* R image, const Superpixel* R centres, u32* R labels,
                   int w, int h) {
  int x = thread_id(), y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= w || y >= h) return;
  int columns = (w + spacing - 1) / spacing, rows = (h + spacing - 1) / spacing;
  int cx = x / spacing, cy = y / spacing, nearest = 0, least = INT_MAX;
  uchar3 pixel = image[y * w + x];
  for (int row = max(cy - 1, 0); row < min(cy + 2, rows); row++) {
    for (int column = max(cx - 1, 0); column < min(cx + 2, columns); column++) {
      int id = row * columns + column;
      Superpixel centre = centres[id];
      int colour = square(pixel.x - centre.colour[0]) + square(pixel.y - centre.colour[1]) +
                   square(pixel.z - centre.colour[2]);
      int distance = colour + compactness * (square(x - centre.x) + square(y - centre.y));
      if (distance < least) {
        least = distance;
        nearest = id;
      }
    }
  }
  labels[y * w + x] = nearest;
}

constexpr int LONGEST_WORD = 32;
struct Merge { u16 left, right, token; };

// It returns zero for a pair that has no merge.
INLINE u16 merged(const Merge* R table, int slots, u16 left, u16 right) {
  for (int slot = (((u32)left << 16) | right) * 0x9E3779B1u >> 16;; slot++) {
    Merge merge = table[slot & (slots - 1)];
    if (merge.token == 0 || (merge.left == left && merge.right == right)) return merge.token;
  }
}

KERNEL byte_pair_merge(const Merge* R table, const u32* R offsets, const u8* R text, u16* R tokens, u32* R counts,
                       int slots, int n) {
  int i = thread_id();
  if (i >= n) return;
  int start = offsets[i], len = min((int)offsets[i + 1] - start, LONGEST_WORD);
  u16 parts[LONGEST_WORD];
  for (int k = 0; k < len; k++) parts[k] = text[start + k];
  while (true) {
    int best = INT_MAX, at = -1;
    for (int k = 0; k + 1 < len; k++) {
      int token = merged(table, slots, parts[k], parts[k + 1]);
      if (token != 0 && token < best) {
        best = token;
        at = k;
      }
    }
    if (at < 0) break;
    parts[at] = best;
    for (int k = at + 2; k < len; k++) parts[k - 1] = parts[k];
    len--;
  }
  for (int k = 0; k < len; k++) tokens[start + k] = parts[k];
  counts[i] = len;
}

constexpr int WARP_RADIUS = 8, BAND = 2 * WARP_RADIUS + 1;

KERNEL time_warping(const float* R query, const float* R series, float* R distances, int len, int n) {
  int start = thread_id();
  if (start >= n) return;
  const float* window = series + start;
  float sum = 0.f, squares = 0.f;
  for (int j = 0; j < len; j++) sum += window[j];
  float mean = sum / len;
  for (int j = 0; j < len; j++) squares += square(window[j] - mean);
  float scale = 1.f / sqrtf(squares / len + 1e-6f);

  float previous[BAND], current[BAND];
  UNROLL for (int k = 0; k < BAND; k++) previous[k] = k == WARP_RADIUS ? 0.f : INFINITY;
  for (int i = 0; i < len; i++) {
    float wanted = query[i];
    UNROLL for (int k = 0; k < BAND; k++) {
      int j = i + k - WARP_RADIUS;
      current[k] = INFINITY;
      if (j < 0 || j >= len) continue;
      float best = previous[k];
      if (k + 1 < BAND) best = fminf(best, previous[k + 1]);
      if (k > 0) best = fminf(best, current[k - 1]);
      float error = (window[j] - mean) * scale - wanted;
      current[k] = best + error * error;
    }
    UNROLL for (int k = 0; k < BAND; k++) previous[k] = current[k];
  }
  distances[start] = sqrtf(previous[WARP_RADIUS]);
}

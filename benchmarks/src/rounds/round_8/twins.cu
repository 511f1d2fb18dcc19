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

// ---- Simulation

// The affine matrix is stored by columns.
struct Particle { float position[3], velocity[3], affine[3][3], volume_ratio; };
struct Fluid { float dt, spacing, particle_mass, particle_volume, stiffness; int side; };

KERNEL mpm_scatter(Fluid fluid, const Particle* R particles, float* R nodes, int n) {
  int p = thread_id();
  if (p >= n) return;
  Particle particle = particles[p];
  float per_cell = 1.f / fluid.spacing, f[3], weights[3][3], affine[3][3];
  int base[3];
  UNROLL for (int a = 0; a < 3; a++) {
    float scaled = particle.position[a] * per_cell;
    base[a] = int(scaled - 0.5f);
    f[a] = scaled - float(base[a]);
    weights[0][a] = 0.5f * (1.5f - f[a]) * (1.5f - f[a]);
    weights[1][a] = 0.75f - (f[a] - 1.f) * (f[a] - 1.f);
    weights[2][a] = 0.5f * (f[a] - 0.5f) * (f[a] - 0.5f);
  }
  float pressure = fluid.stiffness * (1.f - particle.volume_ratio);
  float stress = 4.f * fluid.dt * fluid.particle_volume * pressure * per_cell * per_cell;
  UNROLL for (int column = 0; column < 3; column++) {
    UNROLL for (int a = 0; a < 3; a++) affine[column][a] = particle.affine[column][a] * fluid.particle_mass;
    affine[column][column] += stress;
  }
  UNROLL for (int k = 0; k < 3; k++)
    UNROLL for (int j = 0; j < 3; j++)
      UNROLL for (int i = 0; i < 3; i++) {
        float x = (i - f[0]) * fluid.spacing, y = (j - f[1]) * fluid.spacing, z = (k - f[2]) * fluid.spacing;
        float weight = weights[i][0] * weights[j][1] * weights[k][2];
        float* node = nodes + 4 * (((base[2] + k) * fluid.side + base[1] + j) * fluid.side + base[0] + i);
        UNROLL for (int a = 0; a < 3; a++) {
          float turned = affine[0][a] * x + affine[1][a] * y + affine[2][a] * z;
          atomicAdd(node + a, weight * (particle.velocity[a] * fluid.particle_mass + turned));
        }
        atomicAdd(node + 3, weight * fluid.particle_mass);
      }
}

constexpr int REACTIONS = 5;
struct GridPoint { double energy, sections[REACTIONS]; };
struct Ingredient { double density; int nuclide; };
struct Neutron { double energy; int material; };

KERNEL cross_sections(int points, const GridPoint* R tables, const int* R recipes, const Ingredient* R ingredients,
                      const Neutron* R neutrons, double* R out, int n) {
  int i = thread_id();
  if (i >= n) return;
  Neutron neutron = neutrons[i];
  double totals[REACTIONS] = {};
  for (int at = recipes[neutron.material], end = recipes[neutron.material + 1]; at < end; at++) {
    Ingredient ingredient = ingredients[at];
    const GridPoint* table = tables + ingredient.nuclide * points;
    int below = 0, above = points - 1;
    while (above - below > 1) {
      int middle = (below + above) >> 1;
      if (table[middle].energy <= neutron.energy) below = middle;
      else above = middle;
    }
    const GridPoint &low = table[below], &high = table[below + 1];
    double part = (neutron.energy - low.energy) / (high.energy - low.energy);
    UNROLL for (int r = 0; r < REACTIONS; r++)
      totals[r] += ingredient.density * (low.sections[r] + part * (high.sections[r] - low.sections[r]));
  }
  UNROLL for (int r = 0; r < REACTIONS; r++) out[i * REACTIONS + r] = totals[r];
}

constexpr int ORDER = 8, LAYER = ORDER * ORDER, NODES = ORDER * LAYER;

KERNEL __launch_bounds__(LAYER) spectral_helmholtz(double shift, const double* R derivative, const double* R geometry,
                                                   const double* R field, double* R out) {
  __shared__ double d[ORDER][ORDER], layer[ORDER][ORDER], flux_r[ORDER][ORDER], flux_s[ORDER][ORDER];
  int i = threadIdx.x, j = threadIdx.y, element = blockIdx.x, own = j * ORDER + i;
  d[j][i] = derivative[own];
  double u[ORDER], result[ORDER];
  UNROLL for (int k = 0; k < ORDER; k++) {
    u[k] = field[element * NODES + k * LAYER + own];
    result[k] = shift * u[k];
  }
  UNROLL for (int k = 0; k < ORDER; k++) {
    const double* g = geometry + element * 6 * NODES + k * LAYER + own;
    double rr = g[0], rs = g[NODES], rt = g[2 * NODES], ss = g[3 * NODES], st = g[4 * NODES], tt = g[5 * NODES];
    layer[j][i] = u[k];
    __syncthreads();
    double ur = 0, us = 0, ut = 0;
    UNROLL for (int m = 0; m < ORDER; m++) {
      ur += d[i][m] * layer[j][m];
      us += d[j][m] * layer[m][i];
      ut += d[k][m] * u[m];
    }
    flux_r[j][i] = rr * ur + rs * us + rt * ut;
    flux_s[j][i] = rs * ur + ss * us + st * ut;
    double flux_t = rt * ur + st * us + tt * ut;
    __syncthreads();
    double in_layer = 0;
    UNROLL for (int m = 0; m < ORDER; m++) {
      in_layer += d[m][i] * flux_r[j][m] + d[m][j] * flux_s[m][i];
      result[m] += d[k][m] * flux_t;
    }
    result[k] += in_layer;
  }
  UNROLL for (int k = 0; k < ORDER; k++) out[element * NODES + k * LAYER + own] = result[k];
}

// ---- Cryptography

constexpr int COST = 64;
struct alignas(16) MixBlock { u32 words[32]; };

INLINE u32 rotate(u32 x, int by) { return __funnelshift_l(x, x, by); }

INLINE void quarter_round(u32& a, u32& b, u32& c, u32& d) {
  b ^= rotate(a + d, 7);
  c ^= rotate(b + a, 9);
  d ^= rotate(c + b, 13);
  a ^= rotate(d + c, 18);
}

INLINE void xor_salsa(u32* state, const u32* other) {
  u32 x[16];
  UNROLL for (int i = 0; i < 16; i++) x[i] = state[i] ^= other[i];
  UNROLL for (int round = 0; round < 4; round++) {
    quarter_round(x[0], x[4], x[8], x[12]);
    quarter_round(x[5], x[9], x[13], x[1]);
    quarter_round(x[10], x[14], x[2], x[6]);
    quarter_round(x[15], x[3], x[7], x[11]);
    quarter_round(x[0], x[1], x[2], x[3]);
    quarter_round(x[5], x[6], x[7], x[4]);
    quarter_round(x[10], x[11], x[8], x[9]);
    quarter_round(x[15], x[12], x[13], x[14]);
  }
  UNROLL for (int i = 0; i < 16; i++) state[i] += x[i];
}

INLINE void block_mix(MixBlock& block) {
  xor_salsa(block.words, block.words + 16);
  xor_salsa(block.words + 16, block.words);
}

KERNEL scrypt_mix(MixBlock* R blocks, MixBlock* R scratch, int n) {
  int i = thread_id();
  if (i >= n) return;
  MixBlock x = blocks[i];
  MixBlock* history = scratch + i * COST;
  for (int step = 0; step < COST; step++) {
    history[step] = x;
    block_mix(x);
  }
  for (int step = 0; step < COST; step++) {
    MixBlock earlier = history[x.words[16] % COST];
    UNROLL for (int w = 0; w < 32; w++) x.words[w] ^= earlier.words[w];
    block_mix(x);
  }
  blocks[i] = x;
}

constexpr u32 P = 0x78000001, P_INVERSE = 0x88000001, ELEVEN = (11ull << 32) % P;
struct alignas(16) Quartic { u32 parts[4]; };
struct Challenges { Quartic first, second; };

INLINE u32 field_add(u32 a, u32 b) { return min(a + b, a + b - P); }
INLINE u32 field_sub(u32 a, u32 b) { return min(a - b, a - b + P); }
INLINE u32 field_halve(u32 a) { return (a & 1 ? a + P : a) >> 1; }

INLINE u32 field_mul(u32 a, u32 b) {
  u64 product = u64(a) * b;
  return field_sub(u32(product >> 32), __umulhi(u32(product) * P_INVERSE, P));
}

INLINE Quartic operator*(Quartic a, Quartic b) {
  u32 wide[7] = {};
  UNROLL for (int i = 0; i < 4; i++)
    UNROLL for (int j = 0; j < 4; j++) wide[i + j] = field_add(wide[i + j], field_mul(a.parts[i], b.parts[j]));
  UNROLL for (int i = 0; i < 3; i++) wide[i] = field_add(wide[i], field_mul(wide[i + 4], ELEVEN));
  return {{wide[0], wide[1], wide[2], wide[3]}};
}

INLINE Quartic fold_pair(Quartic plus, Quartic minus, Quartic challenge, u32 twiddle) {
  Quartic odd, folded;
  UNROLL for (int i = 0; i < 4; i++) odd.parts[i] = field_mul(field_sub(plus.parts[i], minus.parts[i]), twiddle);
  odd = odd * challenge;
  UNROLL for (int i = 0; i < 4; i++)
    folded.parts[i] = field_add(field_halve(field_add(plus.parts[i], minus.parts[i])), odd.parts[i]);
  return folded;
}

KERNEL fri_fold(Challenges challenges, const Quartic* R codeword, const u32* R twiddles, Quartic* R folded, int n) {
  int i = thread_id();
  if (i >= n) return;
  const Quartic* coset = codeword + 4 * i;
  Quartic left = fold_pair(coset[0], coset[1], challenges.first, twiddles[2 * i]);
  Quartic right = fold_pair(coset[2], coset[3], challenges.first, twiddles[2 * i + 1]);
  folded[i] = fold_pair(left, right, challenges.second, twiddles[i]);
}

constexpr int MASK = 1024, LEVELS = 4;

KERNEL lwe_keyswitch(u32 base_log, const u32* R key, const u32* R ciphertexts, u32* R out, int width) {
  __shared__ int digits[MASK * LEVELS];
  const u32* mask = ciphertexts + blockIdx.x * (MASK + 1);
  u32 dropped = 32 - base_log * LEVELS;
  for (int i = threadIdx.x; i < MASK; i += blockDim.x) {
    u32 rest = (mask[i] + (1u << (dropped - 1))) >> dropped;
    UNROLL for (int level = 0; level < LEVELS; level++) {
      u32 digit = rest & ((1u << base_log) - 1), carry = digit >> (base_log - 1);
      rest = (rest >> base_log) + carry;
      digits[i * LEVELS + level] = int(digit) - int(carry << base_log);
    }
  }
  __syncthreads();
  for (int column = threadIdx.x; column < width; column += blockDim.x) {
    u32 sum = column == width - 1 ? mask[MASK] : 0;
    for (int term = 0; term < MASK * LEVELS; term++) sum -= key[term * width + column] * u32(digits[term]);
    out[blockIdx.x * width + column] = sum;
  }
}

// ---- Machine learning

constexpr int BINS = 128;
constexpr u32 NO_SPLIT = 0xFFFFFFFF;
struct alignas(8) Sums { int gradient, hessian; };
struct Regulariser { float lambda; int min_child_weight; };
struct Split { float score; u32 bin; };

INLINE Sums operator+(Sums a, Sums b) { return {a.gradient + b.gradient, a.hessian + b.hessian}; }
INLINE Sums operator-(Sums a, Sums b) { return {a.gradient - b.gradient, a.hessian - b.hessian}; }

INLINE float leaf_score(Sums leaf, float lambda) {
  float gradient = float(leaf.gradient);
  return gradient * gradient / (float(leaf.hessian) + lambda);
}

INLINE Split better(Split a, Split b) { return b.score > a.score || (b.score == a.score && b.bin < a.bin) ? b : a; }

KERNEL best_split(Regulariser rule, const Sums* R histograms, float* R scores, u32* R bins, int rows) {
  int row = thread_id() / 32, lane = threadIdx.x % 32;
  if (row >= rows) return;
  Sums own[BINS / 32], total = {0, 0}, before = {0, 0};
  UNROLL for (int chunk = 0; chunk < BINS / 32; chunk++) {
    own[chunk] = histograms[row * BINS + 32 * chunk + lane];
    total = total + own[chunk];
  }
  UNROLL for (int mask = 16; mask > 0; mask /= 2)
    total = total + Sums{__shfl_xor_sync(ALL, total.gradient, mask), __shfl_xor_sync(ALL, total.hessian, mask)};
  Split best = {0.f, NO_SPLIT};
  UNROLL for (int chunk = 0; chunk < BINS / 32; chunk++) {
    Sums left = own[chunk];
    UNROLL for (int delta = 1; delta < 32; delta *= 2) {
      Sums lower = {__shfl_up_sync(ALL, left.gradient, delta), __shfl_up_sync(ALL, left.hessian, delta)};
      if (lane >= delta) left = left + lower;
    }
    left = before + left;
    Sums right = total - left;
    if (left.hessian >= rule.min_child_weight && right.hessian >= rule.min_child_weight)
      best = better(best, {leaf_score(left, rule.lambda) + leaf_score(right, rule.lambda), u32(32 * chunk + lane)});
    before = {__shfl_sync(ALL, left.gradient, 31), __shfl_sync(ALL, left.hessian, 31)};
  }
  UNROLL for (int mask = 16; mask > 0; mask /= 2)
    best = better(best, {__shfl_xor_sync(ALL, best.score, mask), __shfl_xor_sync(ALL, best.bin, mask)});
  if (lane == 0) {
    scores[row] = best.score;
    bins[row] = best.bin;
  }
}

constexpr int FEATURES = 128, SHARE = FEATURES / 32;

KERNEL graph_attention(const int* R offsets, const int* R neighbours, const float* R attention,
                       const float* R messages, const float* R queries, float* R out, int n) {
  int node = thread_id() / 32, lane = threadIdx.x % 32;
  if (node >= n) return;
  float a[SHARE], query[SHARE], sums[SHARE] = {}, peak = -INFINITY, total = 0.f;
  UNROLL for (int k = 0; k < SHARE; k++) {
    a[k] = attention[32 * k + lane];
    query[k] = queries[node * FEATURES + 32 * k + lane];
  }
  auto attend = [&](int source) {
    float message[SHARE], score = 0.f;
    UNROLL for (int k = 0; k < SHARE; k++) {
      message[k] = messages[source * FEATURES + 32 * k + lane];
      float x = message[k] + query[k];
      score += a[k] * (x > 0.f ? x : 0.2f * x);
    }
    UNROLL for (int mask = 16; mask > 0; mask /= 2) score += __shfl_xor_sync(ALL, score, mask);
    float next_peak = fmaxf(peak, score), fade = expf(peak - next_peak), weight = expf(score - next_peak);
    total = total * fade + weight;
    UNROLL for (int k = 0; k < SHARE; k++) sums[k] = sums[k] * fade + weight * message[k];
    peak = next_peak;
  };
  attend(node);
  for (int edge = offsets[node], end = offsets[node + 1]; edge < end; edge++) attend(neighbours[edge]);
  UNROLL for (int k = 0; k < SHARE; k++) out[node * FEATURES + 32 * k + lane] = sums[k] / total;
}

struct Level { float scale; u32 resolution, offset, size; };

KERNEL hash_encoding(const Level* R levels, const __half2* R table, const float* R points, float2* R out, int n) {
  int point = thread_id();
  if (point >= n) return;
  Level level = levels[blockIdx.y];
  bool is_dense = u64(level.resolution) * level.resolution * level.resolution <= level.size;
  u32 cell[3];
  float past[3];
  UNROLL for (int axis = 0; axis < 3; axis++) {
    float position = fmaf(points[3 * point + axis], level.scale, 0.5f), below = floorf(position);
    cell[axis] = u32(below);
    past[axis] = position - below;
  }
  float2 encoded = {0.f, 0.f};
  UNROLL for (int corner = 0; corner < 8; corner++) {
    u32 at[3];
    float weight = 1.f;
    UNROLL for (int axis = 0; axis < 3; axis++) {
      bool is_far = corner & (1 << axis);
      weight *= is_far ? past[axis] : 1.f - past[axis];
      at[axis] = cell[axis] + is_far;
    }
    u32 index = is_dense ? (at[2] * level.resolution + at[1]) * level.resolution + at[0]
                         : at[0] ^ at[1] * 2654435761u ^ at[2] * 805459861u;
    float2 feature = __half22float2(table[level.offset + index % level.size]);
    encoded.x += weight * feature.x;
    encoded.y += weight * feature.y;
  }
  out[blockIdx.y * n + point] = encoded;
}

// ---- Images, data and graphs

struct Colour { int r, g, b; };

INLINE u32 to_565(Colour c) { return (c.r >> 3) << 11 | (c.g >> 2) << 5 | c.b >> 3; }

INLINE Colour from_565(u32 bits) {
  int r = bits >> 11, g = bits >> 5 & 63, b = bits & 31;
  return {r << 3 | r >> 2, g << 2 | g >> 4, b << 3 | b >> 2};
}

INLINE Colour third(Colour near, Colour far) {
  return {(2 * near.r + far.r) / 3, (2 * near.g + far.g) / 3, (2 * near.b + far.b) / 3};
}

INLINE int colour_distance(Colour p, Colour q) {
  int r = p.r - q.r, g = p.g - q.g, b = p.b - q.b;
  return r * r + g * g + b * b;
}

KERNEL bc1_compress(const uchar4* R image, uint2* R blocks, int across, int down) {
  int x = thread_id(), y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= across || y >= down) return;
  Colour pixels[16];
  UNROLL for (int i = 0; i < 16; i++) {
    uchar4 pixel = image[(4 * y + i / 4) * 4 * across + 4 * x + i % 4];
    pixels[i] = {pixel.x, pixel.y, pixel.z};
  }
  Colour low = pixels[0], high = pixels[0];
  UNROLL for (int i = 1; i < 16; i++) {
    low = {min(low.r, pixels[i].r), min(low.g, pixels[i].g), min(low.b, pixels[i].b)};
    high = {max(high.r, pixels[i].r), max(high.g, pixels[i].g), max(high.b, pixels[i].b)};
  }
  Colour inset = {(high.r - low.r) >> 4, (high.g - low.g) >> 4, (high.b - low.b) >> 4};
  u32 first = to_565({high.r - inset.r, high.g - inset.g, high.b - inset.b});
  u32 second = to_565({low.r + inset.r, low.g + inset.g, low.b + inset.b});
  Colour a = from_565(first), b = from_565(second), palette[4] = {a, b, third(a, b), third(b, a)};
  u32 selectors = 0;
  UNROLL for (int i = 0; i < 16; i++) {
    u32 nearest = 0;
    int least = colour_distance(palette[0], pixels[i]);
    UNROLL for (int entry = 1; entry < 4; entry++) {
      int distance = colour_distance(palette[entry], pixels[i]);
      if (distance < least) {
        least = distance;
        nearest = entry;
      }
    }
    selectors |= nearest << 2 * i;
  }
  blocks[y * across + x] = make_uint2(first | second << 16, selectors);
}

constexpr int PAGE = 512, TRUNCATED = -1, TOO_LONG = -2, BAD_DISTANCE = -3;

// This returns false if the input ends within the length.
INLINE bool extend_length(const u8* R input, int& at, int end, int& length) {
  for (bool has_more = length == 15; has_more;) {
    if (at == end) return false;
    int byte = input[at++];
    length += byte;
    has_more = byte == 255;
  }
  return true;
}

INLINE int decode_page(const u8* R input, int at, int end, u8* R page) {
  for (int written = 0;;) {
    if (at == end) return TRUNCATED;
    int token = input[at++], count = token >> 4;
    if (!extend_length(input, at, end, count) || count > end - at) return TRUNCATED;
    if (written + count > PAGE) return TOO_LONG;
    for (int k = 0; k < count; k++) page[written + k] = input[at + k];
    at += count;
    written += count;
    if (at == end) return written;
    if (end - at < 2) return TRUNCATED;
    int distance = input[at] | input[at + 1] << 8;
    at += 2;
    count = token & 15;
    if (!extend_length(input, at, end, count)) return TRUNCATED;
    count += 4;
    if (distance == 0 || distance > written) return BAD_DISTANCE;
    if (written + count > PAGE) return TOO_LONG;
    for (int k = written; k < written + count; k++) page[k] = page[k - distance];
    written += count;
  }
}

KERNEL lz4_decode(const int* R offsets, const u8* R compressed, u8* R pages, int* R statuses, int n) {
  int i = thread_id();
  if (i < n) statuses[i] = decode_page(compressed, offsets[i], offsets[i + 1], pages + i * PAGE);
}

constexpr int GANG = 8;
struct alignas(8) Edge { u32 target, weight; };

KERNEL relax_edges(const int* R offsets, const Edge* R edges, const uint2* R frontier, u64* R labels, u32* R changed,
                   int active) {
  int member = thread_id() / GANG;
  if (member >= active) return;
  uint2 entry = frontier[member];
  u32 vertex = entry.x, distance = entry.y;
  for (int at = offsets[vertex] + threadIdx.x % GANG, end = offsets[vertex + 1]; at < end; at += GANG) {
    Edge edge = edges[at];
    u32 through = distance + edge.weight;
    if (through < distance) continue;
    u64 label = u64(through) << 32 | vertex;
    if (label < atomicMin(labels + edge.target, label)) atomicOr(changed + edge.target / 32, 1u << edge.target % 32);
  }
}

// These are the twins of kernels.rs, as a good CUDA programmer would write them. Each has the same algorithm
// and launch shape, with 32-bit indices and __restrict__.

#include <cuda_bf16.h>

using u8 = unsigned char;
using u32 = unsigned;
using i64 = long long;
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

struct Reaction { float diffusion_u, diffusion_v, feed, kill, dt; };

KERNEL gray_scott(Reaction reaction, const float2* R cells, float2* R next, int width, int height) {
  constexpr float LAPLACIAN[3][3] = {{.05f, .2f, .05f}, {.2f, -1.f, .2f}, {.05f, .2f, .05f}};
  int x = thread_id(), y = thread_row();
  if (x >= width || y >= height) return;
  int columns[3] = {x == 0 ? width - 1 : x - 1, x, x + 1 == width ? 0 : x + 1};
  int rows[3] = {y == 0 ? height - 1 : y - 1, y, y + 1 == height ? 0 : y + 1};
  float2 laplacian = {};
  UNROLL for (int j = 0; j < 3; j++) {
    UNROLL for (int i = 0; i < 3; i++) {
      float2 cell = cells[rows[j] * width + columns[i]];
      laplacian.x += LAPLACIAN[j][i] * cell.x;
      laplacian.y += LAPLACIAN[j][i] * cell.y;
    }
  }
  float2 own = cells[y * width + x];
  float u = own.x, v = own.y, rate = u * v * v;
  next[y * width + x] = {
      u + reaction.dt * (reaction.diffusion_u * laplacian.x - rate + reaction.feed * (1.f - u)),
      v + reaction.dt * (reaction.diffusion_v * laplacian.y + rate - (reaction.feed + reaction.kill) * v)};
}

// The sizes are those of the coarse grid.
KERNEL multigrid_restrict(float spacing, const float* R potential, const float* R source, float* R coarse, int nx,
                          int ny, int nz) {
  int cell = thread_id();
  if (cell >= nx * ny * nz) return;
  int x = cell % nx, y = cell / nx % ny, z = cell / nx / ny;
  int row = 2 * nx + 2, plane = row * (2 * ny + 2);
  float scale = 1.f / (spacing * spacing), sum = 0.f;
  UNROLL for (int dz = 0; dz < 2; dz++) {
    UNROLL for (int dy = 0; dy < 2; dy++) {
      UNROLL for (int dx = 0; dx < 2; dx++) {
        int k = 2 * z + dz, j = 2 * y + dy, i = 2 * x + dx, at = (k + 1) * plane + (j + 1) * row + i + 1;
        float neighbours = potential[at - 1] + potential[at + 1] + potential[at - row] + potential[at + row] +
                           potential[at - plane] + potential[at + plane];
        sum += source[(k * 2 * ny + j) * 2 * nx + i] - scale * (neighbours - 6.f * potential[at]);
      }
    }
  }
  coarse[cell] = .125f * sum;
}

struct Water { double3 atoms[3]; };
struct WaterModel { double inverse_masses[3], lengths[3], tolerance; };

INLINE double3 operator+(double3 a, double3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
INLINE double3 operator-(double3 a, double3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
INLINE double3 operator*(double3 a, double s) { return {a.x * s, a.y * s, a.z * s}; }
INLINE double dot(double3 a, double3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }

KERNEL shake_waters(WaterModel model, double dt, int max_sweeps, Water* R positions, Water* R velocities, int n) {
  constexpr int BONDS[3][2] = {{0, 1}, {0, 2}, {1, 2}};
  int i = thread_id();
  if (i >= n) return;
  double3 old[3], moved[3];
  UNROLL for (int atom = 0; atom < 3; atom++) {
    old[atom] = positions[i].atoms[atom];
    moved[atom] = old[atom] + velocities[i].atoms[atom] * dt;
  }
  for (int sweep = 0; sweep < max_sweeps; sweep++) {
    bool is_settled = true;
    UNROLL for (int k = 0; k < 3; k++) {
      int a = BONDS[k][0], b = BONDS[k][1];
      double3 bond = moved[a] - moved[b], axis = old[a] - old[b];
      double length = model.lengths[k], shortfall = length * length - dot(bond, bond);
      if (fabs(shortfall) > model.tolerance * length * length) {
        double share_a = model.inverse_masses[a], share_b = model.inverse_masses[b];
        double push = shortfall / (2. * (share_a + share_b) * dot(bond, axis));
        moved[a] = moved[a] + axis * (push * share_a);
        moved[b] = moved[b] - axis * (push * share_b);
        is_settled = false;
      }
    }
    if (is_settled) break;
  }
  UNROLL for (int atom = 0; atom < 3; atom++) positions[i].atoms[atom] = moved[atom];
  UNROLL for (int atom = 0; atom < 3; atom++) velocities[i].atoms[atom] = (moved[atom] - old[atom]) * (1. / dt);
}

// ---- Cryptography

INLINE uint4 md5_block(const u32* words) {
  constexpr u32 START[4] = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476};
  constexpr int SHIFTS[4][4] = {{7, 12, 17, 22}, {5, 9, 14, 20}, {4, 11, 16, 23}, {6, 10, 15, 21}};
  constexpr u32 SINES[64] = {
      0xd76aa478, 0xe8c7b756, 0x242070db, 0xc1bdceee, 0xf57c0faf, 0x4787c62a, 0xa8304613, 0xfd469501,
      0x698098d8, 0x8b44f7af, 0xffff5bb1, 0x895cd7be, 0x6b901122, 0xfd987193, 0xa679438e, 0x49b40821,
      0xf61e2562, 0xc040b340, 0x265e5a51, 0xe9b6c7aa, 0xd62f105d, 0x02441453, 0xd8a1e681, 0xe7d3fbc8,
      0x21e1cde6, 0xc33707d6, 0xf4d50d87, 0x455a14ed, 0xa9e3e905, 0xfcefa3f8, 0x676f02d9, 0x8d2a4c8a,
      0xfffa3942, 0x8771f681, 0x6d9d6122, 0xfde5380c, 0xa4beea44, 0x4bdecfa9, 0xf6bb4b60, 0xbebfbc70,
      0x289b7ec6, 0xeaa127fa, 0xd4ef3085, 0x04881d05, 0xd9d4d039, 0xe6db99e5, 0x1fa27cf8, 0xc4ac5665,
      0xf4292244, 0x432aff97, 0xab9423a7, 0xfc93a039, 0x655b59c3, 0x8f0ccc92, 0xffeff47d, 0x85845dd1,
      0x6fa87e4f, 0xfe2ce6e0, 0xa3014314, 0x4e0811a1, 0xf7537e82, 0xbd3af235, 0x2ad7d2bb, 0xeb86d391,
  };
  u32 a = START[0], b = START[1], c = START[2], d = START[3];
  UNROLL for (int i = 0; i < 64; i++) {
    u32 mixed;
    int word;
    switch (i / 16) {
      case 0: mixed = (b & c) | (~b & d), word = i; break;
      case 1: mixed = (d & b) | (~d & c), word = 5 * i + 1; break;
      case 2: mixed = b ^ c ^ d, word = 3 * i + 5; break;
      default: mixed = c ^ (b | ~d), word = 7 * i;
    }
    u32 sum = a + mixed + SINES[i] + words[word % 16];
    a = d;
    d = c;
    c = b;
    b += __funnelshift_l(sum, sum, SHIFTS[i / 16][i % 4]);
  }
  return {START[0] + a, START[1] + b, START[2] + c, START[3] + d};
}

INLINE bool is_greater(uint4 a, uint4 b) {
  return a.x != b.x ? a.x > b.x : a.y != b.y ? a.y > b.y : a.z != b.z ? a.z > b.z : a.w > b.w;
}

KERNEL md5_search(int count, int length, const u8* R alphabet, const uint4* R digests, u32* R found, u32 base,
                  int targets) {
  int number = thread_id();
  if (number >= count) return;
  alignas(16) u32 words[16] = {};
  u8* block = reinterpret_cast<u8*>(words);
  u32 rest = number;
  for (int k = 0; k < length; k++) {
    block[k] = alphabet[rest % base];
    rest /= base;
  }
  block[length] = 0x80;
  words[14] = 8 * length;
  words[15] = 0;
  uint4 digest = md5_block(words);
  int at = 0;
  for (int size = targets; size > 1; size -= size / 2) {
    if (!is_greater(digests[at + size / 2], digest)) at += size / 2;
  }
  uint4 nearest = digests[at];
  if (nearest.x == digest.x && nearest.y == digest.y && nearest.z == digest.z && nearest.w == digest.w) {
    atomicMin(&found[at], u32(number));
  }
}

constexpr int ETHASH_LANES = 8, ETHASH_ACCESSES = 64;

INLINE u32 fnv(u32 a, u32 b) { return a * 0x01000193 ^ b; }

KERNEL ethash_mix(const uint4* R data_set, const uint4* R seeds, u32* R digests, u32 pages, int n) {
  int i = thread_id();
  if (i >= n) return;
  const uint4* seed = seeds + i / ETHASH_LANES * 4;
  int part = i % ETHASH_LANES;
  uint4 start = seed[part % 4];
  u32 head = seed[0].x, mix[4] = {start.x, start.y, start.z, start.w};
  for (int first = 0; first < ETHASH_ACCESSES; first += 4) {
    int owner = first / 4 % ETHASH_LANES;
    UNROLL for (int word = 0; word < 4; word++) {
      u32 page = __shfl_sync(ALL, fnv((first + word) ^ head, mix[word]) % pages, owner, ETHASH_LANES);
      uint4 loaded = data_set[page * ETHASH_LANES + part];
      mix[0] = fnv(mix[0], loaded.x);
      mix[1] = fnv(mix[1], loaded.y);
      mix[2] = fnv(mix[2], loaded.z);
      mix[3] = fnv(mix[3], loaded.w);
    }
  }
  digests[i] = fnv(fnv(fnv(mix[0], mix[1]), mix[2]), mix[3]);
}

struct Gadget { int base_bits, levels; };

KERNEL gadget_decompose(Gadget gadget, int degree, const int* R rotations, const u64* R coefficients, int* R digits,
                        int n) {
  int i = thread_id();
  if (i >= n) return;
  int which = i / degree, power = i % degree;
  const u64* polynomial = coefficients + which * degree;
  int from = (power + 2 * degree - rotations[which]) & (2 * degree - 1);
  u64 rotated = from < degree ? polynomial[from] : 0 - polynomial[from - degree];
  int dropped = 64 - gadget.base_bits * gadget.levels;
  u64 rest = (rotated - polynomial[power] + (1ull << (dropped - 1))) >> dropped;
  for (int level = 0; level < gadget.levels; level++) {
    u64 digit = rest & ((1ull << gadget.base_bits) - 1), carry = digit >> (gadget.base_bits - 1);
    rest = (rest >> gadget.base_bits) + carry;
    digits[(which * gadget.levels + level) * degree + power] = int(digit) - (int(carry) << gadget.base_bits);
  }
}

// ---- Machine learning

// Eight numbers move as one `uint4`, so that each access is a single instruction.
union Chunk {
  uint4 bits;
  bf16 at[8];
};

INLINE void swiglu_gradients(float gate, float up, float upstream, bf16& to_gate, bf16& to_up) {
  float sigmoid = 1.f / (1.f + expf(-gate)), slope = sigmoid * (1.f + gate * (1.f - sigmoid));
  to_gate = __float2bfloat16(upstream * up * slope);
  to_up = __float2bfloat16(upstream * gate * sigmoid);
}

KERNEL swiglu_backward(const bf16* R gate, const bf16* R up, const bf16* R upstream, bf16* R to_gate, bf16* R to_up,
                       int n) {
  int i = thread_id(), chunks = n / 8;
  if (i < chunks) {
    auto load = [&](const bf16* from) { return Chunk{reinterpret_cast<const uint4*>(from)[i]}; };
    Chunk gates = load(gate), ups = load(up), upstreams = load(upstream), to_gates, to_ups;
    UNROLL for (int k = 0; k < 8; k++) {
      swiglu_gradients(gates.at[k], ups.at[k], upstreams.at[k], to_gates.at[k], to_ups.at[k]);
    }
    reinterpret_cast<uint4*>(to_gate)[i] = to_gates.bits;
    reinterpret_cast<uint4*>(to_up)[i] = to_ups.bits;
  }
  int tail = 8 * chunks + i;
  if (tail < n) swiglu_gradients(gate[tail], up[tail], upstream[tail], to_gate[tail], to_up[tail]);
}

struct Window { int size, places, taps, stride, padding; };

INLINE int first_place(Window window, int padded) {
  return padded < window.taps ? 0 : (padded - window.taps) / window.stride + 1;
}
INLINE int end_place(Window window, int padded) { return min(window.places, padded / window.stride + 1); }

KERNEL col2im(Window down, Window across, const float* R patches, float* R images, int n) {
  int i = thread_id();
  if (i >= n) return;
  int line = i / across.size, x = i % across.size + across.padding;
  int image = line / down.size, y = line % down.size + down.padding;
  int top = first_place(down, y), bottom = end_place(down, y);
  int left = first_place(across, x), right = end_place(across, x);
  float sum = 0.f;
  for (int row = top; row < bottom; row++) {
    for (int column = left; column < right; column++) {
      int plane = (image * down.taps + y - row * down.stride) * across.taps + x - column * across.stride;
      sum += patches[(plane * down.places + row) * across.places + column];
    }
  }
  images[i] = sum;
}

constexpr int INTERACTION_THREADS = 128, MAX_FEATURES = 32, MAX_DIMENSION = 128;

KERNEL __launch_bounds__(INTERACTION_THREADS)
dot_interaction(int features, int dimension, const float* R vectors, float* R out, int width) {
  __shared__ float tile[MAX_FEATURES][MAX_DIMENSION + 1];
  int sample = blockIdx.x;
  for (int feature = 0; feature < features; feature++) {
    const float* vector = vectors + (sample * features + feature) * dimension;
    for (int k = threadIdx.x; k < dimension; k += INTERACTION_THREADS) tile[feature][k] = vector[k];
  }
  __syncthreads();
  for (int column = threadIdx.x; column < width; column += INTERACTION_THREADS) {
    float value = 0.f;
    if (column < dimension) {
      value = tile[0][column];
    } else {
      int pair = column - dimension, a = int(.5f + .5f * sqrtf(8 * pair + 1)), b = pair - a * (a - 1) / 2;
      for (int k = 0; k < dimension; k++) value += tile[a][k] * tile[b][k];
    }
    out[sample * width + column] = value;
  }
}

// ---- Images, signals and tables

struct Step { float fraction; int stride; };

INLINE void order(Step& a, Step& b) {
  if (a.fraction < b.fraction) {
    Step held = a;
    a = b;
    b = held;
  }
}

KERNEL colour_cube(int side, const float4* R cube, const uchar4* R pixels, uchar4* R graded, int n) {
  int i = thread_id();
  if (i >= n) return;
  uchar4 pixel = pixels[i];
  float scale = float(side - 1) / 255.f;
  int corner = 0;
  auto locate = [&](u8 level, int stride) {
    float position = level * scale;
    int cell = min(int(position), side - 2);
    corner += cell * stride;
    return Step{position - cell, stride};
  };
  Step steps[3] = {locate(pixel.x, 1), locate(pixel.y, side), locate(pixel.z, side * side)};
  order(steps[0], steps[1]);
  order(steps[1], steps[2]);
  order(steps[0], steps[1]);
  float3 colour = {};
  auto add = [&](float weight) {
    float4 entry = cube[corner];
    colour = {colour.x + entry.x * weight, colour.y + entry.y * weight, colour.z + entry.z * weight};
  };
  float left = 1.f;
  UNROLL for (int k = 0; k < 3; k++) {
    add(left - steps[k].fraction);
    corner += steps[k].stride;
    left = steps[k].fraction;
  }
  add(left);
  auto to_byte = [](float value) { return u8(__saturatef(value) * 255.f + .5f); };
  graded[i] = {to_byte(colour.x), to_byte(colour.y), to_byte(colour.z), pixel.w};
}

KERNEL cfar_detect(int guard, int training, float factor, const float* R powers, u8* R detections, int gates,
                   int beams) {
  int gate = thread_id(), beam = thread_row();
  if (gate >= gates || beam >= beams) return;
  const float* line = powers + beam * gates;
  auto mean = [&](int start, int end) {
    float sum = 0.f;
    for (int k = start; k < end; k++) sum += line[k];
    return sum / max(end - start, 1);
  };
  float nearer = mean(max(gate - guard - training, 0), max(gate - guard, 0));
  float further = mean(min(gate + guard + 1, gates), min(gate + guard + training + 1, gates));
  detections[beam * gates + gate] = line[gate] > factor * fmaxf(nearer, further);
}

constexpr i64 SECONDS_A_DAY = 86400;
constexpr int DAYS_AN_ERA = 146097;

template <class T> INLINE T floor_divide(T a, T b) { return a / b - (a % b < 0); }

KERNEL civil_dates(int zone_seconds, const i64* R timestamps, const u8* R validity, short* R years, u8* R months,
                   u8* R days, int n) {
  int row = thread_id();
  if (row >= n) return;
  int year = 0, month = 0, day = 0;
  if (validity[row >> 3] >> (row & 7) & 1) {
    i64 seconds = floor_divide(timestamps[row], 1000000ll) + zone_seconds;
    int shifted = int(floor_divide(seconds, SECONDS_A_DAY)) + 719468, era = floor_divide(shifted, DAYS_AN_ERA);
    u32 of_era = shifted - era * DAYS_AN_ERA;
    u32 whole_years = (of_era - of_era / 1460 + of_era / 36524 - of_era / 146096) / 365;
    u32 of_year = of_era - (365 * whole_years + whole_years / 4 - whole_years / 100);
    u32 from_march = (5 * of_year + 2) / 153;
    month = from_march < 10 ? from_march + 3 : from_march - 9;
    year = 400 * era + int(whole_years) + (month <= 2);
    day = of_year - (153 * from_march + 2) / 5 + 1;
  }
  years[row] = year;
  months[row] = month;
  days[row] = day;
}

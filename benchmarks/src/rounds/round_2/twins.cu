// These are the twins of kernels.rs. Each has the same algorithm and launch shape, with 32-bit indices,
// __restrict__ and vector types.
#include <climits>
#include <cuda_fp16.h>

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
#define KERNEL extern "C" __global__ void
#define R __restrict__
#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

INLINE int thread_id() { return blockIdx.x * blockDim.x + threadIdx.x; }
INLINE int thread_row() { return blockIdx.y * blockDim.y + threadIdx.y; }

// ---- Graphs

KERNEL triangle_count(const u32* R offsets, const u32* R edges, u32* R counts, int nodes, u32* R total) {
  int node = thread_id() / 32, lane = threadIdx.x % 32;
  if (node >= nodes) return;
  u32 begin = offsets[node], end = offsets[node + 1], count = 0;
  for (u32 edge = begin + lane; edge < end; edge += 32) {
    u32 other = edges[edge], a = begin, b = offsets[other], other_end = offsets[other + 1];
    while (a < end && b < other_end) {
      u32 x = edges[a], y = edges[b];
      if (x < y) a++;
      else if (x > y) b++;
      else a++, b++, count++;
    }
  }
  UNROLL for (int distance = 16; distance > 0; distance /= 2) count += __shfl_down_sync(~0u, count, distance);
  if (lane == 0) {
    counts[node] = count;
    atomicAdd(total, count);
  }
}

// A blank node has the colour 0.
KERNEL colour_graph(const u32* R offsets, const u32* R edges, const u32* R ranks, const u8* R colours, u8* R next,
                    int nodes) {
  int node = thread_id();
  if (node >= nodes) return;
  auto choose = [&]() -> u8 {
    u32 begin = offsets[node], end = offsets[node + 1], rank = ranks[node], taken = 0;
    for (u32 edge = begin; edge < end; edge++) {
      u32 other = edges[edge];
      if (!colours[other] && ranks[other] > rank) return 0;
    }
    for (u32 edge = begin; edge < end; edge++)
      if (u8 colour = colours[edges[edge]]) taken |= 1u << (colour - 1);
    return __ffs(~taken);
  };
  u8 own = colours[node];
  next[node] = own ? own : choose();
}

// ---- Ciphers and hashing

struct RoundKeys { u32 at[11][4]; };

KERNEL __launch_bounds__(256) aes_ctr(RoundKeys keys, uint3 nonce, const u32* R table, uint4* R data, int blocks) {
  __shared__ u32 columns[256];
  columns[threadIdx.x] = table[threadIdx.x];
  __syncthreads();
  int counter = thread_id();
  if (counter >= blocks) return;
  u32 state[4] = {nonce.x, nonce.y, nonce.z, __byte_perm(counter, 0, 0x0123)}, mixed[4];
  auto look_up = [&](int column, int row) { return columns[state[(column + row) % 4] >> (8 * row) & 255]; };
  UNROLL for (int column = 0; column < 4; column++) state[column] ^= keys.at[0][column];
  UNROLL for (int round = 1; round < 10; round++) {
    UNROLL for (int column = 0; column < 4; column++) {
      mixed[column] = keys.at[round][column];
      UNROLL for (int row = 0; row < 4; row++) {
        u32 entry = look_up(column, row);
        mixed[column] ^= __funnelshift_l(entry, entry, 8 * row);
      }
    }
    UNROLL for (int column = 0; column < 4; column++) state[column] = mixed[column];
  }
  UNROLL for (int column = 0; column < 4; column++) {
    u32 bytes = 0;
    UNROLL for (int row = 0; row < 4; row++) bytes |= (look_up(column, row) >> 8 & 255) << (8 * row);
    mixed[column] = keys.at[10][column] ^ bytes;
  }
  uint4 words = data[counter];
  data[counter] = {words.x ^ mixed[0], words.y ^ mixed[1], words.z ^ mixed[2], words.w ^ mixed[3]};
}

constexpr int HASHES = 16;
struct Seeds { u32 at[HASHES][2]; };

KERNEL minhash(int length, int shingle, Seeds seeds, const u8* R text, int bytes, uint4* R signatures) {
  int index = thread_id() / 32, lane = threadIdx.x % 32, first = index * length;
  if (first >= bytes) return;
  const u8* document = text + first;
  int size = min(length, bytes - first);
  u32 least[HASHES];
  UNROLL for (int h = 0; h < HASHES; h++) least[h] = ~0u;
  for (int start = lane; start + shingle <= size; start += 32) {
    u32 hash = 0x811c9dc5;
    for (int k = 0; k < shingle; k++) hash = (hash ^ document[start + k]) * 0x01000193;
    UNROLL for (int h = 0; h < HASHES; h++) least[h] = min(hash * seeds.at[h][0] + seeds.at[h][1], least[h]);
  }
  UNROLL for (int h = 0; h < HASHES; h++)
    UNROLL for (int mask = 16; mask > 0; mask /= 2) least[h] = min(least[h], __shfl_xor_sync(~0u, least[h], mask));
  if (lane == 0) {
    UNROLL for (int h = 0; h < HASHES; h += 4)
      signatures[index * (HASHES / 4) + h / 4] = {least[h], least[h + 1], least[h + 2], least[h + 3]};
  }
}

// ---- Strings and sequences

constexpr int READ = 32;
struct __align__(16) Read { u8 base[READ]; };
struct Scoring { int same, different, open, extend; };

KERNEL smith_waterman(Scoring scoring, int span, const u8* R genome, int bases, const Read* R reads,
                      const u32* R starts, int* R scores, int n) {
  int i = thread_id();
  if (i >= n) return;
  Read read = reads[i];
  auto gap = [&](int score, int gap) { return max(score - scoring.open, gap - scoring.extend); };
  int row[READ] = {}, gaps[READ] = {}, best = 0;
  for (int at = starts[i], end = min(at + span, bases); at < end; at++) {
    u8 base = genome[at];
    int diagonal = 0, left = 0, across = 0;
    UNROLL for (int j = 0; j < READ; j++) {
      gaps[j] = gap(row[j], gaps[j]);
      across = gap(left, across);
      int pair = read.base[j] == base ? scoring.same : scoring.different;
      left = max(max(max(diagonal + pair, gaps[j]), across), 0);
      diagonal = row[j], row[j] = left;
      best = max(best, left);
    }
  }
  scores[i] = best;
}

INLINE int cents(const u8* R text, u32 at, u32 end) {
  if (at == end) return INT_MIN;
  int sign = 1, value = 0, places = -1;
  if (text[at] == '-') sign = -1, at++;
  for (; at < end; at++) {
    u8 byte = text[at];
    if (byte >= '0' && byte <= '9') {
      long long wide = value * 10ll + (byte - '0');
      if (wide > INT_MAX) return INT_MIN;
      value = wide;
      if (places >= 0) places++;
    } else if (byte == '.' && places < 0) {
      places = 0;
    } else {
      return INT_MIN;
    }
  }
  if (places > 2) return INT_MIN;
  long long wide = (long long)value * (places == 2 ? 1 : places == 1 ? 10 : 100);
  return wide > INT_MAX ? INT_MIN : sign * int(wide);
}

KERNEL parse_prices(const u8* R text, int bytes, const u32* R offsets, int* R prices, int n) {
  int i = thread_id();
  if (i >= n) return;
  u32 begin = offsets[i], end = offsets[i + 1];
  prices[i] = begin <= end && end <= u32(bytes) ? cents(text, begin, end) : INT_MIN;
}

// ---- Finance

enum class Right : u32 { Call, Put };
enum class Exercise : u32 { European, American, Bermudan };
struct Contract { float spot, strike, years, volatility; Right right; Exercise exercise; u32 every; };
static_assert(sizeof(Contract) == 28);

KERNEL __launch_bounds__(128) binomial_tree(int steps, float rate, const Contract* R contracts, float* R values) {
  constexpr int THREADS = 128, LEAVES = 512;
  __shared__ float first[LEAVES], second[LEAVES];
  float *later = first, *earlier = second;
  int t = threadIdx.x;
  Contract contract = contracts[blockIdx.x];
  float dt = contract.years / steps, jump = contract.volatility * sqrtf(dt);
  float up = expf(jump), down = expf(-jump), growth = expf(rate * dt);
  float chance = (growth - down) / (up - down), rise = chance / growth, fall = (1.f - chance) / growth;
  auto payoff = [&](int step, int node) {
    float price = contract.spot * expf(jump * (2 * node - step));
    return fmaxf(contract.right == Right::Call ? price - contract.strike : contract.strike - price, 0.f);
  };
  for (int node = t; node <= steps; node += THREADS) later[node] = payoff(steps, node);
  __syncthreads();
  for (int step = steps - 1; step >= 0; step--) {
    bool early = contract.exercise == Exercise::American ||
                 (contract.exercise == Exercise::Bermudan && step % contract.every == 0);
    for (int node = t; node <= step; node += THREADS) {
      float held = rise * later[node + 1] + fall * later[node];
      earlier[node] = early ? fmaxf(held, payoff(step, node)) : held;
    }
    __syncthreads();
    float* spare = later;
    later = earlier, earlier = spare;
  }
  if (t == 0) values[blockIdx.x] = later[0];
}

struct Bond { double coupon, spread; int maturity, period; };
struct Pillar { int day; double rate; };
static_assert(sizeof(Bond) == 24 && sizeof(Pillar) == 16);

INLINE double years(int days) { return days * (1.0 / 360.0); }

INLINE double zero_rate(const Pillar* R pillars, int count, int day) {
  for (int k = 1; k < count; k++)
    if (day <= pillars[k].day) {
      Pillar a = pillars[k - 1], b = pillars[k];
      return a.rate + (b.rate - a.rate) * (day - a.day) / (b.day - a.day);
    }
  return pillars[count - 1].rate;
}

// A limit of 0 stands for none.
KERNEL bond_risk(int limit, const Pillar* R pillars, int count, const Bond* R bonds, double2* R out, int n) {
  int i = thread_id();
  if (i >= n) return;
  Bond bond = bonds[i];
  if (limit) bond.maturity = min(bond.maturity, limit);
  double payment = bond.coupon * years(bond.period), price = 0, weighted = 0;
  auto pay = [&](int day, double amount) {
    double value = amount * exp(-(zero_rate(pillars, count, day) + bond.spread) * years(day));
    price += value, weighted += value * years(day);
  };
  for (int day = bond.maturity; day >= 1; day -= bond.period) pay(day, payment);
  pay(bond.maturity, 100.0);
  out[i] = {price, weighted / price};
}

// ---- Geometry

struct Point { float x, y; };
INLINE Point operator+(Point a, Point b) { return {a.x + b.x, a.y + b.y}; }
INLINE Point operator-(Point a, Point b) { return {a.x - b.x, a.y - b.y}; }
INLINE Point operator*(Point a, float scale) { return {a.x * scale, a.y * scale}; }
INLINE float cross(Point a, Point b) { return a.x * b.y - a.y * b.x; }

struct Rectangle { Point centre; float width, height, angle; };
static_assert(sizeof(Rectangle) == 20);

INLINE void corners(const Rectangle& r, Point* out) {
  constexpr float U[4] = {-0.5f, 0.5f, 0.5f, -0.5f}, V[4] = {-0.5f, -0.5f, 0.5f, 0.5f};
  float s, c;
  sincosf(r.angle, &s, &c);
  Point along = Point{c, s} * r.width, across = Point{-s, c} * r.height;
  UNROLL for (int k = 0; k < 4; k++) out[k] = r.centre + along * U[k] + across * V[k];
}

INLINE int clip(const Point* points, int len, Point from, Point to, Point* kept) {
  int count = 0;
  for (int i = 0; i < len; i++) {
    Point p = points[i], q = points[i + 1 == len ? 0 : i + 1];
    float near = cross(to - from, p - from), far = cross(to - from, q - from);
    if (near >= 0.f && count < 8) kept[count++] = p;
    if ((near >= 0.f) != (far >= 0.f) && count < 8) kept[count++] = p + (q - p) * (near / (near - far));
  }
  return count;
}

KERNEL rotated_iou(const Rectangle* R columns, const Rectangle* R rows, float* R out, int width, int height) {
  int x = thread_id(), y = thread_row();
  if (x >= width || y >= height) return;
  Rectangle a = columns[x], b = rows[y];
  Point points[2][8], window[4];
  corners(a, points[0]), corners(b, window);
  int len = 4;
  UNROLL for (int side = 0; side < 4; side++)
    len = clip(points[side % 2], len, window[side], window[(side + 1) % 4], points[(side + 1) % 2]);
  float sum = 0;
  for (int i = 0; i < len; i++) sum += cross(points[0][i], points[0][i + 1 == len ? 0 : i + 1]);
  float overlap = 0.5f * sum;
  out[y * width + x] = overlap / (a.width * a.height + b.width * b.height - overlap);
}

// ---- Image filters

INLINE u16 median(const u16 (&window)[9]) {
  constexpr int NETWORK[19][2] = {{1, 2}, {4, 5}, {7, 8}, {0, 1}, {3, 4}, {6, 7}, {1, 2}, {4, 5}, {7, 8}, {0, 3},
                                  {5, 8}, {4, 7}, {3, 6}, {1, 4}, {2, 5}, {4, 7}, {4, 2}, {6, 4}, {4, 2}};
  u16 values[9];
  UNROLL for (int k = 0; k < 9; k++) values[k] = window[k];
  UNROLL for (int k = 0; k < 19; k++) {
    u16 a = values[NETWORK[k][0]], b = values[NETWORK[k][1]];
    values[NETWORK[k][0]] = min(a, b), values[NETWORK[k][1]] = max(a, b);
  }
  return values[4];
}

KERNEL median_filter(int width, int height, const u16* R image, u16* R out) {
  constexpr int STRIP = 8;
  int x = thread_id(), top = thread_row() * STRIP;
  if (x >= width || top >= height) return;
  int columns[3] = {max(x - 1, 0), x, min(x + 1, width - 1)};
  u16 window[9];
  auto load = [&](int first, int y) {
    UNROLL for (int k = 0; k < 3; k++) window[first + k] = image[y * width + columns[k]];
  };
  load(3, max(top - 1, 0)), load(6, top);
  UNROLL for (int step = 0; step < STRIP; step++) {
    int y = top + step;
    if (y >= height) break;
    UNROLL for (int k = 0; k < 6; k++) window[k] = window[k + 3];
    load(6, min(y + 1, height - 1));
    out[y * width + x] = median(window);
  }
}

struct Strides { int y, x; };

KERNEL bilateral(int radius, float by_distance, float by_tone, int height, int width, const __half* R image,
                 Strides from, __half* R out, Strides to) {
  u32 rank = thread_id();
  if (rank >= height * width) return;
  int y = rank / width, x = rank % width;
  float centre = __half2float(image[y * from.y + x * from.x]), sum = 0, total = 0;
  for (int dy = -radius; dy <= radius; dy++)
    for (int dx = -radius; dx <= radius; dx++) {
      int row = y + dy, column = x + dx;
      if (row < 0 || row >= height || column < 0 || column >= width) continue;
      float tone = __half2float(image[row * from.y + column * from.x]);
      float weight = expf(-(by_distance * (dy * dy + dx * dx) + by_tone * (tone - centre) * (tone - centre)));
      sum += weight * tone, total += weight;
    }
  out[y * to.y + x * to.x] = __float2half(sum / total);
}

// ---- Cellular automata

enum class Wire : u8 { Empty, Head, Tail, Copper };
enum class Border : u32 { Closed, Wrapped };

// A coordinate that is off a closed board becomes -1.
INLINE int place(Border border, int at, int len) {
  if (at >= 0 && at < len) return at;
  return border == Border::Closed ? -1 : at < 0 ? len - 1 : 0;
}

KERNEL wireworld(Border border, const Wire* R board, Wire* R next, int width, int height) {
  int x = thread_id(), y = thread_row();
  if (x >= width || y >= height) return;
  Wire cell = board[y * width + x];
  switch (cell) {
    case Wire::Empty: break;
    case Wire::Head: cell = Wire::Tail; break;
    case Wire::Tail: cell = Wire::Copper; break;
    case Wire::Copper: {
      int heads = 0;
      UNROLL for (int k = 0; k < 9; k++) {
        if (k == 4) continue;
        int row = place(border, y + k / 3 - 1, height), column = place(border, x + k % 3 - 1, width);
        if (row >= 0 && column >= 0) heads += board[row * width + column] == Wire::Head;
      }
      if (heads == 1 || heads == 2) cell = Wire::Head;
    }
  }
  next[y * width + x] = cell;
}

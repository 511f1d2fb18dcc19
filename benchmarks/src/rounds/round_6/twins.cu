// These are the twins of kernels.rs, as a good CUDA programmer would write them. Each has the same algorithm
// and launch shape, with 32-bit indices and __restrict__.

using u8 = unsigned char;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;
#define KERNEL extern "C" __global__ void
#define R __restrict__
#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

constexpr u32 ALL = 0xFFFFFFFF;

INLINE int thread_id() { return blockIdx.x * blockDim.x + threadIdx.x; }

// ---- Simulation

constexpr float GAMMA = 1.4f;

struct Gas { float density, momentum, energy, velocity, pressure, sound; };

INLINE Gas gas_of(float3 cell) {
  float velocity = cell.y / cell.x;
  float pressure = (GAMMA - 1.f) * (cell.z - 0.5f * cell.y * velocity);
  return {cell.x, cell.y, cell.z, velocity, pressure, sqrtf(GAMMA * pressure / cell.x)};
}

INLINE float3 flux_of(const Gas& g) {
  return {g.momentum, g.momentum * g.velocity + g.pressure, (g.energy + g.pressure) * g.velocity};
}

INLINE float swept(const Gas& g, float wave) { return g.density * (wave - g.velocity); }

INLINE float3 star_flux(const Gas& g, float wave, float contact) {
  float density = swept(g, wave) / (wave - contact);
  float energy = g.energy / g.density + (contact - g.velocity) * (contact + g.pressure / swept(g, wave));
  float3 flux = flux_of(g);
  return {flux.x + wave * (density - g.density), flux.y + wave * (density * contact - g.momentum),
          flux.z + wave * (density * energy - g.energy)};
}

INLINE float3 hllc_flux(const Gas& left, const Gas& right) {
  float slow = fminf(left.velocity - left.sound, right.velocity - right.sound);
  float fast = fmaxf(left.velocity + left.sound, right.velocity + right.sound);
  if (slow >= 0.f) return flux_of(left);
  if (fast <= 0.f) return flux_of(right);
  float a = swept(left, slow), b = swept(right, fast);
  float contact = (right.pressure - left.pressure + a * left.velocity - b * right.velocity) / (a - b);
  return contact >= 0.f ? star_flux(left, slow, contact) : star_flux(right, fast, contact);
}

KERNEL hllc_step(float ratio, const float3* R cells, float3* R next, int n) {
  int i = thread_id();
  if (i >= n) return;
  Gas left = gas_of(cells[max(i - 1, 0)]), middle = gas_of(cells[i]), right = gas_of(cells[min(i + 1, n - 1)]);
  float3 inflow = hllc_flux(left, middle), outflow = hllc_flux(middle, right);
  next[i] = make_float3(middle.density - ratio * (outflow.x - inflow.x), middle.momentum - ratio * (outflow.y - inflow.y),
                        middle.energy - ratio * (outflow.z - inflow.z));
}

constexpr int CARS = 256;

struct Road { int length, speed_limit; u32 dawdling; int steps; };

KERNEL __launch_bounds__(CARS) traffic_ring(Road road, const int* R starts, const u32* R seeds, int* R ends) {
  __shared__ int places[CARS];
  int car = threadIdx.x, id = blockIdx.x * CARS + car;
  int lap = car == CARS - 1 ? road.length : 0;
  int position = starts[id], speed = 0;
  u32 random = seeds[id];
  for (int step = 0; step < road.steps; step++) {
    places[car] = position;
    __syncthreads();
    int gap = places[(car + 1) % CARS] + lap - position - 1;
    __syncthreads();
    random ^= random << 13;
    random ^= random >> 17;
    random ^= random << 5;
    speed = min(min(speed + 1, road.speed_limit), gap);
    if (speed > 0 && random < road.dawdling) speed--;
    position += speed;
  }
  ends[id] = position;
}

// ---- Cryptography

struct __align__(16) Bytes { u8 at[16]; };

INLINE u32 rc4_byte(u8* state, u8& i, u8& j) {
  i++;
  u8 a = state[i];
  j += a;
  u8 b = state[j];
  state[i] = b, state[j] = a;
  return state[(u8)(a + b)];
}

KERNEL rc4_keystream(u32 dropped, const Bytes* R keys, u32* R streams, int n) {
  int id = thread_id();
  if (id >= n) return;
  Bytes key = keys[id];
  u8 state[256], i = 0, j = 0;
  for (int k = 0; k < 256; k++) state[k] = k;
  for (int k = 0; k < 256; k++) {
    u8 a = state[k];
    j += a + key.at[k % 16];
    state[k] = state[j];
    state[j] = a;
  }
  j = 0;
  for (u32 k = 0; k < dropped; k++) rc4_byte(state, i, j);
  for (int w = 0; w < 8; w++) {
    u32 word = 0;
    UNROLL for (int k = 0; k < 4; k++) word |= rc4_byte(state, i, j) << 8 * k;
    streams[8 * id + w] = word;
  }
}

INLINE u32 multiply_mod(u32 a, u32 b, u32 modulus) { return (u64)a * b % modulus; }

INLINE u32 power_mod(u32 base, u32 exponent, u32 modulus) {
  u32 result = 1;
  for (; exponent; exponent >>= 1) {
    if (exponent & 1) result = multiply_mod(result, base, modulus);
    base = multiply_mod(base, base, modulus);
  }
  return result;
}

INLINE bool is_strong_probable_prime(u32 modulus, u32 base) {
  u32 minus_one = modulus - 1;
  int twos = __ffs(minus_one) - 1;
  u32 x = power_mod(base, minus_one >> twos, modulus);
  if (x == 1) return true;
  for (int k = 0; k < twos; k++) {
    if (x == minus_one) return true;
    x = multiply_mod(x, x, modulus);
  }
  return false;
}

KERNEL miller_rabin(const u32* R candidates, u8* R verdicts, int n) {
  int i = thread_id();
  if (i >= n) return;
  u32 m = candidates[i];
  verdicts[i] = is_strong_probable_prime(m, 2) && is_strong_probable_prime(m, 7) && is_strong_probable_prime(m, 61);
}

// ---- Machine learning

constexpr int SUBSPACES = 16, CENTROIDS = 256;

KERNEL __launch_bounds__(CENTROIDS) pq_distances(const float* R tables, const uint4* R codes, float* R distances, int n) {
  __shared__ float cached[SUBSPACES][CENTROIDS];
  int t = threadIdx.x;
  UNROLL for (int s = 0; s < SUBSPACES; s++) cached[s][t] = tables[s * CENTROIDS + t];
  __syncthreads();
  for (int i = thread_id(); i < n; i += gridDim.x * blockDim.x) {
    uint4 code = codes[i];
    u32 words[4] = {code.x, code.y, code.z, code.w};
    float sum = 0.f;
    UNROLL for (int s = 0; s < SUBSPACES; s++) sum += cached[s][words[s / 4] >> 8 * (s % 4) & 255];
    distances[i] = sum;
  }
}

constexpr int BINS = 7;

struct Region { int image; float left, top, right, bottom; };

INLINE float bilinear(const float* R plane, int side, float x, float y) {
  float last = side - 1;
  x = fminf(fmaxf(x, 0.f), last), y = fminf(fmaxf(y, 0.f), last);
  int x0 = (int)x, y0 = (int)y, x1 = min(x0 + 1, side - 1), y1 = min(y0 + 1, side - 1);
  float fx = x - x0, fy = y - y0;
  float upper = (1.f - fx) * plane[y0 * side + x0] + fx * plane[y0 * side + x1];
  float lower = (1.f - fx) * plane[y1 * side + x0] + fx * plane[y1 * side + x1];
  return (1.f - fy) * upper + fy * lower;
}

KERNEL roi_align(int channels, int side, int samples, const float* R features, const Region* R regions, float* R pooled,
                 int n) {
  int i = thread_id();
  if (i >= n) return;
  int column = i % BINS, row = i / BINS % BINS, channel = i / (BINS * BINS) % channels;
  Region region = regions[i / (BINS * BINS) / channels];
  const float* plane = features + (region.image * channels + channel) * side * side;
  float bin_width = (region.right - region.left) / BINS, bin_height = (region.bottom - region.top) / BINS;
  float spacing = 1.f / samples, sum = 0.f;
  for (int sy = 0; sy < samples; sy++) {
    float y = region.top + (row + (sy + 0.5f) * spacing) * bin_height;
    for (int sx = 0; sx < samples; sx++) {
      float x = region.left + (column + (sx + 0.5f) * spacing) * bin_width;
      sum += bilinear(plane, side, x, y);
    }
  }
  pooled[i] = sum * spacing * spacing;
}

// ---- Image and signal processing

KERNEL __launch_bounds__(256) harris_corners(int width, int height, const u8* R pixels, int* R responses) {
  __shared__ int tile[12][36], along_x[10][34], along_y[10][34];
  int tx = threadIdx.x, ty = threadIdx.y, left = blockIdx.x * 32, top = blockIdx.y * 8;

  for (int i = ty * 32 + tx; i < 12 * 36; i += 256) {
    int r = i / 36, c = i % 36;
    int x = min(max(left + c - 2, 0), width - 1), y = min(max(top + r - 2, 0), height - 1);
    tile[r][c] = pixels[y * width + x];
  }
  __syncthreads();

  for (int i = ty * 32 + tx; i < 10 * 34; i += 256) {
    int r = i / 34, c = i % 34;
    int falling = tile[r + 2][c + 2] - tile[r][c], rising = tile[r][c + 2] - tile[r + 2][c];
    int gx = falling + rising + 2 * (tile[r + 1][c + 2] - tile[r + 1][c]);
    int gy = falling - rising + 2 * (tile[r + 2][c + 1] - tile[r][c + 1]);
    along_x[r][c] = gx, along_y[r][c] = gy;
  }
  __syncthreads();

  int xx = 0, xy = 0, yy = 0;
  UNROLL for (int dy = 0; dy < 3; dy++)
    UNROLL for (int dx = 0; dx < 3; dx++) {
      int gx = along_x[ty + dy][tx + dx], gy = along_y[ty + dy][tx + dx];
      xx += gx * gx, xy += gx * gy, yy += gy * gy;
    }
  i64 determinant = (i64)xx * yy - (i64)xy * xy, trace = xx + yy;
  responses[(top + ty) * width + left + tx] = (int)((determinant - ((3 * trace * trace) >> 6)) >> 16);
}

KERNEL lms_echo(float rate, const float* R far, const float* R near, float* R residuals, int length, int channels) {
  int channel = thread_id() / 32, lane = threadIdx.x % 32;
  if (channel >= channels) return;
  float weight = 0.f, delayed = 0.f;
  for (int time = lane; time < length; time += 32) {
    float played = far[channel * length + time], heard = near[channel * length + time], residual = 0.f;
    for (int k = 0; k < 32; k++) {
      float newest = __shfl_sync(ALL, played, k), older = __shfl_up_sync(ALL, delayed, 1);
      delayed = lane == 0 ? newest : older;
      float echo = weight * delayed;
      UNROLL for (int mask = 16; mask > 0; mask >>= 1) echo += __shfl_xor_sync(ALL, echo, mask);
      float error = __shfl_sync(ALL, heard, k) - echo;
      weight += rate * error * delayed;
      if (lane == k) residual = error;
    }
    residuals[channel * length + time] = residual;
  }
}

// ---- Graphs

constexpr int NODES = 64;

KERNEL __launch_bounds__(256) floyd_warshall(const u32* R weights, u32* R distances) {
  __shared__ u32 d[NODES][NODES];
  int to = threadIdx.x, ty = threadIdx.y, base = blockIdx.x * NODES * NODES;
  UNROLL for (int part = 0; part < NODES / 4; part++) {
    int from = 4 * part + ty;
    d[from][to] = weights[base + from * NODES + to];
  }
  __syncthreads();
  for (int via = 0; via < NODES; via++) {
    u32 onward = d[via][to];
    UNROLL for (int part = 0; part < NODES / 4; part++) {
      int from = 4 * part + ty;
      u32 detour = d[from][via] + onward;
      if (detour < d[from][to]) d[from][to] = detour;
    }
    __syncthreads();
  }
  UNROLL for (int part = 0; part < NODES / 4; part++) {
    int from = 4 * part + ty;
    distances[base + from * NODES + to] = d[from][to];
  }
}

struct __align__(8) Edge { u32 target, weight; };

KERNEL boruvka_edges(const int* R offsets, const Edge* R edges, const u32* R components, u64* R lightest, int n) {
  int vertex = thread_id() / 32, lane = threadIdx.x % 32;
  if (vertex >= n) return;
  u32 own = components[vertex];
  u64 best = ~0ull;
  for (int number = offsets[vertex] + lane, end = offsets[vertex + 1]; number < end; number += 32) {
    Edge edge = edges[number];
    if (components[edge.target] != own) best = min(best, (u64)edge.weight << 32 | (u32)number);
  }
  UNROLL for (int mask = 16; mask > 0; mask >>= 1) best = min(best, __shfl_xor_sync(ALL, best, mask));
  if (lane == 0 && best != ~0ull) atomicMin(&lightest[own], best);
}

// ---- Text and databases

struct Name { u8 letters[31], length; };
static_assert(sizeof(Name) == 32);

KERNEL jaro_winkler(const Name* R firsts, const Name* R seconds, float* R scores, int n) {
  int id = thread_id();
  if (id >= n) return;
  const u8 *a = firsts[id].letters, *b = seconds[id].letters;
  int a_length = firsts[id].length, b_length = seconds[id].length;
  int reach = max(max(a_length, b_length) / 2 - 1, 0);
  u32 in_a = 0, in_b = 0;
  for (int i = 0; i < a_length; i++) {
    u8 letter = a[i];
    for (int j = max(i - reach, 0), end = min(b_length, i + reach + 1); j < end; j++)
      if (!(in_b >> j & 1) && b[j] == letter) {
        in_a |= 1u << i, in_b |= 1u << j;
        break;
      }
  }
  if (in_a == 0) {
    scores[id] = 0.f;
    return;
  }
  float matches = __popc(in_a);
  int unequal = 0, prefix = 0;
  for (; in_a; in_a &= in_a - 1, in_b &= in_b - 1) unequal += a[__ffs(in_a) - 1] != b[__ffs(in_b) - 1];
  float similarity = (matches / a_length + matches / b_length + (matches - unequal / 2) / matches) / 3.f;
  int longest = min(min(a_length, b_length), 4);
  while (prefix < longest && a[prefix] == b[prefix]) prefix++;
  scores[id] = similarity + 0.1f * prefix * (1.f - similarity);
}

struct __align__(32) Bucket { u32 words[8]; };

INLINE u64 hash_key(u64 x) {
  x = (x ^ x >> 33) * 0xFF51AFD7ED558CCDull;
  x = (x ^ x >> 33) * 0xC4CEB9FE1A85EC53ull;
  return x ^ x >> 33;
}

KERNEL bloom_probe(const Bucket* R buckets, int bucket_count, const u64* R keys, u32* R selection, int n) {
  constexpr u32 SALTS[8] = {0x47B6137B, 0x44974D91, 0x8824AD5B, 0xA2B7289D, 0x705495C7, 0x2DF1424B, 0x9EFC4947, 0x5C6BFB31};
  int row = thread_id();
  if (row >= n) return;
  u64 hash = hash_key(keys[row]);
  Bucket bucket = buckets[__umulhi((u32)(hash >> 32), (u32)bucket_count)];
  u32 missing = 0;
  UNROLL for (int k = 0; k < 8; k++) missing |= ~bucket.words[k] & 1u << ((u32)hash * SALTS[k] >> 27);
  u32 passed = __ballot_sync(ALL, missing == 0);
  if (threadIdx.x % 32 == 0) selection[row / 32] = passed;
}

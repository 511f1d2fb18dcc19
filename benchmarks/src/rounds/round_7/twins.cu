// These are the twins of kernels.rs, as a good CUDA programmer would write them. Each has the same algorithm
// and launch shape, with 32-bit indices and __restrict__.

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using u128 = unsigned __int128;
#define KERNEL extern "C" __global__ void
#define R __restrict__
#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

constexpr u32 ALL = 0xFFFFFFFF;

INLINE int thread_id() { return blockIdx.x * blockDim.x + threadIdx.x; }

// ---- Simulation

INLINE float mix(float from, float to, float part) { return from + part * (to - from); }

INLINE int locate(float coordinate, int cells, float& past) {
  float inside = fminf(fmaxf(coordinate, 0.f), float(cells - 1));
  int below = min(int(inside), cells - 2);
  past = inside - float(below);
  return below;
}

KERNEL advect_smoke(float dt, const float3* R velocity, const float* R density, float* R next, int width,
                    int height, int depth) {
  int x = thread_id(), y = blockIdx.y * blockDim.y + threadIdx.y, z = blockIdx.z * blockDim.z + threadIdx.z;
  if (x >= width || y >= height || z >= depth) return;
  int cell = (z * height + y) * width + x;
  float3 flow = velocity[cell];
  float a, b, c;
  int i = locate(float(x) - dt * flow.x, width, a);
  int j = locate(float(y) - dt * flow.y, height, b);
  int k = locate(float(z) - dt * flow.z, depth, c);
  const float* p = density + (k * height + j) * width + i;
  const float* q = p + height * width;
  float lower = mix(mix(p[0], p[1], a), mix(p[width], p[width + 1], a), b);
  float upper = mix(mix(q[0], q[1], a), mix(q[width], q[width + 1], a), b);
  next[cell] = mix(lower, upper, c);
}

struct Tetrahedron { int nodes[4]; float inverse_rest[3][3]; };

INLINE float norm_squared(const float (&m)[3][3]) {
  float sum = 0.f;
  UNROLL for (int i = 0; i < 3; i++)
    UNROLL for (int j = 0; j < 3; j++) sum += m[i][j] * m[i][j];
  return sum;
}

KERNEL element_stress(float mu, float lambda, const float3* R displacements, const Tetrahedron* R elements,
                      float* R energies, float* R stresses, int n) {
  int e = thread_id();
  if (e >= n) return;
  Tetrahedron element = elements[e];
  float3 origin = displacements[element.nodes[0]];
  float edges[3][3], gradient[3][3], strain[3][3];
  UNROLL for (int j = 0; j < 3; j++) {
    float3 corner = displacements[element.nodes[j + 1]];
    edges[0][j] = corner.x - origin.x;
    edges[1][j] = corner.y - origin.y;
    edges[2][j] = corner.z - origin.z;
  }
  UNROLL for (int i = 0; i < 3; i++)
    UNROLL for (int j = 0; j < 3; j++)
      gradient[i][j] = edges[i][0] * element.inverse_rest[0][j] + edges[i][1] * element.inverse_rest[1][j] +
                       edges[i][2] * element.inverse_rest[2][j];
  UNROLL for (int i = 0; i < 3; i++)
    UNROLL for (int j = 0; j < 3; j++) {
      float square =
          gradient[0][i] * gradient[0][j] + gradient[1][i] * gradient[1][j] + gradient[2][i] * gradient[2][j];
      strain[i][j] = 0.5f * (gradient[i][j] + gradient[j][i] + square);
    }
  float trace = strain[0][0] + strain[1][1] + strain[2][2];
  energies[e] = mu * norm_squared(strain) + 0.5f * lambda * trace * trace;
  float mean = trace / 3.f;
  UNROLL for (int i = 0; i < 3; i++) strain[i][i] -= mean;
  stresses[e] = 2.f * mu * sqrtf(1.5f * norm_squared(strain));
}

struct Gate { double re[4][4], im[4][4]; int low, high; };

INLINE int insert_zero_bit(int index, int place) {
  int below = index & ((1 << place) - 1);
  return ((index - below) << 1) | below;
}

KERNEL quantum_gate(Gate gate, const double* R re, const double* R im, double* R next_re, double* R next_im, int n) {
  int group = thread_id();
  if (group >= n / 4) return;
  int base = insert_zero_bit(insert_zero_bit(group, gate.low), gate.high);
  int low = 1 << gate.low, high = 1 << gate.high;
  int places[4] = {base, base | low, base | high, base | low | high};
  double a[4], b[4];
  UNROLL for (int k = 0; k < 4; k++) {
    a[k] = re[places[k]];
    b[k] = im[places[k]];
  }
  UNROLL for (int row = 0; row < 4; row++) {
    double sum_re = 0., sum_im = 0.;
    UNROLL for (int k = 0; k < 4; k++) {
      sum_re += gate.re[row][k] * a[k] - gate.im[row][k] * b[k];
      sum_im += gate.re[row][k] * b[k] + gate.im[row][k] * a[k];
    }
    next_re[places[row]] = sum_re;
    next_im[places[row]] = sum_im;
  }
}

// ---- Cryptography

constexpr u64 LIMB = (1ull << 51) - 1;

struct Key { u64 w[4]; };
struct Field { u64 v[5]; };

INLINE Field unpack(Key key) {
  u64 a = key.w[0], b = key.w[1], c = key.w[2], d = key.w[3];
  return {{a & LIMB, (a >> 51 | b << 13) & LIMB, (b >> 38 | c << 26) & LIMB, (c >> 25 | d << 39) & LIMB,
           d >> 12 & LIMB}};
}

INLINE Key pack(Field f) {
  u64 excess = 19;
  UNROLL for (int i = 0; i < 5; i++) excess = (f.v[i] + excess) >> 51;
  u64 carry = 19 * excess;
  UNROLL for (int i = 0; i < 5; i++) {
    u64 sum = f.v[i] + carry;
    carry = sum >> 51;
    f.v[i] = sum & LIMB;
  }
  return {{f.v[0] | f.v[1] << 51, f.v[1] >> 13 | f.v[2] << 38, f.v[2] >> 26 | f.v[3] << 25,
           f.v[3] >> 39 | f.v[4] << 12}};
}

INLINE Field carried(const u128 (&wide)[5]) {
  Field f;
  u64 carry = 0;
  UNROLL for (int i = 0; i < 5; i++) {
    u128 sum = wide[i] + carry;
    carry = u64(sum >> 51);
    f.v[i] = u64(sum) & LIMB;
  }
  f.v[0] += 19 * carry;
  f.v[1] += f.v[0] >> 51;
  f.v[0] &= LIMB;
  return f;
}

INLINE Field operator+(Field a, const Field& b) {
  UNROLL for (int i = 0; i < 5; i++) a.v[i] += b.v[i];
  return a;
}

INLINE Field operator-(Field a, const Field& b) {
  UNROLL for (int i = 0; i < 5; i++) a.v[i] = a.v[i] + 2 * (i == 0 ? LIMB - 18 : LIMB) - b.v[i];
  return a;
}

INLINE Field operator*(const Field& a, const Field& b) {
  u128 wide[5] = {};
  UNROLL for (int i = 0; i < 5; i++)
    UNROLL for (int j = 0; j < 5; j++) wide[(i + j) % 5] += u128(a.v[i]) * (i + j < 5 ? b.v[j] : 19 * b.v[j]);
  return carried(wide);
}

INLINE Field scaled(const Field& a, u64 factor) {
  u128 wide[5];
  UNROLL for (int i = 0; i < 5; i++) wide[i] = u128(a.v[i]) * factor;
  return carried(wide);
}

INLINE Field squared_times(Field a, int times) {
  for (int i = 0; i < times; i++) a = a * a;
  return a;
}

INLINE Field inverse(const Field& a) {
  Field two = a * a;
  Field nine = squared_times(two, 2) * a;
  Field eleven = nine * two;
  Field ones_5 = eleven * eleven * nine;
  Field ones_10 = squared_times(ones_5, 5) * ones_5;
  Field ones_20 = squared_times(ones_10, 10) * ones_10;
  Field ones_40 = squared_times(ones_20, 20) * ones_20;
  Field ones_50 = squared_times(ones_40, 10) * ones_10;
  Field ones_100 = squared_times(ones_50, 50) * ones_50;
  Field ones_200 = squared_times(ones_100, 100) * ones_100;
  Field ones_250 = squared_times(ones_200, 50) * ones_50;
  return squared_times(ones_250, 5) * eleven;
}

INLINE void swap_if(Field& a, Field& b, u64 bit) {
  UNROLL for (int i = 0; i < 5; i++) {
    u64 difference = (a.v[i] ^ b.v[i]) & (0 - bit);
    a.v[i] ^= difference;
    b.v[i] ^= difference;
  }
}

KERNEL __launch_bounds__(128) x25519(const Key* R private_keys, const Key* R public_keys, Key* R secrets, int n) {
  int i = thread_id();
  if (i >= n) return;
  Key scalar = private_keys[i];
  scalar.w[0] &= ~7ull;
  scalar.w[3] |= 1ull << 62;
  Field x1 = unpack(public_keys[i]);
  Field x2 = {{1}}, z2 = {{0}}, x3 = x1, z3 = {{1}};
  u64 swapped = 0;
  for (int place = 254; place >= 0; place--) {
    u64 bit = scalar.w[place >> 6] >> (place & 63) & 1;
    swap_if(x2, x3, swapped ^ bit);
    swap_if(z2, z3, swapped ^ bit);
    swapped = bit;
    Field a = x2 + z2, b = x2 - z2;
    Field aa = a * a, bb = b * b;
    Field da = (x3 - z3) * a, cb = (x3 + z3) * b;
    Field sum = da + cb, difference = da - cb, e = aa - bb;
    x3 = sum * sum;
    z3 = x1 * (difference * difference);
    x2 = aa * bb;
    z2 = e * (aa + scaled(e, 121665));
  }
  // The scalar's last bit is zero, so the points end in their own places.
  secrets[i] = pack(x2 * inverse(z2));
}

constexpr u32 MODULUS = 3329;
constexpr int DEGREE = 256, SQUEEZED = 672;

KERNEL lattice_sample(const u8* R bytes, u16* R coefficients, int n) {
  int polynomial = thread_id() >> 5, lane = threadIdx.x & 31;
  if (polynomial >= n) return;
  u32 below = (1u << lane) - 1;
  for (int read = 0, filled = 0; read < SQUEEZED && filled < DEGREE; read += 96) {
    int at = polynomial * SQUEEZED + read + 3 * lane;
    u32 b0 = bytes[at], b1 = bytes[at + 1], b2 = bytes[at + 2];
    u32 first = b0 | (b1 & 15) << 8, second = b1 >> 4 | b2 << 4;
    u32 firsts = __ballot_sync(ALL, first < MODULUS), seconds = __ballot_sync(ALL, second < MODULUS);
    int place = filled + __popc(firsts & below) + __popc(seconds & below);
    if (first < MODULUS && place < DEGREE) coefficients[polynomial * DEGREE + place++] = first;
    if (second < MODULUS && place < DEGREE) coefficients[polynomial * DEGREE + place] = second;
    filled += __popc(firsts) + __popc(seconds);
  }
}

// ---- Machine learning

constexpr int POINTS = 64;

KERNEL __launch_bounds__(POINTS) sinkhorn(float sharpness, int iterations, const float* R costs, float* R plans) {
  __shared__ float gibbs[POINTS][POINTS + 1], u[POINTS], v[POINTS];
  int t = threadIdx.x, base = blockIdx.x * POINTS * POINTS;
  constexpr float mass = 1.f / POINTS;
  for (int i = 0; i < POINTS; i++) gibbs[i][t] = expf(-sharpness * costs[base + i * POINTS + t]);
  u[t] = v[t] = 1.f;
  __syncthreads();
  for (int iteration = 0; iteration < iterations; iteration++) {
    float sum = 0.f;
    for (int j = 0; j < POINTS; j++) sum += gibbs[t][j] * v[j];
    u[t] = mass / sum;
    __syncthreads();
    sum = 0.f;
    for (int i = 0; i < POINTS; i++) sum += gibbs[i][t] * u[i];
    v[t] = mass / sum;
    __syncthreads();
  }
  for (int i = 0; i < POINTS; i++) plans[base + i * POINTS + t] = u[i] * gibbs[i][t] * v[t];
}

constexpr int TILE = 16, BATCH = TILE * TILE;

struct Splat { float x, y, conic[3], opacity, colour[3]; };

KERNEL __launch_bounds__(BATCH) blend_splats(const Splat* R splats, const int* R ranges, const int* R order,
                                             float3* R image, int width) {
  __shared__ Splat batch[BATCH];
  int x = blockIdx.x * TILE + threadIdx.x, y = blockIdx.y * TILE + threadIdx.y;
  int rank = threadIdx.y * TILE + threadIdx.x, tile = blockIdx.y * gridDim.x + blockIdx.x;
  int start = ranges[tile], end = ranges[tile + 1];
  float colour[3] = {}, light = 1.f;
  bool done = false;
  for (int first = start; first < end; first += BATCH) {
    if (__syncthreads_count(done) == BATCH) break;
    if (first + rank < end) batch[rank] = splats[order[first + rank]];
    __syncthreads();
    int count = min(BATCH, end - first);
    for (int k = 0; !done && k < count; k++) {
      Splat splat = batch[k];
      float dx = splat.x - float(x), dy = splat.y - float(y);
      float power = -0.5f * (splat.conic[0] * dx * dx + splat.conic[2] * dy * dy) - splat.conic[1] * dx * dy;
      float alpha = fminf(splat.opacity * expf(power), 0.99f);
      UNROLL for (int c = 0; c < 3; c++) colour[c] += splat.colour[c] * (alpha * light);
      light *= 1.f - alpha;
      done = light < 1e-4f;
    }
  }
  image[y * width + x] = {colour[0] + light, colour[1] + light, colour[2] + light};
}

// ---- Graphs

constexpr int WALK = 16;

struct Bias { u32 back, near, far; };

INLINE u32 draw(u32& state) {
  state ^= state << 13;
  state ^= state >> 17;
  state ^= state << 5;
  return state;
}

INLINE bool contains(const int* R sorted, int size, int wanted) {
  if (size == 0) return false;
  int base = 0;
  while (size > 1) {
    int half = size >> 1;
    if (sorted[base + half] <= wanted) base += half;
    size -= half;
  }
  return sorted[base] == wanted;
}

KERNEL node2vec(Bias bias, const int* R offsets, const int* R targets, const u32* R seeds, int* R walks, int n) {
  int start = thread_id();
  if (start >= n) return;
  u32 state = seeds[start];
  int* walk = walks + start * WALK;
  int previous = -1, current = start, length = 1;
  walk[0] = start;
  for (; length < WALK; length++) {
    int begin = offsets[current], degree = offsets[current + 1] - begin;
    if (degree == 0) break;
    int next;
    while (true) {
      next = targets[begin + int(__umulhi(draw(state), u32(degree)))];
      if (previous < 0) break;
      u32 chance = bias.back;
      if (next != previous) {
        int from = offsets[previous];
        chance = contains(targets + from, offsets[previous + 1] - from, next) ? bias.near : bias.far;
      }
      if (draw(state) <= chance) break;
    }
    previous = current;
    walk[length] = current = next;
  }
  for (; length < WALK; length++) walk[length] = -1;
}

constexpr int TEAM = 8;

KERNEL core_numbers(const int* R offsets, const int* R targets, const u32* R estimates, u32* R next, int n) {
  int vertex = u32(thread_id()) / TEAM, member = threadIdx.x % TEAM;
  if (vertex >= n) return;
  u32 team = 0xFFu << (threadIdx.x & 24);
  int begin = offsets[vertex], end = offsets[vertex + 1];
  u32 low = 0, high = estimates[vertex];
  while (low < high) {
    u32 middle = high - (high - low) / 2, count = 0;
    for (int edge = begin + member; edge < end; edge += TEAM)
      if (estimates[targets[edge]] >= middle) count++;
    if (__reduce_add_sync(team, count) >= middle) low = middle;
    else high = middle - 1;
  }
  if (member == 0) next[vertex] = low;
}

// ---- Signals and images

constexpr int FRAME = 128;

__device__ const int STEPS[89] = {
    7, 8, 9, 10, 11, 12, 13, 14, 16, 17, 19, 21, 23, 25, 28, 31, 34, 37, 41, 45, 50, 55, 60, 66, 73, 80, 88, 97, 107, 118,
    130, 143, 157, 173, 190, 209, 230, 253, 279, 307, 337, 371, 408, 449, 494, 544, 598, 658, 724, 796, 876, 963, 1060,
    1166, 1282, 1411, 1552, 1707, 1878, 2066, 2272, 2499, 2749, 3024, 3327, 3660, 4026, 4428, 4871, 5358, 5894, 6484,
    7132, 7845, 8630, 9493, 10442, 11487, 12635, 13899, 15289, 16818, 18500, 20350, 22385, 24623, 27086, 29794, 32767,
};

INLINE u32 encode(int sample, int& predicted, int& index) {
  int error = sample - predicted, step = STEPS[index];
  int rest = abs(error), change = step >> 3, magnitude = 0;
  UNROLL for (int bit = 4; bit > 0; bit >>= 1) {
    if (rest >= step) {
      magnitude |= bit;
      rest -= step;
      change += step;
    }
    step >>= 1;
  }
  predicted = min(max(predicted + (error < 0 ? -change : change), -32768), 32767);
  index = min(max(index + (magnitude < 4 ? -1 : 2 * (magnitude - 3)), 0), 88);
  return (error < 0 ? 8 : 0) | magnitude;
}

KERNEL adpcm_encode(const short* R samples, u32* R packets, int n) {
  int i = thread_id();
  if (i >= n) return;
  const short* frame = samples + i * FRAME;
  u32* packet = packets + i * (FRAME / 8);
  int predicted = 0, index = 0;
  for (int w = 0; w < FRAME / 8; w++) {
    u32 word = 0;
    UNROLL for (int k = 0; k < 8; k++) word |= encode(frame[8 * w + k], predicted, index) << (4 * k);
    packet[w] = word;
  }
}

constexpr u32 NO_SITE = 0xFFFFFFFF;

KERNEL jump_flood(int jump, const u32* R sites, u32* R nearest, int width, int height) {
  int x = thread_id(), y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  u32 best = NO_SITE;
  int least = 0x7FFFFFFF;
  UNROLL for (int dy = -1; dy <= 1; dy++)
    UNROLL for (int dx = -1; dx <= 1; dx++) {
      int column = x + dx * jump, row = y + dy * jump;
      if (column < 0 || column >= width || row < 0 || row >= height) continue;
      u32 site = sites[row * width + column];
      if (site == NO_SITE) continue;
      int across = int(site & 0xFFFF) - x, down = int(site >> 16) - y;
      int distance = across * across + down * down;
      if (distance < least) {
        least = distance;
        best = site;
      }
    }
  nearest[y * width + x] = best;
}

// ---- Data processing

enum Code : u32 { COLUMN, LITERAL, PLUS, MINUS, TIMES, OVER, LESS, COALESCE, CASE };

struct Op { Code code; int operand; };
struct Nullable { bool valid; int value; };

KERNEL evaluate_rows(const Op* R program, int length, const int* R columns, const u32* R validity, int* R values,
                     u8* R valid, int n) {
  int row = thread_id();
  if (row >= n) return;
  int words = (n + 31) >> 5, top = 0;
  Nullable stack[8];
  for (int at = 0; at < length; at++) {
    Op op = program[at];
    Nullable result, a, b;
    auto pop_both = [&] {
      b = stack[--top];
      a = stack[--top];
      return a.valid && b.valid;
    };
    switch (op.code) {
      case COLUMN:
        result.valid = validity[op.operand * words + (row >> 5)] >> (row & 31) & 1;
        result.value = result.valid ? columns[op.operand * n + row] : 0;
        break;
      case LITERAL:
        result = {true, op.operand};
        break;
      case PLUS:
        result.valid = pop_both();
        result.value = int(u32(a.value) + u32(b.value));
        break;
      case MINUS:
        result.valid = pop_both();
        result.value = int(u32(a.value) - u32(b.value));
        break;
      case TIMES:
        result.valid = pop_both();
        result.value = int(u32(a.value) * u32(b.value));
        break;
      case OVER:
        result.valid = pop_both() && b.value != 0 && !(a.value == -0x7FFFFFFF - 1 && b.value == -1);
        result.value = result.valid ? a.value / b.value : 0;
        break;
      case LESS:
        result.valid = pop_both();
        result.value = a.value < b.value;
        break;
      case COALESCE:
        pop_both();
        result = a.valid ? a : b;
        break;
      default: {
        pop_both();
        Nullable condition = stack[--top];
        result = condition.valid && condition.value != 0 ? a : b;
      }
    }
    stack[top++] = result;
  }
  Nullable result = stack[top - 1];
  values[row] = result.valid ? result.value : 0;
  valid[row] = result.valid;
}

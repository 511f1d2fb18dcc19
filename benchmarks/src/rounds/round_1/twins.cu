// These are the twins of kernels.rs, as a good CUDA programmer would write them. Each has the same algorithm
// and launch shape, with 32-bit indices, __restrict__ and vector types.
#include <cuda_fp16.h>

using u8 = unsigned char;
using u32 = unsigned;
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

// ---- Simulation

INLINE float3 operator+(float3 a, float3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
INLINE float3 operator-(float3 a, float3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
INLINE float3 operator*(float3 a, float s) { return {a.x * s, a.y * s, a.z * s}; }
INLINE float3 operator/(float3 a, float s) { return {a.x / s, a.y / s, a.z / s}; }
INLINE float dot(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }

struct Particle { float3 position, velocity; };
struct Cloth { float3 gravity; float spacing, stiffness, damping, repulsion, dt; };
struct Obstacle {
  enum : u32 { FLOOR, BALL, CAPSULE } kind;
  union {
    struct { float height; } floor;
    struct { float3 centre; float radius; } ball;
    struct { float3 start, end; float radius; } capsule;
  };
};
static_assert(sizeof(Particle) == 24 && sizeof(Cloth) == 32 && sizeof(Obstacle) == 32);

INLINE bool escape_ball(float3 point, float3 centre, float radius, float3& way) {
  float3 gap = point - centre;
  float distance = sqrtf(dot(gap, gap));
  if (!(distance < radius)) return false;
  way = gap * (radius / distance - 1.f);
  return true;
}

INLINE bool escape(const Obstacle& obstacle, float3 point, float3& way) {
  switch (obstacle.kind) {
    case Obstacle::FLOOR:
      way = {0.f, 0.f, obstacle.floor.height - point.z};
      return point.z < obstacle.floor.height;
    case Obstacle::BALL:
      return escape_ball(point, obstacle.ball.centre, obstacle.ball.radius, way);
    default: {
      float3 start = obstacle.capsule.start, axis = obstacle.capsule.end - start;
      float along = fminf(fmaxf(dot(point - start, axis) / dot(axis, axis), 0.f), 1.f);
      return escape_ball(point, start + axis * along, obstacle.capsule.radius, way);
    }
  }
}

KERNEL cloth_step(Cloth cloth, const Obstacle* R obstacles, int count, const Particle* R particles, Particle* R next,
                  int width, int height) {
  constexpr float ROOT = 1.41421356237f;
  constexpr struct { int dx, dy; float rest; } SPRINGS[12] = {
      {1, 0, 1.f}, {-1, 0, 1.f}, {0, 1, 1.f}, {0, -1, 1.f},
      {1, 1, ROOT}, {-1, 1, ROOT}, {1, -1, ROOT}, {-1, -1, ROOT},
      {2, 0, 2.f}, {-2, 0, 2.f}, {0, 2, 2.f}, {0, -2, 2.f}};
  int x = thread_id(), y = thread_row();
  if (x >= width || y >= height) return;
  Particle me = particles[y * width + x];
  float3 force = cloth.gravity;
  UNROLL for (int s = 0; s < 12; s++) {
    int ox = x + SPRINGS[s].dx, oy = y + SPRINGS[s].dy;
    if (ox < 0 || ox >= width || oy < 0 || oy >= height) continue;
    Particle other = particles[oy * width + ox];
    float3 gap = other.position - me.position;
    float length = sqrtf(dot(gap, gap)), rest = SPRINGS[s].rest * cloth.spacing;
    float3 direction = gap / length;
    float parting = dot(other.velocity - me.velocity, direction);
    force = force + direction * (cloth.stiffness * (length - rest) + cloth.damping * parting);
  }
  for (int o = 0; o < count; o++) {
    float3 way;
    if (escape(obstacles[o], me.position, way)) force = force + way * cloth.repulsion;
  }
  float3 velocity = me.velocity + force * cloth.dt;
  next[y * width + x] = {me.position + velocity * cloth.dt, velocity};
}

template <class T, int N> struct Vector {
  T at[N];
  INLINE Vector operator+(Vector other) const {
    UNROLL for (int i = 0; i < N; i++) other.at[i] = at[i] + other.at[i];
    return other;
  }
  INLINE Vector operator-(Vector other) const {
    UNROLL for (int i = 0; i < N; i++) other.at[i] = at[i] - other.at[i];
    return other;
  }
  INLINE Vector operator*(T factor) const {
    Vector scaled;
    UNROLL for (int i = 0; i < N; i++) scaled.at[i] = at[i] * factor;
    return scaled;
  }
};

enum Terrain : u8 { SEA, LAND };
using Water = Vector<float, 3>;

INLINE Water cell_flux(Water water, int normal, float& speed) {
  constexpr float GRAVITY = 9.81f;
  float depth = water.at[0], velocity = water.at[normal] / depth;
  Water flux = water * velocity;
  flux.at[normal] += 0.5f * GRAVITY * depth * depth;
  speed = fabsf(velocity) + sqrtf(GRAVITY * depth);
  return flux;
}

INLINE Water face_flux(Water before, Water after, int normal) {
  float speed_before, speed_after;
  Water flux_before = cell_flux(before, normal, speed_before), flux_after = cell_flux(after, normal, speed_after);
  return (flux_before + flux_after - (after - before) * fmaxf(speed_before, speed_after)) * 0.5f;
}

KERNEL shallow_water(float dt_over_dx, const Terrain* R terrain, const Water* R water, Water* R next, int width,
                     int height) {
  int x = thread_id(), y = thread_row();
  if (x >= width || y >= height) return;
  int i = y * width + x;
  Water here = water[i];
  if (terrain[i] == LAND) {
    next[i] = here;
    return;
  }
  auto neighbour = [&](bool inside, int cell, int normal) -> Water {
    if (inside && terrain[cell] == SEA) return water[cell];
    Water mirrored = here;
    mirrored.at[normal] = -mirrored.at[normal];
    return mirrored;
  };
  Water west = face_flux(neighbour(x > 0, i - 1, 1), here, 1);
  Water east = face_flux(here, neighbour(x + 1 < width, i + 1, 1), 1);
  Water south = face_flux(neighbour(y > 0, i - width, 2), here, 2);
  Water north = face_flux(here, neighbour(y + 1 < height, i + width, 2), 2);
  next[i] = here - (east - west + north - south) * dt_over_dx;
}

using Swing = Vector<double, 4>;

struct Pendulum {
  double m1, m2, l1, l2, gravity;
  INLINE Swing slope(Swing state) const {
    double a = state.at[0], b = state.at[1], spin_a = state.at[2], spin_b = state.at[3], s, c;
    sincos(a - b, &s, &c);
    double upper = -m2 * l2 * spin_b * spin_b * s - (m1 + m2) * gravity * sin(a);
    double lower = l1 * spin_a * spin_a * s - gravity * sin(b);
    double inertia = m1 + m2 * s * s;
    return {{spin_a, spin_b, (upper - m2 * c * lower) / (l1 * inertia), ((m1 + m2) * lower - c * upper) / (l2 * inertia)}};
  }
};

template <class Dynamics, class State> INLINE State advance(const Dynamics& dynamics, State state, double dt) {
  State k1 = dynamics.slope(state);
  State k2 = dynamics.slope(state + k1 * (0.5 * dt));
  State k3 = dynamics.slope(state + k2 * (0.5 * dt));
  State k4 = dynamics.slope(state + k3 * dt);
  return state + (k1 + (k2 + k3) * 2.0 + k4) * (dt / 6.0);
}

KERNEL double_pendulum(Pendulum pendulum, double dt, u32 steps, Swing* R states, int n) {
  int i = thread_id();
  if (i >= n) return;
  Swing state = states[i];
  for (u32 step = 0; step < steps; step++) state = advance(pendulum, state, dt);
  states[i] = state;
}

// ---- Linear algebra

constexpr int SIDE = 6;
struct __align__(16) Matrix { float at[SIDE][SIDE]; };
static_assert(sizeof(Matrix) == 144);

KERNEL gauss_jordan(const Matrix* R matrices, Matrix* R inverses, int n) {
  int i = thread_id();
  if (i >= n) return;
  Matrix left = matrices[i], right;
  UNROLL for (int row = 0; row < SIDE; row++)
    UNROLL for (int column = 0; column < SIDE; column++) right.at[row][column] = row == column ? 1.f : 0.f;
  UNROLL for (int k = 0; k < SIDE; k++) {
    int pivot = k;
    float largest = fabsf(left.at[k][k]);
    UNROLL for (int row = k + 1; row < SIDE; row++)
      if (fabsf(left.at[row][k]) > largest) pivot = row, largest = fabsf(left.at[row][k]);
    // Every index is a constant once the loops are unrolled, so the matrices can stay in registers.
    UNROLL for (int row = k + 1; row < SIDE; row++)
      if (row == pivot) {
        UNROLL for (int column = 0; column < SIDE; column++) {
          exchange(left.at[k][column], left.at[row][column]);
          exchange(right.at[k][column], right.at[row][column]);
        }
      }
    float scale = 1.f / left.at[k][k];
    UNROLL for (int column = 0; column < SIDE; column++) left.at[k][column] *= scale, right.at[k][column] *= scale;
    UNROLL for (int row = 0; row < SIDE; row++) {
      if (row == k) continue;
      float factor = left.at[row][k];
      UNROLL for (int column = 0; column < SIDE; column++) {
        left.at[row][column] -= factor * left.at[k][column];
        right.at[row][column] -= factor * right.at[k][column];
      }
    }
  }
  inverses[i] = right;
}

constexpr int UNKNOWNS = 256;
struct __align__(16) Equation { float lower, diagonal, upper, value; };

KERNEL __launch_bounds__(UNKNOWNS) cyclic_reduction(const Equation* R equations, float* R solutions) {
  __shared__ Equation buffers[2][UNKNOWNS];
  Equation *current = buffers[0], *next = buffers[1];
  int t = threadIdx.x, i = thread_id();
  Equation own = equations[i];
  UNROLL for (int stride = 1; stride < UNKNOWNS; stride *= 2) {
    current[t] = own;
    __syncthreads();
    Equation before = {0.f, 1.f, 0.f, 0.f}, after = before;
    if (t >= stride) before = current[t - stride];
    if (t + stride < UNKNOWNS) after = current[t + stride];
    float p = own.lower / before.diagonal, q = own.upper / after.diagonal;
    own = {-p * before.lower, own.diagonal - p * before.upper - q * after.lower, -q * after.upper,
           own.value - p * before.value - q * after.value};
    exchange(current, next);
  }
  solutions[i] = own.value / own.diagonal;
}

// ---- Signal processing

KERNEL polyphase_resample(int up, int down, const float* R taps, int count, const short2* R frames, short2* R out,
                          int n) {
  int i = thread_id();
  if (i >= n) return;
  int newest = i * down / up, phase = i * down % up;
  float left = 0, right = 0;
  for (int k = phase, j = newest; k < count && j >= 0; k += up, j--) {
    short2 frame = frames[j];
    left += taps[k] * frame.x, right += taps[k] * frame.y;
  }
  auto sample = [](float sum) { return short(min(max(int(roundf(sum)), -32768), 32767)); };
  out[i] = {sample(left), sample(right)};
}

KERNEL linear_prediction(int length, const float* R signal, int samples, float* R filters) {
  constexpr int ORDER = 12;
  int index = thread_id() / 32, lane = threadIdx.x % 32, start = index * length;
  if (start >= samples) return;
  const float* frame = signal + start;
  length = min(length, samples - start);
  float correlation[ORDER + 1] = {};
  for (int i = lane; i < length; i += 32) {
    float sample = frame[i];
    UNROLL for (int lag = 0; lag <= ORDER; lag++)
      if (lag <= i) correlation[lag] += sample * frame[i - lag];
  }
  UNROLL for (int lag = 0; lag <= ORDER; lag++)
    UNROLL for (int mask = 16; mask > 0; mask /= 2) correlation[lag] += __shfl_xor_sync(~0u, correlation[lag], mask);
  if (lane != 0) return;
  float filter[ORDER + 1] = {1.f}, error = correlation[0];
  UNROLL for (int order = 1; order <= ORDER; order++) {
    float residue = 0, previous[ORDER + 1];
    UNROLL for (int j = 0; j < order; j++) residue += filter[j] * correlation[order - j];
    float reflection = -residue / error;
    UNROLL for (int j = 0; j <= ORDER; j++) previous[j] = filter[j];
    UNROLL for (int j = 1; j <= order; j++) filter[j] += reflection * previous[order - j];
    error *= 1.f - reflection * reflection;
  }
  UNROLL for (int j = 0; j <= ORDER; j++) filters[index * (ORDER + 1) + j] = filter[j];
}

// ---- Sorting and selection

constexpr int MERGERS = 256, GRAIN = 7, TILE = MERGERS * GRAIN;

INLINE int merge_path(const u32* left, const u32* right, int run, int diagonal) {
  int low = max(diagonal - run, 0), high = min(diagonal, run);
  while (low < high) {
    int middle = (low + high) >> 1;
    if (left[middle] <= right[diagonal - 1 - middle]) low = middle + 1;
    else high = middle;
  }
  return low;
}

KERNEL __launch_bounds__(MERGERS) merge_sort(const u32* R keys, u32* R sorted) {
  __shared__ u32 buffers[2][TILE];
  u32 *from = buffers[0], *to = buffers[1], own[GRAIN];
  int t = threadIdx.x, first = blockIdx.x * TILE;
  UNROLL for (int i = 0; i < GRAIN; i++) own[i] = keys[first + i * MERGERS + t];
  UNROLL for (int round = 0; round < GRAIN; round++)
    UNROLL for (int i = round % 2; i < GRAIN - 1; i += 2)
      if (own[i] > own[i + 1]) exchange(own[i], own[i + 1]);
  UNROLL for (int i = 0; i < GRAIN; i++) from[t * GRAIN + i] = own[i];
  __syncthreads();
  UNROLL for (int team = 1; team < MERGERS; team *= 2) {
    int run = GRAIN * team, diagonal = (t & (2 * team - 1)) * GRAIN;
    const u32 *left = from + t * GRAIN - diagonal, *right = left + run;
    int a = merge_path(left, right, run, diagonal), b = diagonal - a;
    UNROLL for (int i = 0; i < GRAIN; i++) {
      if (b == run || (a < run && left[a] <= right[b])) to[t * GRAIN + i] = left[a++];
      else to[t * GRAIN + i] = right[b++];
    }
    __syncthreads();
    exchange(from, to);
  }
  UNROLL for (int i = 0; i < GRAIN; i++) sorted[first + i * MERGERS + t] = from[i * MERGERS + t];
}

INLINE u32 to_key(float value) {
  u32 bits = __float_as_uint(value);
  return bits >> 31 ? ~bits : bits | 1u << 31;
}
INLINE float from_key(u32 key) { return __uint_as_float(key >> 31 ? key & ~(1u << 31) : ~key); }

// This sums the counts of the earlier threads in a block of 256. A barrier must come between two calls.
INLINE u32 exclusive_sum(u32 count) {
  __shared__ u32 totals[8];
  u32 lane = threadIdx.x % 32, warp = threadIdx.x / 32, sum = count;
  UNROLL for (int step = 1; step < 32; step *= 2) {
    u32 other = __shfl_up_sync(~0u, sum, step);
    if (lane >= step) sum += other;
  }
  if (lane == 31) totals[warp] = sum;
  __syncthreads();
  UNROLL for (int w = 0; w < 7; w++)
    if (w < warp) sum += totals[w];
  return sum - count;
}

KERNEL __launch_bounds__(256) radix_select(int width, u32 rank, const float* R values, float* R selected) {
  __shared__ u32 bins[256];
  __shared__ uint2 choice;
  int t = threadIdx.x, row = blockIdx.x;
  values += row * width;
  u32 prefix = 0, mask = 0;
  UNROLL for (int shift = 24; shift >= 0; shift -= 8) {
    bins[t] = 0;
    __syncthreads();
    for (int i = t; i < width; i += 256) {
      u32 key = to_key(values[i]);
      if ((key & mask) == prefix) atomicAdd(&bins[key >> shift & 255], 1);
    }
    __syncthreads();
    u32 count = bins[t], below = exclusive_sum(count);
    if (below <= rank && rank < below + count) choice = {prefix | u32(t) << shift, rank - below};
    __syncthreads();
    prefix = choice.x, rank = choice.y;
    mask |= 255u << shift;
  }
  if (t == 0) selected[row] = from_key(prefix);
}

// ---- Inference

// A cap of zero leaves the logits as they are.
KERNEL expert_routing(int experts, float cap, const float* R logits, u32* R chosen, float* R gates, int n) {
  constexpr int ACTIVE = 6;
  int token = thread_id();
  if (token >= n) return;
  float scores[ACTIVE], shares[ACTIVE], total = 0;
  u32 best[ACTIVE] = {};
  UNROLL for (int k = 0; k < ACTIVE; k++) scores[k] = -INFINITY;
  for (int expert = 0; expert < experts; expert++) {
    float logit = logits[token * experts + expert];
    // The list is sorted, so the entries that the logit beats move down and it takes the first of their places.
    UNROLL for (int k = ACTIVE - 1; k >= 0; k--)
      if (logit > scores[k]) {
        if (k + 1 < ACTIVE) scores[k + 1] = scores[k], best[k + 1] = best[k];
        scores[k] = logit, best[k] = expert;
      }
  }
  if (cap != 0.f) {
    UNROLL for (int k = 0; k < ACTIVE; k++) scores[k] = cap * tanhf(scores[k] / cap);
  }
  UNROLL for (int k = 0; k < ACTIVE; k++) shares[k] = expf(scores[k] - scores[0]), total += shares[k];
  UNROLL for (int k = 0; k < ACTIVE; k++) chosen[token * ACTIVE + k] = best[k];
  UNROLL for (int k = 0; k < ACTIVE; k++) gates[token * ACTIVE + k] = shares[k] / total;
}

struct Axes { int sequence, head, token, pair; };

INLINE int offset(Axes index, Axes strides) {
  return index.sequence * strides.sequence + index.head * strides.head + index.token * strides.token +
         index.pair * strides.pair;
}

KERNEL rotary_embedding(Axes shape, const u32* R starts, const float2* R table, const __half2* R queries,
                        Axes query_strides, __half2* R out, Axes out_strides, int n) {
  u32 rank = thread_id();
  if (rank >= n) return;
  Axes index;
  index.pair = rank % shape.pair, rank /= shape.pair;
  index.token = rank % shape.token, rank /= shape.token;
  index.head = rank % shape.head, index.sequence = rank / shape.head;
  float2 turn = table[(starts[index.sequence] + index.token) * shape.pair + index.pair];
  float2 q = __half22float2(queries[offset(index, query_strides)]);
  out[offset(index, out_strides)] = __floats2half2_rn(q.x * turn.x - q.y * turn.y, q.x * turn.y + q.y * turn.x);
}

enum Pooling : u32 { SUM, MEAN, MAX };

// An id of zero is padding.
KERNEL embedding_bag(Pooling pooling, int slots, const u32* R ids, const __half* R table, __half* R out, int width,
                     int bags) {
  int column = thread_id(), bag = thread_row();
  if (column >= width || bag >= bags) return;
  ids += bag * slots;
  float pooled = 0;
  int count = 0;
  if (pooling == MAX) {
    for (int s = 0; s < slots; s++)
      if (u32 id = ids[s]) {
        float value = __half2float(table[id * width + column]);
        pooled = count++ ? fmaxf(pooled, value) : value;
      }
  } else {
    for (int s = 0; s < slots; s++)
      if (u32 id = ids[s]) pooled += __half2float(table[id * width + column]), count++;
    if (pooling == MEAN) pooled /= max(count, 1);
  }
  out[bag * width + column] = __float2half_rn(pooled);
}

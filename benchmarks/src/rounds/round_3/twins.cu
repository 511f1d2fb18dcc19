// These are the twins of kernels.rs, as a good CUDA programmer would write them. Each has the same algorithm
// and launch shape, with 32-bit indices, __restrict__ and vector types.
#include <cuda_fp16.h>

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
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

KERNEL yee_update(float courant, const float* R ex, const float* R ey, const float* R ez, float* R hx, float* R hy,
                  float* R hz, int width, int height, int depth) {
  int x = thread_id(), y = thread_row(), z = blockIdx.z * blockDim.z + threadIdx.z;
  if (x >= width || y >= height || z >= depth) return;
  int i = (z * height + y) * width + x;
  auto along_x = [&](const float* e) { return x + 1 < width ? e[i + 1] - e[i] : -e[i]; };
  auto along_y = [&](const float* e) { return y + 1 < height ? e[i + width] - e[i] : -e[i]; };
  auto along_z = [&](const float* e) { return z + 1 < depth ? e[i + width * height] - e[i] : -e[i]; };
  hx[i] -= courant * (along_y(ez) - along_z(ey));
  hy[i] -= courant * (along_z(ex) - along_x(ez));
  hz[i] -= courant * (along_x(ey) - along_y(ex));
}

INLINE float3 operator+(float3 a, float3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
INLINE float3 operator*(float3 a, float s) { return {a.x * s, a.y * s, a.z * s}; }
INLINE float dot(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
INLINE float3 cross(float3 a, float3 b) { return {a.y * b.z - b.y * a.z, a.z * b.x - b.z * a.x, a.x * b.y - b.x * a.y}; }

struct Field { float3 electric, magnetic; };
static_assert(sizeof(Field) == 24);

INLINE int wrap(int i, int side) {
  int rest = i % side;
  return rest < 0 ? rest + side : rest;
}

INLINE Field field_at(const Field* R nodes, int side, float3 point) {
  float parts[3] = {point.x, point.y, point.z}, weights[3][2];
  int at[3][2];
  UNROLL for (int axis = 0; axis < 3; axis++) {
    float low = floorf(parts[axis]), part = parts[axis] - low;
    weights[axis][0] = 1.f - part, weights[axis][1] = part;
    at[axis][0] = wrap((int)low, side), at[axis][1] = wrap((int)low + 1, side);
  }
  Field field = {};
  UNROLL for (int k = 0; k < 2; k++)
    UNROLL for (int j = 0; j < 2; j++)
      UNROLL for (int i = 0; i < 2; i++) {
        Field node = nodes[(at[2][k] * side + at[1][j]) * side + at[0][i]];
        float weight = weights[0][i] * weights[1][j] * weights[2][k];
        field.electric = field.electric + node.electric * weight;
        field.magnetic = field.magnetic + node.magnetic * weight;
      }
  return field;
}

KERNEL boris_push(float dt, u32 steps, int side, const Field* R nodes, float3* R positions, float3* R velocities, int n) {
  int i = thread_id();
  if (i >= n) return;
  float3 p = positions[i], v = velocities[i];
  for (u32 step = 0; step < steps; step++) {
    Field field = field_at(nodes, side, p);
    float3 kick = field.electric * (0.5f * dt), turn = field.magnetic * (0.5f * dt);
    float3 before = v + kick;
    float3 midway = before + cross(before, turn);
    v = before + cross(midway, turn * (2.f / (1.f + dot(turn, turn)))) + kick;
    p = p + v * dt;
  }
  positions[i] = p, velocities[i] = v;
}

// ---- Inference

struct Window { int radius, stride, height, width; };
struct Axes { int image, channel, row, column; };

KERNEL max_pool(Window window, const __half* R input, Axes from, __half* R out, Axes shape, Axes to, int n) {
  int i = thread_id();
  if (i >= n) return;
  int column = i % shape.column, rows = i / shape.column;
  int row = rows % shape.row, planes = rows / shape.row;
  int channel = planes % shape.channel, image = planes / shape.channel;
  int middle_y = row * window.stride, middle_x = column * window.stride;
  const __half* plane = input + image * from.image + channel * from.channel;
  float largest = -INFINITY;
  for (int y = middle_y - window.radius; y <= middle_y + window.radius; y++) {
    if (y < 0 || y >= window.height) continue;
    for (int x = middle_x - window.radius; x <= middle_x + window.radius; x++)
      if (x >= 0 && x < window.width) largest = fmaxf(largest, __half2float(plane[y * from.row + x * from.column]));
  }
  out[image * to.image + channel * to.channel + row * to.row + column * to.column] = __float2half(largest);
}

constexpr int STATES = 64, LONGEST = 128;

KERNEL __launch_bounds__(STATES) viterbi_path(int length, const float* R transitions, const float* R emissions,
                                              const u8* R symbols, u8* R paths) {
  __shared__ float buffers[2][STATES];
  __shared__ u8 origins[LONGEST][STATES];
  float *scores = buffers[0], *next = buffers[1];
  int state = threadIdx.x, first = blockIdx.x * length;
  scores[state] = emissions[symbols[first] * STATES + state];
  __syncthreads();
  for (int time = 1; time < length; time++) {
    int symbol = symbols[first + time], origin = 0;
    float best = -INFINITY;
    UNROLL for (int from = 0; from < STATES; from++) {
      float score = scores[from] + transitions[from * STATES + state];
      if (score > best) best = score, origin = from;
    }
    origins[time][state] = origin;
    next[state] = best + emissions[symbol * STATES + state];
    __syncthreads();
    exchange(scores, next);
  }
  if (state == 0) {
    int current = 0;
    float best = -INFINITY;
    for (int last = 0; last < STATES; last++)
      if (scores[last] > best) best = scores[last], current = last;
    for (int time = length - 1; time >= 1; time--) {
      paths[first + time] = current;
      current = origins[time][current];
    }
    paths[first] = current;
  }
}

// ---- Cryptography

struct alignas(16) Message { u32 words[16]; };
struct Chain { u32 words[8]; };
constexpr int CHUNK = 16;

INLINE u32 rotate_right(u32 x, int by) { return x >> by | x << (32 - by); }

INLINE void mix(u32& a, u32& b, u32& c, u32& d, u32 x, u32 y) {
  a += b + x, d = rotate_right(d ^ a, 16), c += d, b = rotate_right(b ^ c, 12);
  a += b + y, d = rotate_right(d ^ a, 8), c += d, b = rotate_right(b ^ c, 7);
}

KERNEL blake3_chunks(const Message* R messages, Chain* R chains, int n) {
  constexpr Chain IV = {{0x6A09E667, 0xBB67AE85, 0x3C6EF372, 0xA54FF53A, 0x510E527F, 0x9B05688C, 0x1F83D9AB, 0x5BE0CD19}};
  constexpr int PERMUTATION[16] = {2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8};
  int chunk = thread_id();
  if (chunk >= n) return;
  Chain chain = IV;
  for (int i = 0; i < CHUNK; i++) {
    Message m = messages[chunk * CHUNK + i];
    u32 v[16];
    UNROLL for (int k = 0; k < 8; k++) v[k] = chain.words[k];
    UNROLL for (int k = 0; k < 4; k++) v[8 + k] = IV.words[k];
    v[12] = chunk, v[13] = 0, v[14] = 64, v[15] = (i == 0) | (i == CHUNK - 1) << 1;
    UNROLL for (int round = 0; round < 7; round++) {
      mix(v[0], v[4], v[8], v[12], m.words[0], m.words[1]);
      mix(v[1], v[5], v[9], v[13], m.words[2], m.words[3]);
      mix(v[2], v[6], v[10], v[14], m.words[4], m.words[5]);
      mix(v[3], v[7], v[11], v[15], m.words[6], m.words[7]);
      mix(v[0], v[5], v[10], v[15], m.words[8], m.words[9]);
      mix(v[1], v[6], v[11], v[12], m.words[10], m.words[11]);
      mix(v[2], v[7], v[8], v[13], m.words[12], m.words[13]);
      mix(v[3], v[4], v[9], v[14], m.words[14], m.words[15]);
      Message old = m;
      UNROLL for (int k = 0; k < 16; k++) m.words[k] = old.words[PERMUTATION[k]];
    }
    UNROLL for (int k = 0; k < 8; k++) chain.words[k] = v[k] ^ v[k + 8];
  }
  chains[chunk] = chain;
}

// ---- Numerics

struct alignas(16) Symmetric { float a[4][4]; };
#define EACH_PAIR(p, q) UNROLL for (int p = 0; p < 3; p++) UNROLL for (int q = p + 1; q < 4; q++)

INLINE float off_diagonal(const float (&a)[4][4]) {
  float sum = 0.f;
  EACH_PAIR(p, q) sum += a[p][q] * a[p][q];
  return sum;
}

INLINE void rotate(float (&a)[4][4], int p, int q) {
  if (fabsf(a[p][q]) < 1e-9f) return;
  float theta = (a[q][q] - a[p][p]) / (2.f * a[p][q]);
  float t = copysignf(1.f, theta) / (fabsf(theta) + sqrtf(theta * theta + 1.f));
  float c = 1.f / sqrtf(t * t + 1.f), s = t * c, shift = t * a[p][q];
  a[p][p] -= shift;
  a[q][q] += shift;
  a[p][q] = a[q][p] = 0.f;
  UNROLL for (int r = 0; r < 4; r++) {
    if (r == p || r == q) continue;
    float rp = a[r][p], rq = a[r][q];
    a[p][r] = a[r][p] = c * rp - s * rq;
    a[q][r] = a[r][q] = s * rp + c * rq;
  }
}

KERNEL jacobi_eigenvalues(const Symmetric* R matrices, float4* R spectra, int n) {
  int i = thread_id();
  if (i >= n) return;
  Symmetric matrix = matrices[i];
  for (int sweeps = 0; sweeps < 10 && off_diagonal(matrix.a) > 1e-12f; sweeps++) {
    EACH_PAIR(p, q) rotate(matrix.a, p, q);
  }
  float values[4] = {matrix.a[0][0], matrix.a[1][1], matrix.a[2][2], matrix.a[3][3]};
  EACH_PAIR(p, q) if (values[p] > values[q]) exchange(values[p], values[q]);
  spectra[i] = {values[0], values[1], values[2], values[3]};
}

struct Cosmology {
  double radiation, matter, vacuum, hubble_distance;
  INLINE double at(double redshift) const {
    double stretch = 1.0 + redshift;
    return hubble_distance / sqrt((radiation * stretch + matter) * (stretch * stretch * stretch) + vacuum);
  }
};

template <int LEVELS, class F> INLINE double integral(const F& f, double end) {
  double previous[LEVELS] = {}, row[LEVELS] = {}, step = end;
  previous[0] = 0.5 * step * (f.at(0.0) + f.at(end));
  UNROLL for (int level = 1; level < LEVELS; level++) {
    step *= 0.5;
    double fresh = 0.0;
    for (int k = 1; k < 1 << level; k += 2) fresh += f.at(k * step);
    row[0] = 0.5 * previous[0] + step * fresh;
    UNROLL for (int order = 1; order <= level; order++)
      row[order] = row[order - 1] + (row[order - 1] - previous[order - 1]) / ((1 << 2 * order) - 1);
    UNROLL for (int k = 0; k < LEVELS; k++) exchange(previous[k], row[k]);
  }
  return previous[LEVELS - 1];
}

KERNEL romberg_distance(Cosmology cosmology, const double* R redshifts, double* R distances, int n) {
  int i = thread_id();
  if (i < n) distances[i] = integral<8>(cosmology, redshifts[i]);
}

// ---- Image and signal processing

KERNEL __launch_bounds__(256) dct_quantise(const float* R basis, const float* R steps, const u8* R pixels, short* R out,
                                           int width) {
  __shared__ float samples[8][32], rows[8][32];
  int tx = threadIdx.x, ty = threadIdx.y, left = tx / 8 * 8, u = tx % 8, i = thread_row() * width + thread_id();
  samples[ty][tx] = pixels[i] - 128.f;
  __syncthreads();
  float sum = 0.f, coefficient = 0.f;
  UNROLL for (int k = 0; k < 8; k++) sum += basis[u * 8 + k] * samples[ty][left + k];
  rows[ty][tx] = sum;
  __syncthreads();
  UNROLL for (int k = 0; k < 8; k++) coefficient += basis[ty * 8 + k] * rows[k][tx];
  out[i] = (short)roundf(coefficient / steps[ty * 8 + u]);
}

constexpr int SECTIONS = 4;
struct Biquad { float forward[3], feedback[2]; };
struct Cascade { Biquad sections[SECTIONS]; };
static_assert(sizeof(Cascade) == 80);

INLINE void push(float (&delay)[3], float sample) { delay[2] = delay[1], delay[1] = delay[0], delay[0] = sample; }

KERNEL biquad_cascade(Cascade cascade, int channels, const float* R input, float* R output, int n) {
  int channel = thread_id();
  if (channel >= channels) return;
  float taps[SECTIONS + 1][3] = {};
  for (int at = channel; at < n; at += channels) {
    push(taps[0], input[at]);
    UNROLL for (int i = 0; i < SECTIONS; i++) {
      const Biquad& s = cascade.sections[i];
      float ahead = taps[i][0] * s.forward[0] + taps[i][1] * s.forward[1] + taps[i][2] * s.forward[2];
      push(taps[i + 1], ahead - (taps[i + 1][0] * s.feedback[0] + taps[i + 1][1] * s.feedback[1]));
    }
    output[at] = taps[SECTIONS][0];
  }
}

// ---- Data processing

enum Status : u8 { OPEN, SHIPPED, RETURNED };
struct alignas(16) Sale { u32 quantity, price, discount; u16 day; u8 region; Status status; };
struct Period {
  enum : u32 { ALWAYS, SINCE, BETWEEN } kind;
  u16 first, last;
  INLINE bool contains(u16 day) const {
    switch (kind) {
      case ALWAYS: return true;
      case SINCE: return day >= first;
      default: return day >= first && day <= last;
    }
  }
};
static_assert(sizeof(Sale) == 16 && sizeof(Period) == 8);
constexpr int REGIONS = 64, MEASURES = 4;

KERNEL __launch_bounds__(REGIONS * MEASURES) sales_report(Period period, const Sale* R sales, int n, u64* R totals) {
  __shared__ u32 partial[REGIONS * MEASURES];
  partial[threadIdx.x] = 0;
  __syncthreads();
  for (int i = thread_id(); i < n; i += gridDim.x * blockDim.x) {
    Sale sale = sales[i];
    if (sale.status == RETURNED || !period.contains(sale.day)) continue;
    u32 *group = partial + sale.region * MEASURES, takings = sale.quantity * sale.price;
    atomicAdd(group, 1u);
    atomicAdd(group + 1, sale.quantity);
    atomicAdd(group + 2, takings);
    if (sale.discount) atomicAdd(group + 3, takings * sale.discount / 100);
  }
  __syncthreads();
  atomicAdd(totals + threadIdx.x, (u64)partial[threadIdx.x]);
}

KERNEL delta_decode(const int* R bases, const u16* R codes, int* R values, int length, int pages) {
  int page = thread_id() / 32, lane = threadIdx.x % 32;
  if (page >= pages) return;
  int carry = bases[page];
  for (int i = lane; i < length; i += 32) {
    int code = codes[page * length + i], sum = (code >> 1) ^ -(code & 1);
    UNROLL for (int distance = 1; distance < 32; distance *= 2) {
      int below = __shfl_up_sync(~0u, sum, distance);
      if (lane >= distance) sum += below;
    }
    values[page * length + i] = carry + sum;
    carry += __shfl_sync(~0u, sum, 31);
  }
}

// ---- Geometry

INLINE long long side_of(int2 point, int2 a, int2 b) {
  return (long long)(b.x - a.x) * (point.y - a.y) - (long long)(point.x - a.x) * (b.y - a.y);
}

INLINE int winding_number(int2 point, const int2* R ring, int corners) {
  int winding = 0;
  for (int k = 0; k < corners; k++) {
    int2 a = ring[k], b = ring[k + 1 == corners ? 0 : k + 1];
    if (a.y <= point.y && b.y > point.y) winding += side_of(point, a, b) > 0;
    else if (a.y > point.y && b.y <= point.y) winding -= side_of(point, a, b) < 0;
  }
  return winding;
}

KERNEL geofence(int corners, const int2* R vertices, int polygons, const int2* R points, int* R zones, int n) {
  int i = thread_id();
  if (i >= n) return;
  int2 point = points[i];
  int zone = -1;
  for (int polygon = 0; polygon < polygons; polygon++)
    if (winding_number(point, vertices + polygon * corners, corners) != 0) {
      zone = polygon;
      break;
    }
  zones[i] = zone;
}

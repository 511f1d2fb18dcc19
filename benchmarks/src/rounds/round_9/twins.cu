// These are the twins of kernels.rs, as a good CUDA programmer would write them. Each has the same algorithm
// and launch shape, with 32-bit indices and __restrict__.

#include <cfloat>
#include <cuda_fp16.h>

using u8 = unsigned char;
using u32 = unsigned;
using u64 = unsigned long long;
using u128 = unsigned __int128;
#define KERNEL extern "C" __global__ void
#define R __restrict__
#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

constexpr u32 ALL = 0xFFFFFFFF;

INLINE int thread_id() { return blockIdx.x * blockDim.x + threadIdx.x; }

INLINE float warp_sum(float value) {
  UNROLL for (int mask = 16; mask > 0; mask /= 2) value += __shfl_xor_sync(ALL, value, mask);
  return value;
}

// ---- Simulation

struct alignas(16) Octant { float3 centre; float mass, reach; u32 first_child, children; };
static_assert(sizeof(Octant) == 32);

KERNEL barnes_hut(float softening, const Octant* R tree, const float3* R bodies, float3* R accelerations, int n) {
  int i = thread_id();
  if (i >= n) return;
  float3 position = bodies[i], acceleration = {0.f, 0.f, 0.f};
  u32 pending[72];
  int len = 0;
  pending[len++] = 0;
  while (len > 0) {
    Octant cell = tree[pending[--len]];
    float dx = cell.centre.x - position.x, dy = cell.centre.y - position.y, dz = cell.centre.z - position.z;
    if (cell.children > 0 && fmaxf(fmaxf(fabsf(dx), fabsf(dy)), fabsf(dz)) < cell.reach) {
      for (u32 c = 0; c < cell.children; c++) pending[len++] = cell.first_child + c;
    } else {
      float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + softening);
      float pull = cell.mass * inverse * inverse * inverse;
      acceleration.x += dx * pull;
      acceleration.y += dy * pull;
      acceleration.z += dz * pull;
    }
  }
  accelerations[i] = acceleration;
}

constexpr int WAVE_TILE = 128;
struct Wave { float3 k; float real, imaginary; };

// An atom's fourth part is its charge.
KERNEL __launch_bounds__(WAVE_TILE)
ewald_forces(const Wave* R waves, const float4* R atoms, float3* R forces, int count, int n) {
  __shared__ Wave tile[WAVE_TILE];
  int i = thread_id(), rank = threadIdx.x;
  float4 atom = i < n ? atoms[i] : make_float4(0.f, 0.f, 0.f, 0.f);
  float3 field = {0.f, 0.f, 0.f};
  for (int start = 0; start < count; start += WAVE_TILE) {
    int len = min(WAVE_TILE, count - start);
    if (rank < len) tile[rank] = waves[start + rank];
    __syncthreads();
    for (int j = 0; j < len; j++) {
      Wave wave = tile[j];
      float s, c;
      sincosf(wave.k.x * atom.x + wave.k.y * atom.y + wave.k.z * atom.z, &s, &c);
      float strength = s * wave.real - c * wave.imaginary;
      field.x += strength * wave.k.x;
      field.y += strength * wave.k.y;
      field.z += strength * wave.k.z;
    }
    __syncthreads();
  }
  if (i < n) forces[i] = make_float3(atom.w * field.x, atom.w * field.y, atom.w * field.z);
}

template <int M, int N> struct Matrix { float at[M][N]; };
#define EACH(M, N) UNROLL for (int r = 0; r < M; r++) UNROLL for (int c = 0; c < N; c++)

template <int N> INLINE Matrix<N, N> diagonal(float value) {
  Matrix<N, N> out;
  EACH(N, N) out.at[r][c] = r == c ? value : 0.f;
  return out;
}

template <int M, int N> INLINE Matrix<N, M> transpose(const Matrix<M, N>& a) {
  Matrix<N, M> out;
  EACH(N, M) out.at[r][c] = a.at[c][r];
  return out;
}

template <int M, int N> INLINE Matrix<M, N> operator+(Matrix<M, N> a, const Matrix<M, N>& b) {
  EACH(M, N) a.at[r][c] += b.at[r][c];
  return a;
}

template <int M, int N> INLINE Matrix<M, N> operator-(Matrix<M, N> a, const Matrix<M, N>& b) {
  EACH(M, N) a.at[r][c] -= b.at[r][c];
  return a;
}

template <int M, int K, int N> INLINE Matrix<M, N> operator*(const Matrix<M, K>& a, const Matrix<K, N>& b) {
  Matrix<M, N> out;
  EACH(M, N) {
    float sum = a.at[r][0] * b.at[0][c];
    UNROLL for (int k = 1; k < K; k++) sum += a.at[r][k] * b.at[k][c];
    out.at[r][c] = sum;
  }
  return out;
}

struct Motion { Matrix<4, 4> transition, noise; Matrix<2, 4> observation; float first_variance; };
struct Detection { float x, y, variance; };

KERNEL kalman_tracks(Motion motion, const Detection* R detections, float4* R states, int scans, int n) {
  int track = thread_id();
  if (track >= n) return;
  const Matrix<4, 4> f = motion.transition, q = motion.noise;
  const Matrix<2, 4> h = motion.observation;
  float4 first = states[track];
  Matrix<4, 1> x = {{{first.x}, {first.y}, {first.z}, {first.w}}};
  Matrix<4, 4> p = diagonal<4>(motion.first_variance);
  for (int scan = 0; scan < scans; scan++) {
    x = f * x;
    p = f * p * transpose(f) + q;
    Detection seen = detections[scan * n + track];
    if (seen.variance == 0.f) continue;
    Matrix<4, 2> cross = p * transpose(h);
    Matrix<2, 2> s = h * cross + diagonal<2>(seen.variance);
    float determinant = s.at[0][0] * s.at[1][1] - s.at[0][1] * s.at[1][0];
    if (fabsf(determinant) > 1e-12f) {
      float scale = 1.f / determinant;
      Matrix<2, 2> inverse = {{{s.at[1][1] * scale, -s.at[0][1] * scale}, {-s.at[1][0] * scale, s.at[0][0] * scale}}};
      Matrix<4, 2> gain = cross * inverse;
      Matrix<2, 1> z = {{{seen.x}, {seen.y}}};
      x = x + gain * (z - h * x);
      p = p - gain * (h * p);
    }
  }
  states[track] = make_float4(x.at[0][0], x.at[1][0], x.at[2][0], x.at[3][0]);
}

// ---- Cryptography

constexpr u64 LOW_44 = (1ull << 44) - 1, LOW_42 = (1ull << 42) - 1;

INLINE u128 wide(u64 a, u64 b) { return u128(a) * b; }

INLINE u64 little_endian(const u8* bytes) {
  u64 word = 0;
  UNROLL for (int i = 0; i < 8; i++) word |= u64(bytes[i]) << (8 * i);
  return word;
}

struct Limbs { u64 l0, l1, l2; };

INLINE Limbs limbs(u64 low, u64 high) { return {low & LOW_44, ((low >> 44) | (high << 20)) & LOW_44, high >> 24}; }

INLINE void absorb(Limbs& h, const Limbs& r, const u8* block, bool is_whole) {
  Limbs m = limbs(little_endian(block), little_endian(block + 8));
  u64 s1 = 20 * r.l1, s2 = 20 * r.l2;
  u64 h0 = h.l0 + m.l0, h1 = h.l1 + m.l1, h2 = h.l2 + (m.l2 | (u64(is_whole) << 40));
  u128 d0 = wide(h0, r.l0) + wide(h1, s2) + wide(h2, s1);
  u128 d1 = wide(h0, r.l1) + wide(h1, r.l0) + wide(h2, s2) + (d0 >> 44);
  u128 d2 = wide(h0, r.l2) + wide(h1, r.l1) + wide(h2, r.l0) + (d1 >> 44);
  u64 first = (u64(d0) & LOW_44) + 5 * u64(d2 >> 42);
  h = {first & LOW_44, (u64(d1) & LOW_44) + (first >> 44), u64(d2) & LOW_42};
}

KERNEL poly1305_tags(const ulonglong2* R keys, const u32* R offsets, const u8* R bytes, ulonglong2* R tags, int n) {
  int i = thread_id();
  if (i >= n) return;
  ulonglong2 key = keys[2 * i], pad = keys[2 * i + 1];
  Limbs r = limbs(key.x & 0x0FFFFFFC0FFFFFFFull, key.y & 0x0FFFFFFC0FFFFFFCull), h = {0, 0, 0};
  const u8* next = bytes + offsets[i];
  int left = offsets[i + 1] - offsets[i];
  for (; left >= 16; left -= 16, next += 16) absorb(h, r, next, true);
  if (left > 0) {
    u8 last[16];
    UNROLL for (int j = 0; j < 16; j++) last[j] = j < left ? next[j] : j == left;
    absorb(h, r, last, false);
  }
  u64 excess = (h.l2 + ((h.l1 + ((h.l0 + 5) >> 44)) >> 44)) >> 42;
  u128 tag = u128(h.l0 + 5 * excess) + (u128(h.l1) << 44) + (u128(h.l2) << 88) + (pad.x | (u128(pad.y) << 64));
  tags[i] = make_ulonglong2(u64(tag), u64(tag >> 64));
}

constexpr int PERIODS = 4;
struct Digest { u32 words[5]; };

INLINE u32 rotate(u32 x, int by) { return __funnelshift_l(x, x, by); }

INLINE Digest sha1_compress(const Digest& state, u32 (&w)[16]) {
  u32 a = state.words[0], b = state.words[1], c = state.words[2], d = state.words[3], e = state.words[4];
  UNROLL for (int t = 0; t < 80; t++) {
    if (t >= 16) w[t & 15] = rotate(w[(t - 3) & 15] ^ w[(t - 8) & 15] ^ w[(t - 14) & 15] ^ w[t & 15], 1);
    u32 f, k;
    if (t < 20) f = (b & c) | (~b & d), k = 0x5A827999;
    else if (t < 40) f = b ^ c ^ d, k = 0x6ED9EBA1;
    else if (t < 60) f = (b & c) | (b & d) | (c & d), k = 0x8F1BBCDC;
    else f = b ^ c ^ d, k = 0xCA62C1D6;
    u32 next = rotate(a, 5) + f + e + k + w[t & 15];
    e = d, d = c, c = rotate(b, 30), b = a, a = next;
  }
  return {{state.words[0] + a, state.words[1] + b, state.words[2] + c, state.words[3] + d, state.words[4] + e}};
}

INLINE Digest sha1_keyed(const Digest& secret, u32 pad) {
  u32 block[16];
  UNROLL for (int i = 0; i < 16; i++) block[i] = pad;
  UNROLL for (int i = 0; i < 5; i++) block[i] ^= secret.words[i];
  return sha1_compress({{0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476, 0xC3D2E1F0}}, block);
}

template <int N> INLINE Digest sha1_finish(const Digest& state, const u32 (&message)[N]) {
  u32 block[16] = {};
  UNROLL for (int i = 0; i < N; i++) block[i] = message[i];
  block[N] = 0x80000000;
  block[15] = 512 + 32 * N;
  return sha1_compress(state, block);
}

KERNEL totp_codes(u64 first_period, const Digest* R secrets, u32* R codes, int n) {
  int account = thread_id();
  if (account >= n) return;
  Digest secret = secrets[account];
  Digest inner = sha1_keyed(secret, 0x36363636), outer = sha1_keyed(secret, 0x5C5C5C5C);
  for (int p = 0; p < PERIODS; p++) {
    u64 period = first_period + p;
    u32 message[2] = {u32(period >> 32), u32(period)};
    Digest first = sha1_finish(inner, message);
    Digest digest = sha1_finish(outer, first.words);
    u32 offset = digest.words[4] & 15;
    u64 pair = (u64(digest.words[offset / 4]) << 32) | digest.words[offset / 4 + 1];
    codes[account * PERIODS + p] = (u32(pair >> (32 - 8 * (offset % 4))) & 0x7FFFFFFF) % 1000000;
  }
}

constexpr int LIMBS = 8;
struct OldModulus { u64 value, factor, quotient; };
struct OldBase { OldModulus moduli[LIMBS]; };
struct NewModulus { u64 value, ratio[2], weights[LIMBS]; };

KERNEL rns_convert(OldBase old, const NewModulus* R moduli, const u64* R input, u64* R out, int rows, int n) {
  int i = thread_id();
  if (i >= n) return;
  u64 scaled[LIMBS];
  UNROLL for (int limb = 0; limb < LIMBS; limb++) {
    OldModulus m = old.moduli[limb];
    u64 x = input[limb * n + i], rest = x * m.factor - __umul64hi(x, m.quotient) * m.value;
    scaled[limb] = rest >= m.value ? rest - m.value : rest;
  }
  for (int row = 0; row < rows; row++) {
    const NewModulus& m = moduli[row];
    u128 sum = 0;
    UNROLL for (int limb = 0; limb < LIMBS; limb++) sum += wide(scaled[limb], m.weights[limb]);
    u64 low = u64(sum), high = u64(sum >> 64);
    u128 middle = __umul64hi(low, m.ratio[0]) + wide(low, m.ratio[1]) + wide(high, m.ratio[0]);
    u64 rest = low - (high * m.ratio[1] + u64(middle >> 64)) * m.value;
    out[row * n + i] = rest >= m.value ? rest - m.value : rest;
  }
}

// ---- Machine learning

constexpr int NORM_THREADS = 512;

KERNEL __launch_bounds__(NORM_THREADS)
group_norm(u32 groups, u32 pixels, const float* R gamma, const float* R beta, const __half* R input, __half* R out,
           int width) {
  __shared__ float2 partial[NORM_THREADS / 32];
  int row = blockIdx.x, lane = threadIdx.x % 32;
  const __half* x = input + row * width;
  float sum = 0.f, squares = 0.f;
  for (int i = threadIdx.x; i < width; i += NORM_THREADS) {
    float value = __half2float(x[i]);
    sum += value;
    squares += value * value;
  }
  sum = warp_sum(sum), squares = warp_sum(squares);
  if (lane == 0) partial[threadIdx.x / 32] = make_float2(sum, squares);
  __syncthreads();
  float2 part = lane < NORM_THREADS / 32 ? partial[lane] : make_float2(0.f, 0.f);
  sum = warp_sum(part.x), squares = warp_sum(part.y);
  float mean = sum / width, scale = 1.f / sqrtf(squares / width - mean * mean + 1e-5f);
  u32 first_channel = (row % groups) * (width / pixels);
  for (int i = threadIdx.x; i < width; i += NORM_THREADS) {
    u32 channel = first_channel + i / pixels;
    float y = (__half2float(x[i]) - mean) * scale * gamma[channel] + beta[channel];
    out[row * width + i] = __float2half(y / (1.f + expf(-y)));
  }
}

constexpr int POINTS = 4;
struct FeatureMap { int width, height, start; };
struct Sample { float x, y, weight; };

KERNEL deformable_attention(const FeatureMap* R maps, const Sample* R samples, const float* R values, float* R out,
                            int levels, int queries, int heads, int channels) {
  int i = thread_id();
  if (i >= queries * heads * channels) return;
  int channel = i % channels, query_head = i / channels, head = query_head % heads;
  float total = 0.f;
  for (int level = 0; level < levels; level++) {
    FeatureMap map = maps[level];
    auto at = [&](int x, int y) {
      bool is_inside = x >= 0 && x < map.width && y >= 0 && y < map.height;
      return is_inside ? values[((map.start + y * map.width + x) * heads + head) * channels + channel] : 0.f;
    };
    UNROLL for (int p = 0; p < POINTS; p++) {
      Sample sample = samples[(query_head * levels + level) * POINTS + p];
      float x = sample.x * map.width - 0.5f, y = sample.y * map.height - 0.5f;
      int left = floorf(x), top = floorf(y);
      float dx = x - floorf(x), dy = y - floorf(y);
      float upper = (1.f - dx) * at(left, top) + dx * at(left + 1, top);
      float lower = (1.f - dx) * at(left, top + 1) + dx * at(left + 1, top + 1);
      total += sample.weight * ((1.f - dy) * upper + dy * lower);
    }
  }
  out[i] = total;
}

constexpr int BEAMS = 4;
struct Candidate { float logit; u32 token; };

KERNEL beam_candidates(int vocabulary, const float* R logits, const float* R priors, float* R scores, u32* R tokens,
                       int n) {
  int row = thread_id() / 32, lane = threadIdx.x % 32;
  if (row >= n) return;
  const Candidate none = {-INFINITY, ALL};
  Candidate best[BEAMS];
  UNROLL for (int k = 0; k < BEAMS; k++) best[k] = none;
  float peak = -FLT_MAX, sum = 0.f;
  for (int token = lane; token < vocabulary; token += 32) {
    float logit = logits[row * vocabulary + token], higher = fmaxf(peak, logit);
    sum = sum * expf(peak - higher) + expf(logit - higher);
    peak = higher;
    if (logit > best[BEAMS - 1].logit) {
      best[BEAMS - 1] = {logit, u32(token)};
      UNROLL for (int k = BEAMS - 1; k > 0; k--) {
        if (best[k].logit > best[k - 1].logit) {
          Candidate lower = best[k - 1];
          best[k - 1] = best[k];
          best[k] = lower;
        }
      }
    }
  }
  float highest = peak;
  UNROLL for (int mask = 16; mask > 0; mask /= 2) highest = fmaxf(highest, __shfl_xor_sync(ALL, highest, mask));
  float log_total = highest + logf(warp_sum(sum * expf(peak - highest)));
  UNROLL for (int place = 0; place < BEAMS; place++) {
    Candidate winner = best[0];
    UNROLL for (int mask = 16; mask > 0; mask /= 2) {
      Candidate other = {__shfl_xor_sync(ALL, winner.logit, mask), __shfl_xor_sync(ALL, winner.token, mask)};
      if (other.logit > winner.logit || (other.logit == winner.logit && other.token < winner.token)) winner = other;
    }
    if (winner.token == best[0].token) {
      UNROLL for (int k = 1; k < BEAMS; k++) best[k - 1] = best[k];
      best[BEAMS - 1] = none;
    }
    if (lane == place) {
      scores[row * BEAMS + place] = priors[row] + (winner.logit - log_total);
      tokens[row * BEAMS + place] = winner.token;
    }
  }
}

// ---- Graphs, images and tables

KERNEL betweenness(const u32* R frontier, const u32* R offsets, const u32* R neighbours, const u32* R depths,
                   const double* R paths, double* R dependencies, double* R centrality, int n) {
  int i = thread_id();
  if (i >= n) return;
  u32 v = frontier[i], next_depth = depths[v] + 1;
  double share = 0.0;
  for (u32 edge = offsets[v], end = offsets[v + 1]; edge < end; edge++) {
    u32 w = neighbours[edge];
    if (depths[w] == next_depth) share += (1.0 + dependencies[w]) / paths[w];
  }
  double dependency = paths[v] * share;
  dependencies[v] = dependency;
  centrality[v] += dependency;
}

constexpr int SIDE = 16, SEARCH = 4, HALO = SEARCH + 1, SPAN = SIDE + 2 * HALO;

KERNEL __launch_bounds__(SIDE * SIDE)
non_local_means(float sharpness, const float* R image, float* R out, int width, int height) {
  __shared__ float tile[SPAN][SPAN];
  int tx = threadIdx.x, ty = threadIdx.y, left = blockIdx.x * SIDE, top = blockIdx.y * SIDE;
  for (int i = ty * SIDE + tx; i < SPAN * SPAN; i += SIDE * SIDE) {
    int column = min(max(left + i % SPAN - HALO, 0), width - 1), row = min(max(top + i / SPAN - HALO, 0), height - 1);
    tile[i / SPAN][i % SPAN] = image[row * width + column];
  }
  __syncthreads();
  float own[3][3], total = 0.f, weights = 0.f;
  EACH(3, 3) own[r][c] = tile[ty + SEARCH + r][tx + SEARCH + c];
  for (int dy = 0; dy <= 2 * SEARCH; dy++) {
    for (int dx = 0; dx <= 2 * SEARCH; dx++) {
      float distance = 0.f;
      EACH(3, 3) {
        float difference = own[r][c] - tile[ty + dy + r][tx + dx + c];
        distance += difference * difference;
      }
      float weight = expf(-sharpness * distance);
      total += weight * tile[ty + dy + 1][tx + dx + 1];
      weights += weight;
    }
  }
  out[(top + ty) * width + left + tx] = total / weights;
}

constexpr int PRECISION = 12, REGISTERS = 1 << PRECISION;

INLINE u64 murmur_mix(u64 h) {
  h = (h ^ (h >> 33)) * 0xFF51AFD7ED558CCDull;
  h = (h ^ (h >> 33)) * 0xC4CEB9FE1A85EC53ull;
  return h ^ (h >> 33);
}

KERNEL hyperloglog(const u64* R values, const u8* R validity, u32* R sketch, int n) {
  __shared__ u32 registers[REGISTERS];
  for (int i = threadIdx.x; i < REGISTERS; i += blockDim.x) registers[i] = 0;
  __syncthreads();
  for (int row = thread_id(); row < n; row += gridDim.x * blockDim.x) {
    if (!(validity[row >> 3] & (1 << (row & 7)))) continue;
    u64 hash = murmur_mix(values[row]);
    u32 rank = __clzll((hash << PRECISION) | (1ull << (PRECISION - 1))) + 1;
    atomicMax(&registers[hash >> (64 - PRECISION)], rank);
  }
  __syncthreads();
  for (int i = threadIdx.x; i < REGISTERS; i += blockDim.x) {
    u32 rank = registers[i];
    if (rank > 0) atomicMax(&sketch[i], rank);
  }
}

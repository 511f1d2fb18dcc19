// These are the twins of kernels.rs, as a good CUDA programmer would write them. Each has the same algorithm
// and launch shape, with 32-bit indices and __restrict__.

#include <cmath>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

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

// Every thread of a block of eight warps gets the result.
template <class T, class Combine> INLINE T block_reduce(T value, Combine combine) {
  __shared__ T parts[8];
  UNROLL for (int mask = 1; mask < 32; mask *= 2) value = combine(value, __shfl_xor_sync(ALL, value, mask));
  if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = value;
  __syncthreads();
  value = parts[0];
  UNROLL for (int warp = 1; warp < 8; warp++) value = combine(value, parts[warp]);
  __syncthreads();
  return value;
}

template <class T> INLINE T block_sum(T value) { return block_reduce(value, [](T a, T b) { return a + b; }); }

// ---- Simulation

constexpr int MAX_BONDS = 18;
struct Potential { float epsilon, sigma, cutoff, a, b, lambda, gamma; };
struct Bond { float3 direction; float decay; };

KERNEL stillinger_weber(Potential p, float period, const float3* R positions, const u32* R neighbours,
                        float* R energies, int slots, int n) {
  int i = thread_id();
  if (i >= n) return;
  Bond bonds[MAX_BONDS];
  int count = 0;
  float pairs = 0.f;
  float3 own = positions[i];
  for (int slot = 0; slot < slots; slot++) {
    float3 other = positions[neighbours[slot * n + i]];
    float dx = other.x - own.x, dy = other.y - own.y, dz = other.z - own.z;
    dx -= period * roundf(dx / period);
    dy -= period * roundf(dy / period);
    dz -= period * roundf(dz / period);
    float r = sqrtf(dx * dx + dy * dy + dz * dz);
    if (r >= p.cutoff) continue;
    float exponent = p.sigma / (r - p.cutoff), ratio = p.sigma / r, square = ratio * ratio;
    pairs += p.a * (p.b * (square * square) - 1.f) * expf(exponent);
    bonds[count++] = {{dx / r, dy / r, dz / r}, expf(p.gamma * exponent)};
  }
  float triples = 0.f;
  for (int j = 0; j < count; j++) {
    Bond first = bonds[j];
    for (int k = j + 1; k < count; k++) {
      float3 u = first.direction, v = bonds[k].direction;
      float bend = u.x * v.x + u.y * v.y + u.z * v.z + 1.f / 3.f;
      triples += bend * bend * first.decay * bonds[k].decay;
    }
  }
  energies[i] = p.epsilon * (0.5f * pairs + p.lambda * triples);
}

struct Metal { double bulk, shear, first_yield, saturation, rate; };

INLINE double plastic_flow(const Metal& metal, double trial, double plastic) {
  double flow = 0.;
  for (int iteration = 0; iteration < 20; iteration++) {
    double left = metal.saturation * exp(-metal.rate * (plastic + flow));
    double strength = metal.first_yield + metal.saturation - left, slope = metal.rate * left;
    double residual = trial - 3. * metal.shear * flow - strength;
    if (residual < 1e-11 * metal.first_yield) break;
    flow += residual / (3. * metal.shear + slope);
  }
  return flow;
}

INLINE double squares(const double* parts) { return parts[0] * parts[0] + parts[1] * parts[1] + parts[2] * parts[2]; }

KERNEL radial_return(Metal metal, int steps, const double* R strains, double* R stresses, double* R plastic_strains,
                     int n) {
  int i = thread_id();
  if (i >= n) return;
  double* stress = stresses + 6 * i;
  double strain[6], deviator[6], plastic = plastic_strains[i];
  UNROLL for (int k = 0; k < 6; k++) strain[k] = strains[6 * i + k] / steps;
  double swelling = strain[0] + strain[1] + strain[2], pressure = (stress[0] + stress[1] + stress[2]) / 3.;
  UNROLL for (int k = 0; k < 6; k++) deviator[k] = k < 3 ? stress[k] - pressure : stress[k];
  for (int step = 0; step < steps; step++) {
    pressure += metal.bulk * swelling;
    UNROLL for (int k = 0; k < 3; k++) {
      deviator[k] += 2. * metal.shear * (strain[k] - swelling / 3.);
      deviator[k + 3] += 2. * metal.shear * strain[k + 3];
    }
    double trial = sqrt(1.5 * (squares(deviator) + 2. * squares(deviator + 3)));
    double flow = plastic_flow(metal, trial, plastic);
    if (flow > 0.) {
      double scale = 1. - 3. * metal.shear * flow / trial;
      UNROLL for (int k = 0; k < 6; k++) deviator[k] *= scale;
      plastic += flow;
    }
  }
  UNROLL for (int k = 0; k < 6; k++) stress[k] = k < 3 ? deviator[k] + pressure : deviator[k];
  plastic_strains[i] = plastic;
}

constexpr int SPECIES = 11;
struct Arrhenius { float ln_factor, power, activation; };
enum Kind { ELEMENTARY, THIRD_BODY, FALLOFF };
// Only a reaction that falls off has the last two fields.
struct Reaction { u32 reactants[2], products[2]; Kind kind; Arrhenius law, low; float centre; };
static_assert(sizeof(Reaction) == 48);

KERNEL reaction_rates(const Reaction* R mechanism, const float* R temperatures, const float* R concentrations,
                      float* R production, int count, int n) {
  int cell = thread_id();
  if (cell >= n) return;
  float ln_t = logf(temperatures[cell]), inverse_t = 1.f / temperatures[cell];
  auto constant = [=](Arrhenius law) { return expf(law.ln_factor + law.power * ln_t - law.activation * inverse_t); };
  const float* amounts = concentrations + cell * SPECIES;
  float total = 0.f, net[SPECIES] = {};
  UNROLL for (int s = 0; s < SPECIES; s++) total += amounts[s];
  for (int r = 0; r < count; r++) {
    const Reaction& reaction = mechanism[r];
    float k;
    switch (reaction.kind) {
      case ELEMENTARY: k = constant(reaction.law); break;
      case THIRD_BODY: k = constant(reaction.law) * total; break;
      default: {
        float limit = constant(reaction.law);
        float reduced = constant(reaction.low) * total / limit;
        float log_centre = log10f(reaction.centre);
        float x = log10f(reduced) - 0.4f - 0.67f * log_centre;
        float f = x / (0.75f - 1.27f * log_centre - 0.14f * x);
        k = limit * reduced / (1.f + reduced) * powf(reaction.centre, 1.f / (1.f + f * f));
      }
    }
    float progress = k * amounts[reaction.reactants[0]] * amounts[reaction.reactants[1]];
    for (u32 s : reaction.reactants) net[s] -= progress;
    for (u32 s : reaction.products) net[s] += progress;
  }
  UNROLL for (int s = 0; s < SPECIES; s++) production[cell * SPECIES + s] = net[s];
}

// ---- Cryptography

template <int N> struct Words { u32 at[N]; };

INLINE u32 rotate_left(u32 x, int by) { return x << by | x >> (32 - by); }
INLINE u64 rotate_right(u64 x, int by) { return x >> by | x << (64 - by); }
INLINE u32 swap_bytes(u32 x) { return __byte_perm(x, 0, 0x0123); }

KERNEL __launch_bounds__(256)
sm4_decrypt(Words<32> round_keys, Words<4> iv, const u8* R sbox, const uint4* R cipher, uint4* R plain, int n) {
  __shared__ u8 table[256];
  table[threadIdx.x] = sbox[threadIdx.x];
  __syncthreads();
  int i = thread_id();
  if (i >= n) return;
  uint4 x = cipher[i];
  x = {swap_bytes(x.x), swap_bytes(x.y), swap_bytes(x.z), swap_bytes(x.w)};
  UNROLL for (int round = 31; round >= 0; round--) {
    u32 a = x.y ^ x.z ^ x.w ^ round_keys.at[round], b = 0;
    UNROLL for (int shift = 0; shift < 32; shift += 8) b |= u32(table[a >> shift & 255]) << shift;
    u32 mixed = b ^ rotate_left(b, 2) ^ rotate_left(b, 10) ^ rotate_left(b, 18) ^ rotate_left(b, 24);
    x = {x.y, x.z, x.w, x.x ^ mixed};
  }
  uint4 previous = make_uint4(iv.at[0], iv.at[1], iv.at[2], iv.at[3]);
  if (i > 0) previous = cipher[i - 1];
  plain[i] = make_uint4(swap_bytes(x.w) ^ previous.x, swap_bytes(x.z) ^ previous.y, swap_bytes(x.y) ^ previous.z,
                        swap_bytes(x.x) ^ previous.w);
}

constexpr int ARGON_WORDS = 128, ARGON_WARPS = 4;

INLINE u64 blamka(u64 x, u64 y) { return x + y + 2 * (u64(u32(x)) * u32(y)); }

INLINE void quarter_round(u64& a, u64& b, u64& c, u64& d) {
  a = blamka(a, b), d = rotate_right(d ^ a, 32);
  c = blamka(c, d), b = rotate_right(b ^ c, 24);
  a = blamka(a, b), d = rotate_right(d ^ a, 16);
  c = blamka(c, d), b = rotate_right(b ^ c, 63);
}

template <class Place> INLINE void blake_round(u64* state, Place place) {
  int column = threadIdx.x % 4;
  UNROLL for (int slant = 0; slant < 2; slant++) {
    int places[4];
    u64 words[4];
    UNROLL for (int row = 0; row < 4; row++) {
      places[row] = place(4 * row + (column + slant * row) % 4);
      words[row] = state[places[row]];
    }
    quarter_round(words[0], words[1], words[2], words[3]);
    UNROLL for (int row = 0; row < 4; row++) state[places[row]] = words[row];
    __syncwarp();
  }
}

KERNEL __launch_bounds__(ARGON_WARPS * 32)
argon2_chain(int steps, const u64* R memory, u64* R blocks, int area, int n) {
  __shared__ u64 states[ARGON_WARPS][ARGON_WORDS];
  int row = thread_id() / 32, lane = threadIdx.x % 32, group = lane / 4;
  if (row >= n) return;
  u64* state = states[threadIdx.x / 32];
  for (int i = lane; i < ARGON_WORDS; i += 32) state[i] = blocks[row * ARGON_WORDS + i];
  __syncwarp();
  for (int step = 0; step < steps; step++) {
    u32 j = u32(state[0]);
    const u64* reference = memory + (area - 1 - int(__umulhi(area, __umulhi(j, j)))) * ARGON_WORDS;
    __syncwarp();
    u64 sum[4];
    UNROLL for (int k = 0; k < 4; k++) {
      int i = lane + 32 * k;
      sum[k] = state[i] ^ reference[i];
      state[i] = sum[k];
    }
    __syncwarp();
    blake_round(state, [=](int v) { return 16 * group + v; });
    blake_round(state, [=](int v) { return 2 * group + 16 * (v / 2) + v % 2; });
    UNROLL for (int k = 0; k < 4; k++) state[lane + 32 * k] ^= sum[k];
    __syncwarp();
  }
  for (int i = lane; i < ARGON_WORDS; i += 32) blocks[row * ARGON_WORDS + i] = state[i];
}

constexpr int NTRU_N = 701, NTRU_Q = 8192;

KERNEL __launch_bounds__(256) ntru_multiply(const u16* R keys, const signed char* R blinds, u16* R products) {
  __shared__ u16 h[NTRU_N], r[NTRU_N];
  int start = blockIdx.x * NTRU_N;
  for (int i = threadIdx.x; i < NTRU_N; i += 256) {
    h[i] = keys[start + i];
    r[i] = u16(blinds[start + i]);
  }
  __syncthreads();
  for (int k = threadIdx.x; k < NTRU_N; k += 256) {
    u16 sum = 0;
    for (int i = 0; i < NTRU_N; i++) sum += u32(r[i]) * h[i <= k ? k - i : k + NTRU_N - i];
    products[start + k] = sum % NTRU_Q;
  }
}

// ---- Machine learning

KERNEL depthwise_conv(int stride, const __half* R input, const __half* R filters, const float* R biases,
                      __half* R output, int images, int height, int width, int channels, int taps, int out_height,
                      int out_width) {
  int i = thread_id();
  if (i >= images * out_height * out_width * channels) return;
  int channel = i % channels, pixel = i / channels, x = pixel % out_width, line = pixel / out_width;
  int y = line % out_height, image = line / out_height, padding = taps / 2;
  float sum = biases[channel];
  for (int ky = 0; ky < taps; ky++) {
    int row = y * stride + ky - padding;
    if (row < 0 || row >= height) continue;
    for (int kx = 0; kx < taps; kx++) {
      int column = x * stride + kx - padding;
      if (column < 0 || column >= width) continue;
      sum += __half2float(input[((image * height + row) * width + column) * channels + channel]) *
             __half2float(filters[(ky * taps + kx) * channels + channel]);
    }
  }
  output[i] = __float2half(sum * fminf(fmaxf(sum + 3.f, 0.f), 6.f) / 6.f);
}

struct Mean {
  float numerator, denominator, exponent;

  INLINE Mean with(float other, float value) const {
    float top = fmaxf(exponent, other), old = expf(exponent - top), fresh = expf(other - top);
    return {old * numerator + fresh * value, old * denominator + fresh, top};
  }
};

KERNEL rwkv_mix(int batch, int tokens, const float* R decays, const float* R bonuses, const bf16* R keys,
                const bf16* R values, float* R mixed, int channels) {
  int id = thread_id();
  if (id >= batch * channels) return;
  int sequence = id / channels, channel = id % channels;
  float decay = -expf(decays[channel]), bonus = bonuses[channel];
  Mean past = {0.f, 0.f, -1e38f};
  for (int t = 0; t < tokens; t++) {
    int at = (sequence * tokens + t) * channels + channel;
    float key = __bfloat162float(keys[at]), value = __bfloat162float(values[at]);
    Mean now = past.with(bonus + key, value);
    mixed[at] = now.numerator / now.denominator;
    past.exponent += decay;
    past = past.with(key, value);
  }
}

INLINE float log_sum_exp(const bf16* R logits, int width, float softness) {
  float top = -INFINITY, sum = 0.f;
  for (int i = threadIdx.x; i < width; i += 256) top = fmaxf(top, __bfloat162float(logits[i]) * softness);
  top = block_reduce(top, [](float a, float b) { return fmaxf(a, b); });
  for (int i = threadIdx.x; i < width; i += 256) sum += expf(__bfloat162float(logits[i]) * softness - top);
  return top + logf(block_sum(sum));
}

KERNEL __launch_bounds__(256) distillation_loss(float temperature, const bf16* R teacher, const bf16* R student,
                                                float* R gradients, float* R losses, int width) {
  int start = blockIdx.x * width;
  float softness = 1.f / temperature, divergence = 0.f;
  float taught_total = log_sum_exp(teacher + start, width, softness);
  float learnt_total = log_sum_exp(student + start, width, softness);
  for (int i = threadIdx.x; i < width; i += 256) {
    float ln_p = __bfloat162float(teacher[start + i]) * softness - taught_total;
    float ln_q = __bfloat162float(student[start + i]) * softness - learnt_total;
    float p = expf(ln_p);
    divergence += p * (ln_p - ln_q);
    gradients[start + i] = temperature * (expf(ln_q) - p);
  }
  divergence = block_sum(divergence);
  if (threadIdx.x == 0) losses[blockIdx.x] = temperature * temperature * divergence;
}

// ---- Graphs, images and text

constexpr int TEAM = 8;

KERNEL page_rank(float damping, const u32* R offsets, const u32* R sources, const u32* R out_degrees,
                 const float* R ranks, float* R next, int n) {
  int page = thread_id() / TEAM, member = threadIdx.x % TEAM;
  if (page >= n) return;
  float total = 0.f;
  for (int link = offsets[page] + member, end = offsets[page + 1]; link < end; link += TEAM) {
    u32 source = sources[link];
    total += ranks[source] / float(out_degrees[source]);
  }
  u32 team = 0xFFu << (threadIdx.x % 32 - member);
  UNROLL for (int mask = 1; mask < TEAM; mask *= 2) total += __shfl_xor_sync(team, total, mask, TEAM);
  if (member == 0) next[page] = (1.f - damping) / float(n) + damping * total;
}

constexpr int LEVELS = 256;

// This is the inclusive sum over a block of eight warps.
INLINE u32 block_scan(u32 value) {
  __shared__ u32 totals[8];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  UNROLL for (int delta = 1; delta < 32; delta *= 2) {
    u32 before = __shfl_up_sync(ALL, value, delta);
    if (lane >= delta) value += before;
  }
  if (lane == 31) totals[warp] = value;
  __syncthreads();
  for (int other = 0; other < warp; other++) value += totals[other];
  return value;
}

KERNEL __launch_bounds__(LEVELS) clahe_tables(int side, u32 limit, const u8* R image, u8* R tables, int width) {
  __shared__ u32 histogram[LEVELS];
  int tile = blockIdx.x, level = threadIdx.x, area = side * side, across = width / side;
  int top = tile / across * side, left = tile % across * side;
  histogram[level] = 0;
  __syncthreads();
  for (int i = level; i < area; i += LEVELS) atomicAdd(&histogram[image[(top + i / side) * width + left + i % side]], 1);
  __syncthreads();
  u32 count = histogram[level];
  u32 excess = block_sum(count > limit ? count - limit : 0);
  u32 spread = excess / LEVELS + (level < excess % LEVELS);
  u32 below = block_scan(min(count, limit) + spread);
  tables[tile * LEVELS + level] = (below * 255 + area / 2) / area;
}

// Gives the length of the first character in bytes, or zero if it is malformed.
INLINE int decode(const u8* bytes, int left, u32& code) {
  u32 lead = bytes[0], least;
  int extra;
  if (lead < 0x80) {
    code = lead;
    return 1;
  }
  if (lead >= 0xC2 && lead <= 0xDF) extra = 1, code = lead & 0x1F, least = 0x80;
  else if (lead >= 0xE0 && lead <= 0xEF) extra = 2, code = lead & 0x0F, least = 0x800;
  else if (lead >= 0xF0 && lead <= 0xF4) extra = 3, code = lead & 0x07, least = 0x10000;
  else return 0;
  if (extra >= left) return 0;
  for (int k = 1; k <= extra; k++) {
    if ((bytes[k] & 0xC0) != 0x80) return 0;
    code = code << 6 | (bytes[k] & 0x3F);
  }
  if (code < least || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) return 0;
  return extra + 1;
}

KERNEL utf8_to_utf16(const u32* R offsets, const u8* R bytes, u16* R units, u32* R lengths, u32* R bad_bytes, int n) {
  int i = thread_id();
  if (i >= n) return;
  int start = offsets[i], end = offsets[i + 1], written = 0;
  u16* out = units + start;
  u32 bad = 0;
  for (int at = start; at < end;) {
    u32 code;
    int size = decode(bytes + at, end - at, code);
    if (size == 0) bad++, code = 0xFFFD, size = 1;
    if (code < 0x10000) {
      out[written++] = code;
    } else {
      out[written++] = 0xD800 | (code - 0x10000) >> 10;
      out[written++] = 0xDC00 | (code & 0x3FF);
    }
    at += size;
  }
  lengths[i] = written;
  if (bad > 0) atomicAdd(bad_bytes, bad);
}

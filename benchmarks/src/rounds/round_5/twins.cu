// These are the twins of kernels.rs, as a good CUDA programmer would write them. Each has the same algorithm
// and launch shape, with 32-bit indices, __restrict__ and vector types.
#include <climits>
#include <cmath>

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using i64 = long long;
#define KERNEL extern "C" __global__ void
#define R __restrict__
#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

INLINE int thread_id() { return blockIdx.x * blockDim.x + threadIdx.x; }
INLINE int thread_row() { return blockIdx.y * blockDim.y + threadIdx.y; }

// ---- Simulation

struct Channel { float conductance, reversal; };
struct Membrane { Channel sodium, potassium, leak; };
static_assert(sizeof(Membrane) == 24);

INLINE float ramp(float x) { return fabsf(x) < 1e-6f ? 1.f : x / expm1f(x); }

INLINE float relax(float gate, float opening, float closing, float dt) {
  float total = opening + closing, steady = opening / total;
  return steady + (gate - steady) * expf(-dt * total);
}

INLINE float current(Channel channel, float open, float v) { return channel.conductance * open * (v - channel.reversal); }

KERNEL hodgkin_huxley(Membrane membrane, float dt, int steps, const float4* R neurons, const float* R stimuli,
                      float4* R out, int count) {
  int i = thread_id();
  if (i >= count) return;
  float4 neuron = neurons[i];
  float v = neuron.x, m = neuron.y, h = neuron.z, n = neuron.w, stimulus = stimuli[i];
  for (int step = 0; step < steps; step++) {
    m = relax(m, ramp(-0.1f * (v + 40.f)), 4.f * expf(-0.0556f * (v + 65.f)), dt);
    h = relax(h, 0.07f * expf(-0.05f * (v + 65.f)), 1.f / (1.f + expf(-0.1f * (v + 35.f))), dt);
    n = relax(n, 0.1f * ramp(-0.1f * (v + 55.f)), 0.125f * expf(-0.0125f * (v + 65.f)), dt);
    float ionic = current(membrane.sodium, m * m * m * h, v) + current(membrane.potassium, (n * n) * (n * n), v) +
                  current(membrane.leak, 1.f, v);
    v += dt * (stimulus - ionic);
  }
  out[i] = make_float4(v, m, h, n);
}

constexpr int CELLS = 256;

INLINE float square(float x) { return x * x; }

INLINE float weno5(float a, float b, float c, float d, float e) {
  float rough0 = 13.f / 12.f * square(a - 2.f * b + c) + 0.25f * square(a - 4.f * b + 3.f * c);
  float rough1 = 13.f / 12.f * square(b - 2.f * c + d) + 0.25f * square(b - d);
  float rough2 = 13.f / 12.f * square(c - 2.f * d + e) + 0.25f * square(3.f * c - 4.f * d + e);
  float w0 = 0.1f / square(1e-6f + rough0), w1 = 0.6f / square(1e-6f + rough1), w2 = 0.3f / square(1e-6f + rough2);
  float sum = w0 * (2.f * a - 7.f * b + 11.f * c) + w1 * (5.f * c - b + 2.f * d) + w2 * (2.f * c + 5.f * d - e);
  return sum / (6.f * (w0 + w1 + w2));
}

KERNEL __launch_bounds__(CELLS) weno_advection(float courant, int width, const float* R tracer, float* R next) {
  __shared__ float tile[CELLS + 5], faces[CELLS + 1];
  int t = threadIdx.x, left = blockIdx.x * CELLS, row = blockIdx.y * width;
  for (int k = t; k < CELLS + 5; k += CELLS) {
    int x = left + k - 3;
    if (x < 0) x += width;
    else if (x >= width) x -= width;
    tile[k] = tracer[row + x];
  }
  __syncthreads();
  for (int f = t; f <= CELLS; f += CELLS) faces[f] = weno5(tile[f], tile[f + 1], tile[f + 2], tile[f + 3], tile[f + 4]);
  __syncthreads();
  next[row + left + t] = tile[t + 3] - courant * (faces[t + 1] - faces[t]);
}

// ---- Cryptography

struct Key { u64 words[2]; };

INLINE u64 rotate_right(u64 x, int by) { return x >> by | x << (64 - by); }
INLINE u64 diffuse(u64 x, int first, int second) { return x ^ rotate_right(x, first) ^ rotate_right(x, second); }

template <int ROUNDS> INLINE void permute(u64 (&x)[5]) {
  UNROLL for (int round = 12 - ROUNDS; round < 12; round++) {
    x[2] ^= 0xF0 - 0x0F * round;
    x[0] ^= x[4], x[4] ^= x[3], x[2] ^= x[1];
    u64 y[5];
    UNROLL for (int i = 0; i < 5; i++) y[i] = x[i] ^ (~x[(i + 1) % 5] & x[(i + 2) % 5]);
    y[1] ^= y[0], y[0] ^= y[4], y[3] ^= y[2], y[2] = ~y[2];
    x[0] = diffuse(y[0], 19, 28);
    x[1] = diffuse(y[1], 61, 39);
    x[2] = diffuse(y[2], 1, 6);
    x[3] = diffuse(y[3], 10, 17);
    x[4] = diffuse(y[4], 7, 41);
  }
}

KERNEL ascon_seal(Key key, u64 salt, int blocks, const u64* R plain, u64* R cipher, ulonglong2* R tags, int packets) {
  int packet = thread_id();
  if (packet >= packets) return;
  u64 x[5] = {0x00001000808C0001ull, key.words[0], key.words[1], salt, (u64)packet};
  permute<12>(x);
  x[3] ^= key.words[0], x[4] ^= key.words[1] ^ (1ull << 63);
  for (int block = 0; block < blocks; block++) {
    int first = 2 * block * packets + packet, second = first + packets;
    x[0] ^= plain[first], x[1] ^= plain[second];
    cipher[first] = x[0], cipher[second] = x[1];
    permute<8>(x);
  }
  x[0] ^= 1, x[2] ^= key.words[0], x[3] ^= key.words[1];
  permute<12>(x);
  tags[packet] = make_ulonglong2(x[3] ^ key.words[0], x[4] ^ key.words[1]);
}

struct alignas(16) Gf128 { u64 low, high; };

INLINE Gf128 operator+(Gf128 a, Gf128 b) { return {a.low ^ b.low, a.high ^ b.high}; }

INLINE Gf128 operator*(Gf128 bits, Gf128 shifted) {
  Gf128 product = {0, 0};
  for (int i = 0; i < 128; i++) {
    u64 take = 0 - (bits.high >> 63), carry = 0 - (shifted.low & 1);
    product.low ^= shifted.low & take, product.high ^= shifted.high & take;
    shifted = {shifted.low >> 1 | shifted.high << 63, (shifted.high >> 1) ^ ((0xE1ull << 56) & carry)};
    bits = {bits.low << 1, bits.high << 1 | bits.low >> 63};
  }
  return product;
}

KERNEL ghash_digests(int length, const Gf128* R powers, const Gf128* R blocks, Gf128* R digests, int messages) {
  int message = thread_id() / 32, lane = threadIdx.x % 32;
  if (message >= messages) return;
  const Gf128* own = blocks + message * length;
  Gf128 sum = own[lane];
  for (int i = lane + 32; i < length; i += 32) sum = sum * powers[31] + own[i];
  sum = sum * powers[31 - lane];
  UNROLL for (int mask = 16; mask > 0; mask /= 2)
    sum = sum + Gf128{__shfl_xor_sync(~0u, sum.low, mask), __shfl_xor_sync(~0u, sum.high, mask)};
  if (lane == 0) digests[message] = sum;
}

// ---- Machine learning

// A leaf keeps its score where a split keeps its threshold.
struct alignas(16) Node {
  enum : u8 { LEAF, SPLIT } kind;
  u8 missing_goes_left;
  u16 feature;
  float value;
  int left, right;
};
static_assert(sizeof(Node) == 16);

KERNEL forest_predict(int features, const int* R roots, int trees, const Node* R nodes, const float* R table,
                      float* R probabilities, int rows) {
  int row = thread_id();
  if (row >= rows) return;
  const float* sample = table + row * features;
  float margin = 0.f;
  for (int tree = 0; tree < trees; tree++) {
    Node node = nodes[roots[tree]];
    while (node.kind == Node::SPLIT) {
      float value = sample[node.feature];
      bool goes_left = isnan(value) ? node.missing_goes_left != 0 : value < node.value;
      node = nodes[goes_left ? node.left : node.right];
    }
    margin += node.value;
  }
  probabilities[row] = 1.f / (1.f + expf(-margin));
}

constexpr int POSITIONS = 128;

INLINE float log_sum_exp(float a, float b, float c) {
  float top = fmaxf(fmaxf(a, b), c);
  if (top == -INFINITY) return top;
  return top + logf(expf(a - top) + expf(b - top) + expf(c - top));
}

KERNEL __launch_bounds__(POSITIONS) ctc_loss(int frames, int classes, const float* R log_probs, const int* R starts,
                                             const u8* R labels, float* R losses) {
  __shared__ float alpha[2][POSITIONS];
  int utterance = blockIdx.x, s = threadIdx.x;
  int first = starts[utterance], positions = 2 * (starts[utterance + 1] - first) + 1;
  int label = 0;
  bool may_skip = false;
  if (s < positions && s % 2 == 1) {
    label = labels[first + s / 2];
    may_skip = s >= 3 && labels[first + s / 2 - 1] != label;
  }
  int column = utterance * frames * classes + label;
  alpha[0][s] = s < 2 ? log_probs[column] : -INFINITY;
  __syncthreads();
  for (int t = 1; t < frames; t++) {
    if (s < positions) {
      const float* before = alpha[(t - 1) & 1];
      float stay = before[s], step = s >= 1 ? before[s - 1] : -INFINITY, skip = may_skip ? before[s - 2] : -INFINITY;
      alpha[t & 1][s] = log_sum_exp(stay, step, skip) + log_probs[column + t * classes];
    }
    __syncthreads();
  }
  if (s == 0) {
    const float* last = alpha[(frames - 1) & 1];
    losses[utterance] = -log_sum_exp(last[positions - 1], last[positions - 2], -INFINITY);
  }
}

// ---- Image and signal processing

INLINE int mirror(int at, int size) {
  at = abs(at);
  return at < size ? at : 2 * (size - 1) - at;
}

INLINE u8 to_byte(int value) { return min(max((value + 128) >> 8, 0), 255); }

KERNEL demosaic(const u16* R raw, uchar4* R image, int width, int height) {
  int x = thread_id(), y = thread_row();
  if (x >= width || y >= height) return;
  auto sample = [&](int dx, int dy) -> int { return raw[mirror(y + dy, height) * width + mirror(x + dx, width)]; };
  int centre = sample(0, 0), corners = sample(-1, -1) + sample(1, -1) + sample(-1, 1) + sample(1, 1);
  int near_x = sample(-1, 0) + sample(1, 0), far_x = sample(-2, 0) + sample(2, 0);
  int near_y = sample(0, -1) + sample(0, 1), far_y = sample(0, -2) + sample(0, 2);
  int own = 16 * centre;
  int green = 8 * centre + 4 * (near_x + near_y) - 2 * (far_x + far_y);
  int opposite = 12 * centre + 4 * corners - 3 * (far_x + far_y);
  int along_row = 10 * centre + 8 * near_x - 2 * (far_x + corners) + far_y;
  int along_column = 10 * centre + 8 * near_y - 2 * (far_y + corners) + far_x;
  int3 colour;
  if ((y & 1) == 0) colour = (x & 1) == 0 ? make_int3(own, green, opposite) : make_int3(along_row, own, along_column);
  else colour = (x & 1) == 0 ? make_int3(along_column, own, along_row) : make_int3(opposite, green, own);
  image[y * width + x] = make_uchar4(to_byte(colour.x), to_byte(colour.y), to_byte(colour.z), 255);
}

KERNEL back_projection(int views, int bins, const float* R cosines, const float* R sines, const float* R sinogram,
                       float* R slice, int width, int height) {
  int x = thread_id(), y = thread_row();
  if (x >= width || y >= height) return;
  float px = x - 0.5f * (width - 1), py = y - 0.5f * (height - 1), middle_bin = 0.5f * (bins - 1), sum = 0.f;
  for (int view = 0; view < views; view++) {
    float position = px * cosines[view] + py * sines[view] + middle_bin, low = floorf(position);
    int bin = (int)low;
    if (bin >= 0 && bin < bins - 1) {
      float a = sinogram[view * bins + bin], b = sinogram[view * bins + bin + 1];
      sum += a + (position - low) * (b - a);
    }
  }
  slice[y * width + x] = sum * (3.14159265358979f / views);
}

// ---- Graphs

constexpr u32 LABEL_BITS = 24, LAST_LABEL = (1u << LABEL_BITS) - 1;

KERNEL label_propagation(const int* R starts, const int* R neighbours, const u32* R labels, u32* R next, int vertices) {
  int vertex = thread_id() / 32, lane = threadIdx.x % 32;
  if (vertex >= vertices) return;
  int edge = starts[vertex] + lane;
  bool has_edge = edge < starts[vertex + 1];
  u32 label = has_edge ? labels[neighbours[edge]] : ~0u;
  u32 votes = __popc(__match_any_sync(~0u, label));
  u32 best = has_edge ? votes << LABEL_BITS | (LAST_LABEL - label) : 0;
  UNROLL for (int mask = 16; mask > 0; mask /= 2) best = max(best, __shfl_xor_sync(~0u, best, mask));
  if (lane == 0) next[vertex] = best == 0 ? labels[vertex] : LAST_LABEL - (best & LAST_LABEL);
}

// ---- Text

KERNEL __launch_bounds__(256) myers_search(int pattern_length, const u64* R letter_masks, const int* R starts,
                                           const u8* R text, int2* R matches, int lines) {
  __shared__ u64 masks[256];
  masks[threadIdx.x] = letter_masks[threadIdx.x];
  __syncthreads();
  int i = thread_id();
  if (i >= lines) return;
  int first = starts[i], length = starts[i + 1] - first;
  u64 last_bit = 1ull << (pattern_length - 1), rises = ~0ull, falls = 0;
  int distance = pattern_length, best = INT_MAX, end = 0;
  for (int k = 0; k < length; k++) {
    u64 equal = masks[text[first + k]];
    u64 vertical = equal | falls, horizontal = (((equal & rises) + rises) ^ rises) | equal;
    u64 gains = falls | ~(horizontal | rises), losses = rises & horizontal;
    if (gains & last_bit) distance++;
    else if (losses & last_bit) distance--;
    rises = (losses << 1) | ~(vertical | (gains << 1));
    falls = (gains << 1) & vertical;
    if (distance < best) best = distance, end = k + 1;
  }
  matches[i] = make_int2(min(best, pattern_length), end);
}

KERNEL csv_delimiters(int page_size, int capacity, const u8* R text, u16* R places, int* R counts, int pages) {
  int page = thread_id() / 32, lane = threadIdx.x % 32;
  if (page >= pages) return;
  u32 below = (1u << lane) - 1;
  int quotes_seen = 0, count = 0;
  for (int base = 0; base < page_size; base += 32) {
    u8 byte = text[page * page_size + base + lane];
    u32 quotes = __ballot_sync(~0u, byte == '"');
    bool quoted = (quotes_seen + __popc(quotes & below)) & 1;
    bool is_delimiter = !quoted && (byte == ',' || byte == '\n');
    u32 delimiters = __ballot_sync(~0u, is_delimiter);
    int rank = count + __popc(delimiters & below);
    if (is_delimiter && rank < capacity) places[page * capacity + rank] = base + lane;
    quotes_seen += __popc(quotes);
    count += __popc(delimiters);
  }
  if (lane == 0) counts[page] = count;
}

// ---- Databases

struct alignas(16) Trade { i64 time; int symbol, price; };
struct alignas(8) Quote { int bid, ask; };
static_assert(sizeof(Trade) == 16 && sizeof(Quote) == 8);

KERNEL asof_join(i64 max_age, const int* R starts, const i64* R times, const Quote* R quotes, const Trade* R trades,
                 int* R spreads, int n) {
  int i = thread_id();
  if (i >= n) return;
  Trade trade = trades[i];
  int first = starts[trade.symbol], low = first, high = starts[trade.symbol + 1];
  while (low < high) {
    int middle = (low + high) >> 1;
    if (times[middle] <= trade.time) low = middle + 1;
    else high = middle;
  }
  int spread = INT_MIN;
  if (low > first && trade.time - times[low - 1] <= max_age) {
    Quote quote = quotes[low - 1];
    spread = 2 * trade.price - quote.bid - quote.ask;
  }
  spreads[i] = spread;
}

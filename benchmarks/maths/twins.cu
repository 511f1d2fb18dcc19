// The twins of `sums` in `speed.rs`, one for each function. nvcc takes the functions from libdevice.

template <class T, class F>
__device__ void sums(F function, const T* __restrict__ xs, unsigned rounds, T step, T* __restrict__ out) {
    size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    T x = xs[i], y = x - 2, sum = 0;
    for (unsigned round = 0; round < rounds; round++) {
        sum += function(x, y);
        x += step;
        y += step;
    }
    out[i] = sum;
}

template <class T>
__device__ T sin_cos(T x) {
    T sine, cosine;
    sincos(x, &sine, &cosine);
    return sine * cosine;
}

#define TWIN(name, T, expression)                                                                    \
    extern "C" __global__ void name(const T* __restrict__ xs, unsigned rounds, T step, T* __restrict__ out) { \
        sums([](T x, T y) { return expression; }, xs, rounds, step, out);                            \
    }
#define TWINS(name, expression) TWIN(f32_##name, float, expression) TWIN(f64_##name, double, expression)

TWINS(exp, exp(x))
TWINS(ln, log(x))
TWINS(sin, sin(x))
TWINS(cos, cos(x))
TWINS(sin_cos, sin_cos(x))
TWINS(tanh, tanh(x))
TWINS(powf, pow(x, y))
TWINS(atan2, atan2(x, y))
TWINS(exp2, exp2(x))
TWINS(exp_m1, expm1(x))
TWINS(log2, log2(x))
TWINS(log10, log10(x))
TWINS(ln_1p, log1p(x))
TWINS(tan, tan(x))
TWINS(asin, asin(x))
TWINS(acos, acos(x))
TWINS(atan, atan(x))
TWINS(sinh, sinh(x))
TWINS(cosh, cosh(x))
TWINS(cbrt, cbrt(x))
TWINS(hypot, hypot(x, y))

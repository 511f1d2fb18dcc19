#include <cub/cub.cuh>
#include <cuda/std/type_traits>
#include <thrust/iterator/transform_iterator.h>
#include <string.h>

// A Rust value, of which C++ knows only the layout.
template <size_t Size, size_t Align> struct alignas(Align) Blob {
    using Word = cuda::std::conditional_t<Align == 1, uint8_t,
                 cuda::std::conditional_t<Align == 2, uint16_t,
                 cuda::std::conditional_t<Align == 4, uint32_t, uint64_t>>>;
    Word words[Size / sizeof(Word)];
};

extern "C" __device__ void closure_0(const void*, const void*, const void*, void*, void*);
extern "C" __device__ void closure_1(const void*, const void*, const void*, void*, void*);

// The call's closure with this index, as a function object.
template <int Index, class Captures, class R, class... A> struct Closure {
    Captures captures;
    void* report;

    __device__ R operator()(A... arguments) const {
        const void* at[2] = {&arguments...};
        R result{};
        (Index == 0 ? closure_0 : closure_1)(&captures, at[0], at[1], &result, report);
        return result;
    }
};

// Takes the next of the call's values, which lie one after another without alignment.
template <class T> T next(const char*& values) {
    T value;
    memcpy(&value, values, sizeof value);
    values += sizeof value;
    return value;
}

// Leaves a sort's result in `home`, in whichever of its two buffers it ended.
template <class T> cudaError_t settle(cub::DoubleBuffer<T>& buffers, T* home, size_t n, cudaStream_t stream) {
    if (buffers.Current() == home) return cudaSuccess;
    return cudaMemcpyAsync(home, buffers.Current(), n * sizeof(T), cudaMemcpyDefault, stream);
}

#define TRY(call) if (cudaError_t error = (call)) return error

// With a null `temp`, this only sets `bytes` to how much of that it needs.
static cudaError_t algorithm(void* temp, size_t& bytes, const char* values, cudaStream_t stream, void* report);

extern "C" const char* warpweft_run(void* temp, size_t* bytes, const char* values, cudaStream_t stream, void* report) {
    // CUB would take another library's old error for its own.
    cudaGetLastError();
    cudaError_t error = algorithm(temp, *bytes, values, stream, report);
    cudaGetLastError();
    return error ? cudaGetErrorString(error) : nullptr;
}

// The benchmark's algorithms as one writes them for nvcc. With -DONLY_REDUCE, the first alone.
#include <cub/device/device_reduce.cuh>

#define TWIN(name) \
    extern "C" int name(void* temp, size_t* bytes, const unsigned* in, unsigned* out, unsigned n, cudaStream_t stream)

struct Add {
    __device__ unsigned operator()(unsigned a, unsigned b) const { return a + b; }
};

TWIN(reduce) { return cub::DeviceReduce::Reduce(temp, *bytes, in, out, n, Add{}, 0u, stream); }

#ifndef ONLY_REDUCE
#include <cub/device/device_merge_sort.cuh>
#include <cub/device/device_scan.cuh>

struct Less {
    __device__ bool operator()(unsigned a, unsigned b) const { return a < b; }
};

TWIN(scan) { return cub::DeviceScan::InclusiveScan(temp, *bytes, in, out, Add{}, n, stream); }

TWIN(sort) { return cub::DeviceMergeSort::StableSortKeys(temp, *bytes, out, n, Less{}, stream); }
#endif

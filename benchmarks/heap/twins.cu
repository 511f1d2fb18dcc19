// The kernels of `main.rs`, on the driver's `malloc` and `free`.

// Keeps the compiler from removing an allocation.
__device__ char *opaque(char *block) {
    asm volatile("" : "+l"(block)::"memory");
    return block;
}

extern "C" __global__ void churn(size_t size, unsigned rounds, unsigned *out) {
    unsigned served = 0;
    for (unsigned round = 0; round < rounds; round++) {
        char *block = opaque((char *)malloc(size));
        if (block) {
            *block = 1;
            served++;
        }
        free(opaque(block));
    }
    out[blockIdx.x * blockDim.x + threadIdx.x] = served;
}

struct Link {
    Link *next;
};

extern "C" __global__ void chain(size_t size, unsigned rounds, unsigned *out) {
    unsigned served = 0;
    Link *newest = nullptr;
    for (unsigned round = 0; round < rounds; round++) {
        if (Link *link = (Link *)opaque((char *)malloc(size))) {
            link->next = newest;
            newest = link;
            served++;
        }
    }
    while (newest) {
        Link *next = newest->next;
        free(newest);
        newest = next;
    }
    out[blockIdx.x * blockDim.x + threadIdx.x] = served;
}

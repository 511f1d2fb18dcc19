// <stdint.h> and <cstdint> for NVRTC, from libcu++.
#ifndef WARPWEFT_STDINT_H
#define WARPWEFT_STDINT_H
#include <cuda/std/cstdint>
namespace std {
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::intptr_t, ::intmax_t;
using ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t, ::uintptr_t, ::uintmax_t;
}
#endif

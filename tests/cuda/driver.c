// A stand-in for NVIDIA's driver, libcuda, with one GPU that holds memory and computes nothing.
// STAND_IN_CUDA is its version, as in 12040. With STAND_IN_ADDS it gives the answer that mcnoc's probe expects, so
// that every later kernel is compiled too. With STAND_IN_FULL it allocates nothing once that probe has been read.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DOES_NOTHING(name) int name() { return 0; }
#define GIVES_A_HANDLE(name) int name(void **handle) { *handle = malloc(1); return 0; }
#define ALLOCATES(name) int name(void **memory, size_t bytes) { *memory = calloc(bytes + 1, 1); return 0; }
#define ALLOCATES_ON_THE_GPU(name) int name(void **memory, size_t bytes) { \
    if (reads > 0 && getenv("STAND_IN_FULL")) return OUT_OF_MEMORY; \
    *memory = calloc(bytes + 1, 1); \
    return 0; \
}
#define FREES(name) int name(void *memory) { free(memory); return 0; }

enum { OUT_OF_MEMORY = 2 };
static int reads;

DOES_NOTHING(cuInit)
DOES_NOTHING(cuCtxSetCurrent)
DOES_NOTHING(cuCtxSynchronize)
DOES_NOTHING(cuDevicePrimaryCtxRelease_v2)
DOES_NOTHING(cuEventDestroy_v2)
DOES_NOTHING(cuEventRecord)
DOES_NOTHING(cuEventSynchronize)
DOES_NOTHING(cuFuncSetAttribute)
DOES_NOTHING(cuLaunchKernel)
DOES_NOTHING(cuMemcpy2DAsync_v2)
DOES_NOTHING(cuModuleUnload)
DOES_NOTHING(cuStreamSynchronize)
DOES_NOTHING(cuStreamWaitEvent)
DOES_NOTHING(cuTensorMapEncodeTiled)
GIVES_A_HANDLE(cuCtxGetCurrent)
GIVES_A_HANDLE(cuDevicePrimaryCtxRetain)
GIVES_A_HANDLE(cuEventCreate)
GIVES_A_HANDLE(cuModuleGetFunction)
GIVES_A_HANDLE(cuModuleLoadData)
GIVES_A_HANDLE(cuStreamCreate)
ALLOCATES_ON_THE_GPU(cuMemAlloc_v2)
ALLOCATES_ON_THE_GPU(cuMemAllocAsync)
ALLOCATES(cuMemAllocHost_v2)
FREES(cuMemFree_v2)
FREES(cuMemFreeAsync)
FREES(cuMemFreeHost)

int cuDriverGetVersion(int *version) { *version = atoi(getenv("STAND_IN_CUDA")); return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGet(int *device, int index) { *device = index; return 0; }
int cuDeviceGetName(char *name, int length) { snprintf(name, length, "Stand-in"); return 0; }
int cuDeviceTotalMem_v2(size_t *bytes) { *bytes = (size_t)1 << 31; return 0; }
int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes) { memcpy(to, from, bytes); return 0; }

int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes) {
    static const float sums[] = {2, 3, 4};
    memcpy(to, getenv("STAND_IN_ADDS") && reads++ == 0 && bytes == sizeof sums ? (void *)sums : from, bytes);
    return 0;
}

// Those of an H100, by their numbers in cuda.h. STAND_IN_MAJOR is another major compute capability.
int cuDeviceGetAttribute(int *value, int attribute) {
    if (attribute == 75 && getenv("STAND_IN_MAJOR")) {
        *value = atoi(getenv("STAND_IN_MAJOR"));
        return 0;
    }
    static const int values[] = {
        [1] = 1024, [2] = 1024, [3] = 1024, [4] = 64, [5] = INT32_MAX, [6] = 65535, [7] = 65535, [8] = 49152,
        [10] = 32, [16] = 132, [75] = 9, [76] = 0, [97] = 232448, [115] = 1,
    };
    *value = attribute < (int)(sizeof values / sizeof *values) ? values[attribute] : 0;
    return 0;
}

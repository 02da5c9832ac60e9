/* A mock of libcuda.so.1 with two GPUs, which can be listed but not opened: it lacks every other
 * function. cuInit returns the status in MOCK_STATUS. */
#include <stdio.h>
#include <stdlib.h>

int cuInit(unsigned flags) { return flags ? 1 : atoi(getenv("MOCK_STATUS")); }

int cuDriverGetVersion(int *version) {
    *version = 12040;
    return 0;
}

int cuDeviceGetCount(int *count) {
    *count = 2;
    return 0;
}

int cuDeviceGet(int *device, int ordinal) {
    *device = 10 + ordinal;
    return 0;
}

int cuDeviceGetName(char *text, int capacity, int device) {
    snprintf(text, capacity, "Mock %d", device);
    return 0;
}

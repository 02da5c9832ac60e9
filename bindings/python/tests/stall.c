/* Preloaded, it holds up every positioned read while the file $STALL exists, as a dead mount would. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

ssize_t pread64(int file, void *to, size_t bytes, off64_t at) {
    ssize_t (*real)(int, void *, size_t, off64_t) = dlsym(RTLD_NEXT, "pread64");
    while (access(getenv("STALL"), F_OK) == 0) usleep(1000);
    return real(file, to, bytes, at);
}

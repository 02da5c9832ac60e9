// As much of CUDA as inflate.cuh uses, so that the same source runs on a CPU under its sanitizers.
//
// A thread is a fiber, which runs from one barrier to the next while all others stand still. So a
// missing barrier is no matter of luck: it shows if threads run in the order that breaks it, and chunks
// take turns between the two orders.
#pragma once
#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>

#include "../types.cuh"

#define __device__
#define __global__
#define __shared__ static
#define __launch_bounds__(...)

using std::max;
using std::min;

inline struct {
    u32 x;
} threadIdx, blockIdx;

namespace fibers {

using Place = void* [5];
inline Place scheduler, places[THREADS];
inline std::function<void()> kernel;
// The line of the barrier that each thread waits at, or 0 once it has returned. That of a shuffle is
// negative.
inline int lines[THREADS];
// What each brings to the barrier, and what each brought to the last shuffle.
inline u32 offered[THREADS], shown[THREADS];
inline bool any_offered;

// These builtins, unlike `swapcontext`, make no system call. The two may not share a function.
[[gnu::noinline, gnu::no_sanitize_address]] inline void jump(Place to) { __builtin_longjmp(to, 1); }
[[gnu::noinline, gnu::no_sanitize_address]] inline void pass(Place from, Place to) {
    if (!__builtin_setjmp(from)) jump(to);
}

inline void meet(int line, u32 value) {
    lines[threadIdx.x] = line;
    offered[threadIdx.x] = value;
    pass(places[threadIdx.x], scheduler);
}

inline void serve() {
    while (true) {
        meet(0, 0);
        kernel();
    }
}

[[gnu::noinline, gnu::no_sanitize_address]] inline void start(u32 thread) {
    alignas(64) static char stacks[THREADS][64 << 10];
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = {stacks[thread], 0, sizeof stacks[thread]};
    makecontext(&context, serve, 0);
    threadIdx.x = thread;
    if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

inline void check_together(u32 first, u32 count) {
    if (std::count(lines + first, lines + first + count, lines[first]) == count) return;
    std::fprintf(stderr, "not all threads came to line %d\n", std::abs(lines[first]));
    std::abort();
}

// Runs a warp through its shuffles, up to the next barrier.
inline void run_warp(u32 first, bool backwards) {
    do {
        for (u32 turn = 0; turn < 32; turn++) {
            threadIdx.x = first + (backwards ? 31 - turn : turn);
            pass(scheduler, places[threadIdx.x]);
        }
        check_together(first, 32);
        std::copy(offered + first, offered + first + 32, shown + first);
    } while (lines[first] < 0);
}

// Runs one thread block to its end.
inline void run(std::function<void()> work, bool backwards) {
    if (!kernel) {
        for (u32 thread = 0; thread < THREADS; thread++) start(thread);
    }
    kernel = work;
    do {
        for (u32 turn = 0; turn < THREADS; turn += 32) run_warp(backwards ? THREADS - 32 - turn : turn, backwards);
        check_together(0, THREADS);
        any_offered = std::count(offered, offered + THREADS, 0) != THREADS;
    } while (lines[0]);
}

}  // namespace fibers

inline bool __syncthreads_or(bool value, int line = __builtin_LINE()) {
    fibers::meet(line, value);
    return fibers::any_offered;
}

inline void __syncthreads(int line = __builtin_LINE()) { fibers::meet(line, 0); }

inline u32 __shfl_up_sync(u32, u32 value, u32 reach, int line = __builtin_LINE()) {
    fibers::meet(-line, value);
    return threadIdx.x % 32 < reach ? value : fibers::shown[threadIdx.x - reach];
}

template <typename T>
T __ldg(const T* at) {
    return *at;
}

inline void atomicOr(u32* at, u32 bits) { *at |= bits; }

inline u32 __popc(u32 bits) { return __builtin_popcount(bits); }

inline u32 __funnelshift_r(u32 low, u32 high, u32 shift) { return (u64(high) << 32 | low) >> shift % 32; }

inline u32 __brev(u32 bits) {
    u32 reversed = 0;
    for (u32 i = 0; i < 32; i++) reversed |= (bits >> i & 1) << (31 - i);
    return reversed;
}

inline u32 __byte_perm(u32 low, u32 high, u32 choice) {
    u32 chosen = 0;
    for (u32 i = 0; i < 4; i++) chosen |= u32(u8((u64(high) << 32 | low) >> 8 * (choice >> 4 * i & 7))) << 8 * i;
    return chosen;
}

inline u32 __dp4a(u32 a, u32 b, u32 sum) {
    for (u32 i = 0; i < 4; i++) sum += u8(a >> 8 * i) * u8(b >> 8 * i);
    return sum;
}

// Emulates the parts of CUDA that the decompressors use, so that the same source runs on a CPU under sanitizers.
//
// Each CUDA thread is a fiber, which runs from one barrier to the next while all others are suspended. So a
// missing barrier fails deterministically when threads run in the order that exposes it. Callers alternate
// between ascending and descending order.
#pragma once
#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <utility>

#include "../types.cuh"

#define __device__
#define __global__
#define __shared__ static
#define __launch_bounds__(...)

using std::max;
using std::min;

inline struct {
    u32 x;
} threadIdx, blockIdx, blockDim;

namespace fibers {

using JumpBuffer = void* [5];
inline JumpBuffer scheduler, thread_contexts[THREADS];
inline std::function<void()> kernel;
// The source line of the barrier at which each thread waits, or 0 once the thread has returned. A shuffle's
// line is negated.
inline int barrier_lines[THREADS];
// The value that each thread passed to its current barrier, and to its last shuffle.
inline u32 barrier_values[THREADS], shuffle_values[THREADS];
inline bool any_barrier_value;

// These builtins, unlike `swapcontext`, make no system call. The two may not share a function.
[[gnu::noinline, gnu::no_sanitize_address]] inline void jump(JumpBuffer to) { __builtin_longjmp(to, 1); }
[[gnu::noinline, gnu::no_sanitize_address]] inline void switch_to(JumpBuffer from, JumpBuffer to) {
    if (!__builtin_setjmp(from)) jump(to);
}

inline void wait_at_barrier(int line, u32 value) {
    barrier_lines[threadIdx.x] = line;
    barrier_values[threadIdx.x] = value;
    switch_to(thread_contexts[threadIdx.x], scheduler);
}

inline void fiber_main() {
    while (true) {
        wait_at_barrier(0, 0);
        kernel();
    }
}

[[gnu::noinline, gnu::no_sanitize_address]] inline void start_fiber(u32 thread) {
    alignas(64) static char stacks[THREADS][64 << 10];
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = {stacks[thread], 0, sizeof stacks[thread]};
    makecontext(&context, fiber_main, 0);
    threadIdx.x = thread;
    if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

inline void check_converged(u32 first, u32 count) {
    if (std::count(barrier_lines + first, barrier_lines + first + count, barrier_lines[first]) == count) return;
    std::fprintf(stderr, "not all threads came to line %d\n", std::abs(barrier_lines[first]));
    std::abort();
}

// Runs a warp through its shuffles, up to the next barrier.
inline void run_warp(u32 first, bool backwards) {
    do {
        for (u32 turn = 0; turn < 32; turn++) {
            threadIdx.x = first + (backwards ? 31 - turn : turn);
            switch_to(scheduler, thread_contexts[threadIdx.x]);
        }
        check_converged(first, 32);
        std::copy(barrier_values + first, barrier_values + first + 32, shuffle_values + first);
    } while (barrier_lines[first] < 0);
}

// Runs one thread block to its end.
inline void run_thread_block(bool backwards) {
    const u32 threads = blockDim.x;
    do {
        for (u32 turn = 0; turn < threads; turn += 32) {
            run_warp(backwards ? threads - 32 - turn : turn, backwards);
        }
        check_converged(0, threads);
        any_barrier_value = std::count(barrier_values, barrier_values + threads, 0) != threads;
    } while (barrier_lines[0]);
}

// Runs a launch to its end, one thread block after another. `threads` is a multiple of 32, up to `THREADS`.
inline void run_grid(std::function<void()> work, u32 thread_blocks, u32 threads, bool backwards) {
    if (!kernel) {
        for (u32 thread = 0; thread < THREADS; thread++) start_fiber(thread);
    }
    kernel = work;
    blockDim.x = threads;
    for (u32 turn = 0; turn < thread_blocks; turn++) {
        blockIdx.x = backwards ? thread_blocks - 1 - turn : turn;
        run_thread_block(backwards);
    }
}

}  // namespace fibers

inline bool __syncthreads_or(bool value, int line = __builtin_LINE()) {
    fibers::wait_at_barrier(line, value);
    return fibers::any_barrier_value;
}

inline void __syncthreads(int line = __builtin_LINE()) { fibers::wait_at_barrier(line, 0); }

inline void __syncwarp(int line = __builtin_LINE()) { fibers::wait_at_barrier(-line, 0); }

inline u32 __shfl_up_sync(u32, u32 value, u32 delta, int line = __builtin_LINE()) {
    fibers::wait_at_barrier(-line, value);
    return threadIdx.x % 32 < delta ? value : fibers::shuffle_values[threadIdx.x - delta];
}

inline u32 __shfl_sync(u32, u32 value, u32 lane, int line = __builtin_LINE()) {
    fibers::wait_at_barrier(-line, value);
    return fibers::shuffle_values[threadIdx.x / 32 * 32 + lane];
}

inline u32 __ballot_sync(u32, bool value, int line = __builtin_LINE()) {
    fibers::wait_at_barrier(-line, value);
    u32 lanes = 0;
    for (u32 lane = 0; lane < 32; lane++) lanes |= fibers::shuffle_values[threadIdx.x / 32 * 32 + lane] << lane;
    return lanes;
}

template <typename T>
T __ldg(const T* address) {
    return *address;
}

inline void atomicOr(u32* address, u32 bits) { *address |= bits; }

inline u32 atomicAdd(u32* address, u32 value) { return std::exchange(*address, *address + value); }

inline void atomicMin(u32* address, u32 value) { *address = min(*address, value); }

inline int __ffs(u32 bits) { return __builtin_ffs(bits); }

inline int __ffsll(u64 bits) { return __builtin_ffsll(bits); }

inline int __clz(u32 bits) { return bits ? __builtin_clz(bits) : 32; }

inline u32 __popc(u32 bits) { return __builtin_popcount(bits); }

inline u32 __funnelshift_r(u32 low, u32 high, u32 shift) { return (u64(high) << 32 | low) >> shift % 32; }

inline u32 __funnelshift_l(u32 low, u32 high, u32 shift) { return (u64(high) << 32 | low) << shift % 32 >> 32; }

inline u32 __brev(u32 bits) {
    u32 reversed = 0;
    for (u32 i = 0; i < 32; i++) reversed |= (bits >> i & 1) << (31 - i);
    return reversed;
}

inline u32 __byte_perm(u32 low, u32 high, u32 selector) {
    u32 result = 0;
    for (u32 i = 0; i < 4; i++) result |= u32(u8((u64(high) << 32 | low) >> 8 * (selector >> 4 * i & 7))) << 8 * i;
    return result;
}

inline u32 __dp4a(u32 a, u32 b, u32 sum) {
    for (u32 i = 0; i < 4; i++) sum += u8(a >> 8 * i) * u8(b >> 8 * i);
    return sum;
}

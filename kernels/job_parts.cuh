// A launch cuts each of its jobs into at least one part, and numbers the parts of all jobs consecutively.
#pragma once
#include "types.cuh"

__device__ inline u32 divide_up_to_at_least_1(u32 value, u32 divisor) {
    return max((value + divisor - 1) / divisor, 1u);
}

// The index of the job that has `part`. There is nothing to search where each job has only one.
template <typename Job>
__device__ u32 job_of_part(const Job* jobs, u32 job_count, u32 Job::*first_part, u32 part, u32 part_count) {
    u32 low = part - min(part, part_count - job_count), high = min(part, job_count - 1);
    while (low < high) {
        const u32 middle = (low + high + 1) / 2;
        if (jobs[middle].*first_part <= part) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    return low;
}

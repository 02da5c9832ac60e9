// The caller's own kernel in examples/double_buffer.rs: the fastest wind at each point, over all steps.
extern "C" __global__ void track_peak_wind(const float* u, const float* v, float* peak, size_t steps, size_t points) {
    const size_t point = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (point >= points) return;
    float fastest = peak[point];
    for (size_t at = point; at < steps * points; at += points) {
        fastest = fmaxf(fastest, hypotf(u[at], v[at]));  // fmaxf passes over missing values
    }
    peak[point] = fastest;
}

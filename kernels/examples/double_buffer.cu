// The application's kernel in examples/double_buffer.rs: the highest wind speed at each point, over all
// steps.
extern "C" __global__ void track_peak_wind(const float* u, const float* v, float* peak, size_t steps, size_t points) {
    const size_t point = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (point >= points) return;
    float max_speed = peak[point];
    for (size_t index = point; index < steps * points; index += points) {
        max_speed = fmaxf(max_speed, hypotf(u[index], v[index]));  // fmaxf ignores missing values
    }
    peak[point] = max_speed;
}

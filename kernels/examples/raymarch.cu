// The kernel of examples/raymarch.rs: one ray for each pixel, through a box of wind speed.
//
// The box is [0, 1] along longitude, latitude and the levels. Speed is interpolated in space within
// each of two frames, and then in time between them. Fast air glows and hides what lies behind it.
struct Args {
    const float* u[2];
    const float* v[2];
    unsigned char* pixels;
    int points[3];  // longitudes, latitudes and levels
    int size[2];
    int samples;
    float eye[3], right[3], down[3], forward[3];  // the first ray's origin; steps per column, row and sample
    float weight;                                 // interpolation weight of the later frame
    float max_speed;
};

__device__ float speed_at(const Args& args, const float position[3]) {
    float speed = 0;
    for (int corner = 0; corner < 16; corner++) {
        const int frame = corner >> 3;
        float corner_weight = frame ? args.weight : 1 - args.weight;
        int index = 0;
        for (int axis = 2; axis >= 0; axis--) {
            const int last = args.points[axis] - 1, is_upper = corner >> axis & 1;
            const float exact = position[axis] * last, below = floorf(exact);
            corner_weight *= is_upper ? exact - below : 1 - (exact - below);
            index = index * args.points[axis] + min(int(below) + is_upper, last);
        }
        speed += corner_weight * fmaxf(hypotf(args.u[frame][index], args.v[frame][index]), 0);  // NaN becomes 0
    }
    return speed;
}

extern "C" __global__ void raymarch(const Args args) {
    const int pixel = blockIdx.x * blockDim.x + threadIdx.x;
    if (pixel >= args.size[0] * args.size[1]) return;
    const int column = pixel % args.size[0], row = pixel / args.size[0];
    float light = 0, transmittance = 1;
    for (int sample = 0; sample < args.samples; sample++) {
        float position[3];
        bool is_inside = true;
        for (int axis = 0; axis < 3; axis++) {
            position[axis] =
                args.eye[axis] + column * args.right[axis] + row * args.down[axis] + sample * args.forward[axis];
            is_inside &= position[axis] >= 0 && position[axis] <= 1;
        }
        if (!is_inside) continue;
        const float glow = fminf(speed_at(args, position) / args.max_speed, 1);
        const float opacity = fminf((0.5f + 25 * powf(glow, 6)) / args.samples, 1);
        light += transmittance * opacity * (0.3f + 0.7f * glow * glow);
        transmittance *= 1 - opacity;
    }
    args.pixels[pixel] = 255 * light;
}

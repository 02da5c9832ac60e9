// The kernel of examples/raymarch.rs: one ray for each pixel, through a box of wind speed.
//
// The box is [0, 1] along longitude, latitude and the levels. 3-D textures interpolate the wind within
// each of two frames, and the speed is then interpolated in time between them.
// Fast air glows and hides what lies behind it.
struct Args {
    cudaTextureObject_t u[2], v[2];
    unsigned char* pixels;
    int points[3];  // longitudes, latitudes and levels
    int size[2];
    int samples;
    float eye[3], right[3], down[3], forward[3];  // the first ray's origin; steps per column, row and sample
    float weight;                                 // interpolation weight of the later frame
    float max_speed;
};

__device__ float speed_at(const Args& args, const float position[3]) {
    // A texel's centre lies half a unit into it.
    float texel[3];
    for (int axis = 0; axis < 3; axis++) texel[axis] = position[axis] * (args.points[axis] - 1) + 0.5f;
    float speed = 0;
    for (int frame = 0; frame < 2; frame++) {
        const float u = tex3D<float>(args.u[frame], texel[0], texel[1], texel[2]);
        const float v = tex3D<float>(args.v[frame], texel[0], texel[1], texel[2]);
        speed += (frame ? args.weight : 1 - args.weight) * fmaxf(hypotf(u, v), 0);  // NaN becomes 0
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

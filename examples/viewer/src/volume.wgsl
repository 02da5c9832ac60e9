// Marches a ray through the volume for each pixel, and draws three sliders below it.
//
// The volume is the box from 0 to 1 along east, north and up. High values hide what lies behind them, low values
// are nearly clear, and missing ones wholly. The lowest level is the floor.

struct Scene {
    flips: vec3f,  // 1 for an axis that the texture has in reverse
    row_pixels: f32,
    size: vec2f,
    angles: vec2f,
    values: vec2f,  // at the ends of the colour slider
    colours: vec2f,  // this and the next two are positions of sliders
    time: f32,
    level: f32,
}

@group(0) @binding(0) var<uniform> scene: Scene;
@group(0) @binding(1) var volume: texture_3d<f32>;
@group(0) @binding(2) var volume_sampler: sampler;

const SAMPLES = 96;
const BACKGROUND = vec3f(0.07, 0.08, 0.1);
const MISSING = -1.0;
// The volume's height, as a share of its width.
const HEIGHT = 0.28;

// One triangle that covers the picture.
@vertex
fn cover(@builtin(vertex_index) corner: u32) -> @builtin(position) vec4f {
    return vec4f(f32(corner / 2) * 4 - 1, f32(corner % 2) * 4 - 1, 0, 1);
}

// From dark blue through purple and orange to pale yellow, with rising lightness.
fn colour_of(shade: f32) -> vec3f {
    var stops = array(
        vec3f(0.1, 0.12, 0.36), vec3f(0.42, 0.16, 0.55), vec3f(0.8, 0.27, 0.42), vec3f(0.98, 0.58, 0.2),
        vec3f(1.0, 0.95, 0.65),
    );
    let lower = min(u32(shade * 4), 3);
    return mix(stops[lower], stops[lower + 1], shade * 4 - f32(lower));
}

fn shade_of_slider(position: f32) -> f32 {
    return saturate((position - scene.colours.x) / (scene.colours.y - scene.colours.x));
}

// From 0 to 1 within the colour range, or `MISSING`.
fn shade_at(place: vec3f) -> f32 {
    // The box reaches from the centre of the first texel to that of the last.
    let texels = vec3f(textureDimensions(volume));
    let coordinates = (abs(scene.flips - place) * (texels - 1) + 0.5) / texels;
    let value = textureSampleLevel(volume, volume_sampler, coordinates, 0).r;
    // WGSL may assume that no float is NaN, so the bits are compared.
    let is_nan = (bitcast<u32>(value) & 0x7fffffff) > 0x7f800000;
    return select(shade_of_slider((value - scene.values.x) / (scene.values.y - scene.values.x)), MISSING, is_nan);
}

fn draw_volume(pixel: vec2f, size: vec2f) -> vec3f {
    let turn = scene.angles.x;
    let tilt = scene.angles.y;
    let right = vec3f(cos(turn), sin(turn), 0);
    let forward = vec3f(-sin(turn) * cos(tilt), cos(turn) * cos(tilt), -sin(tilt));
    let texels = vec3f(textureDimensions(volume));
    let sides = vec3f(texels.xy / max(texels.x, texels.y), select(HEIGHT, 0.001, texels.z == 1));
    let offset = (pixel - size / 2) / min(size.x / 1.4, size.y / 0.95);
    let origin = 0.5 + (offset.x * right + offset.y * cross(forward, right)) / sides;
    // No component is zero, since it is divided by.
    let direction = select(forward, vec3f(1e-6), abs(forward) < vec3f(1e-6)) / sides;

    let to_lows = -origin / direction;
    let to_highs = (vec3f(1, 1, max(scene.level, 0.001)) - origin) / direction;
    let entries = min(to_lows, to_highs);
    let exits = max(to_lows, to_highs);
    let entry = max(entries.x, max(entries.y, entries.z));
    let exit = min(exits.x, min(exits.y, exits.z));
    if entry >= exit {
        return BACKGROUND;
    }

    let stride = (exit - entry) / SAMPLES;
    var light = vec3f(0);
    var transmittance = 1.0;
    for (var sample = 0; sample < SAMPLES; sample++) {
        let shade = shade_at(origin + (entry + (f32(sample) + 0.5) * stride) * direction);
        if shade != MISSING {
            let opacity = 1 - exp(-stride * (0.5 + 60 * pow(max(shade, 0.001), 6)));
            light += transmittance * opacity * colour_of(shade);
            transmittance *= 1 - opacity;
        }
    }
    let floor_shade = shade_at(origin + exit * direction);
    let is_on_floor = exit == exits.z && floor_shade != MISSING;
    return light + transmittance * select(BACKGROUND, colour_of(max(floor_shade, 0)), is_on_floor);
}

// `rows` counts from the bottom of the picture: colours, level, time.
fn draw_slider(x: f32, rows: f32) -> vec3f {
    let track_pixels = scene.size.x - 2 * scene.row_pixels;
    let position = (x - scene.row_pixels) / track_pixels;
    let from_centre = abs(fract(rows) - 0.5) * scene.row_pixels;
    let knobs = select(vec2f(select(scene.time, scene.level, rows < 2)), scene.colours, rows < 1);
    let to_knobs = abs(position - knobs) * track_pixels;
    if length(vec2f(min(to_knobs.x, to_knobs.y), from_centre)) < 7 {
        return vec3f(0.95);
    }
    if position < 0 || position > 1 || from_centre > 3 {
        return BACKGROUND;
    }
    let plain = select(vec3f(0.25), vec3f(0.6), position < knobs.x);
    return select(plain, colour_of(shade_of_slider(position)), rows < 1);
}

@fragment
fn draw(@builtin(position) pixel: vec4f) -> @location(0) vec4f {
    let rows = (scene.size.y - pixel.y) / scene.row_pixels;
    if rows < 3 {
        return vec4f(draw_slider(pixel.x, rows), 1);
    }
    return vec4f(draw_volume(pixel.xy, scene.size - vec2f(0, 3 * scene.row_pixels)), 1);
}

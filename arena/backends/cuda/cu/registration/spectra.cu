// The kernels that work on finished half spectra, for both paths. TRANSPOSED says that these are
// [kx][ky], as the fused kernels leave them, and not [ky][kx], as cuFFT does.
#include "sums.cuh"

constexpr float LEAST_REFERENCE_POWER = 1e-20f;

// A kernel argument: the size of the transform. Frequencies are in units of pi radians a pixel.
struct Grid {
    int height, width;

    __device__ __forceinline__ int pitch() const { return TRANSPOSED ? height : width / 2 + 1; }

    __device__ __forceinline__ size_t offset(int y, int x) const {
        return TRANSPOSED ? size_t(x) * pitch() + y : size_t(y) * pitch() + x;
    }
};

// Turns a reference's spectrum into what frames are multiplied by: weighted by a radial `table`, or, if that
// is null, normalised. The mean and the Nyquist bins say nothing of a shift. One block takes one line.
extern "C" __global__ void __launch_bounds__(BLOCK)
    weigh_reference(const float2* __restrict__ spectrum, const float* __restrict__ table,
                    float2* __restrict__ weighted, Grid grid) {
    for (int along = threadIdx.x; along < grid.pitch(); along += BLOCK) {
        const int y = TRANSPOSED ? along : blockIdx.x, x = TRANSPOSED ? blockIdx.x : along;
        const float2 z = spectrum[grid.offset(y, x)];
        float weight;
        if (table == nullptr) {
            weight = squared_magnitude(z) < LEAST_REFERENCE_POWER ? 0.0f : rsqrtf(squared_magnitude(z));
        } else {
            const double ky = 2.0 * signed_index(y, grid.height) / grid.height, kx = 2.0 * x / grid.width;
            const int step = int(RADIAL_STEPS * sqrt(ky * ky + kx * kx));
            weight = step < RADIAL_STEPS ? table[step] : 0.0f;
        }
        const bool unused = (y == 0 && x == 0) || 2 * y == grid.height || 2 * x == grid.width;
        weighted[grid.offset(y, x)] = scaled(z, unused ? 0.0f : weight);
    }
}

// The first index, along an axis of `side`, that lies at least `radius` from the origin on a line `across`
// from it. Rings share their edges, so every bin is in exactly one. None reaches the Nyquist frequency.
__device__ __forceinline__ int ring_edge(float radius, float across, int side) {
    const float rest = sqrtf(fmaxf(radius * radius - across * across, 0.0f));
    return min(int(ceilf(rest * 0.5f * side)), (side + 1) / 2);
}

__device__ __forceinline__ float ring_radius(int ring) {
    return float(ring * ring) / (RING_SCALE * RING_SCALE);
}

// Adds one bin, which stands for `count` in the full spectrum, to a thread's sums.
__device__ __forceinline__ void add_bin(float (&sums)[SUMS], float2 a, float2 b, float ky, float kx,
                                        float2 shift, float count, float low_pass, bool phase_only) {
    const float half_turns = ky * shift.y + kx * shift.x;
    float2 ramp;
    __sincosf(PI * (half_turns - 2.0f * rintf(0.5f * half_turns)), &ramp.y, &ramp.x);
    float2 z = product(product(a, conjugate(b)), ramp);
    if (phase_only) z = scaled(z, inverse_magnitude(squared_magnitude(z)));
    sums[SIZE] += count;
    sums[POWER_A] += count * squared_magnitude(a);
    sums[POWER_B] += count * squared_magnitude(b);
    sums[COHERENT] += count * z.x;

    z = scaled(z, low_pass);
    const float real = count * z.x, imaginary = count * z.y;
    const float moments[3] = {ky * ky, ky * kx, kx * kx};
    sums[HEIGHT] += real;
    sums[SLOPE] -= ky * imaginary;
    sums[SLOPE + 1] -= kx * imaginary;
#pragma unroll
    for (int i = 0; i < 3; ++i) {
        sums[CURVATURE + i] += moments[i] * real;
        sums[SCATTER + i] += moments[i] * (imaginary * z.y);
    }
}

// Sums a conj(b), moved by the frame's recorded shift, over the rings below `band`, in one sweep. The grid
// is (slices, rings, frames), and with one ring it is the whole disc. A ring crosses each line of the
// spectrum in one run of bins, and in its mirror image at -ky; RUN_LANES threads walk such a run together.
// `partials` is [frame][ring][slice][SUMS].
extern "C" __global__ void __launch_bounds__(BLOCK)
    sum_rings(const float2* __restrict__ a, long long a_stride, const float2* __restrict__ b, long long b_stride,
              const Record* __restrict__ records, float* __restrict__ partials, Grid grid, float band,
              float blur, int phase_only) {
    constexpr int RUNS = BLOCK / RUN_LANES;
    const unsigned ring = blockIdx.y, frame = blockIdx.z;
    const float inner = ring_radius(ring), outer = ring + 1 < gridDim.y ? ring_radius(ring + 1) : band;
    const int line_side = TRANSPOSED ? grid.width : grid.height, run_side = TRANSPOSED ? grid.height : grid.width;
    const float step_y = 2.0f / grid.height, step_x = 2.0f / grid.width;
    const float2 shift = records ? make_float2(records[frame].shift[1], records[frame].shift[0]) : make_float2(0.0f, 0.0f);
    a += frame * a_stride;
    b += frame * b_stride;

    float sums[SUMS] = {};
    const int lines = ring_edge(outer, 0.0f, line_side);
    for (int line = blockIdx.x * RUNS + threadIdx.x / RUN_LANES; line < lines; line += gridDim.x * RUNS) {
        const float across = line * (TRANSPOSED ? step_x : step_y);
        const int start = max(ring_edge(inner, across, run_side), line == 0 ? 1 : 0);
        const int stop = ring_edge(outer, across, run_side);
#pragma unroll 2
        for (int along = start + threadIdx.x % RUN_LANES; along < stop; along += RUN_LANES) {
            const int y = TRANSPOSED ? along : line, x = TRANSPOSED ? line : along;
            const size_t up = grid.offset(y, x), down = grid.offset(y == 0 ? 0 : grid.height - y, x);
            const float ky = y * step_y, kx = x * step_x, count = x == 0 ? 1.0f : 2.0f;
            const float low_pass = __expf(-blur * PI * PI * (ky * ky + kx * kx));
            add_bin(sums, a[up], b[up], ky, kx, shift, count, low_pass, phase_only);
            add_bin(sums, a[down], b[down], -ky, kx, shift, y == 0 ? 0.0f : count, low_pass, phase_only);
        }
    }
    block_sums<BLOCK>(sums);
    if (threadIdx.x != 0) return;
    partials += ((size_t(frame) * gridDim.y + ring) * gridDim.x + blockIdx.x) * SUMS;
#pragma unroll
    for (int i = 0; i < SUMS; ++i) partials[i] = sums[i];
}

// The third fused kernel, which searches a correlation surface without ever storing it.
// Two adjacent rows make one complex line, as its real and imaginary parts.
#include "surface.cuh"
#include "tile.cuh"

// This block's band of 2 LINES rows. Half of the blocks start from the top of the surface and half end at its
// bottom, so a grid that is too small to cover it covers the smallest shifts.
__device__ __forceinline__ int own_band(int bands) {
    return blockIdx.x < (gridDim.x + 1) / 2 ? blockIdx.x : bands - (gridDim.x - blockIdx.x);
}

// The registers at either end of a line that can hold one of its first COLUMNS frequencies, or their mirrors.
constexpr int FILLED = (COLUMNS + Line::THREADS - 1) / Line::THREADS;

// Gives each line the full spectrum of (upper row + i lower row).
__device__ __forceinline__ void gather(float2 (&v)[Line::POINTS], const SurfacePair* __restrict__ band) {
    SurfacePair pairs[FILLED];
#pragma unroll
    for (int j = 0; j < FILLED; ++j) {
        const bool stored = COLUMNS % Line::THREADS == 0 || Line::index(crossing_lane(), j) < COLUMNS;
        pairs[j] = stored ? band[j * THREADS + threadIdx.x] : SurfacePair{};
    }
    float2* line = shared_line(crossing_line());
#pragma unroll
    for (int j = 0; j < FILLED; ++j) {
        const int k = Line::index(crossing_lane(), j);
        const float2 a = make_float2(pairs[j].upper.x, pairs[j].upper.y);
        const float2 b = make_float2(pairs[j].lower.x, pairs[j].lower.y);
        line[k] = make_float2(a.x - b.y, a.y + b.x);
        // Frequency 0 has no mirror image, so its thread clears the one place that nothing else fills.
        const bool mirrored = j != 0 || k != 0;
        line[SIDE - (mirrored ? k : FILLED * Line::THREADS)] =
            mirrored ? make_float2(a.x + b.y, b.x - a.y) : float2{};
    }
    __syncthreads();
#pragma unroll
    for (int j = 0; j < Line::POINTS; ++j) {
        const bool filled = j < FILLED || j >= Line::POINTS - FILLED;
        v[j] = filled ? shared_line(own_line())[Line::index(own_lane(), j)] : make_float2(-0.0f, -0.0f);
    }
}

// A value gives up its lowest bits to name its register, so that one maximum finds both.
constexpr unsigned TAGS = Line::POINTS;

__device__ __forceinline__ float tagged(float value, unsigned tag) {
    return __uint_as_float((__float_as_uint(value) & ~(TAGS - 1)) | tag);
}

__device__ __forceinline__ void offer(Peak& peak, float best, int y, int height, Interval along_y) {
    const unsigned position = y * SIDE + Line::index(own_lane(), __float_as_uint(best) % TAGS);
    const bool allowed = best > 0.5f * Peak::LOWEST && along_y.holds(signed_index(y, height));
    peak.offer(tagged(best, 0) * SurfaceValue::unit(height), position, allowed);
}

// Inverts one band of a surface, and stores the keys of its highest allowed points: one for each warp if
// PHASE_ONLY, and otherwise, to find the peak's rival among them, one for each warp's part of each row.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    search_rows(Search search, const SurfacePair* __restrict__ surfaces,
                unsigned long long* __restrict__ keys, int height) {
    const int bands = unsigned(height) / (2 * LINES), band = own_band(bands);
    float2 v[Line::POINTS];
    gather(v, surfaces + (size_t(blockIdx.y) * bands + band) * (COLUMNS * LINES));
    Line::inverse(v, shared_line(own_line()), own_lane());

    const Interval along_y = search.along(0, blockIdx.y), along_x = search.along(1, blockIdx.y);
    if (!along_x.holds(1 - SIDE / 2) || !along_x.holds(SIDE / 2)) {
#pragma unroll
        for (int j = 0; j < Line::POINTS; ++j) {
            const int shift = signed_index(Line::index(own_lane(), j), SIDE);
            if (!along_x.holds(shift)) v[j] = make_float2(Peak::LOWEST, Peak::LOWEST);
        }
    }
    float upper = Peak::LOWEST, lower = Peak::LOWEST;
#pragma unroll
    for (int j = 0; j < Line::POINTS; ++j) {
        upper = fmaxf(upper, tagged(v[j].x, j));
        lower = fmaxf(lower, tagged(v[j].y, j));
    }
    const int top = 2 * (band * LINES + own_line());
    const size_t block = size_t(blockIdx.y) * gridDim.x + blockIdx.x;
    Peak peaks[2];
    offer(peaks[0], upper, top, height, along_y);
    offer(peaks[PHASE_ONLY ? 0 : 1], lower, top + 1, height, along_y);
    if constexpr (PHASE_ONLY) {
        peaks[0].store<WARP>(keys + block * (THREADS / WARP) + threadIdx.x / WARP);
    } else {
        constexpr int LANES = Line::THREADS < WARP ? Line::THREADS : WARP, PARTS = Line::THREADS / LANES;
        keys += (block * LINES + own_line()) * 2 * PARTS + own_lane() / LANES;
        peaks[0].store<LANES>(keys);
        peaks[1].store<LANES>(keys + PARTS);
    }
}

// The second fused kernel. One block takes LINES columns of a half spectrum, [frame][kx][SIDE].
// PHASE_ONLY says whether the cross-power is normalised. It is zero from BAND times the Nyquist frequency on.
#include "surface.cuh"
#include "tile.cuh"

// The grid is (blocks of a group of columns, frames, groups). Blocks that run at one time thus share a few
// columns of the reference, which stay in the cache however large it is.
__device__ __forceinline__ int own_block() { return blockIdx.z * gridDim.x + blockIdx.x; }
__device__ __forceinline__ int own_column() { return own_block() * LINES + own_line(); }

// The offset of this thread's first element.
__device__ __forceinline__ size_t own_start(int columns) {
    return (size_t(blockIdx.y) * columns + own_column()) * SIDE + own_lane();
}

__device__ __forceinline__ void load_and_transform(float2 (&v)[Line::POINTS], const float2* column) {
#pragma unroll
    for (int j = 0; j < Line::POINTS; ++j) v[j] = column[Line::index(0, j)];
    Line::forward(v, shared_line(own_line()), own_lane());
}

// Whether register j holds any of the first or last `reach` elements.
__device__ __forceinline__ bool within(int j, int reach) {
    return Line::index(0, j < Line::POINTS / 2 ? j : Line::POINTS - 1 - j) < reach;
}

__device__ __forceinline__ void store(const float2 (&v)[Line::POINTS], float2* column, int reach) {
#pragma unroll
    for (int j = 0; j < Line::POINTS; ++j) {
        if (within(j, reach)) column[Line::index(0, j)] = v[j];
    }
}

// Completes the two-dimensional transform, in place.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS) forward_columns(float2* spectra) {
    float2 v[Line::POINTS];
    spectra += own_start(gridDim.z * gridDim.x * LINES);
    load_and_transform(v, spectra);
    store(v, spectra, SIDE);
}

// Where row y of column 0 lies in a surface. Rows whose bits do not overlap add up, and so do their places.
__device__ __forceinline__ unsigned surface_place(unsigned y) {
    return y / BAND_ROWS * (COLUMNS * BAND_ROWS) + y % BAND_ROWS;
}

__device__ __forceinline__ void store_surface(const float2 (&v)[Line::POINTS], SurfaceValue* column,
                                              int reach) {
#pragma unroll
    for (int j = 0; j < Line::POINTS; ++j) {
        if (within(j, reach)) column[surface_place(Line::index(0, j))] = SurfaceValue::of(v[j], SIDE);
    }
}

// Forward transform, cross-power with `reference`, [kx][SIDE], and inverse transform, all in registers. If
// `keep` is set, a normalised cross-power replaces the spectrum. Only the surface's rows within `reach` are
// stored. Each frame's reference lies `stride` further on, which is 0 if they share one.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    correlate_columns(float2* __restrict__ spectra, const float2* __restrict__ reference, long long stride,
                      SurfaceValue* __restrict__ surfaces, float2* __restrict__ totals, int keep, int reach) {
    constexpr int PASSED = int(BAND * SIDE / 2), WARPS = THREADS / WARP;
    float2 v[Line::POINTS];
    spectra += own_start(COLUMNS);
    load_and_transform(v, spectra);

    reference += blockIdx.y * stride + own_column() * SIDE + own_lane();
    CrossPower cross_power = {PHASE_ONLY};
#pragma unroll
    for (int j = 0; j < Line::POINTS; ++j) {
        // Unlike +0, -0 changes nothing that it is added to, so the compiler can drop those additions.
        v[j] =
            within(j, PASSED) ? cross_power(reference[Line::index(0, j)], v[j]) : make_float2(-0.0f, -0.0f);
    }
    totals += (size_t(blockIdx.y) * (COLUMNS / LINES) + own_block()) * WARPS;
    cross_power.store(totals, own_column() == 0 ? 1.0f : 2.0f);
    if (PHASE_ONLY && keep) store(v, spectra, PASSED);

    Line::inverse(v, shared_line(own_line()), own_lane());
    surfaces += size_t(blockIdx.y) * (COLUMNS * SIDE) + own_column() * BAND_ROWS + surface_place(own_lane());
    if (2 * reach >= SIDE) {  // the usual case, compiled without a test for each register
        store_surface(v, surfaces, SIDE);
    } else {
        store_surface(v, surfaces, reach);
    }
}

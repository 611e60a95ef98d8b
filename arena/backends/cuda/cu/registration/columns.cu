// The second fused kernel. One block takes LINES columns of a half spectrum, [frame][kx][SIDE], in place.
// PHASE_ONLY says whether the cross-power is normalised.
#include "tile.cuh"

__device__ __forceinline__ int own_column() { return blockIdx.x * LINES + own_line(); }

// The offset of this thread's first element.
__device__ __forceinline__ size_t own_start() {
    return (size_t(blockIdx.y) * gridDim.x * LINES + own_column()) * SIDE + own_lane();
}

__device__ __forceinline__ void load_and_transform(float2 (&v)[Line::POINTS], const float2* column) {
#pragma unroll
    for (int j = 0; j < Line::POINTS; ++j) v[j] = column[Line::index(0, j)];
    Line::forward(v, shared_line(own_line()), own_lane());
}

// Whether register j holds one of the first or last `reach` elements.
__device__ __forceinline__ bool within(int j, int reach) {
    const int index = Line::index(own_lane(), j);
    return j < Line::POINTS / 2 ? index < reach : index >= SIDE - reach;
}

__device__ __forceinline__ void store(const float2 (&v)[Line::POINTS], float2* column, int reach) {
#pragma unroll
    for (int j = 0; j < Line::POINTS; ++j) {
        if (within(j, reach)) column[Line::index(0, j)] = v[j];
    }
}

// Completes the two-dimensional transform.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS) forward_columns(float2* spectra) {
    float2 v[Line::POINTS];
    load_and_transform(v, spectra + own_start());
    store(v, spectra + own_start(), SIDE);
}

// Forward transform, cross-power with `reference`, [kx][SIDE], and inverse transform, all in registers.
// The cross-power within `band` also goes to `saved`, unless that is null. Only rows within `reach` are stored.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    correlate_columns(float2* spectra, const float2* __restrict__ reference, float2* __restrict__ saved,
                      float2* __restrict__ totals, int band, int reach) {
    float2 v[Line::POINTS];
    load_and_transform(v, spectra + own_start());

    reference += own_column() * SIDE + own_lane();
    CrossPower cross_power = {PHASE_ONLY};
#pragma unroll
    for (int j = 0; j < Line::POINTS; ++j) {
        const bool weighted = PHASE_ONLY || within(j, band);
        v[j] = cross_power(weighted ? reference[Line::index(0, j)] : make_float2(0.0f, 0.0f), v[j]);
    }
    cross_power.store(totals, own_column() == 0 ? 1.0f : 2.0f);
    if (saved != nullptr) store(v, saved + own_start(), band);

    Line::inverse(v, shared_line(own_line()), own_lane());
    store(v, spectra + own_start(), reach);
}

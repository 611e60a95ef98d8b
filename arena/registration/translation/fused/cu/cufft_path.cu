// The kernels that run between cuFFT's transforms. A half spectrum is [height][pitch], and its surface
// [height][2 pitch]. blockIdx.y is the frame.
#include "common.cuh"

// Leaves the cross-power of `reference` and `spectra` in both `spectra` and `surfaces`, which may be one.
// A block takes every gridDim.x-th row.
extern "C" __global__ void __launch_bounds__(BLOCK)
    cross_spectra(float2* spectra, const float2* __restrict__ reference, float2* surfaces,
                  float2* __restrict__ totals, int height, int pitch, int phase_only) {
    constexpr int ROWS_AT_ONCE = 4;  // loads cannot pass a store that may alias them
    const size_t start = size_t(blockIdx.y) * height * pitch;
    CrossPower cross_power = {phase_only != 0};
    for (int x = threadIdx.x; x < pitch; x += BLOCK) {
        for (int top = blockIdx.x; top < height; top += ROWS_AT_ONCE * gridDim.x) {
            float2 a[ROWS_AT_ONCE], b[ROWS_AT_ONCE];
#pragma unroll
            for (int i = 0; i < ROWS_AT_ONCE; ++i) {
                const int y = top + i * gridDim.x;
                if (y < height) a[i] = reference[size_t(y) * pitch + x];
                if (y < height) b[i] = spectra[start + size_t(y) * pitch + x];
            }
#pragma unroll
            for (int i = 0; i < ROWS_AT_ONCE; ++i) {
                const int y = top + i * gridDim.x;
                if (y >= height) break;
                const size_t at = start + size_t(y) * pitch + x;
                spectra[at] = b[i] = cross_power(a[i], b[i]);
                if (surfaces != spectra) surfaces[at] = b[i];
            }
        }
        if (x == 0) {  // the only column that has no mirror image
            cross_power.mass *= 0.5f;
            cross_power.energy *= 0.5f;
        }
    }
    cross_power.store(totals + (size_t(blockIdx.y) * gridDim.x + blockIdx.x) * (BLOCK / WARP), 2.0f);
}

// Each warp takes one row, and stores the key of its highest allowed point.
extern "C" __global__ void __launch_bounds__(BLOCK)
    search_surfaces(Search search, const float* __restrict__ surfaces, unsigned long long* __restrict__ keys,
                    int height, int width) {
    const Interval along_y = search.along(0, blockIdx.y), along_x = search.along(1, blockIdx.y);
    const int y = (blockIdx.x * BLOCK + threadIdx.x) / WARP;
    if (y >= height) return;
    const size_t slot = size_t(blockIdx.y) * height + y;
    const float* row = surfaces + slot * (width / 2 + 1) * 2;
    const int searched = along_y.holds(signed_index(y, height)) ? width : 0;
    Peak peak;
#pragma unroll 8
    for (int x = threadIdx.x % WARP; x < searched; x += WARP) {
        peak.offer(row[x], unsigned(y) * width + x, along_x.holds(signed_index(x, width)));
    }
    peak.store<WARP>(keys + slot);
}

// The third fused kernel, which searches a correlation surface without ever storing it.
#include "tile.cuh"

// The first pair of rows of this block. Half of the blocks start from the top of the surface and half
// end at its bottom, so a grid that is too small to cover it covers the smallest shifts.
__device__ __forceinline__ int first_pair(int pairs) {
    return blockIdx.x < (gridDim.x + 1) / 2 ? blockIdx.x * LINES : pairs - (gridDim.x - blockIdx.x) * LINES;
}

// Fills each shared line with the full spectrum of (upper row + i lower row).
__device__ __forceinline__ void gather_pairs(const float4* __restrict__ spectra, int columns, int pairs) {
    float4 halves[Line::POINTS / 2];
    spectra += size_t(blockIdx.y) * columns * pairs + first_pair(pairs) + crossing_line();
#pragma unroll
    for (int j = 0; j < Line::POINTS / 2; ++j) {
        const int k = Line::index(crossing_lane(), j);
        halves[j] = k < columns ? spectra[k * pairs] : make_float4(0.0f, 0.0f, 0.0f, 0.0f);
    }
    float2* line = shared_line(crossing_line());
#pragma unroll
    for (int j = 0; j < Line::POINTS / 2; ++j) {
        const int k = Line::index(crossing_lane(), j);
        const float4 h = halves[j];
        line[k] = make_float2(h.x - h.w, h.y + h.z);
        // Frequency 0 has no mirror image, so its thread clears the Nyquist column, which no method uses.
        const bool mirrored = j != 0 || k != 0;
        line[mirrored ? SIDE - k : SIDE / 2] = mirrored ? make_float2(h.x + h.w, h.z - h.y) : make_float2(0.0f, 0.0f);
    }
    __syncthreads();
}

// Inverts 2 LINES rows of `spectra`, laid out as forward_rows leaves it. Each warp stores its best key.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    search_rows(Search search, const float4* __restrict__ spectra, unsigned long long* __restrict__ keys,
                int columns, int height) {
    gather_pairs(spectra, columns, height / 2);
    float2 v[Line::POINTS];
    float2* line = shared_line(own_line());
#pragma unroll
    for (int j = 0; j < Line::POINTS; ++j) v[j] = line[Line::index(own_lane(), j)];
    Line::inverse(v, line, own_lane());

    const Interval along_y = search.along(0, blockIdx.y), along_x = search.along(1, blockIdx.y);
    Peak upper, lower;
#pragma unroll
    for (int j = 0; j < Line::POINTS; ++j) {
        const bool allowed = along_x.holds(signed_index(Line::index(own_lane(), j), SIDE));
        upper.offer(v[j].x, Line::index(0, j), allowed);
        lower.offer(v[j].y, Line::index(0, j), allowed);
    }
    const int top = 2 * (first_pair(height / 2) + own_line());
    const unsigned start = top * SIDE + own_lane();
    Peak peak;
    peak.offer(upper.value, start + upper.position, along_y.holds(signed_index(top, height)));
    peak.offer(lower.value, start + SIDE + lower.position, along_y.holds(signed_index(top + 1, height)));
    peak.store(keys);
}

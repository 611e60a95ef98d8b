// The first fused kernel. TAPERED says whether frames get a window, and with it zero padding.
#include "frames.cuh"
#include "tile.cuh"

// Rows `top` and `top + 1` of a frame, as the real and imaginary parts of one line.
__device__ __forceinline__ void load_pair(float2 (&v)[Line::POINTS], Frames frames, Taper taper, int top) {
    const Frame frame = frames[blockIdx.y];
    const Pixel* upper = frame.row(top) + own_lane();
    const Pixel* lower = upper + (TAPERED ? frames.columns : SIDE);
    const int upper_length = top < frames.rows ? frames.columns - own_lane() : 0;
    const int lower_length = top + 1 < frames.rows ? upper_length : 0;
#pragma unroll
    for (int j = 0; j < Line::POINTS; ++j) {
        const int x = Line::index(0, j);
        v[j].x = frame.value(!TAPERED || x < upper_length ? upper[x] : Pixel());
        v[j].y = frame.value(!TAPERED || x < lower_length ? lower[x] : Pixel());
    }
    if (!TAPERED) return;
    const float mean = taper.mean(blockIdx.y);
    const Window along_y = taper.window(0, frames.rows, blockIdx.y);
    const Window along_x = taper.window(1, frames.columns, blockIdx.y);
    const float2 weights = make_float2(along_y(top), along_y(top + 1));
#pragma unroll
    for (int j = 0; j < Line::POINTS; ++j) {
        const float2 levelled = make_float2((v[j].x - mean) * weights.x, (v[j].y - mean) * weights.y);
        v[j] = scaled(levelled, along_x(Line::index(own_lane(), j)));
    }
}

// Loads, converts, tapers and transforms 2 LINES rows, and stores their first `columns` frequencies.
// `spectra` is [frame][columns][height / 2], each element holding one frequency of two adjacent rows.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    forward_rows(Frames frames, Taper taper, float4* __restrict__ spectra, int columns) {
    float2 v[Line::POINTS];
    float2* line = shared_line(own_line());
    load_pair(v, frames, taper, 2 * (blockIdx.x * LINES + own_line()));
    Line::forward(v, line, own_lane());
    Line::sync();
#pragma unroll
    for (int j = 0; j < Line::POINTS; ++j) line[Line::index(own_lane(), j)] = scaled(v[j], 0.5f);
    __syncthreads();

    const int pairs = gridDim.x * LINES;
    const float2* mixed = shared_line(crossing_line());
    spectra += size_t(blockIdx.y) * columns * pairs + blockIdx.x * LINES + crossing_line();
#pragma unroll
    for (int j = 0; j < Line::POINTS / 2; ++j) {
        const int k = Line::index(crossing_lane(), j);
        // The upper row is the Hermitian part of the line's spectrum, and the lower row the rest.
        const float2 a = mixed[k], b = mixed[(SIDE - k) & (SIDE - 1)];
        if (k < columns) spectra[k * pairs] = make_float4(a.x + b.x, a.y - b.y, a.y + b.y, b.x - a.x);
    }
}

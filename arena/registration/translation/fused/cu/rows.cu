// The first fused kernel. PHASE_ONLY frames fill the transform as they are; others are tapered and padded.
// Two adjacent rows make one complex line, as its real and imaginary parts.
#include "taper.cuh"
#include "tile.cuh"

__device__ __forceinline__ void load_plain(float2 (&v)[Line::POINTS], Frame frame) {
    const Pixel* upper = frame.pixels + 2 * (blockIdx.x * LINES + own_line()) * SIDE + own_lane();
    const Exact level = frame.typical();
#pragma unroll
    for (int j = 0; j < Line::POINTS; ++j) {
        v[j].x = frame.difference(upper[Line::index(0, j)], level);
        v[j].y = frame.difference(upper[Line::index(0, j) + SIDE], level);
    }
}

// The block first walks down its columns in strips, which it leaves in the shared lines.
__device__ __forceinline__ void load_tapered(float2 (&v)[Line::POINTS], const TaperedFrame& frame) {
    constexpr int STRIP_LINES = LINES < 8 ? LINES : 8;
    const int top = 2 * blockIdx.x * LINES;
#pragma unroll
    for (int round = 0; round < Line::POINTS / STRIP_LINES; ++round) {
        const unsigned strip = round * THREADS + threadIdx.x;
        const int first_line = LINES == STRIP_LINES ? 0 : strip / SIDE * STRIP_LINES, x = strip % SIDE;
        float values[2 * STRIP_LINES];
        frame.strip(values, top + 2 * first_line, x);
#pragma unroll
        for (int i = 0; i < STRIP_LINES; ++i) {
            shared_line(first_line + i)[x] = make_float2(values[2 * i], values[2 * i + 1]);
        }
    }
    __syncthreads();
    const float upper = frame.along_y(top + 2 * own_line()), lower = frame.along_y(top + 2 * own_line() + 1);
#pragma unroll
    for (int j = 0; j < Line::POINTS; ++j) {
        const float2 pair = shared_line(own_line())[Line::index(own_lane(), j)];
        v[j] = make_float2(pair.x * upper, pair.y * lower);
    }
}

// Loads, converts, tapers and transforms 2 LINES rows, and stores their first `columns` frequencies.
// `spectra` is [frame][columns][height / 2], each element holding one frequency of two adjacent rows.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    forward_rows(Frames frames, Taper taper, float4* __restrict__ spectra, int columns) {
    float2 v[Line::POINTS];
    float2* line = shared_line(own_line());
    frames.scale *= 0.5;  // telling the two rows apart, below, doubles them
    if constexpr (PHASE_ONLY) {
        load_plain(v, frames[blockIdx.y]);
    } else {
        load_tapered(v, TaperedFrame(frames, taper, blockIdx.y));
    }
    Line::forward(v, line, own_lane());
    Line::sync();
#pragma unroll
    for (int j = 0; j < Line::POINTS; ++j) line[Line::index(own_lane(), j)] = v[j];
    __syncthreads();

    const int pairs = gridDim.x * LINES;
    const float2* mixed = shared_line(crossing_line());
    spectra += size_t(blockIdx.y) * columns * pairs + blockIdx.x * LINES + crossing_line();
#pragma unroll
    for (int j = 0; j < Line::POINTS / 2; ++j) {
        const int k = Line::index(crossing_lane(), j);
        if (k >= columns) break;
        // The upper row is the Hermitian part of the line's spectrum, and the lower row the rest.
        const float2 a = mixed[k], b = mixed[(SIDE - k) & (SIDE - 1)];
        spectra[k * pairs] = make_float4(a.x + b.x, a.y - b.y, a.y + b.y, b.x - a.x);
    }
}

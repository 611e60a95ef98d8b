// Prepares frames for cuFFT. PHASE_ONLY frames fill the transform as they are; others are tapered and padded.
#include "taper.cuh"

// Writes `images`, [frame][height][pitch]. blockIdx.y is the frame, and a thread takes a strip of one column.
extern "C" __global__ void __launch_bounds__(BLOCK)
    load_frames(Frames frames, Taper taper, float* __restrict__ images, int height, int pitch) {
    const unsigned strip = blockIdx.x * BLOCK + threadIdx.x;
    const int top = strip / pitch * STRIP_ROWS, x = strip % pitch;
    if (top >= height) return;
    float values[STRIP_ROWS];
    if constexpr (PHASE_ONLY) {
        const Frame frame = frames[blockIdx.y];
        const Exact level = frame.typical();
#pragma unroll
        for (int i = 0; i < STRIP_ROWS; ++i) {
            values[i] =
                frame.difference(frame.row(min(top + i, height - 1))[min(x, frame.columns - 1)], level);
        }
    } else {
        const TaperedFrame frame(frames, taper, blockIdx.y);
        frame.strip(values, top, x);
#pragma unroll
        for (int i = 0; i < STRIP_ROWS; ++i) values[i] *= frame.along_y(top + i);
    }
    images += (size_t(blockIdx.y) * height + top) * pitch + x;
#pragma unroll
    for (int i = 0; i < STRIP_ROWS; ++i) {
        if (top + i < height) images[size_t(i) * pitch] = values[i];
    }
}

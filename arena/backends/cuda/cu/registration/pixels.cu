// The kernels that read frames without transforming them. In each, blockIdx.y is the frame.
#include "frames.cuh"

constexpr int ROWS_AT_ONCE = 4;  // which share the cost of the window along x

// Fills taper.sums. One block takes a part of a frame, and each of its warps a few whole rows at a time.
extern "C" __global__ void __launch_bounds__(BLOCK) sum_under_window(Frames frames, Taper taper) {
    const Frame frame = frames[blockIdx.y];
    const Window along_y = taper.window(0, frames.rows, blockIdx.y);
    const Window along_x = taper.window(1, frames.columns, blockIdx.y);
    const int warp = (blockIdx.x * BLOCK + threadIdx.x) / WARP, warps = gridDim.x * BLOCK / WARP;
    float sums[2] = {};
    for (int top = warp * ROWS_AT_ONCE; top < frames.rows; top += warps * ROWS_AT_ONCE) {
        const Pixel* rows[ROWS_AT_ONCE];
        float row_sums[ROWS_AT_ONCE] = {}, row_weight = 0.0f;
#pragma unroll
        for (int i = 0; i < ROWS_AT_ONCE; ++i) rows[i] = frame.row(min(top + i, frames.rows - 1));
#pragma unroll 4
        for (int x = threadIdx.x % WARP; x < frames.columns; x += WARP) {
            const float weight = along_x(x);
            row_weight += weight;
#pragma unroll
            for (int i = 0; i < ROWS_AT_ONCE; ++i) row_sums[i] += weight * frame.value(rows[i][x]);
        }
#pragma unroll
        for (int i = 0; i < ROWS_AT_ONCE; ++i) {
            sums[0] += along_y(top + i) * row_sums[i];
            sums[1] += along_y(top + i) * row_weight;
        }
    }
    block_sums<BLOCK>(sums);
    if (threadIdx.x == 0) taper.sums[size_t(blockIdx.y) * taper.parts + blockIdx.x] = make_float2(sums[0], sums[1]);
}

// Writes tapered frames, zero-padded to [height][pitch], for cuFFT. One block takes every gridDim.x-th row.
extern "C" __global__ void __launch_bounds__(BLOCK)
    load_frames(Frames frames, Taper taper, float* __restrict__ images, int height, int pitch) {
    const Frame frame = frames[blockIdx.y];
    const Window along_y = taper.window(0, frames.rows, blockIdx.y);
    const Window along_x = taper.window(1, frames.columns, blockIdx.y);
    const float mean = taper.mean(blockIdx.y);
    for (int y = blockIdx.x; y < height; y += gridDim.x) {
        float* target = images + (size_t(blockIdx.y) * height + y) * pitch;
        const int filled = y < frames.rows ? frames.columns : 0;
#pragma unroll 4
        for (int x = threadIdx.x; x < pitch; x += BLOCK) {
            target[x] = x < filled ? (frame.value(frame.row(y)[x]) - mean) * along_y(y) * along_x(x) : 0.0f;
        }
    }
}

// Points spread along one axis of the region where a shifted frame overlaps the reference.
struct CheckPoints {
    int shift, lag, span, count;

    __device__ CheckPoints(int side, float recorded) : shift(int(recorded)) {
        lag = side < SHORTEST_AXIS ? 0 : CHECK_LAG;
        span = side - abs(shift) - lag;
        count = max(min(CHECK_GRID, span), 0);
    }

    __device__ int operator[](int i) const { return max(shift, 0) + i * span / count; }
};

// Phase correlation finds a false peak near either axis, made by the frame's edges. For a whole-pixel shift
// there, one block correlates the two images' pixel differences and records the result.
extern "C" __global__ void __launch_bounds__(BLOCK)
    check_phase(Frames frames, const float* __restrict__ reference, Record* records) {
    Record& record = records[blockIdx.y];
    const CheckPoints ys(frames.rows, record.shift[0]), xs(frames.columns, record.shift[1]);
    if (abs(ys.shift) > 1 && abs(xs.shift) > 1) return;
    const Frame frame = frames[blockIdx.y];
    const size_t lag = size_t(ys.lag) * frames.columns + xs.lag;
    float sums[3] = {};
#pragma unroll 4
    for (int point = threadIdx.x; point < ys.count * xs.count; point += BLOCK) {
        const int y = ys[point / xs.count], x = xs[point % xs.count];
        const float* fixed = reference + size_t(y) * frames.columns + x;
        const Pixel* moved = frame.row(y - ys.shift) + (x - xs.shift);
        const float u = fixed[lag] - fixed[0], w = frame.value(moved[lag]) - frame.value(moved[0]);
        sums[0] += u * w;
        sums[1] += u * u;
        sums[2] += w * w;
    }
    block_sums<BLOCK>(sums);
    const float norm = sqrtf(sums[1]) * sqrtf(sums[2]);
    if (threadIdx.x == 0) record.check = norm > 0.0f ? sums[0] / norm : 0.0f;
}

// A second opinion on plain phase correlation, whose frame edges make a false peak near either axis.
#include "frames.cuh"

// Points spread along one axis of the region where a shifted frame overlaps the reference.
struct CheckPoints {
    static constexpr int lag = CHECK_LAG;
    int shift, span, count;

    __device__ CheckPoints(int side, float recorded) : shift(int(rintf(recorded))) {
        span = side - abs(shift) - 3 * lag;
        count = max(min(CHECK_GRID, span), 0);
    }

    __device__ int operator[](int i) const { return max(shift, 0) + lag + i * span / count; }
};

// The reference is tried at the recorded shift, and a lag away in each direction.
constexpr int TRIALS = 5;
enum : int { PRODUCT, FIXED_POWER = PRODUCT + TRIALS, MOVED_POWER = FIXED_POWER + TRIALS, CHECK_SUMS };

// For a shift near an axis, one block correlates the pixel differences of frame blockIdx.y with those of the
// reference. It records the result, or 0 if another trial does better.
extern "C" __global__ void __launch_bounds__(BLOCK)
    check_phase(Frames frames, const float* __restrict__ reference, Record* records) {
    Record& record = records[blockIdx.y];
    const CheckPoints ys(frames.rows, record.shift[0]), xs(frames.columns, record.shift[1]);
    if (abs(ys.shift) > 1 && abs(xs.shift) > 1) return;
    const Frame frame = frames[blockIdx.y];
    const int down = ys.lag * frames.columns, lag = down + xs.lag;
    const int trials[TRIALS] = {0, -down, down, -xs.lag, xs.lag};
    float sums[CHECK_SUMS] = {};
#pragma unroll 4
    for (int point = threadIdx.x; point < ys.count * xs.count; point += BLOCK) {
        const int y = ys[point / xs.count], x = xs[point % xs.count];
        const float* fixed = reference + size_t(y) * frames.columns + x;
        const Pixel* pixel = frame.row(y - ys.shift) + (x - xs.shift);
        const float moved = frame.difference(pixel[lag], exact(pixel[0]));
        sums[MOVED_POWER] += moved * moved;
#pragma unroll
        for (int i = 0; i < TRIALS; ++i) {
            const float rise = fixed[trials[i] + lag] - fixed[trials[i]];
            sums[PRODUCT + i] += rise * moved;
            sums[FIXED_POWER + i] += rise * rise;
        }
    }
    block_sums<BLOCK>(sums);
    if (threadIdx.x != 0) return;
    float found[TRIALS];
    bool beaten = false;
#pragma unroll
    for (int i = 0; i < TRIALS; ++i) {
        const float norm = sqrtf(sums[FIXED_POWER + i]) * sqrtf(sums[MOVED_POWER]);
        found[i] = norm > 0.0f ? sums[PRODUCT + i] / norm : 0.0f;
        beaten |= found[i] > found[0];
    }
    record.check = beaten ? 0.0f : found[0];
}

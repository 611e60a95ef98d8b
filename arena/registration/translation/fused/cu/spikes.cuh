// The rule for spikes of preprocessing.py, for a pixel in a tile whose rows are PITCH apart. Holes are NaN.
#pragma once
#include "frames.cuh"

constexpr int RING = 8;

// The pixels around one, `far` from it. Opposite ones follow each other.
template <int PITCH>
struct Ring {
    Real values[RING];

    __device__ __forceinline__ Ring(const Real* pixel, int far)
        : values{pixel[-far],
                 pixel[far],
                 pixel[-far * PITCH],
                 pixel[far * PITCH],
                 pixel[-far * (PITCH + 1)],
                 pixel[far * (PITCH + 1)],
                 pixel[-far * (PITCH - 1)],
                 pixel[far * (PITCH - 1)]} {}

    // If so, three of them lie within `least` of the pixel, which then cannot stand out.
    __device__ __forceinline__ bool is_like(Real pixel, Real least) const {
        const auto nearer = [&](int i) { return fmin(fabs(values[i] - pixel), fabs(values[i + 1] - pixel)); };
        return (nearer(0) <= least) & (nearer(2) <= least) & (fmin(nearer(4), nearer(6)) <= least);
    }

    // The third highest for a `sign` of 1, and the third lowest for -1. NaN if fewer have a value.
    __device__ __forceinline__ Real third(Real sign) const {
        const Real none = __uint_as_float(0xff800000u);  // minus infinity
        Real first = none, second = none, last = none;
#pragma unroll
        for (int i = 0; i < RING; ++i) {
            const Real value = fmax(sign * values[i], none);
            last = fmax(last, fmin(second, value));
            second = fmax(second, fmin(first, value));
            first = fmax(first, value);
        }
        return last == none ? Real(not_a_number()) : sign * last;
    }

    __device__ __forceinline__ int holes() const {
        int count = 0;
#pragma unroll
        for (int i = 0; i < RING; ++i) count += isnan(values[i]);
        return count;
    }
};

// A cheap test that every spike passes, and few other pixels.
template <int PITCH>
__device__ __forceinline__ bool may_be_spike(const Real* pixel, Real least) {
    const Ring<PITCH> near(pixel, 1), far(pixel, 2);
    return !(isnan(*pixel) | (near.is_like(*pixel, least) & far.is_like(*pixel, least)));
}

__device__ __forceinline__ bool stands_out(Real pixel, Real low, Real high, Real least) {
    const Real allowed = SPIKE_SPREADS * fmax(high - low, Real(0)) + least;
    return pixel - high > allowed || low - pixel > allowed;
}

template <int PITCH>
__device__ __forceinline__ bool is_spike(const Real* pixel, Real least) {
    const Ring<PITCH> near(pixel, 1), far(pixel, 2);
    const Real low = near.third(-1), high = near.third(1);
    Real far_low = far.third(-1), far_high = far.third(1);
    if (near.holes() < 3 && !isnan(far_low)) {
        far_low = fmin(far_low, high);
        far_high = fmax(far_high, low);
    }
    return stands_out(*pixel, low, high, least) || stands_out(*pixel, far_low, far_high, least);
}

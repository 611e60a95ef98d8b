// What the sweeps over a spectrum add up. z is the cross-power, u = z exp(i k . shift), and k is in units of
// pi radians a pixel. In a ring, p is the refining passes' low-pass; on the coarse surface it is 1.
#pragma once
#include "common.cuh"

enum : int {
    HEIGHT,                        // p Re u
    SLOPE,                         // -p k Im u
    CURVATURE = SLOPE + 2,         // p k k' Re u
    SURFACE_SUMS = CURVATURE + 3,  // the rest are for rings only
    SIZE = SURFACE_SUMS,           // 1
    POWER_A,
    POWER_B,
    COHERENT,                // Re u
    STRAY,                   // Im u sin(k . shift)
    SQUARED_SINE,            // sin(k . shift)^2
    COSINE,                  // cos(k . shift)
    PULL,                    // -p k sin(k . shift)
    SCATTER = PULL + 2,      // k k' (p Im u)^2
    RESIDUAL = SCATTER + 3,  // (p Im u)^2
    RING_SUMS,
};
static_assert(SURFACE_SUMS == HOST_SURFACE_SUMS && RING_SUMS == HOST_RING_SUMS,
              "the host reserves other numbers");

// In units of pi radians a pixel.
struct Frequency {
    float y, x;

    __device__ __forceinline__ float squared() const { return y * y + x * x; }

    // exp(i k . shift), with whole turns taken off first, as the fast sine needs.
    __device__ __forceinline__ float2 ramp(const float (&shift)[2]) const {
        const float half_turns = y * shift[0] + x * shift[1];
        float2 z;
        __sincosf(PI * (half_turns - 2.0f * rintf(0.5f * half_turns)), &z.y, &z.x);
        return z;
    }

    // The factor that undoes the Laplacian.
    __device__ __forceinline__ float integration(float softening) const {
        const float sine_y = __sinf(0.5f * PI * y), sine_x = __sinf(0.5f * PI * x);
        return __fdividef(1.0f, 4.0f * (sine_y * sine_y + sine_x * sine_x) + softening);
    }
};

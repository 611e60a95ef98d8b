// What sum_rings adds up, with z = a conj(b) exp(i k . shift) and k in units of pi radians a pixel.
#pragma once
#include "common.cuh"

enum : int {
    SIZE,
    POWER_A,
    POWER_B,
    COHERENT,                 // Re z
    HEIGHT,                   // Re z, low-passed like all that follow
    SLOPE,                    // -k Im z
    CURVATURE = SLOPE + 2,    // k k' Re z
    SCATTER = CURVATURE + 3,  // k k' (Im z)^2
    SUMS = SCATTER + 3,
};
static_assert(SUMS == RING_SUMS, "the host reserves another number");

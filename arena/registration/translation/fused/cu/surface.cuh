// A correlation surface between the second and the third fused kernel: transformed back along y, but not yet
// along x. It is laid out [frame][band of rows][COLUMNS][BAND_ROWS], so that the third kernel's block, which
// takes one band, reads one run of memory.
#pragma once
#include "common.cuh"

#if PHASE_ONLY
// Sums of `height` unit phasors need no exponent, and 16 bits round them a thousand times below their noise.
// That saves a fifth of all traffic. Only the search for the whole-pixel peak sees these values.
struct alignas(4) SurfaceValue {
    static constexpr float FULL_SCALE = 32000.0f;
    short x, y;

    static __device__ __forceinline__ float unit(int height) { return height / FULL_SCALE; }

    // Adding 1.5 * 2^23 leaves a float's rounded value in its lowest bits.
    static __device__ __forceinline__ SurfaceValue of(float2 z, int height) {
        constexpr float ROUNDER = 0x1.8p23f;
        const float scale = FULL_SCALE / height;
        return {short(__float_as_int(fmaf(z.x, scale, ROUNDER))),
                short(__float_as_int(fmaf(z.y, scale, ROUNDER)))};
    }
};
#else
struct alignas(8) SurfaceValue {
    float x, y;

    static __device__ __forceinline__ float unit(int) { return 1.0f; }

    static __device__ __forceinline__ SurfaceValue of(float2 z, int) { return {z.x, z.y}; }
};
#endif

struct alignas(2 * sizeof(SurfaceValue)) SurfacePair {
    SurfaceValue upper, lower;
};

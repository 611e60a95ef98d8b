// Walking over the bins of a half spectrum, [kx][ky], that lie between two radii.
#pragma once
#include "sums.cuh"

// A kernel argument: the size of the transform.
struct Grid {
    int height, width;

    __device__ __forceinline__ size_t offset(int y, int x) const { return size_t(x) * height + y; }

    __device__ __forceinline__ float across(int x) const { return x * (2.0f / width); }
};

__device__ __forceinline__ float ring_radius(int ring) {
    return ring < RINGS ? float(ring * ring) / (RING_SCALE * RING_SCALE) : 2.0f;
}

// The first index, along an axis of `side`, that lies at least `radius` from the origin on a line `across`
// from it. Rings share their edges, so every bin is in exactly one. None reaches the Nyquist frequency.
__device__ __forceinline__ int ring_edge(float radius, float across, int side) {
    const float rest = sqrtf(fmaxf(radius * radius - across * across, 0.0f));
    return min(int(ceilf(rest * 0.5f * side)), (side + 1) / 2);
}

// A ring crosses line x in one run of bins, and in its mirror image at -ky. This calls
// visit(y, frequency, count) for one thread's share of both, each bin standing for `count` in the full
// spectrum. The thread is number `lane` of the `lanes` that walk the run together.
template <typename Visit>
__device__ __forceinline__ void for_each_of_run(Grid grid, int x, float inner, float outer, int lane,
                                                int lanes, Visit visit) {
    const float step = 2.0f / grid.height, across = grid.across(x), count = x == 0 ? 1.0f : 2.0f;
    const int start = max(ring_edge(inner, across, grid.height), x == 0 ? 1 : 0);
    const int stop = ring_edge(outer, across, grid.height);
    for (int y = start + lane; y < stop; y += lanes) {
        visit(y, Frequency{y * step, across}, count);
        visit(y == 0 ? 0 : grid.height - y, Frequency{-y * step, across}, y == 0 ? 0.0f : count);
    }
}

// Adds `value` k k' to a symmetric matrix.
__device__ __forceinline__ void add_moments(float* matrix, Frequency k, float value) {
    matrix[0] += k.y * k.y * value;
    matrix[1] += k.y * k.x * value;
    matrix[2] += k.x * k.x * value;
}

__device__ __forceinline__ void add_to_surface(float* sums, Frequency k, float2 u) {
    sums[HEIGHT] += u.x;
    sums[SLOPE] -= k.y * u.y;
    sums[SLOPE + 1] -= k.x * u.y;
    add_moments(sums + CURVATURE, k, u.x);
}

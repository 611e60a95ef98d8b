// The kernels that work on finished half spectra, [kx][ky].
#include "sums.cuh"

constexpr float LEAST_REFERENCE_POWER = 1e-20f;

// A kernel argument: the size of the transform.
struct Grid {
    int height, width;

    __device__ __forceinline__ size_t offset(int y, int x) const { return size_t(x) * height + y; }
};

// Turns a reference's spectrum into what frames are multiplied by: weighted by a radial `table`, or, if that
// is null, normalised. The mean and the Nyquist bins say nothing of a shift. One block takes one line.
extern "C" __global__ void __launch_bounds__(BLOCK)
    weigh_reference(const float2* __restrict__ spectrum, const float* __restrict__ table,
                    float2* __restrict__ weighted, Grid grid, float softening, int table_size) {
    const int x = blockIdx.x;
    spectrum += blockIdx.y * grid.offset(0, grid.width / 2);  // blockIdx.y is the reference
    weighted += blockIdx.y * grid.offset(0, gridDim.x);
    table += size_t(blockIdx.y) * table_size;
    for (int y = threadIdx.x; y < grid.height; y += BLOCK) {
        const float2 z = spectrum[grid.offset(y, x)];
        float weight;
        if (table == nullptr) {
            weight = squared_magnitude(z) < LEAST_REFERENCE_POWER ? 0.0f : rsqrtf(squared_magnitude(z));
        } else {
            const double ky = 2.0 * signed_index(y, grid.height) / grid.height, kx = 2.0 * x / grid.width;
            const int step = int(RADIAL_STEPS * sqrt(ky * ky + kx * kx));
            const float integration = Frequency{float(ky), float(kx)}.integration(softening);
            weight = step < RADIAL_STEPS ? table[step] * integration * integration : 0.0f;  // the frame's too
        }
        const bool unused = (y == 0 && x == 0) || 2 * y == grid.height;
        weighted[grid.offset(y, x)] = scaled(z, unused ? 0.0f : weight);
    }
}

// The first index, along an axis of `side`, that lies at least `radius` from the origin on a line `across`
// from it. Rings share their edges, so every bin is in exactly one. None reaches the Nyquist frequency.
__device__ __forceinline__ int ring_edge(float radius, float across, int side) {
    const float rest = sqrtf(fmaxf(radius * radius - across * across, 0.0f));
    return min(int(ceilf(rest * 0.5f * side)), (side + 1) / 2);
}

// Calls visit(offset, frequency, count) for this thread's share of the bins from radius `inner` to `outer`,
// each standing for `count` in the full spectrum. The ring crosses each line of the spectrum in one run of
// bins, and in its mirror image at -ky. LANES threads walk a run together, and blockIdx.x picks the lines.
template <int LANES, typename Visit>
__device__ __forceinline__ void for_each_bin(Grid grid, float inner, float outer, Visit visit) {
    constexpr int RUNS = BLOCK / LANES;
    const float step_y = 2.0f / grid.height, step_x = 2.0f / grid.width;
    const int lines = ring_edge(outer, 0.0f, grid.width);
    for (int x = blockIdx.x * RUNS + threadIdx.x / LANES; x < lines; x += gridDim.x * RUNS) {
        const float across = x * step_x;
        const int start = max(ring_edge(inner, across, grid.height), x == 0 ? 1 : 0);
        const int stop = ring_edge(outer, across, grid.height);
#pragma unroll 2
        for (int y = start + threadIdx.x % LANES; y < stop; y += LANES) {
            const float count = x == 0 ? 1.0f : 2.0f;
            visit(grid.offset(y, x), Frequency{y * step_y, x * step_x}, count);
            visit(grid.offset(y == 0 ? 0 : grid.height - y, x), Frequency{-y * step_y, x * step_x},
                  y == 0 ? 0.0f : count);
        }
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

// The coarse surface and its derivatives at each frame's recorded shift, from its cross-power below `band`.
// blockIdx.y is the frame, and `partials` is [frame][block][SURFACE_SUMS].
extern "C" __global__ void __launch_bounds__(BLOCK)
    sum_surface(const float2* __restrict__ crossed, long long stride, const Record* __restrict__ records,
                float* __restrict__ partials, Grid grid, float band) {
    const float shift[2] = {records[blockIdx.y].shift[0], records[blockIdx.y].shift[1]};
    crossed += blockIdx.y * stride;
    float sums[SURFACE_SUMS] = {};
    for_each_bin<WARP>(grid, 0.0f, band, [&](size_t at, Frequency k, float count) {
        add_to_surface(sums, k, scaled(product(crossed[at], k.ramp(shift)), count));
    });
    store_block_sums<BLOCK>(sums, partials, size_t(blockIdx.y) * gridDim.x + blockIdx.x);
}

__device__ __forceinline__ float ring_radius(int ring) {
    return ring < RINGS ? float(ring * ring) / (RING_SCALE * RING_SCALE) : 2.0f;
}

// Compares the spectra of two Laplacians, ring by ring, at each frame's recorded shift, or at 0 if `records`
// is null. The grid is (blocks, rings, frames), and `partials` is [frame][ring][block][RING_SUMS].
extern "C" __global__ void __launch_bounds__(BLOCK)
    sum_rings(const float2* __restrict__ a, const float2* __restrict__ b, long long stride,
              const Record* __restrict__ records, float* __restrict__ partials, Grid grid, float softening) {
    const unsigned ring = blockIdx.y, frame = blockIdx.z;
    const float shift[2] = {records ? records[frame].shift[0] : 0.0f,
                            records ? records[frame].shift[1] : 0.0f};
    a += frame * stride;
    b += frame * stride;
    float sums[RING_SUMS] = {};
    for_each_bin<RUN_LANES>(grid, ring_radius(ring), ring_radius(ring + 1),
                            [&](size_t at, Frequency k, float count) {
                                const float integration = k.integration(softening),
                                            low_pass = __expf(-FINE_LOW_PASS * PI * PI * k.squared());
                                const float2 fixed = scaled(a[at], integration),
                                             moved = scaled(b[at], integration), ramp = k.ramp(shift);
                                const float2 z = product(fixed, conjugate(moved)), u = product(z, ramp);
                                const float stray = count * (low_pass * u.y) * (low_pass * u.y);
                                add_to_surface(sums, k, scaled(u, count * low_pass));
                                sums[SIZE] += count;
                                sums[POWER_A] += count * squared_magnitude(fixed);
                                sums[POWER_B] += count * squared_magnitude(moved);
                                sums[COHERENT] += count * u.x;
                                sums[STRAY] += count * u.y * ramp.y;
                                sums[SQUARED_SINE] += count * ramp.y * ramp.y;
                                sums[COSINE] += count * ramp.x;
                                sums[PULL] -= k.y * (count * low_pass * ramp.y);
                                sums[PULL + 1] -= k.x * (count * low_pass * ramp.y);
                                add_moments(sums + SCATTER, k, stray);
                                sums[RESIDUAL] += stray;
                            });
    store_block_sums<BLOCK>(sums, partials, (size_t(frame) * gridDim.y + ring) * gridDim.x + blockIdx.x);
}

// The kernels that work on finished half spectra, [kx][ky].
#include "sweeps.cuh"

constexpr float LEAST_REFERENCE_POWER = 1e-20f;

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

// Calls visit(offset, frequency, count) for this thread's share of the bins from radius `inner` to `outer`.
// LANES threads walk a line's run together, and blockIdx.x picks the lines.
template <int LANES, typename Visit>
__device__ __forceinline__ void for_each_bin(Grid grid, float inner, float outer, Visit visit) {
    constexpr int RUNS = BLOCK / LANES;
    const int lines = ring_edge(outer, 0.0f, grid.width);
    for (int x = blockIdx.x * RUNS + threadIdx.x / LANES; x < lines; x += gridDim.x * RUNS) {
        for_each_of_run(grid, x, inner, outer, threadIdx.x % LANES, LANES,
                        [&](int y, Frequency k, float count) { visit(grid.offset(y, x), k, count); });
    }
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

// Each ring's power and size, from the spectrum of a reference's Laplacian. The grid is (blocks, rings,
// references), and `partials` is [reference][ring][block][2].
extern "C" __global__ void __launch_bounds__(BLOCK)
    sum_powers(const float2* __restrict__ spectra, float* __restrict__ partials, Grid grid, float softening) {
    const unsigned ring = blockIdx.y;
    spectra += blockIdx.z * grid.offset(0, grid.width / 2);
    float sums[2] = {};
    for_each_bin<RUN_LANES>(
        grid, ring_radius(ring), ring_radius(ring + 1), [&](size_t at, Frequency k, float count) {
            sums[0] += count * squared_magnitude(scaled(spectra[at], k.integration(softening)));
            sums[1] += count;
        });
    store_block_sums<BLOCK>(sums, partials, (size_t(blockIdx.z) * gridDim.y + ring) * gridDim.x + blockIdx.x);
}

// A refining pass's second kernel. It finishes the spectra of two Laplacians, and compares them ring by ring
// without storing them. A block holds a few columns of both: line 2 c is the reference's, and 2 c + 1 the
// frame's.
#include "sweeps.cuh"
#include "tile.cuh"

constexpr int COLUMNS = LINES / 2;
// A group of threads works on one ring, in all the block's columns. More groups share the work more evenly,
// and leave more to add up.
constexpr int GROUPS = THREADS / COLUMNS < 64 ? THREADS / COLUMNS : 64, LANES = THREADS / GROUPS;
constexpr int TOTALS = FINE_RINGS * RING_SUMS, OWN_TOTALS = (TOTALS + THREADS - 1) / THREADS;
static_assert(GROUPS >= FINE_RINGS && LANES <= WARP, "each ring needs a group, and each group one warp");
static_assert(GROUPS * RING_SUMS <= 2 * LINES * PITCH, "the groups' sums take the place of the lines");

// Each ring that crosses the line gets one group, and a share of the others by the length of its run.
__device__ __forceinline__ int first_group(int ring, float across) {
    int missed = 0;
#pragma unroll
    for (int next = 1; next < FINE_RINGS; ++next) missed += ring_radius(next) <= across;
    const int spare = GROUPS - (FINE_RINGS - missed),
              whole = ring_edge(ring_radius(FINE_RINGS), across, SIDE);
    return max(ring - missed, 0) + ring_edge(ring_radius(ring), across, SIDE) * spare / whole;
}

__device__ __forceinline__ int ring_of(int group, const int* firsts) {
    int ring = 0;
#pragma unroll
    for (int step = FINE_RINGS / 2; step > 0; step /= 2) ring += firsts[ring + step] <= group ? step : 0;
    return ring;
}

__device__ __forceinline__ void add_to_ring(float* sums, Frequency k, float count, float2 fixed, float2 moved,
                                            float2 ramp, float softening) {
    const float integration = k.integration(softening), weight = count * integration * integration;
    const float low_pass = __expf(-FINE_LOW_PASS * PI * PI * k.squared());
    const float2 u = scaled(product(product(fixed, conjugate(moved)), ramp), integration * integration);
    const float stray = count * (low_pass * u.y) * (low_pass * u.y);
    add_to_surface(sums, k, scaled(u, count * low_pass));
    sums[SIZE] += count;
    sums[POWER_A] += weight * squared_magnitude(fixed);
    sums[POWER_B] += weight * squared_magnitude(moved);
    sums[COHERENT] += count * u.x;
    sums[STRAY] += count * u.y * ramp.y;
    sums[SQUARED_SINE] += count * ramp.y * ramp.y;
    sums[COSINE] += count * ramp.x;
    sums[PULL] -= k.y * (count * low_pass * ramp.y);
    sums[PULL + 1] -= k.x * (count * low_pass * ramp.y);
    add_moments(sums + SCATTER, k, stray);
    sums[RESIDUAL] += stray;
}

__device__ __forceinline__ void transform_into_line(const float2* __restrict__ column) {
    float2 v[Line::POINTS];
    float2* line = shared_line(own_line());
#pragma unroll
    for (int j = 0; j < Line::POINTS; ++j) v[j] = column[Line::index(own_lane(), j)];
    Line::forward(v, line, own_lane());
    Line::sync();
#pragma unroll
    for (int j = 0; j < Line::POINTS; ++j) line[Line::index(own_lane(), j)] = v[j];
}

// `a` and `b` are what forward_rows left, and the phases are those at each frame's recorded shift.
// blockIdx.y is the frame, and `partials` is [frame][ring][block][RING_SUMS].
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    sum_rings(const float2* __restrict__ a, const float2* __restrict__ b, const Record* __restrict__ records,
              float* __restrict__ partials, int width, float softening) {
    __shared__ int firsts[FINE_RINGS + 1];
    const Grid grid = {SIDE, width};
    const float2* spectrum = (own_line() % 2 ? b : a) + blockIdx.y * grid.offset(0, width / 2);
    const float shift[2] = {records[blockIdx.y].shift[0], records[blockIdx.y].shift[1]};
    const int group = threadIdx.x / LANES, column = threadIdx.x % COLUMNS;
    const float2 *fixed = shared_line(2 * column), *moved = shared_line(2 * column + 1);
    float* of_group = reinterpret_cast<float*>(shared);
    float totals[OWN_TOTALS] = {};
    for (int x = blockIdx.x * COLUMNS; x < width / 2; x += gridDim.x * COLUMNS) {
        if (threadIdx.x <= FINE_RINGS) firsts[threadIdx.x] = first_group(threadIdx.x, grid.across(x));
        transform_into_line(spectrum + grid.offset(0, x + own_line() / 2));
        __syncthreads();

        const int ring = ring_of(group, firsts), lane = (threadIdx.x - firsts[ring] * LANES) / COLUMNS;
        const int lanes = (firsts[ring + 1] - firsts[ring]) * (LANES / COLUMNS);
        float sums[RING_SUMS] = {};
        for_each_of_run(grid, x + column, ring_radius(ring), ring_radius(ring + 1), lane, lanes,
                        [&](int y, Frequency k, float count) {
                            add_to_ring(sums, k, count, fixed[y], moved[y], k.ramp(shift), softening);
                        });
#pragma unroll
        for (int i = 0; i < RING_SUMS; ++i) sums[i] = warp_fold<LANES>(sums[i]);
        __syncthreads();
        if (threadIdx.x % LANES == 0) {
#pragma unroll
            for (int i = 0; i < RING_SUMS; ++i) of_group[group * RING_SUMS + i] = sums[i];
        }
        __syncthreads();

#pragma unroll
        for (int own = 0; own < OWN_TOTALS; ++own) {
            const int total = own * THREADS + threadIdx.x;
            if (total >= TOTALS) break;
            const int start = firsts[total / RING_SUMS], stop = firsts[total / RING_SUMS + 1];
            for (int each = start; each < stop; ++each)
                totals[own] += of_group[each * RING_SUMS + total % RING_SUMS];
        }
        __syncthreads();
    }
#pragma unroll
    for (int own = 0; own < OWN_TOTALS; ++own) {
        const int total = own * THREADS + threadIdx.x;
        const size_t ring = size_t(blockIdx.y) * FINE_RINGS + total / RING_SUMS;
        if (total < TOTALS)
            partials[(ring * gridDim.x + blockIdx.x) * RING_SUMS + total % RING_SUMS] = totals[own];
    }
}

// The kernels that turn partial results into records. One block takes one frame, blockIdx.y.
#include "sums.cuh"

// Starts a record from the warps' peak keys and cross-power totals. The block is one warp.
extern "C" __global__ void __launch_bounds__(WARP)
    record_peak(const unsigned long long* __restrict__ keys, const float2* __restrict__ totals,
                Record* __restrict__ records, int key_count, int total_count, int height, int width) {
    keys += size_t(blockIdx.y) * key_count;
    totals += size_t(blockIdx.y) * total_count;
    unsigned long long best = Peak().key();
    float mass = 0.0f, energy = 0.0f;
#pragma unroll 8
    for (int i = threadIdx.x; i < key_count; i += WARP) best = Largest()(best, keys[i]);
#pragma unroll 8
    for (int i = threadIdx.x; i < total_count; i += WARP) {
        mass += totals[i].x;
        energy += totals[i].y;
    }
    const Peak peak = Peak::from_key(warp_fold(best, Largest()));
    Record record = {};
    record.shift[0] = signed_index(peak.position / width, height);
    record.shift[1] = signed_index(peak.position % width, width);
    record.peak = record.height = peak.value;
    record.mass = warp_fold(mass);
    record.energy = warp_fold(energy);
    record.check = 1.0f;
    if (threadIdx.x == 0) records[blockIdx.y] = record;
}

// A ring's weight from its measured coherence. The lanes of a warp hold one ring each, or zeros.
// `filled` is the share of the transform that the frame covers, as padding adds no independent bins.
__device__ __forceinline__ double coherence_weight(const float (&sums)[SUMS], float filled) {
    const double size = fmaxf(sums[SIZE], 1.0f);
    const double power = sqrt(double(sums[POWER_A]) * sums[POWER_B]) / size, coherent = sums[COHERENT] / size;
    const double noise = fmax(power - coherent, RING_FLOOR * power) + SPECTRUM_FLOOR * warp_fold(power, Largest());
    const double signal = coherent - SIGNIFICANCE * noise / sqrt(size * filled);
    return signal > 0.0 ? signal / (noise * (2.0 * signal + noise)) : 0.0;
}

// Moves a shift toward the top of a surface with this slope and curvature. An axis that is not free stays.
__device__ __forceinline__ void climb(float (&shift)[2], double (&slope)[2], double (&curvature)[3],
                                      const bool (&free)[2]) {
    for (int axis = 0; axis < 2; ++axis) {
        if (free[axis]) continue;
        slope[axis] = curvature[1] = 0.0;
        curvature[2 * axis] = 1.0;
    }
    const double determinant = curvature[0] * curvature[2] - curvature[1] * curvature[1];
    for (int axis = 0; axis < 2; ++axis) {
        if (curvature[0] > 0.0 && determinant > 0.0) {
            const double step = (curvature[2 - 2 * axis] * slope[axis] - curvature[1] * slope[1 - axis]) / determinant;
            shift[axis] += fmin(fmax(step, -LONGEST_STEP), LONGEST_STEP);
        } else {
            shift[axis] += 0.5 * LONGEST_STEP * ((slope[axis] > 0.0) - (slope[axis] < 0.0));
        }
    }
}

// One Newton step from what sum_rings left: on the coarse surface for one ring, else weighted by coherence.
extern "C" __global__ void __launch_bounds__(STEP_BLOCK)
    newton_step(const float* __restrict__ partials, Record* __restrict__ records, int rings, int slices,
                float filled, int free_y, int free_x) {
    static_assert(RINGS <= WARP && RINGS * SUMS <= STEP_BLOCK, "each sum needs a thread, and each ring a lane");
    __shared__ float of_ring[RINGS * SUMS];
    if (threadIdx.x < rings * SUMS) {
        partials += (size_t(blockIdx.y) * rings + threadIdx.x / SUMS) * slices * SUMS + threadIdx.x % SUMS;
        float sum = 0.0f;
#pragma unroll 8
        for (int slice = 0; slice < slices; ++slice) sum += partials[slice * SUMS];
        of_ring[threadIdx.x] = sum;
    }
    __syncthreads();
    if (threadIdx.x >= WARP) return;

    float sums[SUMS];
#pragma unroll
    for (int i = 0; i < SUMS; ++i) sums[i] = threadIdx.x < rings ? of_ring[threadIdx.x * SUMS + i] : 0.0f;
    const bool coarse = rings == 1;
    const double weight = coarse ? 1.0 : coherence_weight(sums, filled);
    const double height = warp_fold(weight * sums[HEIGHT]);
    double slope[2], curvature[3], scatter[3];
#pragma unroll
    for (int i = 0; i < 2; ++i) slope[i] = PI * warp_fold(weight * sums[SLOPE + i]);
#pragma unroll
    for (int i = 0; i < 3; ++i) {
        curvature[i] = PI * PI * warp_fold(weight * sums[CURVATURE + i]);
        scatter[i] = PI * PI * warp_fold(weight * weight * sums[SCATTER + i]);
    }
    if (threadIdx.x != 0) return;

    Record& record = records[blockIdx.y];
    const bool free[2] = {free_y != 0, free_x != 0};
    climb(record.shift, slope, curvature, free);
    record.height = height;
    if (coarse) record.peak = height;
    for (int i = 0; i < 3; ++i) {
        record.curvature[i] = curvature[i];
        if (!coarse) record.scatter[i] = scatter[i];
    }
}

// The kernels that turn partial results into records. One block takes one frame, blockIdx.y.
// `filled` is the share of the transform that the frame covers, as padding adds no independent bins.
#include "sums.cuh"

// Starts a record from the peak keys and the cross-power totals. The rival is the highest of the rows' peaks
// that lie more than `rival_distance` from the winner, and a summit is no lower than the rows beside it.
// A row has `row_keys` keys; if 0, no rival is sought.
extern "C" __global__ void __launch_bounds__(BLOCK)
    record_peak(const unsigned long long* __restrict__ keys, const float2* __restrict__ totals,
                Record* __restrict__ records, int key_count, int total_count, int height, int width,
                int row_keys, int rival_distance, int rows, int columns, float filled) {
    keys += size_t(blockIdx.y) * key_count;
    totals += size_t(blockIdx.y) * total_count;
    unsigned long long best = Peak().key();
    float sums[2] = {}, rival = 0.0f, summit = 0.0f;
#pragma unroll 4
    for (int i = threadIdx.x; i < key_count; i += BLOCK) best = Largest()(best, keys[i]);
#pragma unroll 4
    for (int i = threadIdx.x; i < total_count; i += BLOCK) {
        sums[0] += totals[i].x;
        sums[1] += totals[i].y;
    }
    const Peak peak = Peak::from_key(block_fold<BLOCK>(best, Largest()));
    const int2 shift = peak.shift(height, width);
    const auto handicap = [&](int2 place) {
        const float y = float(place.y) / rows, x = float(place.x) / columns;
        return fminf(1.0f + HANDICAP * (y * y + x * x), LARGEST_HANDICAP);
    };
    const auto top_of_row = [&](int first) {
        first = (first + key_count) % key_count;
        unsigned long long of_row = keys[first];
        for (int part = 1; part < row_keys; ++part) of_row = Largest()(of_row, keys[first + part]);
        return Peak::from_key(of_row);
    };
    for (int first = threadIdx.x * row_keys; first < key_count && row_keys > 0; first += BLOCK * row_keys) {
        const Peak other = top_of_row(first);
        const int2 place = other.shift(height, width);
        if (max(abs(place.y - shift.y), abs(place.x - shift.x)) <= rival_distance) continue;
        rival = fmaxf(rival, other.value);
        if (other.value >= fmaxf(top_of_row(first - row_keys).value, top_of_row(first + row_keys).value))
            summit = fmaxf(summit, other.value * handicap(place));
    }
    rival = block_fold<BLOCK>(rival, Largest());
    summit = block_fold<BLOCK>(summit, Largest());
    block_sums<BLOCK>(sums);
    if (threadIdx.x != 0) return;

    Record record = {};
    record.shift[0] = shift.y;
    record.shift[1] = shift.x;
    record.peak = record.height = peak.value;
    record.mass = sums[0];
    record.energy = sums[1] / filled;
    record.check = rival > 0.0f ? 1.0f - rival / peak.value : 1.0f;
    record.clearance = summit > 0.0f ? 1.0f - summit / (peak.value * handicap(shift)) : 1.0f;
    records[blockIdx.y] = record;
}

// A kernel argument: the axes along which a shift may move.
struct Freedom {
    int along[2];
};

// A surface around a frame's shift, added up over a warp. Each lane brings `weight` times its `sums`.
struct Surface {
    double height, slope[2], curvature[3];

    template <typename T>
    __device__ __forceinline__ Surface(const T* sums, double weight) {
        height = warp_fold(weight * sums[HEIGHT]);
#pragma unroll
        for (int i = 0; i < 2; ++i) slope[i] = PI * warp_fold(weight * sums[SLOPE + i]);
#pragma unroll
        for (int i = 0; i < 3; ++i) curvature[i] = PI * PI * warp_fold(weight * sums[CURVATURE + i]);
    }

    // Newton's step along one axis, or half of the longest uphill where the surface is not a summit.
    __device__ __forceinline__ float step(int axis, Freedom free, double longest) const {
        if (!free.along[axis]) return 0.0f;
        const bool coupled = free.along[1 - axis];
        const double own = curvature[2 * axis], other = coupled ? curvature[2 - 2 * axis] : 1.0;
        const double shared = coupled ? curvature[1] : 0.0, determinant = own * other - shared * shared;
        if (!(own > 0.0 && determinant > 0.0))
            return 0.5 * longest * ((slope[axis] > 0.0) - (slope[axis] < 0.0));
        return fmin(fmax((other * slope[axis] - shared * slope[1 - axis]) / determinant, -longest), longest);
    }

    __device__ __forceinline__ void describe(Record& record, bool coarse) const {
        record.height = height;
        if (coarse) record.peak = height;
#pragma unroll
        for (int i = 0; i < 3; ++i) record.curvature[i] = curvature[i];
    }
};

// One step up the coarse surface, from what the `blocks` of sum_surface left. The block is one warp.
extern "C" __global__ void __launch_bounds__(WARP)
    climb_surface(const float* __restrict__ partials, Record* __restrict__ records, int blocks,
                  Freedom free) {
    partials += size_t(blockIdx.y) * blocks * SURFACE_SUMS;
    float sums[SURFACE_SUMS] = {};
    for (int block = threadIdx.x; block < blocks; block += WARP) {
#pragma unroll
        for (int i = 0; i < SURFACE_SUMS; ++i) sums[i] += partials[block * SURFACE_SUMS + i];
    }
    const Surface surface(sums, 1.0);
    if (threadIdx.x != 0) return;
    Record& record = records[blockIdx.y];
    surface.describe(record, true);
#pragma unroll
    for (int axis = 0; axis < 2; ++axis) record.shift[axis] += surface.step(axis, free, LONGEST_STEP);
}

// The weight of a row that lies `distance` pixels before a point, and its first two derivatives: a sinc under
// a Gaussian. It interpolates a surface that has no frequencies near Nyquist to about 1e-5.
struct Interpolant {
    static constexpr double VARIANCE = 10.0, HALF_TURN = 3.141592653589793;
    double weight, first, second;

    __device__ __forceinline__ Interpolant(double distance) {
        double sine, cosine;
        sincospi(distance, &sine, &cosine);
        const bool near = fabs(distance) < 1e-4;
        const double inverse = 1.0 / distance, limit = -HALF_TURN * HALF_TURN / 3.0;
        const double sinc = near ? 1.0 : sine * inverse / HALF_TURN;
        const double sinc_first = near ? limit * distance : (cosine - sinc) * inverse;
        const double sinc_second = near ? limit : 3.0 * limit * sinc - 2.0 * sinc_first * inverse;
        const double fall = distance * (1.0 / VARIANCE), gaussian = exp(-0.5 * distance * fall);
        weight = gaussian * sinc;
        first = gaussian * (sinc_first - fall * sinc);
        second = gaussian * (sinc_second - 2.0 * fall * sinc_first + (fall * fall - 1.0 / VARIANCE) * sinc);
    }
};

// Each lane brings one row's height, slope and curvature along x, in the units of sums.cuh.
__device__ __forceinline__ Surface interpolated(const float (&along_x)[3], Interpolant row) {
    double sums[SURFACE_SUMS];
    sums[HEIGHT] = row.weight * along_x[0];
    sums[SLOPE] = row.first * along_x[0] * (1.0 / PI);
    sums[SLOPE + 1] = row.weight * along_x[1];
    sums[CURVATURE] = -row.second * along_x[0] * (1.0 / (PI * PI));
    sums[CURVATURE + 1] = -row.first * along_x[1] * (1.0 / PI);
    sums[CURVATURE + 2] = row.weight * along_x[2];
    return Surface(sums, 1.0);
}

// All the steps up a band-limited coarse surface, from the few rows of it around the peak, as the fused
// kernels leave them (see surface.cuh). A lane takes one row, and the warps share out its frequencies.
extern "C" __global__ void __launch_bounds__(CLIMB_BLOCK)
    climb_rows(const float2* __restrict__ surfaces, Record* __restrict__ records, int height, int width,
               int columns, int band_rows, Freedom free) {
    constexpr int WARPS = CLIMB_BLOCK / WARP;
    __shared__ float of_warp[WARPS][3][WARP];
    __shared__ float shift[2];
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    Record& record = records[blockIdx.y];
    if (threadIdx.x < 2) shift[threadIdx.x] = record.shift[threadIdx.x];
    __syncthreads();

    for (int round = 0; round < NEWTON_STEPS; ++round) {
        const int y = int(floorf(shift[0])) + lane - (WARP / 2 - 1), row = y & (height - 1);
        const int in_band = row & (band_rows - 1);
        const float2* values = surfaces + (size_t(blockIdx.y) * height + row - in_band) * columns + in_band;
        const float moved[2] = {shift[0], shift[1]}, step_x = 2.0f / width;
        float along_x[3] = {};  // the row's height, slope and curvature
#pragma unroll 8
        for (int x = warp; x < columns; x += WARPS) {
            const Frequency k = {0.0f, x * step_x};
            const float2 u = scaled(product(values[x * band_rows], k.ramp(moved)), x == 0 ? 1.0f : 2.0f);
            along_x[0] += u.x;
            along_x[1] -= k.x * u.y;
            along_x[2] += k.x * k.x * u.x;
        }
#pragma unroll
        for (int i = 0; i < 3; ++i) of_warp[warp][i][lane] = along_x[i];
        __syncthreads();
        if (warp == 0) {
#pragma unroll
            for (int i = 0; i < 3; ++i) {
                for (int other = 1; other < WARPS; ++other) along_x[i] += of_warp[other][i][lane];
            }
            const Surface surface = interpolated(along_x, Interpolant(double(moved[0]) - y));
            if (lane == 0) {
                surface.describe(record, true);
                shift[0] = record.shift[0] = moved[0] + surface.step(0, free, LONGEST_STEP);
                shift[1] = record.shift[1] = moved[1] + surface.step(1, free, LONGEST_STEP);
            }
        }
        __syncthreads();
    }
}

// In what follows, lane r of a warp holds the sums of ring r, or zeros.

// The power of the sensor's fixed pattern, whose Im u is that times the sine. A scene has none.
__device__ __forceinline__ double pattern_power(const float (&sums)[RING_SUMS]) {
    const double outer = threadIdx.x >= PATTERN_RING;
    const double norm = warp_fold(outer * (sums[SQUARED_SINE] + PATTERN_DAMPING * sums[SIZE]));
    return fmax(warp_fold(outer * sums[STRAY]) / fmax(norm, double(PATTERN_DAMPING)), 0.0);
}

__device__ __forceinline__ double coherence_weight(const float (&sums)[RING_SUMS], double pattern,
                                                   float filled) {
    const double size = fmaxf(sums[SIZE], 1.0f), power = sqrt(double(sums[POWER_A]) * sums[POWER_B]) / size;
    const double coherent = (sums[COHERENT] - pattern * sums[COSINE]) / size;
    const double noise =
        fmax(power - coherent, RING_FLOOR * power) + SPECTRUM_FLOOR * warp_fold(power, Largest());
    const double signal = coherent - SIGNIFICANCE * noise / sqrt(size * filled);
    return signal > 0.0 ? signal / (noise * (2.0 * signal + noise)) : 0.0;
}

// One step up the surface that weights each ring by its coherence, from what the `blocks` of sum_rings left.
// The block has a thread for each sum of each of the FINE_RINGS.
extern "C" __global__ void __launch_bounds__(FINE_RINGS* RING_SUMS)
    climb_rings(const float* __restrict__ partials, Record* __restrict__ records, int blocks, Freedom free,
                float filled) {
    static_assert(FINE_RINGS <= WARP, "each ring needs a lane");
    __shared__ float of_ring[FINE_RINGS * RING_SUMS];
    const size_t ring = size_t(blockIdx.y) * FINE_RINGS + threadIdx.x / RING_SUMS;
    partials += ring * blocks * RING_SUMS + threadIdx.x % RING_SUMS;
    float total = 0.0f;
#pragma unroll 8
    for (int block = 0; block < blocks; ++block) total += partials[block * RING_SUMS];
    of_ring[threadIdx.x] = total;
    __syncthreads();
    if (threadIdx.x >= WARP) return;

    float sums[RING_SUMS];
#pragma unroll
    for (int i = 0; i < RING_SUMS; ++i)
        sums[i] = threadIdx.x < FINE_RINGS ? of_ring[threadIdx.x * RING_SUMS + i] : 0.0f;
    const double pattern = pattern_power(sums), weight = coherence_weight(sums, pattern, filled);
#pragma unroll
    for (int i = 0; i < 2; ++i) sums[SLOPE + i] -= pattern * sums[PULL + i];
    const Surface surface(sums, weight);
    const double residual = warp_fold(weight * weight * sums[RESIDUAL]) / filled;
    double scatter[3];
#pragma unroll
    for (int i = 0; i < 3; ++i)
        scatter[i] = PI * PI * warp_fold(weight * weight * sums[SCATTER + i]) / filled;
    if (threadIdx.x != 0) return;

    Record& record = records[blockIdx.y];
    surface.describe(record, false);
    record.residual = residual;
#pragma unroll
    for (int i = 0; i < 3; ++i) record.scatter[i] = scatter[i];
#pragma unroll
    for (int axis = 0; axis < 2; ++axis) {
        record.step[axis] = surface.step(axis, free, LONGEST_FINE_STEP);
        record.shift[axis] += record.step[axis];
    }
}

// What all registration kernels share: the record of a frame, reductions, and the peak search's rules.
// Constants in capitals that are not defined here come from translation/settings.py.
#pragma once
#include "fft.cuh"

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;
constexpr float PI = 3.14159265358979f;

// Mirrors `Record` in records.py. Pairs are (y, x), and symmetric matrices (yy, yx, xx).
struct Record {
    float shift[2];
    float peak, mass, energy, height;
    float curvature[3];
    float scatter[3];
    float check, clearance, residual;
    float step[2];
};
static_assert(sizeof(Record) == RECORD_FLOATS * sizeof(float), "the two Records differ");

struct Sum {
    template <typename T>
    __device__ T operator()(T a, T b) const {
        return a + b;
    }
};

struct Largest {
    template <typename T>
    __device__ T operator()(T a, T b) const {
        return a > b ? a : b;
    }
};

// Every one of LANES neighbours gets their result. The order is fixed, so it is the same from run to run.
template <int LANES = WARP, typename T, typename Fold = Sum>
__device__ __forceinline__ T warp_fold(T value, Fold fold = Fold()) {
#pragma unroll
    for (int distance = LANES / 2; distance > 0; distance /= 2) {
        value = fold(value, __shfl_xor_sync(ALL_LANES, value, distance));
    }
    return value;
}

// Every thread of a block of THREADS gets the result.
template <int THREADS, typename T, typename Fold = Sum>
__device__ __forceinline__ T block_fold(T value, Fold fold = Fold()) {
    __shared__ T of_warp[THREADS / WARP];
    value = warp_fold(value, fold);
    __syncthreads();
    if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    value = of_warp[0];
#pragma unroll
    for (int warp = 1; warp < THREADS / WARP; ++warp) value = fold(value, of_warp[warp]);
    return value;
}

// Leaves the totals of a block of THREADS in its thread 0. A kernel may call this once.
template <int THREADS, int COUNT>
__device__ __forceinline__ void block_sums(float (&values)[COUNT]) {
    __shared__ float of_warp[THREADS / WARP][COUNT];
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
        values[i] = warp_fold(values[i]);
        if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP][i] = values[i];
    }
    __syncthreads();
    if (threadIdx.x != 0) return;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
        for (int warp = 1; warp < THREADS / WARP; ++warp) values[i] += of_warp[warp][i];
    }
}

// Adds up a block's values, and stores them as row `slot` of `partials`.
template <int THREADS, int COUNT>
__device__ __forceinline__ void store_block_sums(float (&values)[COUNT], float* partials, size_t slot) {
    block_sums<THREADS>(values);
    if (threadIdx.x != 0) return;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) partials[slot * COUNT + i] = values[i];
}

// The shift or frequency that an index along a transformed axis stands for.
__device__ __forceinline__ int signed_index(int index, int side) {
    return index <= side / 2 ? index : index - side;
}

// rsqrtf, without its care for subnormal numbers.
__device__ __forceinline__ float inverse_root(float value) {
#ifdef __CUDA_ARCH__
    asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
#else
    return rsqrtf(value);
#endif
}

// Forms cross-power bins, and keeps the sums that become a record's mass and energy.
struct CrossPower {
    static constexpr float LEAST_POWER = 0x1p-100f;  // added to each bin's, so that an empty one stays 0
    bool phase_only;
    float mass = 0.0f, energy = 0.0f;

    __device__ __forceinline__ float2 operator()(float2 reference, float2 frame) {
        const float2 z = product(reference, conjugate(frame));
        const float power = fmaf(z.x, z.x, fmaf(z.y, z.y, LEAST_POWER)), inverse = inverse_root(power);
        const float2 bin = phase_only ? scaled(z, inverse) : z;
        mass = fmaf(power, inverse, mass);
        energy = fmaf(bin.x, bin.x, fmaf(bin.y, bin.y, energy));
        return bin;
    }

    // `count` is how often this thread's bins occur in the full spectrum. Each warp of the block has a total.
    __device__ __forceinline__ void store(float2* totals, float count) const {
        const float2 total = make_float2(warp_fold(mass * count), warp_fold(energy * count));
        if (threadIdx.x % WARP == 0) totals[threadIdx.x / WARP] = total;
    }
};

// The whole-pixel shifts that are allowed along one axis.
struct Interval {
    int low, high;

    __device__ __forceinline__ bool holds(int shift) const { return low <= shift && shift <= high; }
};

// A kernel argument: where peaks are sought.
struct Search {
    const int* guesses;  // (y, x) for each frame, or null
    int radius_y, radius_x;

    __device__ __forceinline__ Interval along(int axis, size_t frame) const {
        const int radius = axis == 0 ? radius_y : radius_x;
        if (guesses == nullptr) return {-radius, radius};
        const int guess = guesses[2 * frame + axis];
        return {max(-radius, guess - GUESS_RADIUS), min(radius, guess + GUESS_RADIUS)};
    }
};

// The highest point of a surface that a thread has seen. One that has seen none reports the origin.
struct Peak {
    static constexpr float LOWEST = -3e38f;
    static constexpr unsigned SIGN = 0x80000000u;
    float value = LOWEST;
    unsigned position = 0;  // in C order

    __device__ __forceinline__ void offer(float candidate, unsigned at, bool allowed) {
        if (allowed && candidate > value) {
            value = candidate;
            position = at;
        }
    }

    // Keys order peaks by value, and equal ones by who comes first.
    __device__ __forceinline__ unsigned long long key() const {
        const unsigned bits = __float_as_uint(value);
        return (unsigned long long)(bits & SIGN ? ~bits : bits | SIGN) << 32 | ~position;
    }

    static __device__ __forceinline__ Peak from_key(unsigned long long key) {
        const unsigned bits = unsigned(key >> 32);
        return {__uint_as_float(bits & SIGN ? bits ^ SIGN : ~bits), ~unsigned(key)};
    }

    // The position as a shift, (x, y), on a surface of this size.
    __device__ __forceinline__ int2 shift(int height, int width) const {
        return make_int2(signed_index(position % width, width), signed_index(position / width, height));
    }

    // Stores the key of the highest point that LANES neighbouring threads have seen.
    template <int LANES>
    __device__ __forceinline__ void store(unsigned long long* target) const {
        const unsigned long long best = warp_fold<LANES>(key(), Largest());
        if (threadIdx.x % LANES == 0) *target = best;
    }
};

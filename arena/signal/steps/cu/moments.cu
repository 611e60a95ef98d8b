// Means and variances of sliding windows along the middle axis of a contiguous (outer, side, inner) array.
//
// Defined by the host: SOURCE and TARGET (float, double, or double2 for a mean and a variance), BLOCK, and
// GROUP, which is at most the window's length.

struct Sums {
    double offsets, squares;
};

__device__ __forceinline__ double2 moments_of(double value) { return make_double2(value, 0.0); }
__device__ __forceinline__ double2 moments_of(double2 moments) { return moments; }

__device__ __forceinline__ void store(double2& target, double mean, double variance) {
    target = make_double2(mean, variance);
}

template <typename Real>
__device__ __forceinline__ void store(Real& target, double, double variance) {
    target = sqrt(variance);
}

__device__ __forceinline__ void add(Sums& sums, SOURCE element, double pivot) {
    const double2 moments = moments_of(element);
    const double offset = moments.x - pivot;
    sums.offsets += offset;
    sums.squares += offset * offset + moments.y;
}

// A thread takes GROUP successive windows. It sums what they share once, and then outwards in both
// directions. Nothing is subtracted from a sum, and offsets are from a shared element, so a window's
// rounding depends on its own values alone.
extern "C" __global__ void __launch_bounds__(BLOCK) window_moments(
    const SOURCE* __restrict__ source, TARGET* __restrict__ out, long long outer, long long side, long long inner,
    long long length) {
    const long long windows = side - length + 1, groups = (windows + GROUP - 1) / GROUP;
    const long long thread = blockIdx.x * (long long)BLOCK + threadIdx.x;
    const long long slab = thread / inner / groups, first = thread / inner % groups * GROUP;
    if (slab >= outer) return;
    source += (slab * side + first) * inner + thread % inner;
    out += (slab * windows + first) * inner + thread % inner;

    const double pivot = moments_of(source[(length - 1) * inner]).x;
    Sums heads[GROUP] = {};
#pragma unroll 8
    for (long long i = GROUP - 1; i < length; ++i) add(heads[GROUP - 1], source[i * inner], pivot);
#pragma unroll
    for (int i = GROUP - 2; i >= 0; --i) {
        heads[i] = heads[i + 1];
        add(heads[i], source[i * inner], pivot);
    }

    const double share = 1.0 / length;
    Sums tail = {};
#pragma unroll
    for (int i = 0; i < GROUP; ++i) {
        if (first + i >= windows) return;
        if (i > 0) add(tail, source[(length - 1 + i) * inner], pivot);
        const double mean = (heads[i].offsets + tail.offsets) * share;
        store(out[i * inner], pivot + mean, fmax((heads[i].squares + tail.squares) * share - mean * mean, 0.0));
    }
}

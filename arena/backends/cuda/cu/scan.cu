// Running totals along the middle axis of a contiguous (outer, length, inner) array of IN, as OUT.
//
// Each line is cut into `parts` of `span` elements, and a group of LANES threads, a warp or one, takes a part.
// `combine` joins values of the type TOTAL, starting from IDENTITY.

using Total = TOTAL;
constexpr int BATCH = 8;  // the loads that a thread has in flight

struct Geometry {
    long long groups, length, inner, parts, span;
};

template <class Shuffle> __device__ Total shuffled(Total total, Shuffle shuffle) {
    if constexpr (LANES > 1) {
        int words[(sizeof total + 3) / 4] = {};
        memcpy(words, &total, sizeof total);
        for (int& word : words) word = shuffle(word);
        memcpy(&total, words, sizeof total);
    }
    return total;
}

// The running total over the lanes of a group.
__device__ Total scan_lanes(Total total, int lane) {
#pragma unroll
    for (int distance = 1; distance < LANES; distance *= 2) {
        const Total earlier = shuffled(total, [=](int word) { return __shfl_up_sync(ALL_LANES, word, distance); });
        if (lane >= distance) total = combine(earlier, total);
    }
    return total;
}

__device__ Total last_lane(Total total) {
    return shuffled(total, [](int word) { return __shfl_sync(ALL_LANES, word, LANES - 1); });
}

struct Part {
    long long group, index, first, count, step;
    int lane;

    __device__ Part(const Geometry& geometry) {
        group = ((long long)blockIdx.x * THREADS + threadIdx.x) / LANES, lane = threadIdx.x % LANES;
        step = geometry.inner, index = group / step % geometry.parts;
        first = (group / step / geometry.parts * geometry.length + index * geometry.span) * step + group % step;
        count = min(geometry.span, geometry.length - index * geometry.span);
    }

    __device__ Total load(const Slots& slots, long long place) const {
        return place < count ? cast<Total>(cast<OUT>(slots.array<IN>(2)[first + place * step])) : cast<Total>(IDENTITY);
    }
};

// Leaves each part's total in the work area.
extern "C" __global__ void __launch_bounds__(THREADS) scan_totals(const Slots slots, const Geometry geometry) {
    const Part part(geometry);
    if (part.group >= geometry.groups) return;
    Total total = cast<Total>(IDENTITY);
    for (long long start = part.lane; start < part.count; start += BATCH * LANES) {
        Total values[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; ++i) values[i] = part.load(slots, start + i * LANES);
#pragma unroll
        for (int i = 0; i < BATCH; ++i) total = combine(total, values[i]);
    }
    total = scan_lanes(total, part.lane);
    if (part.lane == LANES - 1) slots.array<Total>(1)[part.group] = total;
}

extern "C" __global__ void __launch_bounds__(THREADS) scan_parts(const Slots slots, const Geometry geometry) {
    const Part part(geometry);
    if (part.group >= geometry.groups) return;
    Total carry = cast<Total>(IDENTITY);
#pragma unroll 8
    for (long long back = part.index - part.lane; back > 0; back -= LANES)
        carry = combine(carry, slots.array<Total>(1)[part.group - back * part.step]);
    carry = last_lane(scan_lanes(carry, part.lane));

    for (long long start = 0; start < part.count; start += BATCH * LANES) {
        Total values[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; ++i) values[i] = part.load(slots, start + i * LANES + part.lane);
#pragma unroll
        for (int i = 0; i < BATCH; ++i) {
            const long long place = start + i * LANES + part.lane;
            const Total running = scan_lanes(values[i], part.lane);
            if (place < part.count) slots.array<OUT>(0)[part.first + place * part.step] = cast<OUT>(combine(carry, running));
            carry = combine(carry, last_lane(running));
        }
    }
}

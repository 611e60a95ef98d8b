// Folds `Chunk::value` over FOLDED axes for each element of KEPT axes, and stores `finish` of each total as OUT.
//
// `lanes` threads of a block, and `parts` blocks, share one chunk of results. Neighbouring threads read
// neighbouring memory: they work on different results if ACROSS, and on the same one otherwise. The totals are
// joined by `combine`. IDENTITY is 0 or 1, or -1 to start from an element. With FINDS, the result is the place
// of the element that `combine` keeps.

using Value = TOTAL;
constexpr int WIDTH = ACROSS ? VECTOR : 1;         // the results of a thread
constexpr int BATCH = sizeof(Chunk) > 16 ? 4 : 8;  // the chunks that it has in flight

#if FINDS
struct Total {
    Value value;
    Index place;
};

__device__ inline Total total_of(Value value, Index place) { return {value, place}; }
__device__ inline long long result_of(Total total) { return total.place; }

__device__ inline Total joined(Total a, Total b) {
    const bool tie = is_equal(a.value, b.value) || (is_nan(a.value) && is_nan(b.value));
    const bool beats = is_nan(a.value) || is_equal(combine(a.value, b.value), a.value);
    return (tie ? a.place < b.place : beats) ? a : b;
}
#else
using Total = Value;
__device__ inline Total total_of(Value value, Index) { return value; }
__device__ inline Total result_of(Total total) { return total; }
__device__ inline Total joined(Total a, Total b) { return combine(a, b); }
#endif

struct Geometry {
    Walk<KEPT, WIDTH> kept;
    Walk<FOLDED, VECTOR / WIDTH> folded;
    long long lanes, parts;
};

// Lane 0 gets the fold over `lanes` threads, which are `stride` apart.
__device__ Total fold_lanes(Total total, int lane, int lanes, int stride) {
    __shared__ Total totals[THREADS];
    for (int half = lanes / 2; half; half /= 2) {
        if (lane < 2 * half) totals[threadIdx.x] = total;
        __syncthreads();
        if (lane < half) total = joined(total, totals[threadIdx.x + half * stride]);
        __syncthreads();
    }
    return total;
}

__device__ void store(const Slots& slots, const Cursor& at, int i, Total total) {
    *slots.array<OUT>(0, at.offsets[0] + i * at.steps[0]) = cast<OUT>(finish(slots, result_of(total)));
}

// With several parts, each leaves its totals in the work area, as [result][part].
extern "C" __global__ void __launch_bounds__(THREADS) reduce_elements(const Slots slots, const Geometry geometry) {
    const int lanes = geometry.lanes, parts = geometry.parts, columns = THREADS / lanes, part = blockIdx.x % parts;
    const int lane = ACROSS ? threadIdx.x / columns : threadIdx.x % lanes;
    const Index group = Index(blockIdx.x / parts) * columns + (ACROSS ? threadIdx.x % columns : threadIdx.x / lanes);
    const bool active = group < Index(geometry.kept.count);
    const Cursor origin = geometry.kept.locate(active ? group : 0);
    const Index count = active ? geometry.folded.count : 0, stride = parts * lanes;

    const auto locate = [&](Index index) {
        const Cursor along = geometry.folded.locate(index);
        Cursor at = ACROSS ? origin : along;
        at.advance(ACROSS ? along : origin);
        return at;
    };

    Total totals[WIDTH];
    Chunk chunks[BATCH];
    if (IDENTITY < 0) chunks[0].load(slots, locate(0));
#pragma unroll
    for (int i = 0; i < WIDTH; ++i)
        totals[i] = total_of(IDENTITY < 0 ? cast<Value>(chunks[0].value(slots, {}, i)) : cast<Value>(IDENTITY), 0);

    for (Index first = part * lanes + lane; first < count; first += BATCH * stride) {
        int valid[BATCH];
#pragma unroll
        for (int step = 0; step < BATCH; ++step) {
            const Index index = first + step * stride;
            const Cursor at = locate(index < count ? index : first);
            chunks[step].load(slots, at);
            valid[step] = index < count ? at.valid : 0;
        }
#pragma unroll
        for (int step = 0; step < BATCH; ++step)
#pragma unroll
            for (int i = 0; i < VECTOR; ++i) {
                const Index index = first + step * stride;
                const Value value = cast<Value>(chunks[step].value(slots, {}, i));
                Total& total = totals[i % WIDTH];
                if (i < valid[step]) total = joined(total, total_of(value, ACROSS ? index : index * VECTOR + i));
            }
    }

#pragma unroll
    for (int i = 0; i < WIDTH; ++i) {
        const Total total = fold_lanes(totals[i], lane, lanes, ACROSS ? columns : 1);
        if (lane || !active || i >= origin.valid) continue;
        if (parts == 1) store(slots, origin, i, total);
        else slots.array<Total>(1)[(group * WIDTH + i) * parts + part] = total;
    }
}

// `lanes` threads, no more than `parts`, fold the totals of one result.
extern "C" __global__ void __launch_bounds__(THREADS) reduce_parts(const Slots slots, const Geometry geometry) {
    const int lanes = geometry.lanes, parts = geometry.parts, lane = threadIdx.x % lanes;
    const Index result = Index(blockIdx.x) * (THREADS / lanes) + threadIdx.x / lanes;
    const bool inside = result / WIDTH < Index(geometry.kept.count);
    const Cursor origin = geometry.kept.locate(inside ? result / WIDTH : 0);
    const bool active = inside && result % WIDTH < origin.valid;
    const Total* totals = slots.array<Total>(1) + (active ? result : 0) * parts;
    Total total = totals[lane];
#pragma unroll 4
    for (int part = lane + lanes; part < parts; part += lanes) total = joined(total, totals[part]);
    total = fold_lanes(total, lane, lanes, 1);
    if (active && !lane) store(slots, origin, result % WIDTH, total);
}

// A stable sort of long rows of real keys, by one byte of the key in each pass, from the lowest.
//
// A row is cut into `parts` of `span` keys, and a block takes a part. A pass counts each part's digits, sums
// the counts, and moves the keys. Thread d of a block keeps the books for digit d.
#include "sorting.cuh"

using Word = BITS;
constexpr int DIGITS = THREADS, WARPS = THREADS / WARP;

// `source` is an offset in the work area, -1 for the result or -2 for the operand. `counts` is where the
// counts lie in the work area, as [row][digit][part], with each digit's total behind its parts.
struct Geometry {
    long long length, parts, span, shift, source, target, counts;
};

// An unsigned number that sorts as the key does.
__device__ inline Word ordered(Key key) {
    constexpr Word SIGN = Word(1) << (8 * sizeof(Key) - 1);
    Word bits = 0;
    memcpy(&bits, &key, sizeof key);
#if FLOATING
    const auto value = cast<FLOATING_TYPE>(key);
    return is_nan(value) ? ~Word(0) : value == 0 ? SIGN : bits & SIGN ? ~bits : bits | SIGN;
#else
    return op::IS_SIGNED<Key> ? bits ^ SIGN : bits;
#endif
}

struct Part {
    long long row, first, last;
    int index, shift;

    __device__ Part(const Geometry& geometry) {
        row = blockIdx.x / geometry.parts, index = blockIdx.x % geometry.parts, shift = geometry.shift;
        first = index * geometry.span, last = min(first + geometry.span, geometry.length);
    }

    __device__ int digit(const Item& item) const { return ordered(item.key) >> shift & (DIGITS - 1); }

    __device__ Item load(const Slots& slots, const Geometry& geometry, long long column) const {
        const long long place = row * geometry.length + column;
        if (geometry.source > -2) return items_at(slots, geometry.source)[place];
        Item item;
        item.key = slots.array<Key>(2)[place];
#if FINDS
        item.place = column;
#endif
        return item;
    }

    __device__ unsigned* counts(const Slots& slots, const Geometry& geometry) const {
        return slots.array<unsigned>(1, geometry.counts) + (row * DIGITS + threadIdx.x) * (geometry.parts + 1);
    }
};

// The sum of `count` over the lanes of a warp, up to and with this one.
__device__ inline unsigned sum_so_far(unsigned count) {
#pragma unroll
    for (int distance = 1; distance < WARP; distance *= 2) {
        const unsigned earlier = __shfl_up_sync(ALL_LANES, count, distance);
        if (threadIdx.x % WARP >= distance) count += earlier;
    }
    return count;
}

// The sum of `count` over the earlier threads of a block.
__device__ unsigned sum_before(unsigned count) {
    __shared__ unsigned of_warps[WARPS];
    unsigned sum = sum_so_far(count);
    __syncthreads();
    if (threadIdx.x % WARP == WARP - 1) of_warps[threadIdx.x / WARP] = sum;
    __syncthreads();
    for (int warp = 0; warp < threadIdx.x / WARP; ++warp) sum += of_warps[warp];
    return sum - count;
}

extern "C" __global__ void __launch_bounds__(THREADS) count_digits(const Slots slots, const Geometry geometry) {
    __shared__ unsigned counts[DIGITS];
    const Part part(geometry);
    counts[threadIdx.x] = 0;
    __syncthreads();
    for (long long start = part.first + threadIdx.x; start < part.last; start += TILE) {
        Item items[ITEMS];
#pragma unroll
        for (int i = 0; i < ITEMS; ++i) items[i] = part.load(slots, geometry, min(start + i * THREADS, part.last - 1));
#pragma unroll
        for (int i = 0; i < ITEMS; ++i)
            if (start + i * THREADS < part.last) atomicAdd(counts + part.digit(items[i]), 1u);
    }
    __syncthreads();
    part.counts(slots, geometry)[part.index] = counts[threadIdx.x];
}

// A block replaces the counts of one row and digit by the sums of those before.
extern "C" __global__ void __launch_bounds__(THREADS) sum_counts(const Slots slots, const Geometry geometry) {
    unsigned* counts = slots.array<unsigned>(1, geometry.counts) + blockIdx.x * (geometry.parts + 1);
    const int parts = geometry.parts, share = parts / THREADS + 1, first = threadIdx.x * share;
    unsigned own = 0;
    for (int part = first; part < min(first + share, parts); ++part) own += counts[part];
    unsigned sum = sum_before(own);
    for (int part = first; part < min(first + share, parts + 1); ++part) {
        const unsigned count = part < parts ? counts[part] : 0;
        counts[part] = sum;
        sum += count;
    }
}

// Each tile is put in order in shared memory first, so that the keys of one digit are stored together.
extern "C" __global__ void __launch_bounds__(THREADS, 3) move_keys(const Slots slots, const Geometry geometry) {
    __shared__ Item tile[TILE];
    __shared__ unsigned short starts[WARPS][DIGITS];
    __shared__ unsigned offsets[DIGITS];
    const Part part(geometry);
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    const unsigned* counts = part.counts(slots, geometry);
    unsigned next = sum_before(counts[geometry.parts]) + counts[part.index];  // for this thread's digit

    for (long long start = part.first; start < part.last; start += TILE) {
        const int count = min((long long)TILE, part.last - start), own = warp * WARP * ITEMS + lane;
        Item items[ITEMS];
#pragma unroll
        for (int i = 0; i < ITEMS; ++i) items[i] = part.load(slots, geometry, start + min(own + i * WARP, count - 1));
#pragma unroll
        for (int each = 0; each < WARPS; ++each) starts[each][threadIdx.x] = 0;
        __syncthreads();

        // Each key's digit, and above that its rank among its warp's keys of that digit. Filling sorts last.
        int ranks[ITEMS];
#pragma unroll
        for (int i = 0; i < ITEMS; ++i) {
            const int digit = own + i * WARP < count ? part.digit(items[i]) : DIGITS - 1;
            unsigned alike = ALL_LANES;
#pragma unroll
            for (int bit = 1; bit < DIGITS; bit *= 2) {
                const unsigned set = __ballot_sync(ALL_LANES, digit & bit);
                alike &= digit & bit ? set : ~set;
            }
            const int rank = starts[warp][digit] + __popc(alike & ((1u << lane) - 1));
            __syncwarp();
            if (alike >> lane == 1) starts[warp][digit] = rank + 1;
            __syncwarp();
            ranks[i] = rank * DIGITS + digit;
        }
        __syncthreads();

        unsigned in_tile = 0;
#pragma unroll
        for (int each = 0; each < WARPS; ++each) in_tile += starts[each][threadIdx.x];
        unsigned place = sum_before(in_tile);
        offsets[threadIdx.x] = next - place;
        next += in_tile;
#pragma unroll
        for (int each = 0; each < WARPS; ++each) {
            const unsigned in_warp = starts[each][threadIdx.x];
            starts[each][threadIdx.x] = place;
            place += in_warp;
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < ITEMS; ++i) tile[starts[warp][ranks[i] & (DIGITS - 1)] + (ranks[i] >> 8)] = items[i];
        __syncthreads();
#pragma unroll
        for (int i = 0; i < ITEMS; ++i) {
            const unsigned at = i * THREADS + threadIdx.x;
            if (at >= count) break;
            const Item item = tile[at];
            store(slots, geometry.target, part.row * geometry.length + (offsets[part.digit(item)] + at), item);
        }
    }
}

// A stable merge sort of rows of any length and any keys.
//
// A block sorts a tile of THREADS * ITEMS keys in shared memory, and further passes merge pairs of runs. Each
// thread finds its share of a merge by a search: O. Green, R. McColl and D. Bader, "GPU merge path", ICS 2012.
#include "sorting.cuh"

// `source` and `target` are offsets in the work area, or -1 for the result.
struct Geometry {
    long long rows, length, run, source, target;
};

__device__ inline bool before(const Item& a, const Item& b) { return op::sorts_before(a.key, b.key); }

// A gap after each thread's items keeps the threads in different banks.
struct Tile {
    Item items[TILE + THREADS + 1];
    __device__ Item& operator[](int place) { return items[place + place / ITEMS]; }
};

// This thread's ITEMS of the merge of [first, middle) and [middle, last), from `skipped` on.
__device__ void merge(Tile& tile, int first, int middle, int last, int skipped, Item (&items)[ITEMS]) {
    int low = max(0, skipped - (last - middle)), high = min(skipped, middle - first);
    while (low < high) {
        const int taken = (low + high) / 2;
        if (before(tile[middle + skipped - 1 - taken], tile[first + taken])) high = taken;
        else low = taken + 1;
    }
    int a = first + low, b = middle + skipped - low;
    Item left = tile[a], right = tile[b];
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) {
        const bool from_right = b < last && (a >= middle || before(right, left));
        items[i] = from_right ? right : left;
        const Item next = tile[min(from_right ? ++b : ++a, TILE)];
        if (from_right) right = next;
        else left = next;
    }
}

__device__ void share(Tile& tile, const Item (&items)[ITEMS]) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) tile[threadIdx.x * ITEMS + i] = items[i];
    __syncthreads();
}

// Sorts runs of `run` keys, a power of two: several short rows, or a part of a long one. LAST_KEY fills the rest.
extern "C" __global__ void __launch_bounds__(THREADS) sort_tiles(const Slots slots, const Geometry geometry) {
    __shared__ Tile tile;
    const int run = geometry.run, shift = __ffs(run) - 1;
    const long long length = geometry.length, runs = (length + run - 1) >> shift;
    const long long top = blockIdx.x / runs * (TILE >> shift), left = blockIdx.x % runs * run;
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) {
        const int place = i * THREADS + threadIdx.x;
        const long long row = top + (place >> shift), column = left + (place & (run - 1));
        tile[place].key = row < geometry.rows && column < length ? slots.array<Key>(2)[row * length + column] : LAST_KEY;
#if FINDS
        tile[place].place = column;
#endif
    }
    __syncthreads();

    Item items[ITEMS];
    const int own = threadIdx.x * ITEMS;
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) items[i] = tile[own + i];
#pragma unroll
    for (int round = 0; round < ITEMS; ++round)
#pragma unroll
        for (int i = round % 2; i + 1 < ITEMS; i += 2) {
            const Item a = items[i], b = items[i + 1];
            const bool swap = before(b, a);
            items[i] = swap ? b : a, items[i + 1] = swap ? a : b;
        }
    share(tile, items);
    for (int width = ITEMS; width < run; width *= 2) {
        const int first = own & -(2 * width);
        merge(tile, first, first + width, first + 2 * width, own - first, items);
        share(tile, items);
    }

#pragma unroll
    for (int i = 0; i < ITEMS; ++i) {
        const int place = i * THREADS + threadIdx.x;
        const long long row = top + (place >> shift), column = left + (place & (run - 1));
        if (row < geometry.rows && column < length) store(slots, geometry.target, row * length + column, tile[place]);
    }
}

// How many of the first `skipped` items of a merge come from `a`. A warp tries 32 answers at a time.
__device__ long long split(const Item* a, long long a_count, const Item* b, long long b_count, long long skipped) {
    long long low = max(0LL, skipped - b_count), high = min(skipped, a_count);
    while (low < high) {
        const long long step = (high - low + WARP - 1) / WARP, taken = low + threadIdx.x % WARP * step;
        const int passed = __popc(__ballot_sync(ALL_LANES, taken < high && !before(b[skipped - 1 - taken], a[taken])));
        high = min(high, low + passed * step);
        if (passed) low += (passed - 1) * step + 1;
    }
    return low;
}

// A block makes one tile of the merge of two sorted runs of `run` keys.
extern "C" __global__ void __launch_bounds__(THREADS) merge_runs(const Slots slots, const Geometry geometry) {
    __shared__ Tile tile;
    __shared__ long long splits[2];
    const long long length = geometry.length, run = geometry.run, tiles = (length + TILE - 1) / TILE;
    const long long row = blockIdx.x / tiles * length, column = blockIdx.x % tiles * TILE, pair = column & -(2 * run);
    const long long a_count = min(run, length - pair), b_count = min(run, length - pair - a_count);
    const Item* a = items_at(slots, geometry.source) + row + pair;
    const Item* b = a + a_count;
    const long long skipped = column - pair;
    const int count = min((long long)TILE, length - column), warp = threadIdx.x / WARP;
    if (warp < 2) {
        const long long found = split(a, a_count, b, b_count, skipped + warp * count);
        if (threadIdx.x % WARP == 0) splits[warp] = found;
    }
    __syncthreads();

    const int middle = splits[1] - splits[0];
    a += splits[0], b += skipped - splits[0];
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) {
        const int place = i * THREADS + threadIdx.x;
        if (place < count) tile[place] = *(place < middle ? a + place : b + (place - middle));
    }
    __syncthreads();
    Item items[ITEMS];
    merge(tile, 0, middle, count, min(int(threadIdx.x * ITEMS), count), items);
    share(tile, items);
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) {
        const int place = i * THREADS + threadIdx.x;
        if (place < count) store(slots, geometry.target, row + column + place, tile[place]);
    }
}

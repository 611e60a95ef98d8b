// What `Preprocessor.fill` does to 2-D frames. One kernel copies them, and notes their holes and the first
// levels of their pyramids of means. The others touch only the levels and the holes.
// blockIdx.y is the frame. MASKED says whether there is a mask, and DESPIKE whether spikes are holes.
#include "spikes.cuh"

// A thread takes STRIP pixels of a column, whose holes are the bits of one byte, and a block takes a tile.
constexpr int TILE_THREADS = TILE_COLUMNS * TILE_ROWS / STRIP;
static_assert(STRIP == 8 && TILE_COLUMNS % WARP == 0 && TILE_ROWS % (2 * STRIP) == 0, "see mark_holes");

__device__ __forceinline__ bool within(int at, int side) { return unsigned(at) < unsigned(side); }

__device__ __forceinline__ Real or_zero(Real value) { return isfinite(value) ? value : Real(0); }

// Taken about one of them, so that a constant frame stays exactly constant.
__device__ __forceinline__ Real mean_of_known(Real a, Real b, Real c, Real d) {
    const Real pivot = fmax(fmax(a, b), fmax(c, d));
    const auto below = [&](Real value) { return fmin(value - pivot, Real(0)); };
    const float known = float(a == a) + float(b == b) + float(c == c) + float(d == d);
    return pivot + (below(a) + below(b) + below(c) + below(d)) * __fdividef(1.0f, known);
}

// This block's frame of a stack. Its address is hidden from the compiler, which would otherwise work it out
// again, in 64 bits, for each access.
template <typename T>
__device__ __forceinline__ T* own_frame(T* stack, long long stride) {
    stack += blockIdx.y * stride;
#ifdef __CUDA_ARCH__
    asm("" : "+l"(stack));
    __builtin_assume(__isGlobal(stack));
#endif
    return stack;
}

// A frame as it comes, with NaN at its holes and beyond its edges, unless all that is read lies INSIDE.
template <bool INSIDE>
struct Marked {
    const Pixel* pixels;
    const bool* good;
    int rows, columns;

    // It has no branch, so that a thread's loads are all in flight together.
    __device__ __forceinline__ Real operator()(int y, int x) const {
        const bool inside = INSIDE || (within(y, rows) & within(x, columns));
        const int at = inside ? y * columns + x : 0;
        const Real value = Real(widened(pixels[at]));
        return inside & isfinite(value) & (!MASKED || good[at]) ? value : Real(not_a_number());
    }
};

// A kernel argument: one level of each frame's pyramid. Below the top, an odd side has one more pixel, which
// starts as a hole.
struct Level {
    Real* values;
    int rows, columns;

    __device__ __forceinline__ bool holds(int y, int x) const { return within(y, rows) & within(x, columns); }

    __device__ __forceinline__ Real* address(int y, int x) const {
        return own_frame(values, rows * columns) + (y * columns + x);
    }

    __device__ __forceinline__ Real& at(int y, int x) const { return *address(y, x); }

    __device__ __forceinline__ void put(int y, int x, Real value) const {
        Real* target = address(y, x);
        if (holds(y, x)) *target = value;
    }

    __device__ __forceinline__ Real operator()(int y, int x) const {
        const Real* value = address(y, x);
        return holds(y, x) ? *value : Real(not_a_number());
    }

    // The value for a hole at (y, x) of the level below.
    __device__ __forceinline__ Real interpolated(int y, int x) const {
        const int row = y >> 1, column = x >> 1;
        const Real near = (*this)(row, column);
        const Real down = (*this)(row + 2 * (y & 1) - 1, column);
        const Real across = (*this)(row, column + 2 * (x & 1) - 1);
        return near + Real(0.25) * (or_zero(down - near) + or_zero(across - near));
    }
};

// Where a thread's strip starts in its tile, and where that starts in the frame.
struct Place {
    int y, x, top, left;

    __device__ __forceinline__ Place(int columns) {
        const unsigned across = (columns + TILE_COLUMNS - 1u) / TILE_COLUMNS;
        y = threadIdx.x / TILE_COLUMNS * STRIP;
        x = threadIdx.x % TILE_COLUMNS;
        top = blockIdx.x / across * TILE_ROWS;
        left = blockIdx.x % across * TILE_COLUMNS;
    }
};

// Calls read(marked), which may look up to MARGIN pixels beyond the tile. Most tiles need no test for edges.
template <int MARGIN, typename Read>
__device__ __forceinline__ void read_tile(Frames frames, const bool* good, Place place, Read read) {
    const Pixel* pixels = own_frame(frames.pixels, frames.stride);
    if (min(place.top, place.left) >= MARGIN && place.top + TILE_ROWS + MARGIN <= frames.rows &&
        place.left + TILE_COLUMNS + MARGIN <= frames.columns) {
        read(Marked<true>{pixels, good, frames.rows, frames.columns});
    } else {
        read(Marked<false>{pixels, good, frames.rows, frames.columns});
    }
}

// Each tile's share of the mean of `_smaller_step`. `partials` is [frame][tile].
extern "C" __global__ void __launch_bounds__(TILE_THREADS)
    sum_steps(Frames frames, const bool* __restrict__ good, double* __restrict__ partials, double share) {
    const Place place(frames.columns);
    const int top = place.top + place.y, x = place.left + place.x;
    Real mean = 0;
    read_tile<2>(frames, good, place, [&](auto pixel) {
#pragma unroll
        for (int i = 0; i < STRIP; ++i) {
            const int y = top + i;
            const Real across = fabs(pixel(y, x) - pixel(y, x + 1));
            const Real down = fabs(pixel(y - 2, x - 2) - pixel(y - 1, x - 2));
            mean += (isnan(across + down) ? Real(0) : or_zero(fmin(across, down))) * Real(1.0 / STRIP);
        }
    });
    const double total = block_fold<TILE_THREADS>(mean * (STRIP * share));
    if (threadIdx.x == 0) partials[size_t(blockIdx.y) * gridDim.x + blockIdx.x] = total;
}

// The least by which each frame's spikes stand out.
extern "C" __global__ void __launch_bounds__(BLOCK)
    bound_spikes(const double* __restrict__ partials, Real* __restrict__ least, int tiles) {
    double mean = 0.0;
    for (int i = threadIdx.x; i < tiles; i += BLOCK) mean += partials[size_t(blockIdx.y) * tiles + i];
    mean = block_fold<BLOCK>(mean);
    if (threadIdx.x == 0) least[blockIdx.y] = SPIKE_STEPS * mean;
}

// A thread's strip, with NaN at spikes too, and where three of them meet.
__device__ __forceinline__ void load_despiked(Real (&strip)[STRIP], Frames frames, const bool* good,
                                              Place place, Real least) {
    constexpr int HALO = 3;  // spikes are sought one pixel beyond the tile, and their rings reach two more
    constexpr int WIDTH = TILE_COLUMNS + 2 * HALO, PITCH = WIDTH | 1;
    constexpr int BANDS = TILE_THREADS / WIDTH, BAND_ROWS = (TILE_ROWS + 2 * HALO + BANDS - 1) / BANDS;
    constexpr int SIZE = BANDS * BAND_ROWS * PITCH, ORIGIN = HALO * PITCH + HALO;
    constexpr unsigned HOLE = 3;
    __shared__ Real tile[SIZE];
    __shared__ unsigned votes[SIZE];  // a spike gives itself HOLE, and one to each pixel beside it

    read_tile<BANDS * BAND_ROWS - TILE_ROWS - HALO>(frames, good, place, [&](auto pixel) {
        if (threadIdx.x >= BANDS * WIDTH) return;
        const int first = threadIdx.x / WIDTH * BAND_ROWS, x = threadIdx.x % WIDTH;
#pragma unroll
        for (int i = 0; i < BAND_ROWS; ++i) {
            tile[(first + i) * PITCH + x] = pixel(place.top - HALO + first + i, place.left - HALO + x);
            votes[(first + i) * PITCH + x] = 0;
        }
    });
    __syncthreads();

    // Some threads also take one of the pixels along the tile's four sides.
    static_assert(2 * (TILE_COLUMNS + TILE_ROWS) <= TILE_THREADS, "the sides need more threads");
    const int own = ORIGIN + place.y * PITCH + place.x, side = threadIdx.x & 1, along = threadIdx.x / 2;
    const int in_row = (side ? TILE_ROWS : -1) * PITCH + along;
    const int in_column = (along - TILE_COLUMNS) * PITCH + (side ? TILE_COLUMNS : -1);
    const int outer = ORIGIN + (along < TILE_COLUMNS ? in_row : in_column);
    unsigned suspects = 0;
#pragma unroll
    for (int i = 0; i < STRIP; ++i) suspects |= may_be_spike<PITCH>(tile + own + i * PITCH, least) << i;
    if (along < TILE_COLUMNS + TILE_ROWS) suspects |= may_be_spike<PITCH>(tile + outer, least) << STRIP;
    for (; suspects != 0; suspects &= suspects - 1) {
        const int i = __ffs(suspects) - 1, at = i < STRIP ? own + i * PITCH : outer;
        if (!is_spike<PITCH>(tile + at, least)) continue;
        atomicAdd(votes + at, HOLE);
        atomicAdd(votes + at - 1, 1u);
        atomicAdd(votes + at + 1, 1u);
        atomicAdd(votes + at - PITCH, 1u);
        atomicAdd(votes + at + PITCH, 1u);
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < STRIP; ++i)
        strip[i] = votes[own + i * PITCH] < HOLE ? tile[own + i * PITCH] : Real(not_a_number());
}

// Three levels from the strips of eight neighbouring threads. Even ones take the upper half of their rows.
__device__ __forceinline__ void halve_strips(const Real (&strip)[STRIP], int top, int x, Level halves,
                                             Level quarters, Level eighths) {
    const auto beside = [](Real value, int lanes) { return __shfl_xor_sync(ALL_LANES, value, lanes); };
    const int lower = x & 1;
    Real own[4], other[4], half[2];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        own[i] = lower ? strip[4 + i] : strip[i];
        other[i] = beside(lower ? strip[i] : strip[4 + i], 1);
    }
#pragma unroll
    for (int i = 0; i < 2; ++i) {
        half[i] = mean_of_known(own[2 * i], other[2 * i], own[2 * i + 1], other[2 * i + 1]);
        halves.put((top >> 1) + 2 * lower + i, x >> 1, half[i]);
    }
    const Real quarter = mean_of_known(half[0], beside(half[0], 2), half[1], beside(half[1], 2));
    if ((x & 2) == 0) quarters.put((top >> 2) + lower, x >> 2, quarter);
    const Real eighth = mean_of_known(quarter, beside(quarter, 4), beside(quarter, 1), beside(quarter, 5));
    if ((x & 7) == 0) eighths.put(top >> 3, x >> 3, eighth);
}

// A kernel argument: a bit for each pixel, as [frame][strips][columns].
struct Holes {
    unsigned char* bytes;
    int strips, columns;

    __device__ __forceinline__ unsigned char& of_strip(unsigned y, int x) const {
        return own_frame(bytes, strips * columns)[int(y / STRIP) * columns + x];
    }
};

// Copies the frames to `copy`, which has exactly their sides, and writes `holes` and three levels.
extern "C" __global__ void __launch_bounds__(TILE_THREADS, sizeof(Real) == 4 ? 4 : 2)
    mark_holes(Frames frames, const bool* __restrict__ good, const Real* __restrict__ least, Holes holes,
               Level copy, Level halves, Level quarters, Level eighths) {
    const Place place(frames.columns);
    const int top = place.top + place.y, x = place.left + place.x;
    Real strip[STRIP];
    if constexpr (DESPIKE) {
        load_despiked(strip, frames, good, place, least[blockIdx.y]);
    } else {
        read_tile<0>(frames, good, place, [&](auto pixel) {
#pragma unroll
            for (int i = 0; i < STRIP; ++i) strip[i] = pixel(top + i, x);
        });
    }
    unsigned bits = 0;
#pragma unroll
    for (int i = 0; i < STRIP; ++i) {
        copy.put(top + i, x, strip[i]);
        bits |= (isnan(strip[i]) & (top + i < copy.rows)) << i;
    }
    if (copy.holds(top, x)) holes.of_strip(top, x) = bits;
    halve_strips(strip, top, x, halves, quarters, eighths);
}

// A thread takes one pixel of `coarse`.
extern "C" __global__ void __launch_bounds__(LEVEL_THREADS) halve_level(Level fine, Level coarse) {
    const unsigned index = blockIdx.x * LEVEL_THREADS + threadIdx.x;
    const int row = index / coarse.columns, column = index % coarse.columns, y = 2 * row, x = 2 * column;
    if (row >= coarse.rows) return;
    coarse.at(row, column) = mean_of_known(fine(y, x), fine(y, x + 1), fine(y + 1, x), fine(y + 1, x + 1));
}

// A thread takes the four pixels of `fine` under one of `coarse`, which has been filled.
extern "C" __global__ void __launch_bounds__(LEVEL_THREADS) fill_level(Level fine, Level coarse) {
    const unsigned index = blockIdx.x * LEVEL_THREADS + threadIdx.x;
    const int y = index / (fine.columns / 2) * 2, x = index % (fine.columns / 2) * 2;
    if (y >= fine.rows) return;
    const Real known[4] = {fine.at(y, x), fine.at(y, x + 1), fine.at(y + 1, x), fine.at(y + 1, x + 1)};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        if (isnan(known[i])) fine.at(y + i / 2, x + i % 2) = coarse.interpolated(y + i / 2, x + i % 2);
    }
}

// A hole becomes the mean of its neighbours. Those that are holes too count with their interpolated values,
// so no thread reads what another writes. A thread takes a strip.
extern "C" __global__ void __launch_bounds__(BLOCK) fill_holes(Holes holes, Level copy, Level halves) {
    const unsigned index = blockIdx.x * BLOCK + threadIdx.x;
    const int top = index / copy.columns * STRIP, column = index % copy.columns;
    if (top >= copy.rows) return;
    const auto rough = [&](int y, int x) {
        const bool known = copy.holds(y, x) && !(holes.of_strip(y, x) >> (y & (STRIP - 1)) & 1);
        const bool near = within(y, (copy.rows + 1) & ~1) & within(x, (copy.columns + 1) & ~1);
        const Real guess = halves.interpolated(y, x);
        return known ? copy.at(y, x) : near ? guess : Real(not_a_number());
    };
    for (unsigned bits = holes.of_strip(top, column); bits != 0; bits &= bits - 1) {
        const int y = top + __ffs(bits) - 1, x = column;
        const Real mean = mean_of_known(rough(y + 1, x), rough(y, x + 1), rough(y - 1, x), rough(y, x - 1));
        copy.at(y, x) = or_zero(mean);
    }
}

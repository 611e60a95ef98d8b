// Convolution by overlap-save, with a tile's whole 2-D FFT, product and inverse inside one block, so that
// frames are read once and results written once. A real kernel keeps real and imaginary parts apart, so
// each complex tile carries two neighbouring real ones.
//
// Defined by the host: SIDE (64 or 128). Shared memory holds SIDE lines of Line::SHARED float2.
#include "fft.cuh"

constexpr int LINE_THREADS = 8;
using Line = Fft<SIDE, SIDE / LINE_THREADS>;
constexpr int POINTS = Line::POINTS;
constexpr int BLOCK = SIDE * LINE_THREADS;
constexpr int RESIDENT_THREADS = 1024;  // which leaves each 64 registers

// Strides are in elements.
struct Stack {
    float* data;
    long long frame_stride, row_stride, column_stride;
    int rows, columns;
};

// A thread holds elements Line::index(lane, j) of one line: a row of pixels, or a column of the spectrum.
__device__ __forceinline__ int lane() { return threadIdx.x % LINE_THREADS; }
__device__ __forceinline__ int line() { return threadIdx.x / LINE_THREADS; }

// Half a warp touches 2 rows by 8 columns, or 8 by 2. This order puts either in 16 different banks.
__device__ __forceinline__ int swizzled(int row, int column) {
    return row * SIDE + (column ^ ((row & 1) << 3 | (row & 6)));
}

__device__ __forceinline__ void transpose(float2 (&v)[POINTS], float2* shared) {
    __syncthreads();
#pragma unroll
    for (int j = 0; j < POINTS; ++j) shared[swizzled(line(), Line::index(lane(), j))] = v[j];
    __syncthreads();
#pragma unroll
    for (int j = 0; j < POINTS; ++j) v[j] = shared[swizzled(lane(), line()) + j * LINE_THREADS * SIDE];
    __syncthreads();
}

__device__ __forceinline__ void forward_tile(float2 (&v)[POINTS], float2* shared) {
    Line::forward(v, shared + line() * Line::SHARED, lane());
    transpose(v, shared);
    Line::forward(v, shared + line() * Line::SHARED, lane());
}

__device__ __forceinline__ void inverse_tile(float2 (&v)[POINTS], float2* shared) {
    Line::inverse(v, shared + line() * Line::SHARED, lane());
    transpose(v, shared);
    Line::inverse(v, shared + line() * Line::SHARED, lane());
}

__device__ __forceinline__ bool within(int index, int count) { return unsigned(index) < unsigned(count); }

// This thread's part of the tile whose first pixel is (top, left), with zeros outside the frame.
template <bool IMAGINARY>
__device__ __forceinline__ void load_tile(float2 (&v)[POINTS], const Stack& stack, int frame, int top, int left) {
    const int row = top + line(), first = left + lane();
    const int columns = within(row, stack.rows) ? stack.columns : 0;
    const float* pixel =
        stack.data + frame * stack.frame_stride + row * stack.row_stride + first * stack.column_stride;
#pragma unroll
    for (int j = 0; j < POINTS; ++j, pixel += LINE_THREADS * stack.column_stride) {
        (IMAGINARY ? v[j].y : v[j].x) = within(first + LINE_THREADS * j, columns) ? *pixel : 0.0f;
    }
}

// Stores the `step` results that begin `skip` elements into the tile, from (top, left) on.
template <bool IMAGINARY>
__device__ __forceinline__ void store_tile(
    const float2 (&v)[POINTS], const Stack& stack, int frame, int top, int left, int2 skip, int2 step) {
    const int row = line() - skip.y, first = lane() - skip.x;
    if (top >= stack.rows || !within(row, min(step.y, stack.rows - top))) return;
    const int columns = min(step.x, stack.columns - left);
    float* pixel = stack.data + frame * stack.frame_stride + (top + row) * stack.row_stride +
                   (left + first) * stack.column_stride;
#pragma unroll
    for (int j = 0; j < POINTS; ++j, pixel += LINE_THREADS * stack.column_stride) {
        if (within(first + LINE_THREADS * j, columns)) *pixel = IMAGINARY ? v[j].y : v[j].x;
    }
}

// One block. The spectrum is scaled for the round trip, and stored as the threads hold it.
extern "C" __global__ void __launch_bounds__(BLOCK) transform_kernel(Stack kernel, float2* spectrum) {
    extern __shared__ float2 shared[];
    float2 v[POINTS] = {};
    load_tile<false>(v, kernel, 0, 0, 0);
    forward_tile(v, shared);
#pragma unroll
    for (int j = 0; j < POINTS; ++j) spectrum[j * BLOCK + threadIdx.x] = scaled(v[j], 1.0f / (SIDE * SIDE));
}

// A block takes two successive tiles of one frame, which has `pairs` of them in rows of `across`. Tiles
// start `step` apart. An odd one out is paired with a tile below the result, which stores nothing.
extern "C" __global__ void __launch_bounds__(BLOCK, RESIDENT_THREADS / BLOCK) sweep_tiles(
    Stack frames, Stack out, const float2* __restrict__ spectrum, int2 margin, int2 step, int across, int pairs,
    int correlates) {
    extern __shared__ float2 shared[];
    const int frame = blockIdx.x / pairs, tile = blockIdx.x % pairs * 2;
    const int2 first = make_int2(tile % across * step.x, tile / across * step.y);
    const int2 second = make_int2((tile + 1) % across * step.x, (tile + 1) / across * step.y);

    float2 v[POINTS];
    load_tile<false>(v, frames, frame, first.y - margin.y, first.x - margin.x);
    load_tile<true>(v, frames, frame, second.y - margin.y, second.x - margin.x);
    forward_tile(v, shared);
#pragma unroll
    for (int j = 0; j < POINTS; ++j) {
        const float2 weight = spectrum[j * BLOCK + threadIdx.x];
        v[j] = product(v[j], correlates ? conjugate(weight) : weight);
    }
    inverse_tile(v, shared);

    // Wrapping around spoils the end of a correlation's tile, and the start of a convolution's.
    const int2 skip = correlates ? make_int2(0, 0) : make_int2(SIDE - step.x, SIDE - step.y);
    store_tile<false>(v, out, frame, first.y, first.x, skip, step);
    store_tile<true>(v, out, frame, second.y, second.x, skip, step);
}

// Reading frames of any real type as float32. PIXEL is the type in memory, EXACT one in which differences of
// pixels lose nothing, and REAL the type in which those are scaled. WEIGHTED says whether
// a Taper brings weights.
#pragma once
#include "common.cuh"

struct Half {
    unsigned short bits;
};

using Pixel = PIXEL;
using Exact = EXACT;
using Real = REAL;

__device__ __forceinline__ float not_a_number() { return __uint_as_float(0x7fc00000u); }

template <typename T>
__device__ __forceinline__ T widened(T pixel) {
    return pixel;
}

// Detectors mark their gaps with the largest 32-bit integer.
__device__ __forceinline__ double widened(int pixel) {
    return pixel == 0x7fffffff ? double(not_a_number()) : double(pixel);
}

__device__ __forceinline__ double widened(unsigned pixel) {
    return pixel == 0xffffffffu ? double(not_a_number()) : double(pixel);
}

// Moves the fields to their float32 places; the product then corrects the exponent's bias.
__device__ __forceinline__ float widened(Half pixel) {
    if ((pixel.bits & 0x7c00u) == 0x7c00u) return not_a_number();
    return __uint_as_float((pixel.bits & 0x8000u) << 16 | (pixel.bits & 0x7fffu) << 13) * 0x1p112f;
}

__device__ __forceinline__ Exact exact(Pixel pixel) { return Exact(widened(pixel)); }

// One C-contiguous image.
struct Frame {
    const Pixel* __restrict__ pixels;
    int rows, columns;
    Real scale;

    __device__ __forceinline__ const Pixel* row(int y) const { return pixels + size_t(y) * columns; }

    __device__ __forceinline__ float difference(Pixel pixel, Exact level) const {
        return float(Real(exact(pixel) - level) * scale);
    }

    // A level to take off before any precision is lost: the median of three pixels.
    __device__ __forceinline__ Exact typical() const {
        const Exact a = exact(row(rows / 4)[columns / 4]);
        const Exact b = exact(row(rows / 2)[columns / 2]);
        const Exact c = exact(row(3 * rows / 4)[3 * columns / 4]);
        return (a < b) == (b < c) ? b : (b < a) == (a < c) ? a : c;
    }
};

// A kernel argument: a stack of frames.
struct Frames {
    const Pixel* pixels;
    long long stride;  // in pixels
    double scale;
    int rows, columns;

    __device__ __forceinline__ Frame operator[](unsigned index) const {
        return {pixels + index * stride, rows, columns, Real(scale)};
    }
};

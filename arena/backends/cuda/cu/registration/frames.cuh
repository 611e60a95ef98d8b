// Reading frames of any real type as levelled, scaled and tapered float32.
// PIXEL is the type in memory, and REAL one that holds it exactly enough to subtract the level.
#pragma once
#include "common.cuh"

struct Half {
    unsigned short bits;
};

using Pixel = PIXEL;
using Real = REAL;

__device__ __forceinline__ float not_a_number() { return __uint_as_float(0x7fc00000u); }

template <typename T>
__device__ __forceinline__ Real real_value(T pixel) { return Real(pixel); }

// Detectors mark their gaps with the largest 32-bit integer.
__device__ __forceinline__ Real real_value(int pixel) {
    return pixel == 0x7fffffff ? Real(not_a_number()) : Real(pixel);
}

__device__ __forceinline__ Real real_value(unsigned pixel) {
    return pixel == 0xffffffffu ? Real(not_a_number()) : Real(pixel);
}

// Moves the fields to their float32 places; the product then corrects the exponent's bias.
__device__ __forceinline__ Real real_value(Half pixel) {
    if ((pixel.bits & 0x7c00u) == 0x7c00u) return not_a_number();
    return __uint_as_float((pixel.bits & 0x8000u) << 16 | (pixel.bits & 0x7fffu) << 13) * 0x1p112f;
}

// One C-contiguous image. Its pivot is a typical pixel, taken off before any precision is lost.
struct Frame {
    const Pixel* pixels;
    int columns;
    Real pivot, scale;

    __device__ __forceinline__ const Pixel* row(int y) const { return pixels + size_t(y) * columns; }

    __device__ __forceinline__ float value(Pixel pixel) const {
        return float((real_value(pixel) - pivot) * scale);
    }
};

// A kernel argument: a stack of frames.
struct Frames {
    const Pixel* pixels;
    long long stride;  // in pixels
    double scale;
    int rows, columns;

    __device__ __forceinline__ Frame operator[](unsigned index) const {
        Frame frame = {pixels + index * stride, columns, Real(0), Real(scale)};
        const Real a = real_value(frame.row(rows / 4)[columns / 4]);
        const Real b = real_value(frame.row(rows / 2)[columns / 2]);
        const Real c = real_value(frame.row(3 * rows / 4)[3 * columns / 4]);
        frame.pivot = (a < b) == (b < c) ? b : (b < a) == (a < c) ? a : c;
        return frame;
    }
};

// A Tukey window along one axis, zero outside the frame.
struct Window {
    float low, high, slope;

    // Covers the pixels that stay inside the frame when they move by -shift.
    __device__ __forceinline__ Window(int side, float taper, float shift) {
        const bool flat = side < SHORTEST_AXIS || taper == 0.0f;
        shift = flat ? 0.0f : fminf(fmaxf(shift, -0.5f * side), 0.5f * side);
        low = fmaxf(shift, 0.0f) - 0.5f;
        high = fminf(shift, 0.0f) + side - 0.5f;
        slope = flat ? 2.0f : 2.0f / (taper * (high - low));
    }

    __device__ __forceinline__ float operator()(int at) const {
        const float rise = __sinf(0.5f * PI * __saturatef(fminf(at - low, high - at) * slope));
        return rise * rise;
    }
};

// A kernel argument: the windows of a stack, and the partial sums that give the mean under each.
struct Taper {
    const Record* records;
    float2* sums;  // (weighted pixels, weights), `parts` of them for each frame
    float share;   // of each side that is tapered; 0 for no window and no mean
    int lean;      // the windows follow the recorded shift (1), its opposite (-1), or stay (0)
    int parts;     // at most a warp's worth

    __device__ __forceinline__ Window window(int axis, int side, unsigned frame) const {
        return Window(side, share, lean == 0 ? 0.0f : lean * records[frame].shift[axis]);
    }

    // Whole warps call this.
    __device__ __forceinline__ float mean(unsigned frame) const {
        if (share == 0.0f) return 0.0f;
        const int part = threadIdx.x % WARP;
        const float2 sum = part < parts ? sums[size_t(frame) * parts + part] : make_float2(0.0f, 0.0f);
        return warp_fold(sum.x) / warp_fold(sum.y);
    }
};

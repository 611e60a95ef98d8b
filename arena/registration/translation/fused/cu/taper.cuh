// What the tapered methods transform: a frame's Laplacian under a window.
#pragma once
#include "frames.cuh"

// A Tukey window along one axis, over the pixels that stay inside the frame when they move by -shift.
struct Window {
    float shift, low, high, slope;

    __device__ __forceinline__ Window(int side, float share, float wanted_shift) {
        shift = fminf(fmaxf(wanted_shift, -0.5f * side), 0.5f * side);
        low = fmaxf(shift, 0.0f) + 0.5f;
        high = fminf(shift, 0.0f) + side - 1.5f;
        slope = __fdividef(2.0f, share * fmaxf(high - low, 1.0f));
    }

    __device__ __forceinline__ float operator()(int at) const {
        const float rise = __sinf(0.5f * PI * __saturatef(fminf(at - low, high - at) * slope));
        return rise * rise;
    }
};

// A kernel argument: the windows of a stack.
struct Taper {
    const Record* records;
    const float* weights;  // if WEIGHTED, an image that multiplies the windows, in place and moved
    float share;           // of each side that is tapered
    int lean;              // the windows follow the recorded shift (1), its opposite (-1), or stay (0)

    __device__ __forceinline__ float shift(int axis, unsigned frame) const {
        return lean == 0 ? 0.0f : lean * records[frame].shift[axis];
    }
};

// Linear interpolation along an axis that has moved by `shift`.
struct Between {
    int whole, side;
    float fraction;

    __device__ __forceinline__ Between(float shift, int side)
        : whole(int(floorf(-shift))), side(side), fraction(-shift - floorf(-shift)) {}

    // The pixel before a position. The one after it is that before the next.
    __device__ __forceinline__ int before(int at) const { return min(max(at + whole, 0), side - 1); }

    __device__ __forceinline__ float mix(float a, float b) const { return a + fraction * (b - a); }
};

struct TaperedFrame {
    Frame frame;
    Window along_y, along_x;
    const float* __restrict__ weights;

    __device__ __forceinline__ TaperedFrame(Frames frames, Taper taper, unsigned index)
        : frame(frames[index]),
          along_y(frames.rows, taper.share, taper.shift(0, index)),
          along_x(frames.columns, taper.share, taper.shift(1, index)),
          weights(taper.weights) {}

    // ROWS values of column x from row `top` down, which the caller has yet to multiply by along_y.
    // Walking down a column loads each vertical neighbour once, and needs along_x once.
    template <int ROWS>
    __device__ __forceinline__ void strip(float (&values)[ROWS], int top, int x) const {
        // The windows are 0 from the outermost pixels on, so any pixel can stand in for those beyond.
        const Real factor = frame.scale * along_x(x);
        x = min(max(x, 1), frame.columns - 2);
        Exact above = exact(*pixel(max(top - 1, 0), x)), here = exact(*pixel(top, x));
#pragma unroll
        for (int i = 0; i < ROWS; ++i) {
            const Pixel* centre = pixel(top + i, x);
            const Exact below = exact(*pixel(top + i + 1, x));
            Exact sum = (here - above) + (here - below);
            sum += (here - exact(centre[-1])) + (here - exact(centre[1]));
            values[i] = float(Real(sum) * factor);
            above = here;
            here = below;
        }
        if constexpr (WEIGHTED) weigh(values, top, x);
    }

  private:
    __device__ __forceinline__ const Pixel* pixel(int y, int x) const {
        return frame.row(min(y, frame.rows - 1)) + x;
    }

    // Each row of the moved weights is interpolated along x once, and serves two rows of the strip.
    template <int ROWS>
    __device__ __forceinline__ void weigh(float (&values)[ROWS], int top, int x) const {
        const Between ys(along_y.shift, frame.rows), xs(along_x.shift, frame.columns);
        const int left = xs.before(x), right = xs.before(x + 1);
        const auto moved = [&](int y) {
            const int row = ys.before(y) * frame.columns;
            return xs.mix(weights[row + left], weights[row + right]);
        };
        float upper = moved(top);
#pragma unroll
        for (int i = 0; i < ROWS; ++i) {
            const float lower = moved(top + i + 1);
            values[i] *= weights[min(top + i, frame.rows - 1) * frame.columns + x] * ys.mix(upper, lower);
            upper = lower;
        }
    }
};

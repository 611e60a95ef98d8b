// Complex float32 FFTs of 64 to 4096 points, held in registers, to be called inside a larger kernel.
//
//   using Line = Fft<1024>;                         // or Fft<1024, POINTS>, POINTS being 8, 16 or 32
//   const int lane = threadIdx.x % Line::THREADS;   // consecutive threads share one transform
//   float2* exchange = shared + threadIdx.x / Line::THREADS * Line::SHARED;
//   float2 v[Line::POINTS];                         // v[j] is element Line::index(lane, j)
//   Line::forward(v, exchange, lane);
//   Line::inverse(v, exchange, lane);
//
// Input and output have the same, natural order, so a product can sit between the two calls, and for a
// fixed j a warp touches consecutive elements. Neither direction is scaled: a round trip multiplies by N.
//
// Blocks are one-dimensional and whole warps, and every thread of the block must make the call. A
// transform synchronises before it first writes `exchange`, but not after it last reads it: call
// Line::sync() before storing there yourself.
#pragma once

__device__ __forceinline__ float2 conjugate(float2 z) { return make_float2(z.x, -z.y); }

__device__ __forceinline__ float2 scaled(float2 z, float factor) {
    return make_float2(z.x * factor, z.y * factor);
}

__device__ __forceinline__ float2 product(float2 a, float2 b) {
    return make_float2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

__device__ __forceinline__ float squared_magnitude(float2 z) { return z.x * z.x + z.y * z.y; }

namespace fft_detail {

constexpr int MAX_POINTS = 32;
constexpr int BANKS = 16;  // of float2, which shared memory serves half a warp at a time

__host__ __device__ constexpr int default_points(int n) {
    return n == 64 ? 8 : n == 512 || n == 1024 ? 32 : 16;
}

// Every pass has radix `points` but the first, which takes what is left over.
__host__ __device__ constexpr int first_radix(int n, int points) {
    return n <= points ? n : first_radix(n / points, points);
}

__device__ __forceinline__ constexpr int bit_reversed(int i, int count) {
    const int five_bits = (i & 1) << 4 | (i & 2) << 2 | (i & 4) | (i & 8) >> 2 | (i & 16) >> 4;
    return five_bits / (MAX_POINTS / count);
}

// exp(i pi half_turns) for less than one half turn, where the hardware's own sine is good to 4e-7.
__device__ __forceinline__ float2 twiddle(float half_turns) {
    float2 z;
    __sincosf(3.14159265358979f * half_turns, &z.y, &z.x);
    return z;
}

// The same number, but not as far as the compiler knows. It would otherwise keep one transform's twiddles
// for the next, and spill registers to do so.
__device__ __forceinline__ int disguised(int value) {
#ifdef __CUDA_ARCH__
    asm volatile("" : "+r"(value));
#endif
    return value;
}

// z exp(SIGN 2 pi i step / 32) for a step below 16. Once loops are unrolled the branches fold away.
template <int SIGN>
__device__ __forceinline__ float2 rotated(float2 z, int step) {
    constexpr int QUARTER = MAX_POINTS / 4;
    constexpr float COSINE[QUARTER] = {1.0f,         0.980785280f, 0.923879533f, 0.831469612f,
                                       0.707106781f, 0.555570233f, 0.382683432f, 0.195090322f};
    const int rest = step % QUARTER;
    if (rest != 0) z = product(z, make_float2(COSINE[rest], SIGN * COSINE[QUARTER - rest]));
    return step < QUARTER ? z : make_float2(-SIGN * z.y, SIGN * z.x);
}

// (a, b) becomes (a + w b, a - w b), in six fused operations.
__device__ __forceinline__ void butterfly(float2& a, float2& b, float2 w) {
    const float2 sum = make_float2(fmaf(w.x, b.x, fmaf(-w.y, b.y, a.x)), fmaf(w.x, b.y, fmaf(w.y, b.x, a.y)));
    b = make_float2(fmaf(2.0f, a.x, -sum.x), fmaf(2.0f, a.y, -sum.y));
    a = sum;
}

__device__ __forceinline__ void butterfly(float2& a, float2& b) {
    const float2 sum = make_float2(a.x + b.x, a.y + b.y);
    b = make_float2(a.x - b.x, a.y - b.y);
    a = sum;
}

// The radix-2 stages of one DFT, from bit-reversed to natural order. If TWIDDLED, input r counts as
// multiplied by exp(SIGN 2 pi i offset r / RADIX); folding that into the stages is cheaper than applying it.
template <int SIGN, bool TWIDDLED, int HALF = 1, int RADIX>
__device__ __forceinline__ void stages(float2 (&u)[RADIX], float offset) {
    const float2 base = TWIDDLED ? twiddle(offset / HALF) : make_float2(1.0f, 0.0f);
#pragma unroll
    for (int q = 0; q < HALF; ++q) {
        const int step = q * (MAX_POINTS / 2 / HALF);
        const float2 w = rotated<SIGN>(make_float2(base.x, SIGN * base.y), step);
#pragma unroll
        for (int i = q; i < RADIX; i += 2 * HALF) {
            if (TWIDDLED || step % (MAX_POINTS / 4) != 0) {
                butterfly(u[i], u[i + HALF], w);
            } else {
                u[i + HALF] = rotated<SIGN>(u[i + HALF], step);
                butterfly(u[i], u[i + HALF]);
            }
        }
    }
    if constexpr (2 * HALF < RADIX) stages<SIGN, TWIDDLED, 2 * HALF>(u, offset);
}

}  // namespace fft_detail

template <int N, int POINTS_PER_THREAD = fft_detail::default_points(N)>
struct Fft {
    static constexpr int POINTS = POINTS_PER_THREAD;
    static constexpr int THREADS = N / POINTS;
    static constexpr int SHARED = N + N / fft_detail::BANKS;  // float2 elements of `exchange`
    static_assert((N & (N - 1)) == 0 && POINTS <= fft_detail::MAX_POINTS && POINTS < N, "unsupported size");

    static __device__ __forceinline__ int index(int lane, int j) { return lane + THREADS * j; }

    // A barrier among at least the threads of one transform.
    static __device__ __forceinline__ void sync() {
        if constexpr (THREADS <= 32) {
            __syncwarp();
        } else {
            __syncthreads();
        }
    }

    static __device__ __forceinline__ void forward(float2 (&v)[POINTS], float2* exchange, int lane) {
        pass<-1, 1>(v, exchange, lane);
    }

    static __device__ __forceinline__ void inverse(float2 (&v)[POINTS], float2* exchange, int lane) {
        pass<1, 1>(v, exchange, lane);
    }

  private:
    // One Stockham pass, which merges transforms of length DONE, and then the passes after it.
    template <int SIGN, int DONE>
    static __device__ __forceinline__ void pass(float2 (&v)[POINTS], float2* exchange, int lane) {
        constexpr int RADIX = DONE == 1 ? fft_detail::first_radix(N, POINTS) : POINTS;
        constexpr int GROUPS = POINTS / RADIX;
        const float offset = DONE == 1 ? 0.0f : float(fft_detail::disguised(lane) & (DONE - 1)) / DONE;
#pragma unroll
        for (int group = 0; group < GROUPS; ++group) {
            float2 u[RADIX];
#pragma unroll
            for (int r = 0; r < RADIX; ++r) u[fft_detail::bit_reversed(r, RADIX)] = v[group + GROUPS * r];
            fft_detail::stages<SIGN, (DONE > 1)>(u, offset);
#pragma unroll
            for (int r = 0; r < RADIX; ++r) v[group + GROUPS * r] = u[r];
        }
        if constexpr (DONE * RADIX < N) {
            reorder<DONE, RADIX>(v, exchange, lane);
            pass<SIGN, DONE * RADIX>(v, exchange, lane);
        }
    }

    // Hands each result to the thread that needs it next. A gap after every RUN elements avoids bank
    // conflicts. The lane's and the register's parts of an index share no bits, so each is padded on its
    // own, and the second becomes a constant offset.
    template <int DONE, int RADIX>
    static __device__ __forceinline__ void reorder(float2 (&v)[POINTS], float2* exchange, unsigned lane) {
        constexpr int GROUPS = POINTS / RADIX;
        constexpr int RUN = RADIX > fft_detail::BANKS ? RADIX : fft_detail::BANKS;
        const unsigned first = lane / DONE * (DONE * RADIX) + lane % DONE;
        float2* target = exchange + first + first / RUN;
        const float2* source = exchange + lane + lane / RUN;
        sync();
#pragma unroll
        for (int j = 0; j < POINTS; ++j) {
            const int at = j % GROUPS * THREADS * RADIX + j / GROUPS * DONE;
            target[at + at / RUN] = v[j];
        }
        sync();
#pragma unroll
        for (int j = 0; j < POINTS; ++j) v[j] = source[THREADS * j + THREADS * j / RUN];
    }
};

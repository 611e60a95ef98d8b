// FFTs of lines that are held in registers, for any length whose factors are 2, 3, 5 and 7, real or complex, in
// either precision. `codegen/tiles.py` chooses the passes.
//
// SHARERS threads share a line, and point j of thread t is element t + SHARERS * j, before and after. Neither
// direction is scaled. Every thread of the block must make each call.
#pragma once
#include "fused.cuh"

namespace lines {

constexpr double TURN = 2 * op::PI;

// Taylor's series for the cosine, which starts at power 0, or for the sine, which starts at 1.
__host__ __device__ constexpr double series(double x, int first) {
    double sum = 1;
    for (int power = 30 + first; power > 1; power -= 2) sum = 1 - sum * (x * x / (power * (power - 1)));
    return first ? sum * x : sum;
}

template <int N> struct Roots {
    double re[N] = {}, im[N] = {};
    __host__ __device__ constexpr Roots() {
        for (int k = 0; k < N; ++k) {  // by way of the first octant, where the angle keeps its digits
            const int quadrant = 4 * k / N, rest = 4 * k % N, upper = 2 * rest > N;
            const double x = TURN * (upper ? N - rest : rest) / (4 * N), c = series(x, upper), s = series(x, !upper);
            re[k] = quadrant == 0 ? c : quadrant == 1 ? -s : quadrant == 2 ? -c : s;
            im[k] = quadrant == 0 ? s : quadrant == 1 ? c : quadrant == 2 ? -s : -c;
        }
    }
};

template <class T> __device__ __forceinline__ Complex<T> times(Complex<T> a, Complex<T> b) {
    return {fma(a.re, b.re, -a.im * b.im), fma(a.re, b.im, a.im * b.re)};
}

// z exp(SIGN 2 pi i k / N). Once loops are unrolled k is a constant, and the branches fold away.
template <int SIGN, int N, class T> __device__ __forceinline__ Complex<T> turned(Complex<T> z, int k) {
    constexpr Roots<N> roots;
    if (k == 0) return z;
    if (2 * k == N) return -z;
    if (4 * k == N || 4 * k == 3 * N) return (4 * k == N) == (SIGN > 0) ? Complex<T>{-z.im, z.re} : Complex<T>{z.im, -z.re};
    return times(z, Complex<T>{T(roots.re[k]), T(SIGN * roots.im[k])});
}

__host__ __device__ constexpr double term(double x, int power) { return power ? term(x, power - 1) * x / power : 1; }

// The same from POWER on, over x to that power, with the terms that count for an angle x up to TURN / PARTS.
template <int PARTS, int POWER, class T> __device__ __forceinline__ T horner(T square) {
    constexpr double coefficient = term(1, POWER), next = term(TURN / PARTS, POWER + 2);
    if constexpr (next < (sizeof(T) == 4 ? 1e-8 : 2e-17)) return T(coefficient);
    else return fma(-square, horner<PARTS, POWER + 2>(square), T(coefficient));
}

// exp(SIGN 2 pi i k / N) for k up to N / PARTS. The hardware's own sine would double a transform's error.
template <class T, int SIGN, int N, int PARTS> __device__ __forceinline__ Complex<T> root(unsigned k) {
    if constexpr (PARTS < 8) {  // from the nearest quarter turn, since a long series loses digits
        const unsigned quarters = (4 * k + N / 2) / N;
        const T x = T(int(4 * k - quarters * N)) * T(TURN / 4 / N);
        const T c = horner<8, 0>(x * x), s = x * horner<8, 1>(x * x);
        if (PARTS < 3 && quarters == 2) return {-c, -SIGN * s};
        return quarters ? Complex<T>{-s, SIGN * c} : Complex<T>{c, SIGN * s};
    } else {
        const T x = T(k) * T(TURN / N);
        return {horner<PARTS, 0>(x * x), SIGN * x * horner<PARTS, 1>(x * x)};
    }
}

// The same number, but not as far as the compiler knows. It would otherwise keep one transform's twiddles for
// the next, and spill registers to do so.
__device__ __forceinline__ unsigned disguised(unsigned value) {
#ifdef __CUDA_ARCH__
    asm volatile("" : "+r"(value));
#endif
    return value;
}

// All of the least prime, if there are others.
__host__ __device__ constexpr int first_factor(int n) {
    const int prime = n % 2 == 0 ? 2 : n % 3 == 0 ? 3 : n % 5 == 0 ? 5 : n;
    int power = prime;
    while (prime > 1 && n % (power * prime) == 0) power *= prime;
    return power < n ? power : n > 4 && prime == 2 ? 4 : prime;
}

// The DFT of a thread's own points. Factors without a common one need no twiddles, after Good and Thomas.
template <int SIGN, class T, int R> __device__ __forceinline__ void dft(Complex<T> (&u)[R]) {
    constexpr int A = first_factor(R), B = R / A;
    if constexpr (R == 2) {
        const Complex<T> difference = u[0] - u[1];
        u[0] = u[0] + u[1], u[1] = difference;
    } else if constexpr (B > 1) {
        constexpr bool COPRIME = A % 2 + B % 2 && A % 3 + B % 3 && A % 5 + B % 5;
        Complex<T> parts[A][B], columns[B][A];
#pragma unroll
        for (int a = 0; a < A; ++a) {
#pragma unroll
            for (int b = 0; b < B; ++b) parts[a][b] = u[((COPRIME ? B : 1) * a + A * b) % R];
            dft<SIGN>(parts[a]);
        }
#pragma unroll
        for (int b = 0; b < B; ++b) {
#pragma unroll
            for (int a = 0; a < A; ++a) columns[b][a] = turned<SIGN, R>(parts[a][b], COPRIME ? 0 : a * b);
            dft<SIGN>(columns[b]);
        }
#pragma unroll
        for (int k = 0; k < R; ++k) u[k] = columns[k % B][COPRIME ? k % A : k / B];
    } else if constexpr (R > 2) {  // an odd prime, whose opposite points share their products
        constexpr Roots<R> roots;
        constexpr int HALF = R / 2;
        const Complex<T> first = u[0];
        Complex<T> sums[HALF], differences[HALF];
#pragma unroll
        for (int j = 0; j < HALF; ++j) {
            sums[j] = u[j + 1] + u[R - 1 - j], differences[j] = u[j + 1] - u[R - 1 - j];
            u[0] = u[0] + sums[j];
        }
#pragma unroll
        for (int k = 1; k <= HALF; ++k) {
            Complex<T> even = first, odd{};
#pragma unroll
            for (int j = 0; j < HALF; ++j) {
                const T c = roots.re[(j + 1) * k % R], s = SIGN * roots.im[(j + 1) * k % R];
                even = {fma(c, sums[j].re, even.re), fma(c, sums[j].im, even.im)};
                odd = {fma(-s, differences[j].im, odd.re), fma(s, differences[j].re, odd.im)};
            }
            u[k] = even + odd, u[R - k] = even - odd;
        }
    }
}

// Multiplies point r by exp(SIGN 2 pi i r k / N), for k below N / R. Two roots are computed, and the others are
// products of few factors.
template <int SIGN, int N, class T, int R> __device__ __forceinline__ void twiddle(Complex<T> (&u)[R], unsigned k) {
    constexpr int STEP = R >= 18 ? 5 : R >= 12 ? 4 : R >= 8 ? 3 : R >= 5 ? 2 : R;
    Complex<T> w[R];
#pragma unroll
    for (int r = 1; r < R; ++r) {
        if (r == 1) w[r] = root<T, SIGN, N, R>(k);
        else if (r == STEP) w[r] = root<T, SIGN, N, (STEP < R ? R / STEP : R)>(STEP * k);
        else if (r < STEP) w[r] = times(w[r - 1], w[1]);
        else w[r] = r % STEP ? times(w[r - r % STEP], w[r % STEP]) : times(w[r - STEP], w[STEP]);
        u[r] = times(u[r], w[r]);
    }
}

}  // namespace lines

// One Stockham pass. Its results are handed on with a gap of GAP after each transform, against bank conflicts.
template <int R, int G = 0> struct Pass {
    static constexpr int RADIX = R, GAP = G;
};

// One of a block's LINES lines. Rows lie PITCH apart in shared memory. With a PITCH of 0 they are columns, which
// are interleaved there and among the threads. The first and the last radix divide POINTS, and `v` has one point
// more than that, for the Nyquist term of a real signal.
template <class T, int N, int POINTS, int LINES, int PITCH, class... Passes> struct Line {
    static constexpr unsigned SHARERS = N / POINTS, STRIDE = PITCH ? 1 : LINES;
    using Points = Complex<T>[POINTS + 1];

    const unsigned own = PITCH ? threadIdx.x / SHARERS : threadIdx.x % LINES;
    const unsigned sharer = PITCH ? threadIdx.x % SHARERS : threadIdx.x / LINES;
    const unsigned block;
    Complex<T>* const shared;
    Complex<T>* const exchange = shared + own * (PITCH ? PITCH : 1);

    __device__ Line(Complex<T>* memory, unsigned number) : block(number), shared(memory) {}

    template <class Index> __device__ Index number() const { return Index(block) * LINES + own; }

    // From the rows of a frame to its WIDTH columns, of which a half spectrum has N + 1.
    template <int WIDTH, class Columns> __device__ __forceinline__ void to_columns(Points& v, const Columns& columns) const {
        sync();
#pragma unroll
        for (int j = 0; j < POINTS; ++j) exchange[sharer + SHARERS * j] = v[j];
        if (WIDTH > N && !sharer) exchange[N] = v[POINTS];
        __syncthreads();
#pragma unroll
        for (int j = 0; j < POINTS; ++j) v[j] = shared[(columns.sharer + Columns::SHARERS * j) * PITCH + columns.own];
    }

    template <int WIDTH, class Columns> __device__ __forceinline__ void to_rows(Points& v, const Columns& columns) const {
        __syncthreads();
#pragma unroll
        for (int j = 0; j < POINTS; ++j) shared[(columns.sharer + Columns::SHARERS * j) * PITCH + columns.own] = v[j];
        __syncthreads();
#pragma unroll
        for (int j = 0; j < POINTS; ++j) v[j] = exchange[sharer + SHARERS * j];
        if (WIDTH > N) v[POINTS] = exchange[N];
    }

    template <int SIGN> __device__ __forceinline__ void transform(Points& v) const {
        pass<SIGN, 1, 0, Passes...>(v);
    }

    // From 2 N real points, two in each of `v`, to the N + 1 terms of their spectrum.
    __device__ __forceinline__ void from_pairs(Points& v) const {
        transform<-1>(v);
        const Complex<T> first = v[0];
        untangle<-1>(v, first, T(0.5));
        v[POINTS] = {first.re - first.im, 0};
    }

    __device__ __forceinline__ void to_pairs(Points& v) const {
        if (!sharer) v[0].im = v[POINTS].im = 0;
        untangle<1>(v, v[POINTS], T(1));
        transform<1>(v);
    }

    // From the first N / 2 + 1 terms of a spectrum to N real points, for odd N.
    __device__ __forceinline__ void to_reals(Points& v) const {
        if (!sharer) v[0].im = 0;
        share(v);
#pragma unroll
        for (int j = 0; j < POINTS; ++j)
            if (const unsigned k = sharer + SHARERS * j; 2 * k > N) v[j] = op::conjugate(exchange[STRIDE * (N - k)]);
        transform<1>(v);
    }

  private:
    static __device__ __forceinline__ void sync() {
        if constexpr (PITCH && 32 % SHARERS == 0) __syncwarp();
        else __syncthreads();
    }

    __device__ __forceinline__ void share(Points& v) const {
        sync();
#pragma unroll
        for (int j = 0; j < POINTS; ++j) exchange[STRIDE * (sharer + SHARERS * j)] = v[j];
        sync();
    }

    // Between the transform of the pairs and that of the signal. `last` stands for term N, in thread 0.
    template <int SIGN> __device__ __forceinline__ void untangle(Points& v, Complex<T> last, T scale) const {
        share(v);
        const Complex<T> w = lines::root<T, SIGN, 2 * N, 2 * POINTS>(lines::disguised(sharer));
        const Complex<T> quarter_turned{-SIGN * w.im * scale, SIGN * w.re * scale};
#pragma unroll
        for (int j = 0; j < POINTS; ++j) {
            const Complex<T> opposite = op::conjugate(j || sharer ? exchange[STRIDE * (N - sharer - SHARERS * j)] : last);
            const Complex<T> even = v[j] + opposite, factor = lines::turned<SIGN, 2 * POINTS>(quarter_turned, j);
            const Complex<T> odd = lines::times(v[j] - opposite, factor);
            v[j] = {fma(even.re, scale, odd.re), fma(even.im, scale, odd.im)};
        }
    }

    // Merges transforms of length DONE, which lie GAP apart in `exchange` unless they are single points.
    template <int SIGN, int DONE, int GAP, class This, class... Later> __device__ __forceinline__ void pass(Points& v) const {
        constexpr unsigned R = This::RADIX, BUTTERFLIES = N / R, GROUPS = (BUTTERFLIES + SHARERS - 1) / SHARERS;
        constexpr bool FIRST = sizeof...(Later) + 1 == sizeof...(Passes), RAGGED = BUTTERFLIES % SHARERS;
        const unsigned first = lines::disguised(sharer);
        Complex<T> u[GROUPS][R];
#pragma unroll
        for (int group = 0; group < GROUPS; ++group) {
            const unsigned butterfly = first + SHARERS * group;
            if (RAGGED && butterfly >= BUTTERFLIES) continue;
            const Complex<T>* source = exchange + STRIDE * (butterfly + butterfly / DONE * GAP);
#pragma unroll
            for (int r = 0; r < R; ++r)
                u[group][r] = FIRST ? v[group + GROUPS * r] : source[STRIDE * r * (BUTTERFLIES + BUTTERFLIES / DONE * GAP)];
            if constexpr (DONE > 1) lines::twiddle<SIGN, DONE * R>(u[group], butterfly % DONE);
            lines::dft<SIGN>(u[group]);
        }
        if constexpr (sizeof...(Later) > 0) sync();
#pragma unroll
        for (int group = 0; group < GROUPS; ++group) {
            const unsigned butterfly = first + SHARERS * group;
            if (RAGGED && butterfly >= BUTTERFLIES) continue;
            Complex<T>* target = exchange + STRIDE * (butterfly / DONE * (DONE * R + This::GAP) + butterfly % DONE);
#pragma unroll
            for (int r = 0; r < R; ++r) {
                if constexpr (sizeof...(Later) > 0) target[STRIDE * r * DONE] = u[group][r];
                else v[group + GROUPS * r] = u[group][r];
            }
        }
        if constexpr (sizeof...(Later) > 0) {
            sync();
            pass<SIGN, DONE * R, This::GAP, Later...>(v);
        }
    }
};

template <class T> __device__ __forceinline__ T& part(Complex<T>& z, int which) { return which ? z.im : z.re; }

#ifdef __CUDA_ARCH__
extern __shared__ uint4 dynamic_words[];
#endif
template <class T> __device__ T* dynamic_memory() { return reinterpret_cast<T*>(dynamic_words); }

// Thread 0 gets the fold of one value from each of the block's SIZE threads.
template <int SIZE, class T, class Combine> __device__ T block_total(void* memory, T value, Combine combine) {
    T* shared = static_cast<T*>(memory);
    __syncthreads();
    for (int left = SIZE; left > 1; left -= left / 2) {
        const int half = left - left / 2;
        if (threadIdx.x >= half && threadIdx.x < left) shared[threadIdx.x] = value;
        __syncthreads();
        if (threadIdx.x + half < left) value = combine(value, shared[threadIdx.x + half]);
    }
    return value;
}

// NumPy's element types and conversions, without the toolkit's headers.
#pragma once

template <class T> struct alignas(2 * sizeof(T)) Complex {
    T re, im;
};

// Storage only: arithmetic on it is done in float.
struct Half {
    unsigned short bits;
};

__device__ inline float widened(Half x) {
#ifdef __CUDA_ARCH__
    float result;
    asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(x.bits));
    return result;
#else
    _Float16 value;
    memcpy(&value, &x, sizeof x);
    return value;
#endif
}

__device__ inline Half narrowed(double x) {
    Half result;
#ifdef __CUDA_ARCH__
    asm("cvt.rn.f16.f64 %0, %1;" : "=h"(result.bits) : "d"(x));
#else
    const _Float16 value = x;
    memcpy(&result, &value, sizeof result);
#endif
    return result;
}

__device__ inline double from_bits(unsigned long long bits) { return __longlong_as_double(bits); }

template <class To> struct Cast {
    template <class From> static __device__ To of(From x) { return static_cast<To>(x); }
    template <class T> static __device__ To of(Complex<T> x) { return of(x.re); }
    static __device__ To of(Half x) { return of(widened(x)); }
    static __device__ To of(float x) { return of_float(x); }
    static __device__ To of(double x) { return of_float(x); }

    // A float outside a small integer's range wraps around, as on a CPU, where a GPU would clip it.
    template <class From> static __device__ To of_float(From x) {
        if constexpr (To(0.5) != 0) return static_cast<To>(x);
        else if constexpr (sizeof(To) < 4) return static_cast<To>(static_cast<int>(x));
        else if constexpr (To(-1) > 0) return x < 0 ? To(static_cast<long long>(x)) : static_cast<To>(x);
        else return static_cast<To>(x);
    }
};

template <> struct Cast<bool> {
    template <class From> static __device__ bool of(From x) { return x != From(0); }
    template <class T> static __device__ bool of(Complex<T> x) { return x.re != 0 || x.im != 0; }
    static __device__ bool of(Half x) { return widened(x) != 0; }
};

template <> struct Cast<Half> {
    template <class From> static __device__ Half of(From x) { return narrowed(Cast<double>::of(x)); }
    static __device__ Half of(Half x) { return x; }
};

template <class To> struct Cast<Complex<To>> {
    template <class From> static __device__ Complex<To> of(From x) { return {Cast<To>::of(x), 0}; }
    template <class T> static __device__ Complex<To> of(Complex<T> x) { return {To(x.re), To(x.im)}; }
};

template <class To, class From> __device__ To cast(From x) { return Cast<To>::of(x); }

template <class T> __device__ Complex<T> operator+(Complex<T> a, Complex<T> b) { return {a.re + b.re, a.im + b.im}; }
template <class T> __device__ Complex<T> operator-(Complex<T> a, Complex<T> b) { return {a.re - b.re, a.im - b.im}; }
template <class T> __device__ Complex<T> operator-(Complex<T> a) { return {-a.re, -a.im}; }

template <class T> __device__ Complex<T> operator*(Complex<T> a, Complex<T> b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

// Smith's method: dividing through by the larger part first avoids overflow.
template <class T> __device__ Complex<T> operator/(Complex<T> a, Complex<T> b) {
    if (b.re == 0 && b.im == 0) return {a.re / T(0), a.im / T(0)};
    if (fabs(b.re) < fabs(b.im)) a = {a.im, -a.re}, b = {b.im, -b.re};
    const T ratio = b.im / b.re, scale = T(1) / (b.re + b.im * ratio);
    return {(a.re + a.im * ratio) * scale, (a.im - a.re * ratio) * scale};
}

template <class T> __device__ bool is_nan(T x) { return x != x; }
template <class T> __device__ bool is_nan(Complex<T> x) { return is_nan(x.re) || is_nan(x.im); }

template <class T> __device__ bool is_finite(T) { return true; }
__device__ inline bool is_finite(float x) { return isfinite(x); }
__device__ inline bool is_finite(double x) { return isfinite(x); }
template <class T> __device__ bool is_finite(Complex<T> x) { return is_finite(x.re) && is_finite(x.im); }

template <class T> __device__ bool is_infinite(T x) { return !is_finite(x) && !is_nan(x); }
template <class T> __device__ bool is_infinite(Complex<T> x) { return is_infinite(x.re) || is_infinite(x.im); }

template <class T> __device__ bool is_equal(T a, T b) { return a == b; }
template <class T> __device__ bool is_equal(Complex<T> a, Complex<T> b) { return a.re == b.re && a.im == b.im; }
__device__ inline bool is_equal(long long a, unsigned long long b) { return a >= 0 && (unsigned long long)a == b; }
__device__ inline bool is_equal(unsigned long long a, long long b) { return is_equal(b, a); }

template <class T> __device__ bool is_less(T a, T b) { return a < b; }
__device__ inline bool is_less(long long a, unsigned long long b) { return a < 0 || (unsigned long long)a < b; }
__device__ inline bool is_less(unsigned long long a, long long b) { return b >= 0 && a < (unsigned long long)b; }

// NumPy orders complex numbers by their real parts first.
template <class T> __device__ bool is_less(Complex<T> a, Complex<T> b) {
    return !is_nan(a) && !is_nan(b) && (a.re < b.re || (a.re == b.re && a.im < b.im));
}

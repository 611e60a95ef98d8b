// The functions of the table of operations, with NumPy's names and meaning. It also compiles for a CPU.
#pragma once
#include "numeric.cuh"

namespace op {

template <class T> constexpr bool IS_FLOAT = false;
template <> constexpr bool IS_FLOAT<float> = true;
template <> constexpr bool IS_FLOAT<double> = true;
template <class T> constexpr bool IS_SIGNED = T(-1) < T(0);

constexpr double PI = 3.141592653589793, LN_2 = 0.6931471805599453, LN_10 = 2.302585092994046;

template <class T> __device__ T infinity() { return T(from_bits(0x7ff0000000000000ULL)); }
template <class T> __device__ T not_a_number() { return T(from_bits(0x7ff8000000000000ULL)); }
template <class T> __device__ Complex<T> from_parts(T re, T im) { return {re, im}; }

// Real functions that C has too.
#define FROM_C(name, function) \
    template <class T> __device__ T name(T x) { return ::function(x); }
#define FROM_C_2(name, function) \
    template <class T> __device__ T name(T x, T y) { return ::function(x, y); }
FROM_C(sqrt, sqrt) FROM_C(cbrt, cbrt) FROM_C(exp, exp) FROM_C(exp2, exp2) FROM_C(expm1, expm1)
FROM_C(log, log) FROM_C(log2, log2) FROM_C(log10, log10) FROM_C(log1p, log1p) FROM_C(rint, rint)
FROM_C(sin, sin) FROM_C(cos, cos) FROM_C(tan, tan) FROM_C(sinh, sinh) FROM_C(cosh, cosh) FROM_C(tanh, tanh)
FROM_C(arcsin, asin) FROM_C(arccos, acos) FROM_C(arctan, atan)
FROM_C(arcsinh, asinh) FROM_C(arccosh, acosh) FROM_C(arctanh, atanh)
FROM_C_2(arctan2, atan2) FROM_C_2(copysign, copysign) FROM_C_2(nextafter, nextafter)

#define ROUNDING(name)                               \
    template <class T> __device__ T name(T x) {      \
        if constexpr (IS_FLOAT<T>) return ::name(x); \
        else return x;                               \
    }
ROUNDING(floor) ROUNDING(ceil) ROUNDING(trunc)

__device__ inline double hypot(double x, double y) { return ::hypot(x, y); }

// As CUDA's, less a branch for roots that cannot occur here. A branch keeps a thread's points from overlapping.
__device__ inline float hypot(float x, float y) {
#ifdef __CUDA_ARCH__
    const int one = __float_as_int(fabsf(x)), other = __float_as_int(fabsf(y));
    const int power = max(one, other) & 0xfe000000;
    const float large = __int_as_float(max(one, other)), small = __int_as_float(min(one, other));
    const float shrink = __int_as_float(0x7e800000 - power), a = large * shrink, b = small * shrink;
    const float sum = fmaf(a, a, b * b);
    float inverse;
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(sum));
    const float near = sum * inverse, root = fmaf(fmaf(-near, near, sum), inverse * 0.5f, near);
    const bool is_infinite = large == infinity<float>() || small == infinity<float>();
    return is_infinite ? infinity<float>() : small == 0 ? large : root * __int_as_float(power | 0x800000);
#else
    return ::hypot(x, y);
#endif
}

template <class T> __device__ bool signbit(T x) { return copysign(T(1), x) < 0; }
template <class T> __device__ T deg2rad(T x) { return x * T(PI / 180); }
template <class T> __device__ T rad2deg(T x) { return x * T(180 / PI); }
template <class T> __device__ T heaviside(T x, T at_zero) { return is_nan(x) ? x : x == 0 ? at_zero : T(x > 0); }
template <class T> __device__ T sign(T x) { return is_nan(x) ? x : T((x > T(0)) - (x < T(0))); }
template <class T> __device__ T conjugate(T x) { return x; }
template <class T> __device__ T invert(T x) { return ~x; }
__device__ inline bool invert(bool x) { return !x; }

__device__ inline Half nextafter(Half from, Half to) {
    const float x = widened(from), y = widened(to);
    if (is_nan(x) || is_nan(y)) return narrowed(x + y);
    if (x == y) return from;
    if (x == 0) return {(unsigned short)((to.bits & 0x8000) | 1)};
    return {(unsigned short)(from.bits + ((x < y) == (x > 0) ? 1 : -1))};
}

template <class T> __device__ T absolute(T x) {
    if constexpr (IS_FLOAT<T>) return ::fabs(x);
    else return x < T(0) ? T(0ULL - x) : x;
}

template <class T> __device__ T logaddexp(T x, T y) {
    if (x == y) return x + T(LN_2);  // also for two infinities
    return (x > y ? x : y) + log1p(exp(-absolute(x - y)));
}

// The first two pass a NaN on, and the others drop it.
template <class T> __device__ T minimum(T a, T b) { return is_nan(a) || is_less(a, b) ? a : b; }
template <class T> __device__ T maximum(T a, T b) { return is_nan(a) || is_less(b, a) ? a : b; }
template <class T> __device__ T fmin(T a, T b) { return is_nan(b) || is_less(a, b) ? a : b; }
template <class T> __device__ T fmax(T a, T b) { return is_nan(b) || is_less(b, a) ? a : b; }

// Division. Integers divided by 0 give 0, and the lowest one divided by -1 wraps around.

template <class T> __device__ T fmod(T a, T b) {
    if constexpr (IS_FLOAT<T>) return ::fmod(a, b);
    else return b == 0 || (IS_SIGNED<T> && b == T(-1)) ? T(0) : T(a % b);
}

template <class T> __device__ T remainder(T a, T b) {
    const T rest = fmod(a, b);
    if constexpr (IS_FLOAT<T>) {
        if (rest == 0) return copysign(T(0), b);
    }
    return rest != 0 && (rest < 0) != (b < 0) ? T(rest + b) : rest;
}

template <class T> __device__ T floor_divide(T a, T b) {
    const T rest = fmod(a, b), borrow = rest != 0 && (rest < 0) != (b < 0);
    if constexpr (IS_FLOAT<T>) {
        if (b == 0) return a / b;
        const T quotient = (a - rest) / b - borrow, below = floor(quotient);  // nearly a whole number
        return quotient == 0 ? copysign(T(0), a / b) : below + T(quotient - below > T(0.5));
    } else {
        return b == 0 ? T(0) : IS_SIGNED<T> && b == T(-1) ? T(0ULL - a) : T(a / b - borrow);
    }
}

template <class T> __device__ T reciprocal(T x) {
    if constexpr (IS_FLOAT<T>) return 1 / x;
    else return x == 1 || (IS_SIGNED<T> && x == T(-1)) ? x : T(0);
}

template <class T> __device__ T left_shift(T a, T by) {
    return (unsigned long long)by < 8 * sizeof(T) ? T((unsigned long long)a << by) : T(0);
}

template <class T> __device__ T right_shift(T a, T by) {
    return (unsigned long long)by < 8 * sizeof(T) ? T(a >> by) : T(a < 0 ? -1 : 0);
}

template <class T> __device__ T whole_power(T base, unsigned long long exponent) {
    T result = cast<T>(1);
    for (; exponent; exponent >>= 1, base = base * base)
        if (exponent & 1) result = result * base;
    return result;
}

template <class T> __device__ T power(T base, T exponent) {
    if constexpr (IS_FLOAT<T>) return ::pow(base, exponent);
    else return T(whole_power<unsigned long long>(base, exponent));
}

// Complex numbers. The inverse functions follow W. Kahan, "Branch cuts for complex elementary functions", 1987.

#define COMPLEX_FUNCTION(name) template <class T> __device__ Complex<T> name(Complex<T> z)

COMPLEX_FUNCTION(times_i) { return {-z.im, z.re}; }
COMPLEX_FUNCTION(over_i) { return {z.im, -z.re}; }
COMPLEX_FUNCTION(conjugate) { return {z.re, -z.im}; }
COMPLEX_FUNCTION(rint) { return {rint(z.re), rint(z.im)}; }
COMPLEX_FUNCTION(reciprocal) { return Complex<T>{1, 0} / z; }
template <class T> __device__ T absolute(Complex<T> z) { return hypot(z.re, z.im); }

// A zero factor stays zero beside an infinite one.
template <class T> __device__ T scaled(T small, T large) {
    return small == 0 && !is_nan(large) ? small * copysign(T(1), large) : small * large;
}

COMPLEX_FUNCTION(sign) {
    if (is_infinite(z.re) != is_infinite(z.im))
        return is_infinite(z.re) ? Complex<T>{sign(z.re), 0} : Complex<T>{0, sign(z.im)};
    const T size = absolute(z);
    return size == 0 ? Complex<T>{0, 0} : Complex<T>{z.re / size, z.im / size};
}

COMPLEX_FUNCTION(sqrt) {
    if (is_infinite(z.im)) return {infinity<T>(), z.im};
    if (z.re == 0 && z.im == 0) return {0, z.im};
    const T shrink = absolute(z.re) > 1 || absolute(z.im) > 1 ? T(0.25) : T(4);  // so that the sum has room
    const T root = sqrt((absolute(z.re * shrink) + hypot(z.re * shrink, z.im * shrink)) / 2) / sqrt(shrink);
    const T other = absolute(z.im) / (2 * root);
    return z.re < 0 ? Complex<T>{other, copysign(root, z.im)} : Complex<T>{root, copysign(other, z.im)};
}

COMPLEX_FUNCTION(exp) {
    if (z.re == -infinity<T>()) return {0, 0};
    if (z.re < 80) return {cos(z.im) * exp(z.re), sin(z.im) * exp(z.re)};
    const T half = exp(z.re / 2);  // a part may fit where the magnitude does not
    return {cos(z.im) * half * half, z.im == 0 ? z.im : sin(z.im) * half * half};
}

COMPLEX_FUNCTION(log) {
    const T size = absolute(z), large = maximum(absolute(z.re), absolute(z.im));
    const T small = minimum(absolute(z.re), absolute(z.im));
    const bool near_one = size > T(0.7) && size < T(1.5);
    return {near_one ? log1p((large - 1) * (large + 1) + small * small) / 2 : log(size), arctan2(z.im, z.re)};
}

COMPLEX_FUNCTION(exp2) { return cast<Complex<T>>(exp(Complex<double>{z.re * LN_2, z.im * LN_2})); }
COMPLEX_FUNCTION(log2) { return z = log(z), Complex<T>{z.re / T(LN_2), z.im / T(LN_2)}; }
COMPLEX_FUNCTION(log10) { return z = log(z), Complex<T>{z.re / T(LN_10), z.im / T(LN_10)}; }
COMPLEX_FUNCTION(log1p) { return log(Complex<T>{1 + z.re, z.im}); }

COMPLEX_FUNCTION(expm1) {
    const T half = sin(z.im / 2);
    return {expm1(z.re) * cos(z.im) - 2 * half * half, exp(z.re) * sin(z.im)};
}

COMPLEX_FUNCTION(sinh) { return {scaled(sinh(z.re), cos(z.im)), scaled(sin(z.im), cosh(z.re))}; }
COMPLEX_FUNCTION(cosh) { return {cosh(z.re) * cos(z.im), scaled(sin(z.im), sinh(z.re))}; }

COMPLEX_FUNCTION(tanh) {
    if (is_infinite(z.re)) return {sign(z.re), 0};
    const T t = tan(z.im), s = sinh(z.re), beta = 1 + t * t, denominator = 1 + beta * s * s;
    if (absolute(z.re) > 22) return {is_nan(t) ? t : sign(z.re), 4 * t / beta * exp(-2 * absolute(z.re))};
    return {beta * sqrt(1 + s * s) * s / denominator, t / denominator};
}

COMPLEX_FUNCTION(sin) { return over_i(sinh(times_i(z))); }
COMPLEX_FUNCTION(cos) { return cosh(times_i(z)); }
COMPLEX_FUNCTION(tan) { return over_i(tanh(times_i(z))); }

COMPLEX_FUNCTION(arcsin) {
    const Complex<T> a = sqrt(Complex<T>{1 - z.re, -z.im}), b = sqrt(Complex<T>{1 + z.re, z.im});
    return {arctan2(z.re, a.re * b.re - a.im * b.im), arcsinh(a.re * b.im - a.im * b.re)};
}

COMPLEX_FUNCTION(arccos) {
    const Complex<T> a = sqrt(Complex<T>{1 - z.re, -z.im}), b = sqrt(Complex<T>{1 + z.re, z.im});
    return {2 * arctan2(a.re, b.re), arcsinh(b.re * a.im - b.im * a.re)};
}

COMPLEX_FUNCTION(arccosh) {
    const Complex<T> a = sqrt(Complex<T>{z.re - 1, z.im}), b = sqrt(Complex<T>{z.re + 1, z.im});
    return {arcsinh(a.re * b.re + a.im * b.im), 2 * arctan2(a.im, b.re)};
}

COMPLEX_FUNCTION(arctanh) {
    if (is_infinite(z)) return {copysign(T(0), z.re), is_nan(z.im) ? z.im : copysign(T(PI / 2), z.im)};
    const double x = absolute(z.re), y = z.im, distance = hypot(1 - x, y);
    const double re = log1p(4 * x / distance / distance) / 4, im = arctan2(2 * y, (1 - x) * (1 + x) - y * y) / 2;
    return {copysign(T(re), z.re), T(im)};
}

COMPLEX_FUNCTION(arcsinh) { return times_i(arcsin(over_i(z))); }
COMPLEX_FUNCTION(arctan) { return over_i(arctanh(times_i(z))); }

template <class T> __device__ Complex<T> power(Complex<T> base, Complex<T> exponent) {
    if (exponent.re == 0 && exponent.im == 0) return {1, 0};
    if (base.re == 0 && base.im == 0)
        return exponent.re > 0 ? Complex<T>{0, 0} : Complex<T>{not_a_number<T>(), not_a_number<T>()};
    if (exponent.im == 0 && exponent.re == rint(exponent.re) && absolute(exponent.re) < 100) {
        const Complex<T> product = whole_power(base, (unsigned long long)absolute(exponent.re));
        return exponent.re < 0 ? reciprocal(product) : product;
    }
    return cast<Complex<T>>(exp(cast<Complex<double>>(exponent) * log(cast<Complex<double>>(base))));
}

// The order of sorting: NaN comes last.

template <class T> __device__ bool sorts_before(T a, T b) { return a < b || (is_nan(b) && !is_nan(a)); }
__device__ inline bool sorts_before(Half a, Half b) { return sorts_before(widened(a), widened(b)); }

template <class T> __device__ bool sorts_before(Complex<T> a, Complex<T> b) {
    const int ours = 2 * is_nan(a.re) + is_nan(a.im), theirs = 2 * is_nan(b.re) + is_nan(b.im);
    if (ours != theirs) return ours < theirs;
    return a.re < b.re || (!(b.re < a.re) && a.im < b.im);
}

}  // namespace op

// Walking strided arrays in chunks of VECTOR elements along the innermost axis.
//
// A row's last chunk is short only if RAGGED. WIDE_INDEX says that counts or byte offsets need 64 bits.
// The generated `Chunk`, which follows this file, loads one chunk of each operand and computes on it.
#pragma once
#include "slots.cuh"

#if WIDE_INDEX
using Index = unsigned long long;
using Offset = long long;
#else
using Index = unsigned;
using Offset = int;
#endif

// Where one chunk lies in each slot's array, in bytes.
struct Cursor {
    Offset offsets[SLOTS], steps[SLOTS];
    int valid;

    __device__ void advance(const Cursor& by) {
#pragma unroll
        for (int slot = 0; slot < SLOTS; ++slot) offsets[slot] += by.offsets[slot];
    }
};

// Mirrors `Walk.packed`. The innermost side and strides count in chunks of WIDTH elements.
template <int AXES, int WIDTH> struct Walk {
    long long count, length, steps[SLOTS];
    struct {
        long long side, magic, shift, strides[SLOTS];
    } axes[AXES];

    __device__ Cursor locate(Index index) const {
        Cursor cursor;
        cursor.valid = WIDTH;
#pragma unroll
        for (int slot = 0; slot < SLOTS; ++slot) cursor.offsets[slot] = 0, cursor.steps[slot] = steps[slot];
#pragma unroll
        for (int axis = AXES - 1; axis >= 0; --axis) {
            Index position = index;
            if (axis) {
                // Division by a multiplication: T. Granlund and P. Montgomery, PLDI 1994.
                index = WIDE_INDEX ? index / axes[axis].side
                                   : (__umulhi(index, axes[axis].magic) + index) >> int(axes[axis].shift);
                position -= index * Index(axes[axis].side);
            }
            if (RAGGED && WIDTH > 1 && axis == AXES - 1) cursor.valid = min(Index(WIDTH), Index(length) - position * WIDTH);
#pragma unroll
            for (int slot = 0; slot < SLOTS; ++slot) cursor.offsets[slot] += Offset(position) * Offset(axes[axis].strides[slot]);
        }
        return cursor;
    }
};

template <int BYTES> struct Bits;
template <> struct Bits<1> { using Type = unsigned char; };
template <> struct Bits<2> { using Type = unsigned short; };
template <> struct Bits<4> { using Type = unsigned; };
template <> struct Bits<8> { using Type = uint2; };
template <> struct Bits<16> { using Type = uint4; };

// WIDE elements lie side by side and aligned, so that one instruction moves them. SAME ones are broadcast.
enum Mode { WIDE, SAME, APART };

template <class T, Mode MODE> struct Elements {
    T values[VECTOR];

    __device__ T operator[](int i) const { return values[MODE == SAME ? 0 : i]; }

    __device__ void load(const Slots& slots, const Cursor& at, int slot) {
        if constexpr (MODE == WIDE) {
            if (at.valid == VECTOR) {
                const auto bits = *slots.array<typename Bits<sizeof values>::Type>(slot, at.offsets[slot]);
                memcpy(values, &bits, sizeof values);
                return;
            }
        }
#pragma unroll
        for (int i = 0; i < (MODE == SAME ? 1 : VECTOR); ++i)
            values[i] = *slots.array<T>(slot, at.offsets[slot] + (i < at.valid ? i : 0) * at.steps[slot]);
    }

    __device__ void store(const Slots& slots, const Cursor& at, int slot) const {
        if (at.valid == VECTOR) {
            typename Bits<sizeof values>::Type bits;
            memcpy(&bits, values, sizeof values);
            *slots.array<decltype(bits)>(slot, at.offsets[slot]) = bits;
            return;
        }
#pragma unroll
        for (int i = 0; i < VECTOR - 1; ++i)
            if (i < at.valid) slots.array<T>(slot, at.offsets[slot])[i] = values[i];
    }
};

// The offsets themselves, for an array that is read or written at a computed place.
struct Offsets {
    Offset first, step;
    int valid;

    __device__ long long operator[](int i) const { return first + (i < valid ? i : 0) * step; }

    __device__ void load(const Slots&, const Cursor& at, int slot) {
        first = at.offsets[slot], step = at.steps[slot], valid = at.valid;
    }
};

// An index of either sign. It has been checked, but another thread could have changed it since.
template <class T> __device__ long long position_of(T index, long long side) {
    const long long position = index < 0 ? (long long)index + side : (long long)index;
    return (unsigned long long)position < (unsigned long long)side ? position : 0;
}

template <bool RIGHT, class T>
__device__ long long search_sorted(const char* ordered, long long length, long long stride, T value) {
    long long low = 0, high = length;
    while (low < high) {
        const long long middle = low + (high - low) / 2;
        const T there = *reinterpret_cast<const T*>(ordered + middle * stride);
        if (RIGHT ? !op::sorts_before(value, there) : op::sorts_before(there, value)) low = middle + 1;
        else high = middle;
    }
    return low;
}

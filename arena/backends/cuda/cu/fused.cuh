// What the kernels of compiled functions are written with. A thread works on a chunk of neighbouring elements.
#pragma once
#include "elementary.cuh"

constexpr int THREADS = 256;

template <class T, int WIDTH> struct Pack {
    T values[WIDTH];
    __device__ T& operator[](int lane) { return values[lane]; }
    __device__ T operator[](int lane) const { return values[lane]; }
};

template <int BYTES> struct Word;
template <> struct Word<1> { using Type = unsigned char; };
template <> struct Word<2> { using Type = unsigned short; };
template <> struct Word<4> { using Type = unsigned; };
template <> struct Word<8> { using Type = uint2; };
template <> struct Word<16> { using Type = uint4; };

// Each is one instruction, so the address is a multiple of the pack's size. What STREAMS leaves the cache first.
template <int WIDTH, bool STREAMS = false, class T> __device__ Pack<T, WIDTH> load(const T* address) {
    Pack<T, WIDTH> pack;
    const auto words = reinterpret_cast<const typename Word<sizeof pack>::Type*>(address);
    const auto word = STREAMS ? __ldcs(words) : *words;
    memcpy(&pack, &word, sizeof pack);
    return pack;
}

template <bool STREAMS = false, int WIDTH, class T> __device__ void store(T* address, const Pack<T, WIDTH>& pack) {
    typename Word<sizeof pack>::Type word;
    memcpy(&word, &pack, sizeof pack);
    if constexpr (STREAMS) __stcs(reinterpret_cast<decltype(word)*>(address), word);
    else *reinterpret_cast<decltype(word)*>(address) = word;
}

template <int WIDTH, class T> __device__ Pack<T, WIDTH> filled(T value) {
    Pack<T, WIDTH> pack;
#pragma unroll
    for (int lane = 0; lane < WIDTH; ++lane) pack[lane] = value;
    return pack;
}

// An index is computed without a sign, so a negative one has wrapped round.
__device__ inline long long with_sign(unsigned index) { return int(index); }
__device__ inline long long with_sign(unsigned long long index) { return index; }

template <class Index> __device__ Index clamp(Index index, long long most) {
    return with_sign(index) < 0 ? 0 : index > Index(most) ? Index(most) : index;
}

// One for each thread. All folds of a type take turns in them, or a few dozen would exhaust shared memory.
template <class T> __device__ T* slots() {
    __shared__ T shared[THREADS];
    return shared;
}

// SHARERS threads of a block, and PARTS blocks, fold the chunks that belong to one chunk of results. Neighbouring
// threads read neighbouring memory: they work on different results if ACROSS, and on the same one otherwise.
template <class Index, int SHARERS, int PARTS, bool ACROSS> struct Fold {
    static constexpr int COLUMNS = THREADS / SHARERS, STEP = SHARERS * PARTS;

    static __device__ int sharer() { return ACROSS ? threadIdx.x / COLUMNS : threadIdx.x % SHARERS; }
    static __device__ Index part() { return blockIdx.x % PARTS; }
    static __device__ Index first() { return part() * SHARERS + sharer(); }

    static __device__ Index kept() {
        return Index(blockIdx.x / PARTS) * COLUMNS + (ACROSS ? threadIdx.x % COLUMNS : threadIdx.x / SHARERS);
    }

    // Sharer 0 gets the block's totals. Every thread must call it.
    template <class T, int WIDTH, class Combine> static __device__ void join(Pack<T, WIDTH>& totals, Combine combine) {
        if constexpr (SHARERS > 1) {
            T* const shared = slots<T>();
#pragma unroll
            for (int lane = 0; lane < WIDTH; ++lane) {
                for (int half = SHARERS / 2; half; half /= 2) {
                    if (sharer() >= half && sharer() < 2 * half) shared[threadIdx.x] = totals[lane];
                    __syncthreads();
                    if (sharer() < half) totals[lane] = combine(totals[lane], shared[threadIdx.x + half * (ACROSS ? COLUMNS : 1)]);
                }
                __syncthreads();
            }
        }
    }
};

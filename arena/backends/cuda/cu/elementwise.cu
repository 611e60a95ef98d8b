// A traced formula over strided arrays, stored element by element or folded.
//
// FORMULA is the body of `evaluate`, and OUT the type stored. ARRAYS counts the output, which comes first.
// INDEX is wide enough for the element count. A reduction also defines TOTAL, FOLD(a, b) and SUMS.
#include "numeric.cuh"

constexpr int THREADS = 256;
constexpr int PER_THREAD = 4;

using Index = INDEX;
using Out = OUT;

struct Operands {
    char* base[ARRAYS];
    long long strides[ARRAYS][NDIM];  // in bytes
    long long shape[NDIM];
    long long count;
    long long scalars[SCALARS + 1][2];  // each one's own bytes; the spare row keeps this from being empty
};

// Where the element of one flat C-order index lies in each array.
struct Element {
    const Operands& operands;
    char* at[ARRAYS];

    __device__ Element(const Operands& all, Index index) : operands(all) {
#pragma unroll
        for (int array = 0; array < ARRAYS; ++array) at[array] = all.base[array];
#pragma unroll
        for (int axis = NDIM - 1; axis >= 0; --axis) {
            const Index side = all.shape[axis];
            const Index position = axis ? index % side : index;
            if (axis) index /= side;
#pragma unroll
            for (int array = 0; array < ARRAYS; ++array) at[array] += (long long)position * all.strides[array][axis];
        }
    }

    template <class T> __device__ T load(int array) const { return *reinterpret_cast<const T*>(at[array]); }

    template <class T> __device__ T scalar(int place) const {
        T value;
        memcpy(&value, operands.scalars[place], sizeof value);
        return value;
    }

    __device__ auto evaluate() const { FORMULA }
};

#ifndef TOTAL

// A block stores THREADS * PER_THREAD neighbouring elements. All its loads come first, since the output
// may be an operand.
extern "C" __global__ void __launch_bounds__(THREADS) map_elements(const Operands operands) {
    const Index first = Index(blockIdx.x) * (THREADS * PER_THREAD) + threadIdx.x;
    Out results[PER_THREAD];
    char* targets[PER_THREAD];
#pragma unroll
    for (int step = 0; step < PER_THREAD; ++step) {
        if (first + step * THREADS >= Index(operands.count)) break;
        const Element element(operands, first + step * THREADS);
        results[step] = cast<Out>(element.evaluate());
        targets[step] = element.at[0];
    }
#pragma unroll
    for (int step = 0; step < PER_THREAD; ++step) {
        if (first + step * THREADS >= Index(operands.count)) break;
        *reinterpret_cast<Out*>(targets[step]) = results[step];
    }
}

#else

using Total = TOTAL;

// The fold of one value from each thread, valid on thread 0.
__device__ Total fold_block(Total total) {
    __shared__ Total totals[THREADS];
    totals[threadIdx.x] = total;
    for (int half = THREADS / 2; half; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) totals[threadIdx.x] = total = FOLD(total, totals[threadIdx.x + half]);
    }
    return total;
}

// `parts` neighbouring blocks share a row of `operands.count` elements, and each leaves one partial.
// A block that has the row to itself stores the result.
extern "C" __global__ void __launch_bounds__(THREADS) fold_elements(const Operands operands, Total* partials, int parts) {
    const Index count = operands.count, start = Index(blockIdx.x / parts) * count;
    Total total = SUMS ? cast<Total>(0) : cast<Total>(Element(operands, start).evaluate());
#pragma unroll 4
    for (Index index = blockIdx.x % parts * THREADS + threadIdx.x; index < count; index += parts * THREADS)
        total = FOLD(total, cast<Total>(Element(operands, start + index).evaluate()));
    total = fold_block(total);
    if (threadIdx.x) return;
    if (parts == 1) reinterpret_cast<Out*>(operands.base[0])[blockIdx.x] = cast<Out>(total);
    else partials[blockIdx.x] = total;
}

// A block folds one row's partials.
extern "C" __global__ void __launch_bounds__(THREADS) fold_partials(Out* out, const Total* partials, int parts) {
    partials += blockIdx.x * parts;
    Total total = SUMS ? cast<Total>(0) : partials[0];
    for (int part = threadIdx.x; part < parts; part += THREADS) total = FOLD(total, partials[part]);
    total = fold_block(total);
    if (!threadIdx.x) out[blockIdx.x] = cast<Out>(total);
}

#endif

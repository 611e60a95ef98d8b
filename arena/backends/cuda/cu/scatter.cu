// Puts `Chunk::value` at the byte offset `Chunk::target` of the result, whose type is OUT.
//
// If FOLDS, it is joined to what is there by `combine`, and ADDS says that the hardware can do that. With
// PRIVATE, a block sums into a copy of the whole result in shared memory, and adds that at its end.

template <class T> __device__ void combine_atomically(T* place, T value) {
    using Word = WORD;
    // A narrow element is replaced as a part of its word.
    const int offset = reinterpret_cast<unsigned long long>(place) % sizeof(Word);
    Word* word = reinterpret_cast<Word*>(reinterpret_cast<char*>(place) - offset);
    const Word mask = Word(~Word(0) >> 8 * (sizeof(Word) - sizeof(T))) << 8 * offset;
    Word seen = *word, expected;
    do {
        Word bits = (expected = seen) >> 8 * offset;
        T element;
        memcpy(&element, &bits, sizeof element);
        element = combine(element, value);
        memcpy(&bits, &element, sizeof element);
        seen = atomicCAS(word, expected, (expected & ~mask) | (bits << 8 * offset & mask));
    } while (seen != expected);
}

template <class T> __device__ void add_atomically(T* place, T value) { atomicAdd(place, value); }

__device__ inline void add_atomically(long long* place, long long value) {
    atomicAdd(reinterpret_cast<unsigned long long*>(place), value);
}

#if __CUDA_ARCH__ < 600
__device__ inline void add_atomically(double* place, double value) {
    auto* word = reinterpret_cast<unsigned long long*>(place);
    unsigned long long seen = *word, expected;
    do {
        expected = seen;
        seen = atomicCAS(word, expected, __double_as_longlong(__longlong_as_double(expected) + value));
    } while (seen != expected);
}
#endif

template <class T> __device__ void add_atomically(Complex<T>* place, Complex<T> value) {
    add_atomically(&place->re, value.re);
    add_atomically(&place->im, value.im);
}

template <class T> __device__ void put(T* place, T value) {
    if constexpr (!FOLDS) *place = value;
    else if constexpr (ADDS) add_atomically(place, combine(cast<T>(0), value));  // which negates, to subtract
    else combine_atomically(place, value);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    scatter_elements(const Slots slots, const Walk<NDIM, VECTOR> walk, const Extras extras, long long size) {
    char* base = slots.array<char>(0);
#if PRIVATE
    extern __shared__ OUT sums[];
    for (int place = threadIdx.x; place < size; place += THREADS) sums[place] = cast<OUT>(0);
    base = reinterpret_cast<char*>(sums);
    __syncthreads();
#endif
    for (Index index = Index(blockIdx.x) * THREADS + threadIdx.x; index < walk.count; index += gridDim.x * THREADS) {
        const Cursor at = walk.locate(index);
        Chunk chunk;
        chunk.load(slots, at);
#pragma unroll
        for (int i = 0; i < VECTOR; ++i)
            if (i < at.valid) put(reinterpret_cast<OUT*>(base + chunk.target(slots, extras, i)), chunk.value(slots, extras, i));
    }
#if PRIVATE
    __syncthreads();
    for (int place = threadIdx.x; place < size; place += THREADS)
        if (cast<bool>(sums[place])) add_atomically(slots.array<OUT>(0) + place, sums[place]);
#endif
}

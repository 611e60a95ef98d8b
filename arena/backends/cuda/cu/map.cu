// Stores `Chunk::value` for each element, as OUT. A block takes THREADS * CHUNKS neighbouring chunks.

constexpr int CHUNKS = VECTOR < 4 ? 4 / VECTOR : 1;

// All loads come before the stores, since the result may be an operand.
extern "C" __global__ void __launch_bounds__(THREADS)
    map_elements(const Slots slots, const Walk<NDIM, VECTOR> walk, const Extras extras) {
    const Index first = Index(blockIdx.x) * (THREADS * CHUNKS) + threadIdx.x, count = walk.count;
    if (first >= count) return;
    Cursor cursors[CHUNKS];
    Chunk chunks[CHUNKS];
#pragma unroll
    for (int step = 0; step < CHUNKS; ++step) {
        cursors[step] = walk.locate(first + step * THREADS < count ? first + step * THREADS : first);
        chunks[step].load(slots, cursors[step]);
    }
    Elements<OUT, WIDE> results[CHUNKS];
#pragma unroll
    for (int step = 0; step < CHUNKS; ++step)
#pragma unroll
        for (int i = 0; i < VECTOR; ++i) results[step].values[i] = cast<OUT>(chunks[step].value(slots, extras, i));
#pragma unroll
    for (int step = 0; step < CHUNKS; ++step)
        if (first + step * THREADS < count) results[step].store(slots, cursors[step], 0);
}

// out = first @ second.T for contiguous complex matrices.
//
// Defined by the host: COMPLEX (float2 or double2) and PATCH, the side of a square block of threads.

// A block fills one patch of `out`, a thread one element, from patches of both matrices in shared memory.
// Each patch's sum is taken in the matrices' precision, and their total in double.
extern "C" __global__ void __launch_bounds__(PATCH * PATCH) inner_products(
    const COMPLEX* __restrict__ first, const COMPLEX* __restrict__ second, COMPLEX* __restrict__ out,
    long long rows, long long columns, long long depth) {
    __shared__ COMPLEX lefts[PATCH][PATCH + 1], rights[PATCH][PATCH + 1];
    const long long across = (columns + PATCH - 1) / PATCH;
    const long long top = blockIdx.x / across * PATCH, left = blockIdx.x % across * PATCH;
    const int x = threadIdx.x % PATCH, y = threadIdx.x / PATCH;
    const COMPLEX zero = {};

    double2 total = {};
    for (long long start = 0; start < depth; start += PATCH) {
        const bool deep_enough = start + x < depth;
        lefts[y][x] = deep_enough && top + y < rows ? first[(top + y) * depth + start + x] : zero;
        rights[y][x] = deep_enough && left + y < columns ? second[(left + y) * depth + start + x] : zero;
        __syncthreads();
        COMPLEX sum = zero;
#pragma unroll
        for (int k = 0; k < PATCH; ++k) {
            const COMPLEX a = lefts[y][k], b = rights[x][k];
            sum.x += a.x * b.x - a.y * b.y;
            sum.y += a.x * b.y + a.y * b.x;
        }
        total.x += sum.x;
        total.y += sum.y;
        __syncthreads();
    }
    if (top + y < rows && left + x < columns) {
        COMPLEX result;
        result.x = total.x;
        result.y = total.y;
        out[(top + y) * columns + left + x] = result;
    }
}

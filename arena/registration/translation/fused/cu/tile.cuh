// How the fused kernels divide their work. A block runs LINES transforms of SIDE points, and blockIdx.y is
// the frame. Between kernels a half spectrum is stored transposed, [kx][y], so that columns are contiguous.
#pragma once
#include "common.cuh"

using Line = Fft<SIDE, LINE_POINTS>;
constexpr int THREADS = LINES * Line::THREADS;

extern __shared__ float2 shared[];

// PITCH is Line::SHARED, and a little more so that reading across lines meets no bank conflicts.
static_assert(PITCH >= Line::SHARED, "lines overlap");

__device__ __forceinline__ float2* shared_line(int line) { return shared + line * PITCH; }

// A thread's part in a transform.
__device__ __forceinline__ int own_line() { return threadIdx.x / Line::THREADS; }
__device__ __forceinline__ int own_lane() { return threadIdx.x % Line::THREADS; }

// Its part in transposing, where neighbouring threads take neighbouring lines.
__device__ __forceinline__ int crossing_line() { return threadIdx.x % LINES; }
__device__ __forceinline__ int crossing_lane() { return threadIdx.x / LINES; }

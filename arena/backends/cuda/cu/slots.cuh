// The first argument of every generated kernel. Slot 0 is the result, slot 1 the work area, and the SLOTS - 2
// others are the operands: an array's address, or a scalar's own bytes.
#pragma once
#include "elementary.cuh"

constexpr int THREADS = 256;
constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;

struct Slots {
    struct {
        char* address;
        long long rest;
    } at[SLOTS];

    template <class T> __device__ T scalar(int slot) const {
        T value;
        memcpy(&value, &at[slot], sizeof value);
        return value;
    }

    template <class T> __device__ T* array(int slot, long long offset = 0) const {
        return reinterpret_cast<T*>(at[slot].address + offset);
    }
};

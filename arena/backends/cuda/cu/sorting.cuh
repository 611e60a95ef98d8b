// What both sorts move: the keys, of type KEY, of a contiguous array's rows. With FINDS, the result is their
// places. A thread holds ITEMS of them.
#pragma once

using Key = KEY;
constexpr int TILE = THREADS * ITEMS;

struct Item {
    Key key;
#if FINDS
    PLACE place;
#endif
};

// A buffer is an offset in the work area, or -1 for the result.
__device__ inline const Item* items_at(const Slots& slots, long long source) {
    return source < 0 ? slots.array<Item>(0) : slots.array<Item>(1, source);
}

__device__ void store(const Slots& slots, long long target, long long place, const Item& item) {
    if (target >= 0) slots.array<Item>(1, target)[place] = item;
#if FINDS
    else slots.array<long long>(0)[place] = item.place;
#else
    else slots.array<Key>(0)[place] = item.key;
#endif
}

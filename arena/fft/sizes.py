"""The sizes to which data are padded for a fast transform."""

import functools


@functools.lru_cache(maxsize=1024)
def fast_length(length: int, *, even: bool = False, largest_prime: int = 7) -> int:
    """The least length, no shorter than `length`, with no prime factor above `largest_prime`."""
    if even:
        return 2 * fast_length(-(-length // 2), largest_prime=largest_prime)
    odd_parts = [1]
    for prime in range(3, largest_prime + 1, 2):
        powers = [prime**exponent for exponent in range(max(length, 1).bit_length())]
        odd_parts = [odd * power for odd in odd_parts for power in powers if odd * power < 2 * max(length, 1)]
    return min(odd << max(-(-length // odd) - 1, 0).bit_length() for odd in odd_parts)

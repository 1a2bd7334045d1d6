/* Eight bytes of text at a time, and the hash's arithmetic. docs/recipe-format.md specifies it. */
#ifndef CLICKLOGIT_WORDS_H
#define CLICKLOGIT_WORDS_H

#include <stdint.h>
#include <string.h>

#define CL_GOLDEN UINT64_C(0x9E3779B97F4A7C15)
#define CL_EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

static const uint64_t cl_low_bytes[9] = {
    0, 0xFF, 0xFFFF, 0xFFFFFF, 0xFFFFFFFF, 0xFFFFFFFFFF, 0xFFFFFFFFFFFF, 0xFFFFFFFFFFFFFF, UINT64_MAX,
};

/* The finaliser of SplitMix64 (Steele, Lea and Flood, 2014). */
static inline uint64_t cl_mix(uint64_t z) {
    z = (z ^ (z >> 30)) * UINT64_C(0xBF58476D1CE4E5B9);
    z = (z ^ (z >> 27)) * UINT64_C(0x94D049BB133111EB);
    return z ^ (z >> 31);
}

static inline uint64_t cl_rotate(uint64_t word, int bits) {
    return word << bits | word >> (64 - bits);
}

static inline void cl_sip_round(uint64_t v[4]) {
    v[0] += v[1], v[1] = cl_rotate(v[1], 13) ^ v[0], v[0] = cl_rotate(v[0], 32);
    v[2] += v[3], v[3] = cl_rotate(v[3], 16) ^ v[2];
    v[0] += v[3], v[3] = cl_rotate(v[3], 21) ^ v[0];
    v[2] += v[1], v[1] = cl_rotate(v[1], 17) ^ v[2], v[2] = cl_rotate(v[2], 32);
}

/* SipHash-1-3 (Aumasson and Bernstein, 2012) of a word's eight bytes, under the key zero. Unlike
   `cl_mix`, it folds 256 bits of state into 64, and no way is known to undo it but by guessing. */
static inline uint64_t cl_siphash(uint64_t word) {
    const uint64_t length = UINT64_C(8) << 56;
    uint64_t v[4] = {UINT64_C(0x736F6D6570736575), UINT64_C(0x646F72616E646F6D),
                     UINT64_C(0x6C7967656E657261), UINT64_C(0x7465646279746573)};
    v[3] ^= word, cl_sip_round(v), v[0] ^= word;
    v[3] ^= length, cl_sip_round(v), v[0] ^= length;
    v[2] ^= 0xFF, cl_sip_round(v), cl_sip_round(v), cl_sip_round(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

/* The first `size` (0 to 8) bytes, little-endian. `room` bytes may be read from `text`. */
static inline uint64_t cl_word(const uint8_t *text, int64_t size, int64_t room) {
    uint64_t word = 0;
    if (room >= 8) {
        memcpy(&word, text, 8);
#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
        word = __builtin_bswap64(word);
#endif
        return word & cl_low_bytes[size];
    }
    for (int64_t i = 0; i < size; i++) word |= (uint64_t)text[i] << (8 * i);
    return word;
}

/* As `cl_digest`, of at most eight bytes. */
static inline uint64_t cl_short_digest(uint64_t word, int64_t size) {
    return cl_mix((uint64_t)size * CL_GOLDEN ^ word);
}

static inline uint64_t cl_digest(const uint8_t *text, int64_t size, int64_t room) {
    uint64_t hash = (uint64_t)size * CL_GOLDEN;
    for (; size > 8; text += 8, size -= 8, room -= 8) hash = cl_mix(hash ^ cl_word(text, 8, 8));
    return cl_mix(hash ^ cl_word(text, size, room));
}

/* The first `size` (0 to 8) bytes of a word. Shifts, unlike a table, become vector instructions. */
static inline uint64_t cl_first_bytes(uint64_t word, int64_t size) {
    return word ^ (word >> 4 * size >> 4 * size << 4 * size << 4 * size);
}

/* Those bytes, made up to eight with '0' characters in front. */
static inline uint64_t cl_zero_padded(uint64_t word, int64_t size) {
    int64_t half = 4 * (8 - size);
    return ((word ^ CL_EACH_BYTE('0')) << half << half) ^ CL_EACH_BYTE('0');
}

static inline int cl_all_digits(uint64_t word) {
    return !(((word + CL_EACH_BYTE(0x46)) | (word - CL_EACH_BYTE('0'))) & CL_EACH_BYTE(0x80));
}

/* Whether a byte sorts before '0', as spaces, signs, points and date separators do. */
static inline int cl_any_punctuation(uint64_t word) {
    return ((word - CL_EACH_BYTE('0')) & ~word & CL_EACH_BYTE(0x80)) != 0;
}

/* The value of eight digits: joined into pairs, then fours, then one number. */
static inline uint64_t cl_eight_digits(uint64_t word) {
    word -= CL_EACH_BYTE('0');
    word = (word * 10 + (word >> 8)) & UINT64_C(0x00FF00FF00FF00FF);
    word = (word * 100 + (word >> 16)) & UINT64_C(0x0000FFFF0000FFFF);
    return (word * 10000 + (word >> 32)) & UINT64_C(0xFFFFFFFF);
}

static inline uint64_t cl_lower_case(uint64_t word) { return word | CL_EACH_BYTE(0x20); }

static inline uint64_t cl_double_bits(double number) {
    uint64_t bits;
    memcpy(&bits, &number, 8);
    return bits;
}

#endif

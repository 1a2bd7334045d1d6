/* Where the cells of delimited text end, sixteen bytes at a time. */
#ifndef CLICKLOGIT_MARKS_H
#define CLICKLOGIT_MARKS_H

#include "words.h"
#if defined(__SSE2__) || defined(_M_X64)
#define CL_SSE2
#include <emmintrin.h>
#endif

/* A bit for each of 16 bytes that is the separator or a newline. A carriage return, or a byte that
 * is not ASCII, makes `unusual` nonzero. */
static inline unsigned cl_byte_marks(const uint8_t *text, uint8_t separator, unsigned *unusual) {
#ifdef CL_SSE2
    __m128i bytes = _mm_loadu_si128((const __m128i *)text);
    *unusual |= _mm_movemask_epi8(_mm_or_si128(bytes, _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\r'))));
    return _mm_movemask_epi8(_mm_or_si128(
        _mm_cmpeq_epi8(bytes, _mm_set1_epi8((char)separator)),
        _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\n'))));
#else
    uint8_t marks[16], odd[16];
    for (int i = 0; i < 16; i++) {
        marks[i] = (text[i] == separator) | (text[i] == '\n');
        odd[i] = (text[i] >> 7) | (text[i] == '\r');
    }
    *unusual |= (cl_word(odd, 8, 8) | cl_word(odd + 8, 8, 8)) != 0;
    /* The product gathers the low bit of each byte into the top byte. */
    const uint64_t gather = UINT64_C(0x0102040810204080);
    return (unsigned)(cl_word(marks, 8, 8) * gather >> 56 | cl_word(marks + 8, 8, 8) * gather >> 56 << 8);
#endif
}

/* The position of the lowest set bit of `marks`, which is not 0. */
static inline int cl_first_mark(unsigned marks) {
#ifdef __GNUC__
    return __builtin_ctz(marks);
#else
    int position = 0;
    for (; !(marks & 1); marks >>= 1) position++;
    return position;
#endif
}

#endif

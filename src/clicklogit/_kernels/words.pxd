from libc.stdint cimport int64_t, uint8_t, uint64_t


cdef extern from "words.h" nogil:
    const uint64_t GOLDEN "CL_GOLDEN"
    uint64_t mix "cl_mix"(uint64_t z)
    uint64_t siphash "cl_siphash"(uint64_t word)
    uint64_t word_at "cl_word"(const uint8_t* text, int64_t size, int64_t room)
    uint64_t digest "cl_digest"(const uint8_t* text, int64_t size, int64_t room)
    uint64_t short_digest "cl_short_digest"(uint64_t word, int64_t size)
    uint64_t first_bytes "cl_first_bytes"(uint64_t word, int64_t size)
    uint64_t zero_padded "cl_zero_padded"(uint64_t word, int64_t size)
    bint all_digits "cl_all_digits"(uint64_t word)
    bint any_punctuation "cl_any_punctuation"(uint64_t word)
    uint64_t eight_digits "cl_eight_digits"(uint64_t word)
    uint64_t lower_case "cl_lower_case"(uint64_t word)
    uint64_t double_bits "cl_double_bits"(double number)

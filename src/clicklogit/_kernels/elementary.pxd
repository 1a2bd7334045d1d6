# `exp` and `log` without branches or calls, so that a loop over them becomes vector instructions.
# Each is within two units in the last place.

from libc.stdint cimport uint64_t


cdef enum:
    # Rows whose numbers wait on the stack for one such loop.
    CHUNK = 128


cdef union Bits:
    double real
    uint64_t whole


cdef inline double bounded_exp(double x) noexcept nogil:
    """`exp(x)` with no check for overflow, so for `x <= 709`. It stops falling at 1e-307."""
    cdef Bits power
    x = -707.0 if x < -707.0 else x
    # Adding 1.5 * 2**52 rounds to a whole number, which is left in the low bits.
    power.real = x * 1.4426950408889634 + 6755399441055744.0
    cdef double k = power.real - 6755399441055744.0
    # log(2) is in two parts, the first so short that its product with `k` is exact.
    cdef double r = x - k * 0.6931471803691238 - k * 1.9082149292705877e-10
    cdef double r2 = r * r, r4 = r2 * r2
    # Taylor's series, grouped so that few operations wait for each other.
    cdef double low = (1.0 / 2 + r * (1.0 / 6)) + r2 * (1.0 / 24 + r * (1.0 / 120))
    cdef double middle = (1.0 / 720 + r * (1.0 / 5040)) + r2 * (1.0 / 40320 + r * (1.0 / 362880))
    cdef double high = (1.0 / 3628800 + r * (1.0 / 39916800)) + r2 * (1.0 / 479001600)
    power.whole = (power.whole + 1023) << 52
    return (1.0 + (r + r2 * (low + r4 * middle + r4 * r4 * high))) * power.real


cdef inline double log_of_positive(double x) noexcept nogil:
    """`log(x)` for a finite `x` from 1e-307. Below that it is about -709."""
    cdef Bits fraction, exponent
    fraction.real = x
    # The offset makes the exponent step at sqrt(2), so the fraction lies on both sides of 1.
    exponent.whole = (fraction.whole + 0x00095F619980C433ULL) >> 52
    fraction.whole -= (exponent.whole - 1023) << 52
    exponent.whole |= 0x4330000000000000ULL
    cdef double k = exponent.real - (4503599627370496.0 + 1023.0)
    # The series of 2 * atanh(s).
    cdef double s = (fraction.real - 1.0) / (fraction.real + 1.0)
    cdef double q = s * s, q2 = q * q, q4 = q2 * q2
    cdef double low = (2.0 / 3 + q * (2.0 / 5)) + q2 * (2.0 / 7 + q * (2.0 / 9))
    cdef double middle = (2.0 / 11 + q * (2.0 / 13)) + q2 * (2.0 / 15 + q * (2.0 / 17))
    return k * 0.6931471805599453 + (2.0 * s + s * q * (low + q4 * (middle + q4 * (2.0 / 19))))


cdef inline double log_loss(double score, double odds, double target) noexcept nogil:
    """The loss of `link.sigmoid`, given `odds = exp(-|score|)`."""
    cdef double total = 1.0 + odds, likelier = 1.0 if score > 0 else 0.0
    return log_of_positive(total) + (odds - (total - 1.0)) / total + score * (likelier - target)

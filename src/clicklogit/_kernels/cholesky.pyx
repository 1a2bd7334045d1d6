"""An upper Cholesky factor that gains and loses one variable at a time, in O(size^2) each.

The factor is the top left `size` by `size` of a larger array. LAPACK has no such updates.
"""

from libc.math cimport fabs, hypot, sqrt

from .portable cimport wide_void


cdef wide_void forward(
    const double* factor, Py_ssize_t stride, double* b, Py_ssize_t size
) noexcept nogil:
    """Solve `factor.T @ x = b` in place."""
    cdef Py_ssize_t i, j
    cdef double x
    for i in range(size):
        x = b[i] = b[i] / factor[i * stride + i]
        for j in range(i + 1, size):
            b[j] -= x * factor[i * stride + j]


def append(double[:, ::1] factor, double[::1] products, double square, double least):
    """Add a variable, given its `products` with the others, which are overwritten, and with itself.

    A pivot is at least `least`. One that rounding made negative counts by its size, which keeps
    the error from growing (Gill and Murray, 1974).
    """
    cdef Py_ssize_t i, size = products.shape[0]
    with nogil:
        forward(&factor[0, 0], factor.shape[1], &products[0], size)
        for i in range(size):
            factor[i, size] = products[i]
            square -= products[i] * products[i]
        factor[size, size] = sqrt(max(fabs(square), least))


def remove(double[:, ::1] factor, Py_ssize_t size, Py_ssize_t place):
    """Take out a variable, and restore the triangle by Givens rotations."""
    cdef Py_ssize_t i, j
    cdef double length, cosine, sine, upper, lower
    with nogil:
        for i in range(size):
            for j in range(max(place, i - 1), size - 1):
                factor[i, j] = factor[i, j + 1]
        for i in range(place, size - 1):
            length = hypot(factor[i, i], factor[i + 1, i])
            cosine, sine = factor[i, i] / length, factor[i + 1, i] / length
            for j in range(i, size - 1):
                upper, lower = factor[i, j], factor[i + 1, j]
                factor[i, j] = cosine * upper + sine * lower
                factor[i + 1, j] = cosine * lower - sine * upper


def solve(const double[:, ::1] factor, double[::1] b):
    """Solve `factor.T @ factor @ x = b` in place."""
    cdef Py_ssize_t i, j, size = b.shape[0]
    cdef double x
    with nogil:
        forward(&factor[0, 0], factor.shape[1], &b[0], size)
        for i in range(size - 1, -1, -1):
            x = b[i]
            for j in range(size - 1, i, -1):
                x -= factor[i, j] * b[j]
            b[i] = x / factor[i, i]

# log(x!) = log Gamma(x + 1) for x >= 0, whole or not, a vector at a time.

cdef enum:
    N_TABULATED = 1024

cdef double[N_TABULATED] LOG_FACTORIALS


cdef void tabulate_log_factorials():
    from math import lgamma
    cdef Py_ssize_t count
    for count in range(N_TABULATED):
        LOG_FACTORIALS[count] = lgamma(count + 1)


tabulate_log_factorials()


cdef inline vec stirling_log_factorial(vec x) noexcept nogil:
    # The series is good to 1e-16 from z = 9 on. Below that, x! = (x + 8)! / ((x + 1)...(x + 8)),
    # and (x + i)(x + 9 - i) = x (x + 9) + i (9 - i).
    cdef mask small = x < splat(8.0)
    cdef vec base = x * (x + splat(9.0))
    cdef vec rising = select(
        small,
        (base + splat(8.0)) * (base + splat(14.0)) * ((base + splat(18.0)) * (base + splat(20.0))),
        splat(1.0),
    )
    cdef vec z = x + select(small, splat(9.0), splat(1.0))
    cdef vec inverse = splat(1.0) / z
    cdef vec square = inverse * inverse
    cdef vec series = fma(square, splat(1.0 / 156), splat(-691.0 / 360360))
    series = fma(square, series, splat(1.0 / 1188))
    series = fma(square, series, splat(-1.0 / 1680))
    series = fma(square, series, splat(1.0 / 1260))
    series = fma(square, series, splat(-1.0 / 360))
    series = fma(square, series, splat(1.0 / 12))
    series = fma(inverse, series, splat(0.9189385332046727))    # log(2 pi) / 2
    return fma(z - splat(0.5), log_normal_range(z), series - z - log_normal_range(rising))


cdef inline vec log_factorial(vec x) noexcept nogil:
    cdef double[8] lanes
    cdef Py_ssize_t lane
    if not all_lanes((x == round_down(x)) & (x >= splat(0.0)) & (x < splat(<double>N_TABULATED))):
        return drop(x == splat(0.0), stirling_log_factorial(x))
    store(lanes, x)
    for lane in range(LANES):
        lanes[lane] = LOG_FACTORIALS[<Py_ssize_t>lanes[lane]]
    return load(lanes)


cdef inline void add_log_factorials(
    const double* counts, Py_ssize_t n_padded, double sign, double* sums
) noexcept nogil:
    cdef Py_ssize_t row
    for row from 0 <= row < n_padded by LANES:
        store(sums + row, fma(splat(sign), log_factorial(load(counts + row)), load(sums + row)))

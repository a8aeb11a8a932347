/* The products (X - origin) w and (X - origin)' r on a tile of X, read where it lies.

   A line is a row of a row-major X, or a column of a column-major one. Either product
   is then the dot products of the lines with a vector, or a combination of the lines.
   Both do all their arithmetic in float64. They take four lines at a time, one from
   each quarter of the tile, since memory delivers four distant streams much faster than
   one. Software prefetching does not make these sequential reads any quicker. */
#ifndef LINEAR_BOOK_TILE_PRODUCTS_H
#define LINEAR_BOOK_TILE_PRODUCTS_H

#include <stddef.h>

#include "compiler.h"

typedef struct {
    const char *start;
    ptrdiff_t n_lines, length;
    ptrdiff_t stride; /* bytes from one line to the next */
    int is_float32, is_row_major;
    int is_squared;       /* whether each entry stands for its square */
    const double *origin; /* one for each column */
} Tile;

typedef struct {
    const char *start;
    double origin; /* of a column */
} Line;

/* Past the end of the tile, the last line stands in. */
INLINE Line line_of(Tile tile, ptrdiff_t k) {
    k = k < tile.n_lines ? k : tile.n_lines - 1;
    Line line = {tile.start + k * tile.stride, tile.is_row_major ? 0 : tile.origin[k]};
    return line;
}

INLINE double entry(Tile tile, Line line, ptrdiff_t j) {
    double x = tile.is_float32 ? ((const float *)line.start)[j]
                               : ((const double *)line.start)[j];
    x -= tile.is_row_major ? tile.origin[j] : line.origin;
    return tile.is_squared ? x * x : x;
}

/* out[k] += line k . v */
INLINE void add_dots(Tile tile, const double *RESTRICT v, double *RESTRICT out) {
    ptrdiff_t quarter = (tile.n_lines + 3) / 4;
    for (ptrdiff_t k = 0; k < quarter; k++) {
        Line a = line_of(tile, k), b = line_of(tile, k + quarter);
        Line c = line_of(tile, k + 2 * quarter), d = line_of(tile, k + 3 * quarter);
        double sum_a = 0, sum_b = 0, sum_c = 0, sum_d = 0;
        SUM_IN_ANY_ORDER(sum_a, sum_b, sum_c, sum_d)
        for (ptrdiff_t j = 0; j < tile.length; j++) {
            sum_a += entry(tile, a, j) * v[j];
            sum_b += entry(tile, b, j) * v[j];
            sum_c += entry(tile, c, j) * v[j];
            sum_d += entry(tile, d, j) * v[j];
        }
        double sums[4] = {sum_a, sum_b, sum_c, sum_d};
        for (int m = 0; m < 4; m++)
            if (k + m * quarter < tile.n_lines) out[k + m * quarter] += sums[m];
    }
}

/* out += the sum over k of v[k] * line k */
INLINE void add_combination(Tile tile, const double *RESTRICT v, double *RESTRICT out) {
    ptrdiff_t quarter = (tile.n_lines + 3) / 4;
    for (ptrdiff_t k = 0; k < quarter; k++) {
        Line a = line_of(tile, k), b = line_of(tile, k + quarter);
        Line c = line_of(tile, k + 2 * quarter), d = line_of(tile, k + 3 * quarter);
        double factor[4];
        for (int m = 0; m < 4; m++)
            factor[m] = k + m * quarter < tile.n_lines ? v[k + m * quarter] : 0;
        for (ptrdiff_t j = 0; j < tile.length; j++)
            out[j] += factor[0] * entry(tile, a, j) + factor[1] * entry(tile, b, j) +
                      factor[2] * entry(tile, c, j) + factor[3] * entry(tile, d, j);
    }
}

/* Each case sets a field to the value that it has. The compiler then knows that value,
   and so writes a loop without branches for each precision, order and power. */
#define IN_EACH_CASE(field, call)                                                      \
    if (tile.field) {                                                                  \
        tile.field = 1;                                                                \
        call;                                                                          \
    } else {                                                                           \
        tile.field = 0;                                                                \
        call;                                                                          \
    }

INLINE void add_in_order(Tile tile, int is_transposed, const double *RESTRICT v,
                         double *RESTRICT out) {
    if (tile.is_row_major == is_transposed)
        add_combination(tile, v, out);
    else
        add_dots(tile, v, out);
}

/* out += (X - origin) v, or (X - origin)' v if `is_transposed` is 1. */
VECTORISED(add_product,
           (const Tile *given, int is_transposed, const double *RESTRICT v,
            double *RESTRICT out),
           (given, is_transposed, v, out)) {
    Tile tile = *given;
    IN_EACH_CASE(is_float32,
    IN_EACH_CASE(is_row_major,
    IN_EACH_CASE(is_squared, add_in_order(tile, is_transposed, v, out))))
}

#endif

/* Tabulates a Fourier branch, in the form that k_branch defines.
 *
 * Before its ReLU, each hidden unit of a branch is a smooth function of one number, so over a short interval
 * a cubic matches it. Most units keep their sign over that interval: those that stay off drop out, and those
 * that stay on are linear, so their cubics go through the second matrix here, once. Only the few that may
 * switch, the kinks, are left for the kernel.
 *
 * The frequencies decide how long the intervals are. But where the units are all nearly equal, the norm
 * divides by a small number and they bend faster than any frequency. Such intervals are split into pieces. */
#ifndef TRAJD_MODEL_LOAD_FOURIER_TABLES_H
#define TRAJD_MODEL_LOAD_FOURIER_TABLES_H

#include "kernels/kernels.h"

/* The range of values that a table should cover. It must include 0. */
typedef struct {
    double low, high;
} fourier_table_range_t;

/* A branch's weights on the host, with the shapes of k_branch. */
typedef struct {
    int hidden, width, bands;
    const float *frequency, *first, *first_bias, *gain, *shift, *second;
} branch_weights_t;

/* The number of intervals that these frequencies need over the range, up to a limit. */
int fourier_table_intervals(const float *frequency, int bands, fourier_table_range_t range);

/* The number of rows to reserve memory for: one for each interval, and some for pieces. */
int fourier_table_rows(int intervals);

/* The number of kinks to reserve memory for. */
int fourier_table_kink_capacity(int intervals, int hidden);

/* Sets the branch's `start` and `scale` from its `intervals`. If those are too few for the frequencies, the
 * table covers only the part of the range around 0. Returns the fraction that it covers. */
double fourier_table_place(k_branch *branch, const float *frequency, int bands, fourier_table_range_t range);

/* Copies bytes from the host into one of a branch's arrays. */
typedef void fourier_table_store_t(void *context, const void *to, const void *host, size_t bytes);

/* Fits each interval of a branch that has been placed, checks the fit against the definition, and stores the
 * branch's `cubics`, `kink_spans` and `kinks`. Returns the fraction of the intervals that is usable. */
double fourier_table_fill(const branch_weights_t *weights, const k_branch *branch,
                          fourier_table_store_t *store, void *context);

#endif

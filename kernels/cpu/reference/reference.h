/* Reference implementations of the operations of kernels.h, written as plainly as possible, in double. The
 * tests compare every back end with these.
 *
 * All pointers are to host memory, and a matrix's `data` is row-major [in][out] floats. No Fourier table is
 * used. */
#ifndef TRAJD_KERNELS_CPU_REFERENCE_H
#define TRAJD_KERNELS_CPU_REFERENCE_H

#include "kernels/geometry.h"

/* Each function computes one row. */
void reference_widen(const float *x, int count, double *out);
void reference_linear(const k_matrix *matrix, const double *x, double *out);
/* With a NULL `norm` this applies no weight or bias, which kernels.h calls "normalise". */
void reference_norm(const k_shape *shape, const k_norm *norm, const double *x, double *out);
void reference_relu(double *x, int count);
double reference_sigmoid(double x);

void reference_project(const k_shape *shape, const k_matrix *matrix, const float *x, double *out);
void reference_project_edge(const k_matrix *matrix, const k_feature *edges, int edge, const k_keys *sources,
                            double *out);
void reference_mlp(const k_shape *shape, const k_mlp *layers, const float *x, double *out);
/* Adds the branch to `sum`. */
void reference_branch(const k_shape *shape, const k_branch *branch, double value, double *sum);
void reference_embed(const k_shape *shape, const k_embedding *embedding, const k_feature *feature,
                     double *out);
void reference_attend(const k_shape *shape, const k_attention *layer, const k_feature *edges, k_span span,
                      const k_keys *keys, double *x);
void reference_gru(const k_shape *shape, const k_gru *cell, const k_feature *points, double *h);
void reference_trace(const k_shape *shape, const k_trace *trace, int row, double points[][K_MAX_VALUES]);

/* A product of integers is reference_linear of operands that these have rounded, in place. `bits` and
 * `has_short_sums` are as in pack.h. */
void reference_round_row(float *x, int count, int bits);
void reference_round_columns(const k_matrix *matrix, int bits, bool has_short_sums);
double reference_from_half(uint16_t half);
uint16_t reference_to_half(double x);

/* Searches by brute force. Writes the indices of one receiver's sources, and returns how many there are. */
int reference_search(const k_search *search, int receiver, int *sources);

#endif

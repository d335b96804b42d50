/* What the CPU's operations share: a worker's scratch, and the table that each instruction set fills. */
#ifndef TRAJD_KERNELS_CPU_WORKER_H
#define TRAJD_KERNELS_CPU_WORKER_H

#include "kernels/cpu/pack.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/grid.h"

/* Long lists of rows are processed in blocks that stay in the cache. This is a multiple of every tile's
 * number of rows. */
enum { CPU_BLOCK_ROWS = 96 };

/* The most kinks that the CPU takes from one interval of a Fourier table. */
enum { CPU_MAX_KINKS = K_MAX_WIDTH };

struct k_worker {
    k_backend *owner;
    const struct instruction_set *set;
    thread_pool_t *pool;
    k_worker *const *team; /* every thread's worker */
    int thread;
    k_shape shape;
    bool half_keys;
    cpu_packing_t packing;

    /* "rows" is the larger of k_capacity.rows and CPU_BLOCK_ROWS. */
    float *narrow;    /* [rows][max(width, inner)] */
    float *attended;  /* [rows][max(width, inner)] */
    float *wide;      /* [rows][max(4 * width, 3 * inner)] */
    float *wider;     /* [CPU_BLOCK_ROWS][3 * width] */
    float *sinusoids; /* [CPU_BLOCK_ROWS][2 * bands + 1] */
    union {           /* a product's rows: [rows, padded][max(4 * width, inner)] */
        void *quantised;
        float *scaled;
        uint64_t *nonzero_terms;
    };
    float *row_scales, *row_sums;          /* [rows] */
    int32_t *row_pairs;                    /* [rows] */
    float *scores;                         /* [fan_in][cpu_score_stride] */
    float *folded_queries, *folded_values; /* [width][cpu_score_stride] */
    const float **row_list;                /* [max(fan_in, width)] */
    const float **term_rows;               /* [2 + K_MAX_VALUES * (4 + CPU_MAX_KINKS)] */
    float *term_weights;                   /* likewise */
    grid_hit_t *hits;                      /* [2][sources] */

    k_stage stage;
    int64_t stage_began_ns, stage_ns[K_STAGES];
};

/* The stride of a row of scores. It has one score for each row of the group and each head, and padding so
 * that a whole vector can be stored at the group's last row. */
static inline int cpu_score_stride(const k_shape *shape, int group) {
    return ((group - 1) * shape->heads + (shape->heads > K_PAD ? shape->heads : K_PAD) + K_PAD - 1) / K_PAD *
           K_PAD;
}

/* Some of the steps of `gru`. `h` holds the state before them, and gets the one after. */
typedef struct {
    const k_gru *cell;
    const k_feature *points;
    int rows, first_step, end_step;
    float *h;
} gru_part_t;

typedef struct instruction_set {
    const char *name;
    cpu_packing_t packing;
    /* Whether this processor has the set's products of 8-bit integers, and those of 16 if the set has any. */
    bool (*has_integers)(void);
    bool has_shorts;
    bool has_pairs;  /* see ops/paired_product.h */
    k_operations op; /* only the operations that use vectors, but for `gru` */
    void (*gru_steps)(k_worker *, const gru_part_t *);
} instruction_set_t;

extern const instruction_set_t cpu_set_portable, cpu_set_avx2, cpu_set_avx512, cpu_set_neon;

/* These run the set's operations, and share their work with idle threads. */
void cpu_attend(k_worker *worker, const k_attention *layer, const k_edges *edges, const k_keys *keys,
                int group, float *x);
void cpu_gru(k_worker *worker, const k_gru *cell, const k_feature *points, int rows, float *h);

/* The operations that need no vectors. */
void cpu_search(k_worker *worker, const k_search *search);
void cpu_trace(k_worker *worker, const k_trace *trace);
void cpu_copy_rows(k_worker *worker, const float *from, const int32_t *from_slots, int rows, float *to,
                   const int32_t *to_slots);

#endif

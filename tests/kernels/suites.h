#ifndef TRAJD_TESTS_KERNELS_SUITES_H
#define TRAJD_TESTS_KERNELS_SUITES_H

#include "tests/kernels/layers.h"

/* The arguments of whichever operation a test issues. */
typedef struct {
    const k_operations *op;
    const void *weights;
    k_edges edges;
    k_keys keys;
    const float *x;
    const int32_t *slots, *from_slots;
    int rows, group, stride;
    bool normalise;
    float *out;
} call_t;

/* Defines a k_task that runs one statement, in which `c` is the call. */
#define ISSUE(name, statement)                                                      \
    static void name(void *context, int task, k_worker *worker, int worker_index) { \
        (void)task, (void)worker_index;                                             \
        const call_t *c = context;                                                  \
        statement;                                                                  \
    }

/* Each checks its file's operations on a few inputs, which leave a block of any size partly filled. */
void check_some_products(harness_t *h);
void check_some_embeddings(harness_t *h);
void check_some_attention(harness_t *h);
void check_some_batches(harness_t *h);

void add_product_tests(TCase *tests);
void add_embedding_tests(TCase *tests);
void add_attention_tests(TCase *tests);
void add_narrow_tests(TCase *tests);
void add_search_tests(TCase *tests);
void add_batch_tests(TCase *tests);
void add_choice_tests(TCase *tests);

#endif

/* Turns a checkpoint's tensors into the padded matrices that the kernels take, with constant factors and the
 * weights of layer norms folded in.
 *
 * A matrix is assembled on the host from one or more Linear layers, as a draft, and then stored in the back
 * end. With no file, the same calls only allocate. So one piece of code both plans the weights' memory and
 * loads them. */
#ifndef TRAJD_MODEL_LOAD_FOLD_H
#define TRAJD_MODEL_LOAD_FOLD_H

#include "base/arena.h"
#include "model/load/model_file.h"

/* Scratch memory on the host. It is reserved at start-up, so that a reload needs no more. */
typedef struct {
    float *tensor;
    float *draft, *spare; /* [in + 1][out]; the last row is the bias */
    size_t floats;        /* of each */
} fold_scratch_t;

typedef struct {
    const hyper_t *hyper;
    k_shape shape;
    arena_t *arena;            /* in the back end's memory */
    const safetensors_t *file; /* NULL while planning, and after a failure */
    k_backend *backend;
    k_precision precision; /* of the matrices that may be rounded */
    bool has_narrow_tables;
    fold_scratch_t scratch;
    int in, out;         /* the draft's rows and columns */
    bool follows_relu;   /* the draft's k_matrix.follows_relu */
    bool failed;         /* if set, `why` has the first cause */
    bool backend_failed; /* the cause is the back end, and not the file */
    failure_t *why;
} loader_t;

/* How a tensor's rows or columns are placed in a draft. */
typedef enum {
    AXIS_PLAIN,
    AXIS_HEADS,  /* interleaved, as k_shape.inner is */
    AXIS_THIRDS, /* the GRU's gates, each padded to the width */
} axis_t;

typedef struct {
    const char *name;         /* the tensors are PREFIX.NAME.weight and PREFIX.NAME.bias, */
    const char *gru_matrix;   /* or else PREFIX.weight_THIS and PREFIX.bias_THIS */
    int rows, columns;        /* of the weight */
    int first_column, inputs; /* the columns to take; 0 inputs means all */
    axis_t in, out;
    bool follows_relu;
    int draft_column; /* the draft's column where it begins */
    const char *norm; /* PREFIX.NORM is a layer norm before it, whose weight and bias are folded in */
    double scale;     /* 0 means 1 */
    bool unbiased;    /* the layer has no bias, or another part adds it */
    bool only_weight, only_bias;
} linear_part_t;

void fold_scratch_layout(fold_scratch_t *scratch, const hyper_t *hyper, arena_t *arena);
void fold_scratch_release(const fold_scratch_t *scratch);

/* Reads PREFIX.NAME as safetensors_read does, into `out`. False if there is no file, or on failure. */
bool load_tensor(loader_t *loader, const char *prefix, const char *name, int rows, int columns, float *out);

/* Copies into the back end, unless there is no file. */
void load_store(loader_t *loader, const void *to, const void *host, size_t bytes);

/* Allocates and stores PREFIX.NAME, with each of its rows padded to the width. */
const float *load_rows(loader_t *loader, const char *prefix, const char *name, int rows);
k_norm load_norm(loader_t *loader, const char *prefix, const char *name);

/* Starts a draft filled with zeros. `in` and `out` must include any padding. */
void fold_begin(loader_t *loader, int in, int out);
void fold_add(loader_t *loader, const char *prefix, linear_part_t part);
/* Puts the Linear layer PREFIX.NAME, from a ReLU of hidden_dim to hidden_dim, in front of the draft. */
void fold_precede(loader_t *loader, const char *prefix, const char *name);
k_matrix fold_store(loader_t *loader, k_precision precision);
/* Stores the draft unpacked and row-major, with the bias as its last row. */
const float *fold_store_plain(loader_t *loader);

#endif

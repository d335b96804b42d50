#include "model/load/fold.h"

#include <string.h>

#include "base/numbers.h"

enum { NAME_BYTES = 192 };

void fold_scratch_layout(fold_scratch_t *scratch, const hyper_t *hyper, arena_t *arena) {
    k_shape shape = hyper_shape(hyper);
    int side = max_int(shape.width, shape.inner);
    int map_keys = (hyper->num_agent_layers + 2 * hyper->num_dec_layers) * 2 * shape.inner;
    /* Every matrix fits in `side` by `longest`. K_MAX_MODES also covers the categories of map points. */
    int longest = max_int(max_int(4 * side, map_keys), round_up(2 * shape.steps, K_PAD));
    longest = max_int(longest, max_int(2 * shape.bands + 1, K_MAX_MODES));
    scratch->floats = (size_t)(side + 1) * (size_t)(longest + 1);
    scratch->tensor = ARENA_TAKE(arena, float, scratch->floats);
    scratch->draft = ARENA_TAKE(arena, float, scratch->floats);
    scratch->spare = ARENA_TAKE(arena, float, scratch->floats);
}

void fold_scratch_release(const fold_scratch_t *scratch) {
    arena_release(scratch->tensor, scratch->floats * sizeof(float));
    arena_release(scratch->draft, scratch->floats * sizeof(float));
    arena_release(scratch->spare, scratch->floats * sizeof(float));
}

static bool record_result(loader_t *loader, bool succeeded) {
    if (!succeeded) {
        loader->failed = true;
        loader->file = NULL;
    }
    return succeeded;
}

static bool record_store(loader_t *loader, bool succeeded) {
    loader->backend_failed = !succeeded;
    return record_result(loader, succeeded);
}

static bool read_named(loader_t *loader, const char *prefix, const char *name, const char *ending, int rows,
                       int columns, float *out) {
    char full[NAME_BYTES];
    snprintf(full, sizeof full, "%s.%s%s", prefix, name, ending);
    return loader->file &&
           record_result(loader, safetensors_read(loader->file, full, rows, columns, out, loader->why));
}

bool load_tensor(loader_t *loader, const char *prefix, const char *name, int rows, int columns, float *out) {
    return read_named(loader, prefix, name, "", rows, columns, out);
}

void load_store(loader_t *loader, const void *to, const void *host, size_t bytes) {
    if (loader->file && bytes > 0)
        record_store(loader, loader->backend->store(loader->backend, (void *)to, host, bytes, loader->why));
}

static const float *store_rows(loader_t *loader, const char *prefix, const char *name, const char *ending,
                               int rows) {
    int hidden = loader->shape.hidden, width = loader->shape.width;
    const float *stored = ARENA_TAKE(loader->arena, float, max_int(rows, 1) * width);
    if (!read_named(loader, prefix, name, ending, rows, hidden, loader->scratch.tensor))
        return stored;
    for (int row = 0; row < max_int(rows, 1); row++) {
        float padded[K_MAX_WIDTH] = {0};
        memcpy(padded, loader->scratch.tensor + row * hidden, (size_t)hidden * sizeof *padded);
        load_store(loader, stored + row * width, padded, (size_t)width * sizeof *padded);
    }
    return stored;
}

const float *load_rows(loader_t *loader, const char *prefix, const char *name, int rows) {
    return store_rows(loader, prefix, name, "", rows);
}

k_norm load_norm(loader_t *loader, const char *prefix, const char *name) {
    k_norm norm;
    norm.weight = store_rows(loader, prefix, name, ".weight", 0);
    norm.bias = store_rows(loader, prefix, name, ".bias", 0);
    return norm;
}

void fold_begin(loader_t *loader, int in, int out) {
    loader->in = in;
    loader->out = out;
    loader->follows_relu = false;
    if (loader->file)
        memset(loader->scratch.draft, 0, (size_t)(in + 1) * (size_t)out * sizeof(float));
}

static int index_on_axis(const loader_t *loader, axis_t kind, int index) {
    int head_dim = loader->hyper->head_dim, hidden = loader->shape.hidden;
    return kind == AXIS_HEADS    ? index % head_dim * loader->shape.heads + index / head_dim
           : kind == AXIS_THIRDS ? index / hidden * loader->shape.width + index % hidden
                                 : index;
}

/* Reads a layer's weight into scratch.tensor, followed by its bias, or by zeros if it has none. */
static bool read_linear(loader_t *loader, const char *prefix, const linear_part_t *part) {
    float *weight = loader->scratch.tensor, *bias = weight + part->rows * part->columns;
    memset(bias, 0, (size_t)part->rows * sizeof *bias);
    if (part->gru_matrix)
        return read_named(loader, prefix, "weight_", part->gru_matrix, part->rows, part->columns, weight) &&
               read_named(loader, prefix, "bias_", part->gru_matrix, 0, part->rows, bias);
    return read_named(loader, prefix, part->name, ".weight", part->rows, part->columns, weight) &&
           (part->unbiased || read_named(loader, prefix, part->name, ".bias", 0, part->rows, bias));
}

/* W (g x + b) + c = (W g) x + (W b + c) */
void fold_add(loader_t *loader, const char *prefix, linear_part_t part) {
    loader->follows_relu = part.follows_relu;
    int inputs = part.inputs ? part.inputs : part.columns;
    float gain[K_MAX_WIDTH], shift[K_MAX_WIDTH];
    if (!loader->file || !read_linear(loader, prefix, &part) ||
        (part.norm && !(read_named(loader, prefix, part.norm, ".weight", 0, inputs, gain) &&
                        read_named(loader, prefix, part.norm, ".bias", 0, inputs, shift))))
        return;
    double scale = part.scale != 0 ? part.scale : 1;
    const float *biases = loader->scratch.tensor + part.rows * part.columns;
    for (int row = 0; row < part.rows; row++) {
        const float *weights = loader->scratch.tensor + row * part.columns + part.first_column;
        float *column = loader->scratch.draft + part.draft_column + index_on_axis(loader, part.out, row);
        double bias = biases[row];
        for (int i = 0; i < inputs; i++) {
            bias += part.norm ? (double)weights[i] * shift[i] : 0;
            if (!part.only_bias)
                column[index_on_axis(loader, part.in, i) * loader->out] =
                    (float)(scale * weights[i] * (part.norm ? gain[i] : 1));
        }
        if (!part.only_weight)
            column[loader->in * loader->out] += (float)(scale * bias);
    }
}

/* (x W + b) D + c = x (W D) + (b D + c) */
void fold_precede(loader_t *loader, const char *prefix, const char *name) {
    int hidden = loader->shape.hidden, out = loader->out;
    loader->follows_relu = true;
    if (!loader->file ||
        !read_linear(loader, prefix, &(linear_part_t){.name = name, .rows = hidden, .columns = hidden}))
        return;
    const float *weight = loader->scratch.tensor, *bias = weight + hidden * hidden,
                *old = loader->scratch.spare;
    memcpy(loader->scratch.spare, loader->scratch.draft,
           (size_t)(loader->in + 1) * (size_t)out * sizeof(float));
    for (int i = 0; i <= hidden; i++) {
        bool is_bias = i == hidden;
        int row = is_bias ? loader->in : i;
        for (int column = 0; column < out; column++) {
            double sum = is_bias ? old[row * out + column] : 0;
            for (int k = 0; k < hidden; k++)
                sum += (double)(is_bias ? bias[k] : weight[k * hidden + i]) * old[k * out + column];
            loader->scratch.draft[row * out + column] = (float)sum;
        }
    }
}

k_matrix fold_store(loader_t *loader, k_precision precision) {
    k_matrix matrix = {
        .in = loader->in, .out = loader->out, .precision = precision, .follows_relu = loader->follows_relu};
    const k_backend *backend = loader->backend;
    matrix.data = ARENA_TAKE(loader->arena, char,
                             backend && backend->matrix_bytes ? backend->matrix_bytes(backend, &matrix)
                                                              : k_matrix_room(matrix.in, matrix.out));
    matrix.bias = ARENA_TAKE(loader->arena, float, matrix.out);
    if (loader->file &&
        record_store(loader, loader->backend->store_matrix(loader->backend, &matrix, loader->scratch.draft,
                                                           loader->why)))
        load_store(loader, matrix.bias, loader->scratch.draft + matrix.in * matrix.out,
                   (size_t)matrix.out * sizeof(float));
    return matrix;
}

const float *fold_store_plain(loader_t *loader) {
    size_t count = (size_t)(loader->in + 1) * (size_t)loader->out;
    const float *stored = ARENA_TAKE(loader->arena, float, count);
    load_store(loader, stored, loader->scratch.draft, count * sizeof *stored);
    return stored;
}

#include "model/load/embeddings.h"

#include <string.h>

#include "base/numbers.h"
#include "model/load/fourier_tables.h"
#include "scene/map/map.h"

#define MAP "encoder.map_encoder"
#define AGENTS "encoder.agent_encoder"

typedef struct {
    const char *name;
    int values;
    fourier_table_range_t ranges[K_MAX_VALUES];
    /* Up to two categorical embeddings. A feature's category is its row in the first, times the number of
     * rows in the second, plus its row in the second. */
    struct {
        const char *prefix, *name;
        int rows;
    } categories[2];
} description_t;

/* The ranges cover the values that road traffic produces. A value outside its range is computed without the
 * table, which is correct but slower. */
static description_t describe(const hyper_t *hyper, embedding_kind_t kind) {
    const fourier_table_range_t angle = {-3.15, 3.15};
    const double step_s = (double)hyper->step_ns / 1e9, fast_mps = 40;
    const double span_m = fast_mps * step_s * hyper->time_span,
                 t2m_m = fast_mps * step_s * hyper->num_t2m_steps;
    const double ahead_m = 0.8 * fast_mps * step_s * hyper->num_future_steps;
    const description_t all[EMBEDDINGS] = {
        [EMBED_POINT] = {MAP ".x_pt_emb",
                         1,
                         {{0, 40}},
                         {{MAP, "type_pt_emb.weight", MARKS}, {MAP, "side_pt_emb.weight", SIDES}}},
        [EMBED_POLYGON] = {MAP ".x_pl_emb",
                           0,
                           {{0, 0}},
                           {{MAP, "type_pl_emb.weight", POLYGON_TYPES},
                            {MAP, "int_pl_emb.weight", INTERSECTION_KINDS}}},
        [EMBED_PT2PL] = {MAP ".r_pt2pl_emb", 3, {{0, 80}, angle, angle}, {{0}}},
        [EMBED_PL2PL] = {MAP ".r_pl2pl_emb",
                         3,
                         {{0, hyper->pl2pl_radius}, angle, angle},
                         {{MAP, "type_pl2pl_emb.weight", LINK_TYPES}}},
        [EMBED_AGENT] = {AGENTS ".x_a_emb",
                         4,
                         {{0, fast_mps * step_s}, angle, {0, fast_mps}, angle},
                         {{AGENTS, "type_a_emb.weight", AGENT_TYPES}}},
        [EMBED_T] = {AGENTS ".r_t_emb", 4, {{0, span_m}, angle, angle, {-hyper->time_span, 0}}, {{0}}},
        [EMBED_PL2A] = {AGENTS ".r_pl2a_emb", 3, {{0, hyper->pl2a_radius}, angle, angle}, {{0}}},
        [EMBED_A2A] = {AGENTS ".r_a2a_emb", 3, {{0, hyper->a2a_radius}, angle, angle}, {{0}}},
        [EMBED_T2M] = {"decoder.r_t2m_emb",
                       4,
                       {{0, t2m_m}, angle, angle, {-hyper->num_t2m_steps, 0.5}},
                       {{0}}},
        [EMBED_PL2M] = {"decoder.r_pl2m_emb", 3, {{0, hyper->pl2m_radius}, angle, angle}, {{0}}},
        [EMBED_A2M] = {"decoder.r_a2m_emb", 3, {{0, hyper->a2m_radius}, angle, angle}, {{0}}},
        [EMBED_Y] = {"decoder.y_emb",
                     hyper->output_head ? 3 : 2,
                     {{-0.25 * ahead_m, ahead_m}, {-0.4 * ahead_m, 0.4 * ahead_m}, angle},
                     {{0}}},
    };
    return all[kind];
}

const char *embedding_name(embedding_kind_t kind) {
    return describe(&(hyper_t){0}, kind).name;
}

static bool read_frequencies(loader_t *loader, const description_t *description,
                             float frequencies[K_MAX_VALUES * K_MAX_BANDS]) {
    return description->values > 0 &&
           load_tensor(loader, description->name, "freqs.weight", description->values,
                       loader->hyper->num_freq_bands, frequencies);
}

bool embeddings_plan(fourier_table_plan_t *plan, const model_file_t *file, failure_t *why) {
    loader_t loader = {.hyper = &file->info.hyper, .file = &file->tensors, .why = why};
    int bands = loader.hyper->num_freq_bands;
    float frequencies[K_MAX_VALUES * K_MAX_BANDS];
    for (int kind = 0; kind < EMBEDDINGS; kind++) {
        description_t description = describe(loader.hyper, kind);
        if (read_frequencies(&loader, &description, frequencies))
            for (int i = 0; i < description.values; i++)
                plan->intervals[kind][i] =
                    fourier_table_intervals(frequencies + i * bands, bands, description.ranges[i]);
    }
    return !loader.failed;
}

static void store_in_table(void *loader, const void *to, const void *host, size_t bytes) {
    load_store(loader, to, host, bytes);
}

/* Adds the branch's last bias to `offset`. */
static k_branch load_branch(loader_t *loader, const char *prefix, const float *frequency,
                            fourier_table_range_t range, int intervals, double *offset,
                            fourier_table_coverage_t *coverage) {
    int hidden = loader->shape.hidden, width = loader->shape.width, bands = loader->shape.bands,
        fourier_features = 2 * bands + 1;
    k_branch branch = {.intervals = intervals,
                       .is_narrow = loader->has_narrow_tables,
                       .norm = load_norm(loader, prefix, "1")};
    branch.frequency = ARENA_TAKE(loader->arena, float, bands);
    branch.cubics =
        ARENA_TAKE(loader->arena, float, fourier_table_rows(intervals) * k_cubic_floats(&branch, width));
    branch.kink_spans = ARENA_TAKE(loader->arena, k_span, fourier_table_rows(intervals));
    branch.kinks = ARENA_TAKE(loader->arena, k_kink, fourier_table_kink_capacity(intervals, hidden));
    load_store(loader, branch.frequency, frequency, (size_t)bands * sizeof *frequency);

    fold_begin(loader, fourier_features, width);
    fold_add(loader, prefix, (linear_part_t){.name = "0", .rows = hidden, .columns = fourier_features});
    branch.first = fold_store_plain(loader);
    float *first = loader->scratch.spare;
    if (loader->file)
        memcpy(first, loader->scratch.draft, (size_t)(fourier_features + 1) * (size_t)width * sizeof *first);
    fold_begin(loader, width, width);
    fold_add(loader, prefix, (linear_part_t){.name = "3", .rows = hidden, .columns = hidden});
    branch.second = fold_store_plain(loader);

    float gain[K_MAX_WIDTH], shift[K_MAX_WIDTH];
    if (!load_tensor(loader, prefix, "1.weight", 0, hidden, gain) ||
        !load_tensor(loader, prefix, "1.bias", 0, hidden, shift))
        return branch;
    branch.first_bias = branch.first + fourier_features * width;
    for (int i = 0; i < hidden; i++)
        offset[i] += loader->scratch.draft[width * width + i];
    branch_weights_t weights = {hidden,    width, bands,
                                frequency, first, first + fourier_features * width,
                                gain,      shift, loader->scratch.draft};
    double fraction = fourier_table_place(&branch, frequency, bands, range);
    coverage->covered += fraction * fourier_table_fill(&weights, &branch, store_in_table, loader);
    coverage->branches++;
    return branch;
}

static const float *load_offsets(loader_t *loader, const description_t *description, const double *offset) {
    int hidden = loader->shape.hidden, width = loader->shape.width;
    int minor = max_int(description->categories[1].rows, 1),
        count = max_int(description->categories[0].rows, 1) * minor;
    const float *stored = ARENA_TAKE(loader->arena, float, count *width);
    float *rows[2] = {loader->scratch.tensor, loader->scratch.spare};
    for (int i = 0; i < 2 && loader->file; i++) {
        memset(rows[i], 0, (size_t)hidden * sizeof(float));
        if (description->categories[i].name)
            load_tensor(loader, description->categories[i].prefix, description->categories[i].name,
                        description->categories[i].rows, hidden, rows[i]);
    }
    for (int category = 0; category < count && loader->file; category++) {
        float sum[K_MAX_WIDTH] = {0};
        for (int i = 0; i < hidden; i++)
            sum[i] = (float)(offset[i] + rows[0][category / minor * hidden + i] +
                             rows[1][category % minor * hidden + i]);
        load_store(loader, stored + category * width, sum, (size_t)width * sizeof *sum);
    }
    return stored;
}

k_embedding load_embedding(loader_t *loader, const fourier_table_plan_t *plan, embedding_kind_t kind,
                           fourier_table_coverage_t *coverage) {
    description_t description = describe(loader->hyper, kind);
    float frequencies[K_MAX_VALUES * K_MAX_BANDS] = {0};
    double offset[K_MAX_WIDTH] = {0};
    k_branch branches[K_MAX_VALUES];
    read_frequencies(loader, &description, frequencies);
    for (int i = 0; i < description.values; i++) {
        char prefix[96];
        snprintf(prefix, sizeof prefix, "%s.mlps.%d", description.name, i);
        branches[i] = load_branch(loader, prefix, frequencies + i * loader->shape.bands,
                                  description.ranges[i], plan->intervals[kind][i], offset, coverage);
    }
    k_embedding embedding = {.values = description.values,
                             .branches = ARENA_TAKE(loader->arena, k_branch, description.values)};
    load_store(loader, embedding.branches, branches, (size_t)description.values * sizeof *branches);
    embedding.offsets = load_offsets(loader, &description, offset);
    embedding.norm = load_norm(loader, description.name, "to_out.0");
    return embedding;
}

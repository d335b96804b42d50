#include "model/load/weight_banks.h"

bool weight_banks_plan(weight_banks_t *banks, const model_file_t *file, failure_t *why) {
    banks->count = WEIGHT_BANKS;
    banks->hyper = file->info.hyper;
    banks->bank[banks->serving].info = file->info;
    return embeddings_plan(&banks->tables, file, why);
}

/* The loader has no file, so it only allocates. */
static loader_t loader_over(const weight_banks_t *banks, arena_t *arena) {
    return (loader_t){.hyper = &banks->hyper,
                      .shape = hyper_shape(&banks->hyper),
                      .arena = arena,
                      .precision = banks->precision,
                      .has_narrow_tables = banks->has_narrow_tables,
                      .scratch = banks->scratch};
}

static void place_weights(const weight_banks_t *banks, weights_t *weights, arena_t *arena) {
    loader_t loader = loader_over(banks, arena);
    weights_load(weights, &loader, &banks->tables);
}

void weight_banks_layout(weight_banks_t *banks, arena_t *host_arena, arena_t *backend_arena) {
    arena_t measured = {0};
    place_weights(banks, &banks->bank[0].weights, &measured);
    banks->bank_bytes = measured.used;
    for (int i = 0; i < banks->count; i++) {
        weight_bank_t *bank = &banks->bank[i];
        arena_begin_part(backend_arena, i == 0 ? "weights and tables" : "room to reload", "model");
        bank->memory = ARENA_TAKE(backend_arena, char, banks->bank_bytes);
        arena_t bank_arena = arena_over(bank->memory, banks->bank_bytes);
        place_weights(banks, &bank->weights, &bank_arena);
    }
    arena_begin_part(host_arena, "room to load", "model");
    fold_scratch_layout(&banks->scratch, &banks->hyper, host_arena);
}

bool weight_banks_load(weight_banks_t *banks, k_backend *backend, const model_file_t *file, failure_t *why) {
    banks->backend_failed = false;
    const char *difference = hyper_difference(&banks->hyper, &file->info.hyper);
    if (difference)
        return FAIL(why, "its %s differs from the serving model's, which takes a restart", difference);
    weight_bank_t *spare = weight_banks_spare(banks);
    spare->info = file->info;
    if (!safetensors_check_finite(&file->tensors, why))
        return false;
    arena_t bank_arena = arena_over(spare->memory, banks->bank_bytes);
    loader_t loader = loader_over(banks, &bank_arena);
    loader.file = &file->tensors;
    loader.backend = backend;
    loader.why = why;
    weights_load(&spare->weights, &loader, &banks->tables);
    banks->backend_failed = loader.backend_failed;
    return !loader.failed;
}

bool weight_banks_load_stage(weight_banks_t *banks, k_backend *backend, const model_file_t *file,
                             k_stage stage, k_precision precision, failure_t *why) {
    loader_t loader = loader_over(banks, NULL);
    loader.file = &file->tensors;
    loader.backend = backend;
    loader.precision = precision;
    loader.why = why;
    weights_load_stage(&weight_banks_spare(banks)->weights, &loader, stage);
    return !loader.failed;
}

void weight_banks_trim(weight_banks_t *banks) {
    const stage_room_t *last = &banks->bank[0].weights.rooms[K_STAGES - 1];
    arena_release(last->start + last->used, last->bytes - last->used);
    fold_scratch_release(&banks->scratch);
}

void weight_banks_switch(weight_banks_t *banks) {
    banks->serving = (banks->serving + 1) % banks->count;
}

weight_bank_t *weight_banks_spare(weight_banks_t *banks) {
    return &banks->bank[(banks->serving + 1) % banks->count];
}

const weight_bank_t *weight_banks_serving(const weight_banks_t *banks) {
    return &banks->bank[banks->serving];
}

/* Double-buffered weights: one bank serves while a reload fills the other. Without reloads there is one bank,
 * which is both the serving and the spare one. */
#ifndef TRAJD_MODEL_LOAD_WEIGHT_BANKS_H
#define TRAJD_MODEL_LOAD_WEIGHT_BANKS_H

#include "model/load/weights.h"

enum { WEIGHT_BANKS = 2 };

typedef struct {
    void *memory; /* [bank_bytes], in the back end */
    weights_t weights;
    model_info_t info;
} weight_bank_t;

typedef struct {
    hyper_t hyper; /* every file that is loaded must have these */
    fourier_table_plan_t tables;
    k_precision precision;  /* what a file is loaded as; set it before the layout */
    bool has_narrow_tables; /* likewise */
    fold_scratch_t scratch;
    size_t bank_bytes;
    weight_bank_t bank[WEIGHT_BANKS];
    int count;   /* of the banks that have memory: WEIGHT_BANKS, or 1 if it is set so before the layout */
    int serving; /* an index into `bank` */
    bool backend_failed; /* the last load failed in the back end, and not over its file */
} weight_banks_t;

/* Takes the hyper-parameters and the sizes of the Fourier tables from the first model file. */
bool weight_banks_plan(weight_banks_t *banks, const model_file_t *file, failure_t *why);
void weight_banks_layout(weight_banks_t *banks, arena_t *host_arena, arena_t *backend_arena);

/* Reads a file into the spare bank. */
bool weight_banks_load(weight_banks_t *banks, k_backend *backend, const model_file_t *file, failure_t *why);

/* After that, reads one stage of the same file again, in another precision. */
bool weight_banks_load_stage(weight_banks_t *banks, k_backend *backend, const model_file_t *file,
                             k_stage stage, k_precision precision, failure_t *why);

/* For a single bank in host memory, after its only load: gives back the scratch, and the room that narrow
 * matrices have left. */
void weight_banks_trim(weight_banks_t *banks);

/* Makes the spare bank the serving one. */
void weight_banks_switch(weight_banks_t *banks);

weight_bank_t *weight_banks_spare(weight_banks_t *banks);
const weight_bank_t *weight_banks_serving(const weight_banks_t *banks);

#endif

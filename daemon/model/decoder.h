/* The decoder: the propose pass, the GRU and the refine pass. Agents do not depend on each other here, so
 * each chunk runs from start to end without a barrier. */
#ifndef TRAJD_MODEL_DECODER_H
#define TRAJD_MODEL_DECODER_H

#include "model/encoder.h"

typedef enum {
    HEAD_POSITION,
    HEAD_SCALE,
    HEAD_PROBABILITY,
    HEAD_HEADING,
    HEAD_CONCENTRATION,
    HEADS
} refine_head_t;

/* The decoder's raw output, with one row for each agent and mode. */
typedef struct {
    k_feature *proposal; /* [rows][steps], as k_trace makes them */
    float *heads;        /* [rows][head_columns[HEADS]]: each head's MLP, before its activation */
    size_t bytes;        /* the size of both arrays together */
} decoded_rows_t;

typedef struct {
    float *m2m_keys;      /* [rows][2 * inner] */
    float *moves, *turns; /* [rows][num_recurrent_steps][move_stride] */
} decoder_scratch_t;

typedef struct {
    int head_columns[HEADS + 1]; /* the first column of each head, and then the total */
    int move_stride;
    decoder_scratch_t *scratch; /* [workers] */
    int32_t *mode_of_row;       /* [rows]: row % modes */
    k_span *m2m_spans;
    int max_agents; /* that one decoder_issue can take */
    char *output, *staged_output;
    /* If set, the GRU reads this proposal in place of the decoder's own. The start-up check sets it. */
    const k_feature *given_proposal;
} decoder_t;

void decoder_layout(decoder_t *decoder, const engine_t *engine, model_arenas_t arenas);
bool decoder_start(const decoder_t *decoder, const engine_t *engine, failure_t *why);

/* Issues the decoding of a step that has been packed and encoded, and the download of the result. */
void decoder_issue(const decoder_t *decoder, const encoder_t *encoder, const step_t *step);

/* The downloaded result. It is valid once engine_finish has returned. */
decoded_rows_t decoder_result(const decoder_t *decoder, const step_t *step);

#endif

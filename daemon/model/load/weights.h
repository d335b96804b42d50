/* One set of the network's weights, in the back end's memory.
 *
 * A `keys` matrix makes a source's keys and values. Where several layers read the same sources, it makes
 * theirs side by side, 2 * inner columns for each. */
#ifndef TRAJD_MODEL_LOAD_WEIGHTS_H
#define TRAJD_MODEL_LOAD_WEIGHTS_H

#include "model/load/embeddings.h"

/* An agent's edges, in the order of the layers: t, pl2a and a2a in the encoder; t2m, pl2m and a2m in the
 * decoder. */
typedef enum { FROM_SELF, FROM_MAP, FROM_OTHERS, EDGE_SETS } edge_set_t;

typedef struct {
    k_attention pt2pl, pl2pl;
    k_matrix point_keys, polygon_keys;
} map_layer_t;

typedef struct {
    k_attention t, pl2a, a2a;
    k_matrix t_keys, a2a_keys;
} agent_layer_t;

/* The weights of one pass of the decoder: propose or refine. */
typedef struct {
    k_attention layers[MAX_LAYERS][EDGE_SETS];
    k_attention m2m;
    k_matrix m2m_keys;
    k_mlp position, heading;
} decoder_pass_t;

/* The memory of a stage's weights, apart from the Fourier tables. It is large enough for float32, and
 * narrower matrices leave its end unused. */
typedef struct {
    char *start;
    size_t bytes, used;
} stage_room_t;

typedef struct {
    k_embedding embeddings[EMBED_Y]; /* EMBED_Y is not here but in `gru` */
    map_layer_t map[MAX_LAYERS];
    agent_layer_t agents[MAX_LAYERS];
    /* The keys matrices of the propose layers, and then of the refine layers. keys[FROM_MAP] continues with
     * those of the encoder's pl2a layers. */
    k_matrix keys[EDGE_SETS];

    const float *modes; /* [modes][width] */
    decoder_pass_t propose, refine;
    k_matrix propose_edges[MAX_LAYERS][EDGE_SETS]; /* an edge's part of its keys and values */
    k_gru gru;
    k_mlp scale, concentration, probability;

    fourier_table_coverage_t coverage;
    stage_room_t rooms[K_STAGES];
} weights_t;

/* Allocates the weights from the loader's arena and, if the loader has a file, reads them. */
void weights_load(weights_t *weights, loader_t *loader, const fourier_table_plan_t *plan);

/* Reads one stage's weights again, in the loader's precision. It needs no arena. The stage moves down into
 * the room that the one before has left unused, so no earlier stage may be read again afterwards. */
void weights_load_stage(weights_t *weights, loader_t *loader, k_stage stage);

#endif

/* Splits a list of receivers into chunks that each fit a workspace, and that keep the workers equally
 * busy. */
#ifndef TRAJD_MODEL_CHUNKS_H
#define TRAJD_MODEL_CHUNKS_H

#include "model/engine.h"

typedef struct {
    int of[EDGE_SETS];
} edge_counts_t;

typedef struct {
    int first, count;          /* its range of receivers */
    edge_counts_t edges;       /* the most edges that it can have */
    edge_counts_t first_edges; /* the sum of `edges` over the chunks before it */
} chunk_t;

typedef struct {
    int max_receivers;
    int floats[EDGE_SETS]; /* workspace floats that one edge of each set needs */
    int receiver_cost;     /* the time that a receiver takes without its edges, counted in edges */
    int64_t max_cost;      /* of a chunk, roughly; 0 for no limit */
} chunk_rule_t;

/* The time that these receivers take, counted in edges. */
int64_t chunks_cost(const chunk_rule_t *rule, const edge_counts_t *edges, int count);

/* The chunk's receivers that come before `end`, which may be none or all. `edges` is the whole list's. */
chunk_t chunk_before(const chunk_t *chunk, const edge_counts_t *edges, int end);

/* `chunks` must have space for `count` entries. Returns the number of chunks. */
int chunks_split(const engine_t *engine, const chunk_rule_t *rule, const edge_counts_t *edges, int count,
                 chunk_t *chunks);

#endif

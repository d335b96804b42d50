/* The input of one step, for the agent encoder and the decoder: which agents take part, and their edges.
 *
 * The host lists each agent's temporal edges, which come from its own past. The back end searches for the
 * edges from polygons and other agents. The host only bounds their number, to split the agents into chunks
 * that fit a workspace. */
#ifndef TRAJD_MODEL_STEP_H
#define TRAJD_MODEL_STEP_H

#include "model/map/map_cache.h"

/* The agents that the encoder, or the decoder, works on. */
typedef struct {
    embedding_kind_t first_embedding; /* the embedding of FROM_SELF; those of the other sets follow it */
    double radius_m[EDGE_SETS];
    int min_age, max_age; /* the ages, in steps, of the sources FROM_SELF */
    int ring_steps;       /* the length of the ring buffer that holds those sources */
    chunk_rule_t rule;

    const track_state_t **states;
    edge_counts_t *edges; /* the most edges that each agent can get */
    int count;
    int with_edges[EDGE_SETS]; /* how many of them, from the first on, need that set of edges */

    /* Set by step_pack. Rows from `count` on are padding. */
    int rows;
    chunk_t *chunks;
    int chunk_count;
    k_node *nodes;
    k_feature *temporal_edges;
    k_span *temporal_spans; /* counted from the first edge of their chunk */
} receivers_t;

/* How many rows a packed step has. */
typedef struct {
    int agents, forecasts, polygons;
    bool is_bucket; /* if set, the upload buffer's layout and the chunks depend on these sizes alone */
} step_size_t;

typedef struct {
    engine_t *engine;
    map_cache_t *map_cache;
    const scene_t *scene;
    int64_t index;
    /* How many agent layers to run. An old step is needed only as a source for the lower layers. */
    int layers;
    /* How many of the encoded agents, from the first on, run each phase of the encoder. The others keep
     * their encoding. INT_MAX means all, with any padding. */
    int running[MAX_LAYERS + 1];
    int first_layer_steps; /* the length of the ring buffer of the first layer's temporal keys */
    bool encodes, is_newest;
    int polygon_count, polygons_in_reach;
    receivers_t encoded;       /* the valid agents, which are also the sources FROM_OTHERS */
    receivers_t wanted;        /* the agents to forecast */
    receivers_t decoded;       /* those of them that the next slice decodes */
    k_node *agents, *polygons; /* the sources of the radius searches */
    grid_hit_t *hits;
    struct ranked_state *ranking;

    /* Set by step_pack. */
    step_size_t size;
    const int32_t *source_counts;     /* [EDGE_SETS] */
    const k_node *sources[EDGE_SETS]; /* FROM_SELF has none */
    k_feature *motions;               /* [size.agents], as are the slots */
    int32_t *first_layer_slots, *t_slots, *t2m_slots, *agent_slots, *x_slots[MAX_LAYERS];
    k_feature *first_layer_edges; /* encoded.temporal_edges, with that layer's slots as their sources */
} step_t;

void step_layout(step_t *step, engine_t *engine, map_cache_t *map_cache, arena_t *arena);
size_t step_upload_buffer_bytes(const step_t *step);

/* Chooses the agents of the newest step, and selects the polygons in their reach. It encodes nothing:
 * map_cache_encode_missing must fill `polygons` before step_pack. The wanted agents are in the order of their
 * rank if the pace has a deadline, and otherwise of their ids; all of them are decoded. `warnings` may be
 * NULL. Returns false if the pacer stops. */
bool step_select(step_t *step, const scene_t *scene, bool encodes, pacer_t *pacer, warnings_t *warnings);

/* The same for a step before the newest, whose states need the phases from `first_phases` on (see changes.h).
 * With NULL they need none, and only get the first layer's temporal keys again. */
bool step_select_old(step_t *step, const scene_t *scene, int64_t index, const uint8_t *first_phases,
                     pacer_t *pacer);

/* How many agents run a phase of the encoder. */
int step_running(const step_t *step, int phase);

/* Counts every agent's edges, which step_pack needs unless the size is a bucket's. Returns false if the pacer
 * stops. */
bool step_count_edges(step_t *step, pacer_t *pacer);

/* Makes a range of the wanted agents the decoded ones. */
void step_choose_decoded(step_t *step, int first, int count);

/* Sets up a step that both encodes and decodes but has no agents, for recording a bucket. */
void step_select_empty(step_t *step);

/* Writes the step's input to the engine's upload buffer. `size` must be at least what was selected. */
void step_pack(step_t *step, step_size_t size);

/* One set of a chunk's edges in a workspace. */
typedef struct {
    k_edges edges;
    float *embedded; /* [edges][width], normalised */
} chunk_edges_t;

/* Works out where one set of a chunk's edges lies, and allocates its embeddings at `cursor`. */
chunk_edges_t step_locate_edges(const step_t *step, const receivers_t *receivers, const chunk_t *chunk,
                                edge_set_t set, const workspace_t *workspace, float **cursor);

/* Issues the radius search for that set, if it needs one, and the embedding of its edges. */
void step_issue_edges(const step_t *step, const receivers_t *receivers, const chunk_t *chunk, edge_set_t set,
                      const workspace_t *workspace, k_worker *worker, const chunk_edges_t *located);

#endif

#include "model/map/map_encoder.h"

#include "base/numbers.h"
#include "kernels/geometry.h"

/* A batch as it lies in the upload buffer. Spans count from the first edge of their chunk. A polygon's edges
 * from its own points are its set FROM_SELF, and those from its neighbours are FROM_OTHERS. */
typedef struct {
    engine_t *engine;
    const map_batch_t *batch;
    k_feature *polygons, *points, *point_edges, *polygon_edges;
    k_span *point_spans, *polygon_spans;
    int32_t *slots, *slots_below;
    chunk_t chunks[MAP_BATCH_POLYGONS];
} packed_batch_t;

int map_batch_edges(const engine_t *engine) {
    return max_int(1 << 15, 2 * MAP_MAX_POLYGON_POINTS + engine_edge_cap(engine, engine->limits.max_lanes) +
                                MAP_MAX_LINKS);
}

size_t map_upload_buffer_bytes(const engine_t *engine) {
    return upload_buffer_bytes((size_t)map_batch_edges(engine), sizeof(k_feature)) +
           2 * upload_buffer_bytes(1, 1) + upload_buffer_bytes(MAP_BATCH_POLYGONS, sizeof(k_feature)) +
           2 * upload_buffer_bytes(MAP_BATCH_POLYGONS, sizeof(k_span)) +
           2 * upload_buffer_bytes(MAP_BATCH_POLYGONS, sizeof(int32_t));
}

int polygon_points(const polygon_t *polygon) {
    const int32_t *vertices = polygon->kind.vertex_count;
    return vertices[SIDE_LEFT] + vertices[SIDE_RIGHT] + vertices[SIDE_CENTRE] - SIDES;
}

/* ---- The network ---- */

static k_features features_of(const packed_batch_t *packed, const k_feature *staged, const chunk_t *chunk,
                              edge_set_t set) {
    return (k_features){upload_buffer_on_device(&packed->engine->input, staged + chunk->first_edges.of[set]),
                        chunk->edges.of[set], NULL};
}

static void attend_to_neighbours(const packed_batch_t *packed, const chunk_t *chunk, k_worker *worker,
                                 float *x, float **cursor) {
    const engine_t *engine = packed->engine;
    k_edges edges = {features_of(packed, packed->polygon_edges, chunk, FROM_OTHERS),
                     upload_buffer_on_device(&engine->input, packed->polygon_spans + chunk->first),
                     chunk->count};
    float *embedded = take_rows(cursor, edges.features.capacity, engine->shape.width);
    engine->op->embed(worker, &engine->weights->embeddings[EMBED_PL2PL], edges.features, true, embedded);
    k_keys keys = {
        .rows = packed->batch->rows_below.keys, .stride = 2 * engine->shape.inner, .embedding = embedded};
    engine->op->attend(worker, &engine->weights->map[packed->batch->level - 1].pl2pl, &edges, &keys, 1, x);
}

static void attend_to_points(const packed_batch_t *packed, const chunk_t *chunk, k_worker *worker, float *x,
                             float **cursor) {
    const engine_t *engine = packed->engine;
    const map_layer_t *layer = &engine->weights->map[packed->batch->level];
    int count = chunk->edges.of[FROM_SELF], width = engine->shape.width, stride = 2 * engine->shape.inner;
    float *points = take_rows(cursor, count, width),
          *point_keys = take_rows(cursor, count, key_floats(engine, stride));
    engine->op->embed(worker, &engine->weights->embeddings[EMBED_POINT],
                      features_of(packed, packed->points, chunk, FROM_SELF), false, points);
    for (int first = 0; first < count; first += engine->capacity.rows)
        engine->op->project(worker, &layer->point_keys, points + (size_t)first * width,
                            min_int(engine->capacity.rows, count - first), NULL,
                            point_keys + (size_t)first * key_floats(engine, stride), stride);

    k_edges edges = {features_of(packed, packed->point_edges, chunk, FROM_SELF),
                     upload_buffer_on_device(&engine->input, packed->point_spans + chunk->first),
                     chunk->count};
    float *embedded = take_rows(cursor, count, width);
    engine->op->embed(worker, &engine->weights->embeddings[EMBED_PT2PL], edges.features, true, embedded);
    k_keys keys = {.rows = point_keys, .stride = stride, .per_edge = true, .embedding = embedded};
    engine->op->attend(worker, &layer->pt2pl, &edges, &keys, 1, x);
}

static void encode_chunk(void *context, int task, k_worker *worker, int worker_index) {
    const packed_batch_t *packed = context;
    const engine_t *engine = packed->engine;
    const map_batch_t *batch = packed->batch;
    const chunk_t *chunk = &packed->chunks[task];
    float *x = engine->workspaces[worker_index].x, *cursor = engine->workspaces[worker_index].edges;
    const int32_t *slots = upload_buffer_on_device(&engine->input, packed->slots + chunk->first);
    engine->op->mark(worker, K_STAGE_MAP);

    if (batch->level == 0) {
        k_features polygons = {upload_buffer_on_device(&engine->input, packed->polygons + chunk->first),
                               chunk->count, NULL};
        engine->op->embed(worker, &engine->weights->embeddings[EMBED_POLYGON], polygons, false, x);
    } else {
        engine->op->copy_rows(worker, batch->rows_below.x,
                              upload_buffer_on_device(&engine->input, packed->slots_below + chunk->first),
                              chunk->count, x, NULL);
    }
    int finished_level = engine->hyper.num_map_layers;
    if (batch->level > 0 && batch->level <= finished_level)
        attend_to_neighbours(packed, chunk, worker, x, &cursor);
    if (batch->level < finished_level)
        attend_to_points(packed, chunk, worker, x, &cursor);
    if (batch->rows.x)
        engine->op->copy_rows(worker, x, NULL, chunk->count, batch->rows.x, slots);
    if (batch->rows.keys) {
        const k_matrix *keys = batch->level < finished_level
                                   ? &engine->weights->map[batch->level].polygon_keys
                                   : &engine->weights->keys[FROM_MAP];
        engine->op->project(worker, keys, x, chunk->count, slots, batch->rows.keys, keys->out);
    }
}

/* ---- Packing the input ---- */

static void pack_points(const map_t *map, const polygon_t *polygon, const geometry_view_t *view,
                        k_feature *points, k_feature *edges) {
    const vertex_t *vertex = map->vertices + polygon->first_vertex;
    for (int side = 0; side < SIDES; side++, vertex++)
        for (int i = 1; i < polygon->kind.vertex_count[side]; i++, vertex++) {
            double dx = vertex[1].x - vertex->x, dy = vertex[1].y - vertex->y;
            *points++ = (k_feature){.value = {(float)sqrt(dx * dx + dy * dy)},
                                    .category = polygon->kind.mark[side] * SIDES + side};
            *edges++ =
                geometry_relate(view, &(k_node){.x = vertex->x, .y = vertex->y, .heading = atan2(dy, dx)});
        }
}

typedef struct {
    packed_batch_t *packed;
    const map_t *map;
    const edge_counts_t *edges;
} packing_t;

/* Computes a chunk's input features. This runs on the host, as a task so that the CPU's threads share it. */
static void pack_chunk(void *context, int task, k_worker *worker, int worker_index) {
    (void)worker_index;
    const packing_t *job = context;
    packed_batch_t *packed = job->packed;
    const chunk_t *chunk = &packed->chunks[task];
    packed->engine->op->mark(worker, K_STAGE_MAP);
    k_span points = {0}, neighbours = {0};
    for (int i = chunk->first; i < chunk->first + chunk->count; i++) {
        const batch_polygon_t *item = &packed->batch->polygons[i];
        const polygon_t *polygon = &job->map->polygons[item->polygon];
        const k_node *node = &job->map->nodes[item->polygon];
        geometry_view_t view = geometry_view_from(node->x, node->y, node->heading);
        packed->polygons[i].category = polygon->kind.type * INTERSECTION_KINDS + polygon->kind.intersection;
        packed->slots[i] = item->slot;
        packed->slots_below[i] = item->slot_below;
        packed->point_spans[i] = points = (k_span){points.first + points.count, job->edges[i].of[FROM_SELF]};
        packed->polygon_spans[i] = neighbours =
            (k_span){neighbours.first + neighbours.count, item->neighbour_count};

        int first = chunk->first_edges.of[FROM_SELF] + points.first;
        if (points.count > 0)
            pack_points(job->map, polygon, &view, packed->points + first, packed->point_edges + first);
        first = chunk->first_edges.of[FROM_OTHERS] + neighbours.first;
        for (int j = first; j < first + neighbours.count; j++) {
            const batch_neighbour_t *other = &packed->batch->neighbours[j];
            packed->polygon_edges[j] = geometry_relate(&view, &job->map->nodes[other->polygon]);
            packed->polygon_edges[j].category = (int32_t)other->type;
            packed->polygon_edges[j].source = other->slot_below;
        }
    }
}

bool map_encode(engine_t *engine, const map_t *map, const map_batch_t *batch) {
    packed_batch_t packed = {.engine = engine, .batch = batch};
    edge_counts_t edges[MAP_BATCH_POLYGONS];
    int points = 0, neighbours = 0, width = engine->shape.width;
    for (int i = 0; i < batch->count; i++) {
        const batch_polygon_t *item = &batch->polygons[i];
        int point_count =
            batch->level < engine->hyper.num_map_layers ? polygon_points(&map->polygons[item->polygon]) : 0;
        edges[i] = (edge_counts_t){{[FROM_SELF] = point_count, [FROM_OTHERS] = item->neighbour_count}};
        points += point_count;
        neighbours += item->neighbour_count;
    }
    chunk_rule_t rule = {
        engine->capacity.rows,
        {[FROM_SELF] = 2 * width + key_floats(engine, 2 * engine->shape.inner), [FROM_OTHERS] = width},
        8,
        0};
    int chunk_count = chunks_split(engine, &rule, edges, batch->count, packed.chunks);

    packed.polygons = UPLOAD_BUFFER_TAKE(&engine->input, k_feature, batch->count);
    packed.points = UPLOAD_BUFFER_TAKE(&engine->input, k_feature, points);
    packed.point_edges = UPLOAD_BUFFER_TAKE(&engine->input, k_feature, points);
    packed.polygon_edges = UPLOAD_BUFFER_TAKE(&engine->input, k_feature, neighbours);
    packed.point_spans = UPLOAD_BUFFER_TAKE(&engine->input, k_span, batch->count);
    packed.polygon_spans = UPLOAD_BUFFER_TAKE(&engine->input, k_span, batch->count);
    packed.slots = UPLOAD_BUFFER_TAKE(&engine->input, int32_t, batch->count);
    packed.slots_below = UPLOAD_BUFFER_TAKE(&engine->input, int32_t, batch->count);
    engine->backend->run(engine->backend, chunk_count, pack_chunk, &(packing_t){&packed, map, edges});

    engine_upload(engine);
    engine->backend->run(engine->backend, chunk_count, encode_chunk, &packed);
    return engine_finish(engine);
}

#include "model/map/map_cache.h"

#include <sodium.h>
#include <string.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/sort.h"

/* The level of the finished encodings. Their keys and values are the one above, which is the top. */
static int finished_level(const engine_t *engine) {
    return engine->hyper.num_map_layers;
}

static map_level_t *top_of(map_cache_t *cache) {
    return &cache->levels[finished_level(cache->engine) + 1];
}

static int max_pl2pl_edges(const engine_t *engine) {
    return engine_edge_cap(engine, engine->limits.max_lanes) + MAP_MAX_LINKS;
}

void map_store_layout(map_store_t *store, engine_t *engine, model_arenas_t arenas) {
    const limits_t *limits = &engine->limits;
    int finished = finished_level(engine), keys = key_floats(engine, 2 * engine->shape.inner);
    store->engine = engine;
    for (int depth = 0; depth <= finished + 1; depth++) {
        stored_level_t *level = &store->levels[depth];
        int capacity, x_floats = engine->shape.width, row_floats = 0;
        if (depth < finished) {
            /* It holds the neighbours of the polygons in reach too. Any capacity that fits one polygon's
             * neighbours would give the same results, but a smaller one would encode polygons more often. */
            int least = max_pl2pl_edges(engine) + 1, usual = 3 * limits->max_resident_polygons / 2 + least;
            level->max_held = max_int(least, usual / limits->max_sessions);
            capacity = level->max_held * limits->max_sessions;
            row_floats = keys;
        } else if (depth == finished) {
            level->max_held = min_int(MAP_BATCH_POLYGONS, limits->max_resident_polygons);
            capacity = limits->max_lanes + level->max_held * (limits->max_sessions - 1);
        } else {
            level->max_held = limits->max_resident_polygons;
            capacity = level->max_held * limits->max_sessions;
            x_floats = 0;
            row_floats = (2 * engine->hyper.num_dec_layers + engine->hyper.num_agent_layers) * keys;
        }
        lru_layout(&level->lru, capacity, arenas.host);
        level->rows.x = x_floats ? ARENA_TAKE(arenas.backend, float, (size_t)capacity *x_floats) : NULL;
        level->rows.keys =
            row_floats ? ARENA_TAKE(arenas.backend, float, (size_t)capacity *row_floats) : NULL;
    }
}

void map_cache_layout(map_cache_t *cache, map_store_t *store, arena_t *arena) {
    engine_t *engine = store->engine;
    int max_lanes = engine->limits.max_lanes, finished = finished_level(engine);
    cache->store = store;
    cache->engine = engine;
    cache->hits = ARENA_TAKE(arena, grid_hit_t, 2 * max_lanes);
    cache->in_reach = ARENA_TAKE(arena, grid_hit_t, max_lanes);
    for (int depth = 0; depth <= finished + 1; depth++) {
        map_level_t *level = &cache->levels[depth];
        bool has_neighbours = depth > 0 && depth <= finished;
        level->stored = &store->levels[depth];
        level->memos = ARENA_TAKE(arena, key_memo_t, depth <= finished ? max_lanes : 0);
        level->requested = ARENA_TAKE(arena, int32_t, level->stored->max_held);
        level->slots = ARENA_TAKE(arena, int32_t, level->stored->max_held);
        level->positions = ARENA_TAKE(arena, int32_t, max_lanes);
        level->neighbours = ARENA_TAKE(arena, polygon_link_t, max_pl2pl_edges(engine));
        level->batch.level = depth;
        level->batch.rows = level->stored->rows;
        level->batch.rows_below = store->levels[max_int(depth - 1, 0)].rows;
        level->batch.neighbours =
            ARENA_TAKE(arena, batch_neighbour_t, has_neighbours ? map_batch_edges(engine) : 0);
    }
}

void map_store_clear(map_store_t *store) {
    for (int depth = 0; depth <= finished_level(store->engine) + 1; depth++)
        lru_clear(&store->levels[depth].lru);
}

void map_cache_clear(map_cache_t *cache) {
    for (int depth = 0; depth < MAX_MAP_LEVELS; depth++)
        cache->levels[depth].held_count = 0;
}

const float *map_store_keys(const map_store_t *store) {
    return store->levels[finished_level(store->engine) + 1].rows.keys;
}

/* Finds the nearest polygons within the radius, and leaves them in `hits` in the map's order. Its time counts
 * towards the next pacer_after. */
static int search(map_cache_t *cache, const k_node *from, double radius_m, int skip_rank) {
    const map_t *map = cache->scene->map;
    int count =
        grid_within(map->nodes, map->polygon_count, from->x, from->y, radius_m, skip_rank, cache->hits);
    cache->pacer->host_ns += 500 + 10 * count;
    return grid_keep_nearest(cache->hits, count, cache->engine->limits.max_neighbours, cache->hits + count);
}

/* Lists the sources of a polygon's pl2pl edges: the polygons nearby, merged with its linked lanes. */
static int find_neighbours(map_cache_t *cache, int index, polygon_link_t *neighbours) {
    const map_t *map = cache->scene->map;
    const k_node *node = &map->nodes[index];
    const grid_hit_t *hit = cache->hits,
                     *hits_end = hit + search(cache, node, cache->engine->hyper.pl2pl_radius, node->rank);
    const polygon_link_t *link = map->links + map->polygons[index].links.first;
    const polygon_link_t *links_end = link + map->polygons[index].links.count;
    int count = 0;
    while (hit < hits_end || link < links_end) {
        if (link == links_end || (hit < hits_end && hit->index < link->polygon)) {
            neighbours[count++] = (polygon_link_t){hit++->index, LINK_NONE};
            continue;
        }
        hit += hit < hits_end && hit->index == link->polygon;
        neighbours[count++] = *link++;
    }
    return count;
}

/* ---- Cache keys ---- */

static content_key_t hash(const map_cache_t *cache, const void *bytes, size_t size) {
    content_key_t key;
    crypto_shorthash_siphashx24((unsigned char *)&key, bytes, size, cache->store->secret);
    return key;
}

static content_key_t key_of_shape(const map_cache_t *cache, int index) {
    const map_t *map = cache->scene->map;
    const polygon_t *polygon = &map->polygons[index];
    const polygon_kind_t *kind = &polygon->kind;
    content_key_t vertices = hash(cache, map->vertices + polygon->first_vertex,
                                  (polygon_points(polygon) + SIDES) * sizeof(vertex_t));
    uint64_t fields[] = {vertices.half[0],
                         vertices.half[1],
                         kind->vertex_count[SIDE_LEFT],
                         kind->vertex_count[SIDE_RIGHT],
                         kind->mark[SIDE_LEFT],
                         kind->mark[SIDE_RIGHT],
                         kind->type,
                         kind->intersection};
    return hash(cache, fields, sizeof fields);
}

/* The result means nothing if the pacer has stopped. */
static content_key_t key_of(map_cache_t *cache, int depth, int index) {
    map_level_t *level = &cache->levels[depth];
    key_memo_t *memo = &level->memos[index];
    const map_t *map = cache->scene->map;
    if (memo->map_version == map->version ||
        !pacer_after(cache->pacer, 15 * polygon_points(&map->polygons[index])))
        return memo->key;
    if (depth == 0) {
        *memo = (key_memo_t){map->version, key_of_shape(cache, index)};
        return memo->key;
    }

    /* The neighbours' keys are secret and random, so their sum identifies the set, whatever its order. Each
     * is rotated by an amount that depends on the type of its link. */
    const bool *must_stop = &cache->pacer->allowance.must_stop;
    content_key_t parts[2] = {key_of(cache, depth - 1, index)};
    for (int i = 0, count = *must_stop ? 0 : find_neighbours(cache, index, level->neighbours);
         i < count && !*must_stop; i++) {
        unsigned rotation = 7 * level->neighbours[i].type + 1;
        content_key_t other = key_of(cache, depth - 1, level->neighbours[i].polygon);
        for (int half = 0; half < 2; half++)
            parts[1].half[half] += other.half[half] << rotation | other.half[1 - half] >> (64 - rotation);
    }
    if (!*must_stop)
        *memo = (key_memo_t){map->version, hash(cache, parts, sizeof parts)};
    return memo->key;
}

/* ---- Encoding what is missing ---- */

/* A polygon's cost without its edges, counted in edges. */
enum { POLYGON_UNITS = 16 };

static void request_polygon(map_level_t *level, int index) {
    int position = level->positions[index];
    if (position < level->count && level->requested[position] == index)
        return;
    level->positions[index] = level->count;
    level->requested[level->count++] = index;
}

/* Gives each requested polygon of the level a slot, in place of those that the session held. */
static bool hold_requested(map_cache_t *cache, int depth) {
    map_level_t *level = &cache->levels[depth];
    pacer_t *pacer = cache->pacer;
    int key_depth = min_int(depth, finished_level(cache->engine));
    for (int i = 0; !pacer->allowance.must_stop && i < level->count; i++)
        key_of(cache, key_depth, level->requested[i]);
    if (pacer->allowance.must_stop)
        return false;
    /* Nothing yields from here on, so that no other session can take a slot that is about to be held again.
     */
    for (int i = 0; i < level->held_count; i++)
        lru_release(&level->stored->lru, level->slots[i]);
    for (int i = 0; i < level->count; i++)
        level->slots[i] =
            lru_hold(&level->stored->lru, cache->levels[key_depth].memos[level->requested[i]].key);
    level->held_count = level->count;
    return true;
}

static bool is_in_batch(const map_batch_t *batch, int slot) {
    for (int i = 0; i < batch->count; i++)
        if (batch->polygons[i].slot == slot)
            return true;
    return false;
}

typedef struct {
    int next;       /* the first requested polygon that is still to be looked at */
    int neighbours; /* of the batch, in all */
    int64_t units;
} gathered_t;

/* Fills the level's batch with as many missing polygons as fit in it and in a slice, from `next` on, and
 * requests their inputs from the level below. Polygons that are alike share a slot, and are encoded once. */
static gathered_t gather_batch(map_cache_t *cache, int depth, int next) {
    map_level_t *level = &cache->levels[depth], *below = depth > 0 ? level - 1 : NULL;
    map_batch_t *batch = &level->batch;
    const engine_t *engine = cache->engine;
    int64_t max_units = cost_units_within(&level->stored->cost, pacer_slice_ns(cache->pacer));
    int finished = finished_level(engine), edges_left = map_batch_edges(engine);
    gathered_t gathered = {.next = next};
    if (below)
        below->count = 0;
    for (batch->count = 0; batch->count < MAP_BATCH_POLYGONS && gathered.next < level->count;
         gathered.next++) {
        int index = level->requested[gathered.next], slot = level->slots[gathered.next];
        if (level->stored->lru.entries[slot].is_filled || is_in_batch(batch, slot))
            continue;
        int count = below && depth <= finished ? find_neighbours(cache, index, level->neighbours) : 0;
        int edges = count + (depth < finished ? 2 * polygon_points(&cache->scene->map->polygons[index]) : 0);
        bool fits_slice =
            batch->count < engine->traits.workers || gathered.units + POLYGON_UNITS + edges <= max_units;
        if ((edges_left -= edges) < 0 || !fits_slice ||
            (below && below->count + count + 1 > below->stored->max_held))
            break;
        gathered.units += POLYGON_UNITS + edges;
        batch->polygons[batch->count++] = (batch_polygon_t){index, slot, 0, count};
        if (below)
            request_polygon(below, index);
        for (const polygon_link_t *other = level->neighbours; below && other < level->neighbours + count;
             other++) {
            request_polygon(below, other->polygon);
            batch->neighbours[gathered.neighbours++] = (batch_neighbour_t){other->polygon, 0, other->type};
        }
        if (!pacer_after(cache->pacer, 0))
            break;
    }
    return gathered;
}

static bool encode_batch(map_cache_t *cache, int depth, gathered_t gathered) {
    map_level_t *level = &cache->levels[depth];
    map_batch_t *batch = &level->batch;
    if (!pacer_next(cache->pacer, cost_predict_ns(&level->stored->cost, gathered.units)))
        return false;
    if (depth > 0) {
        const map_level_t *below = level - 1;
        for (int i = 0; i < batch->count; i++)
            batch->polygons[i].slot_below = below->slots[below->positions[batch->polygons[i].polygon]];
        for (int i = 0; i < gathered.neighbours; i++)
            batch->neighbours[i].slot_below = below->slots[below->positions[batch->neighbours[i].polygon]];
    }
    int64_t started_ns = clock_now_ns();
    if (!map_encode(cache->engine, cache->scene->map, batch))
        return false;
    cost_observe(&level->stored->cost, gathered.units, clock_now_ns() - started_ns);
    for (int i = 0; i < batch->count; i++)
        level->stored->lru.entries[batch->polygons[i].slot].is_filled = true;
    if (depth == finished_level(cache->engine))
        cache->polygons_encoded += batch->count;
    return true;
}

/* Encodes the level's requested polygons that are not cached, after their inputs at the level below. */
static bool encode_level(map_cache_t *cache, int depth) {
    map_level_t *level = &cache->levels[depth];
    if (!hold_requested(cache, depth))
        return false;
    for (int next = 0; next < level->count;) {
        if (level->stored->lru.entries[level->slots[next]].is_filled) {
            next++;
            continue;
        }
        if (!pacer_next(cache->pacer, 0))
            return false;
        gathered_t gathered = gather_batch(cache, depth, next);
        if (cache->pacer->allowance.must_stop)
            return false;
        if (level->batch.count > 0 &&
            ((depth > 0 && !encode_level(cache, depth - 1)) || !encode_batch(cache, depth, gathered)))
            return false;
        next = gathered.next;
    }
    return true;
}

/* ---- The polygons in reach of a step ---- */

void map_cache_begin_step(map_cache_t *cache, const scene_t *scene, pacer_t *pacer) {
    cache->scene = scene;
    cache->pacer = pacer;
    cache->in_reach_count = 0;
}

int map_cache_add_agent(map_cache_t *cache, const k_node *agent, double radius_m) {
    int32_t *positions = top_of(cache)->positions;
    int count = search(cache, agent, radius_m, -1);
    for (const grid_hit_t *hit = cache->hits; hit < cache->hits + count; hit++) {
        int32_t *position = &positions[hit->index];
        bool is_known = *position < cache->in_reach_count && cache->in_reach[*position].index == hit->index;
        if (!is_known)
            *position = cache->in_reach_count++;
        if (!is_known || hit->distance_squared < cache->in_reach[*position].distance_squared)
            cache->in_reach[*position] = *hit;
    }
    return pacer_after(cache->pacer, 0) ? count : -1;
}

static int index_order(const void *a, const void *b) {
    return ORDER(*(const int32_t *)a, *(const int32_t *)b);
}

int map_cache_select(map_cache_t *cache, int *in_reach) {
    map_level_t *top = top_of(cache);
    *in_reach = cache->in_reach_count;
    top->count =
        grid_keep_nearest(cache->in_reach, cache->in_reach_count, top->stored->max_held, cache->hits);
    for (int i = 0; i < top->count; i++)
        top->requested[i] = cache->in_reach[i].index;
    sort(top->requested, top->count, sizeof *top->requested, index_order);
    return top->count;
}

bool map_cache_encode_missing(map_cache_t *cache, k_node *sources) {
    const map_level_t *top = top_of(cache);
    if (!encode_level(cache, top->batch.level))
        return false;
    for (int i = 0; i < top->count; i++) {
        sources[i] = cache->scene->map->nodes[top->requested[i]];
        sources[i].slot = top->slots[i];
    }
    return true;
}

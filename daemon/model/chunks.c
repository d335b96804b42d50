#include "model/chunks.h"

#include <assert.h>

#include "base/numbers.h"

static size_t floats_of(const chunk_rule_t *rule, const edge_counts_t *edges) {
    size_t floats = 0;
    for (int set = 0; set < EDGE_SETS; set++)
        floats += (size_t)edges->of[set] * (size_t)rule->floats[set];
    return floats;
}

static int64_t cost_of(const chunk_rule_t *rule, const edge_counts_t *edges) {
    return rule->receiver_cost + edges->of[FROM_SELF] + edges->of[FROM_MAP] + edges->of[FROM_OTHERS];
}

static void add_edges(edge_counts_t *sum, const edge_counts_t *edges) {
    for (int set = 0; set < EDGE_SETS; set++)
        sum->of[set] += edges->of[set];
}

int64_t chunks_cost(const chunk_rule_t *rule, const edge_counts_t *edges, int count) {
    int64_t cost = 0;
    for (int i = 0; i < count; i++)
        cost += cost_of(rule, &edges[i]);
    return cost;
}

chunk_t chunk_before(const chunk_t *chunk, const edge_counts_t *edges, int end) {
    chunk_t part = {.first = chunk->first, .first_edges = chunk->first_edges};
    while (part.count < chunk->count && part.first + part.count < end)
        add_edges(&part.edges, &edges[part.first + part.count++]);
    return part;
}

int chunks_split(const engine_t *engine, const chunk_rule_t *rule, const edge_counts_t *edges, int count,
                 chunk_t *chunks) {
    size_t floats_left = 0;
    int64_t cost_left = chunks_cost(rule, edges, count);
    for (int i = 0; i < count; i++)
        floats_left += floats_of(rule, &edges[i]);
    int chunk_count = 0;
    edge_counts_t before = {0};
    for (int next = 0; next < count; chunk_count++) {
        /* Find the fewest chunks that can hold the remaining receivers, round that up so that every worker
         * gets the same number, and aim for an equal cost in each. */
        int min_chunks =
            max_int(divide_up(count - next, rule->max_receivers),
                    (int)((floats_left + engine->workspace_floats - 1) / engine->workspace_floats));
        if (rule->max_cost > 0)
            min_chunks =
                max_int(min_chunks, (int)min_int64((cost_left - 1) / rule->max_cost + 1, count - next));
        int64_t target_cost =
                    cost_left / (round_up(chunk_count + min_chunks, engine->traits.workers) - chunk_count),
                cost = 0;
        chunk_t *chunk = &chunks[chunk_count];
        *chunk = (chunk_t){.first = next, .first_edges = before};
        size_t floats = 0;
        for (; next < count && chunk->count < rule->max_receivers; next++, chunk->count++) {
            bool fits = floats + floats_of(rule, &edges[next]) <= engine->workspace_floats;
            assert(fits || chunk->count > 0);
            if (chunk->count > 0 && (!fits || cost + cost_of(rule, &edges[next]) / 2 > target_cost))
                break;
            floats += floats_of(rule, &edges[next]);
            cost += cost_of(rule, &edges[next]);
            add_edges(&chunk->edges, &edges[next]);
        }
        add_edges(&before, &chunk->edges);
        floats_left -= floats;
        cost_left -= cost;
    }
    return chunk_count;
}

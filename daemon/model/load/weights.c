#include "model/load/weights.h"

#include <math.h>

#include "base/numbers.h"

/* An attention layer of the checkpoint. */
typedef struct {
    char prefix[96];
    bool one_norm; /* sources and receivers are the same kind of node, and share attn_prenorm_x_src */
    bool has_edges;
} layer_name_t;

static layer_name_t name_layer(const char *module, const char *name, int index, bool one_norm) {
    layer_name_t layer = {.one_norm = one_norm, .has_edges = index >= 0};
    if (index >= 0)
        snprintf(layer.prefix, sizeof layer.prefix, "%s.%s_layers.%d", module, name, index);
    else
        snprintf(layer.prefix, sizeof layer.prefix, "%s.%s_layer", module, name);
    return layer;
}

/* Describes a Linear layer from hidden_dim to the attention heads. */
static linear_part_t into_heads(const loader_t *loader, const char *name, const char *norm,
                                int draft_column) {
    return (linear_part_t){.name = name,
                           .rows = loader->hyper->num_heads * loader->hyper->head_dim,
                           .columns = loader->shape.hidden,
                           .out = AXIS_HEADS,
                           .norm = norm,
                           .draft_column = draft_column};
}

/* Adds an edge embedding's weights without their constant term. For keys that term shifts every score
 * equally, which softmax ignores. For values, add_keys puts it into the sources' bias. */
static void add_edge_part(loader_t *loader, const layer_name_t *layer, const char *name, int draft_column) {
    linear_part_t part = into_heads(loader, name, "attn_prenorm_r", draft_column);
    part.unbiased = part.only_weight = true;
    fold_add(loader, layer->prefix, part);
}

static void add_keys(loader_t *loader, const layer_name_t *layer, int position) {
    int inner = loader->shape.inner, draft_column = position * 2 * inner;
    linear_part_t keys = into_heads(loader, "to_k", "attn_prenorm_x_src", draft_column);
    linear_part_t constant = into_heads(loader, "to_v_r", "attn_prenorm_r", draft_column + inner);
    keys.unbiased = constant.only_bias = true;
    fold_add(loader, layer->prefix, keys);
    fold_add(loader, layer->prefix, into_heads(loader, "to_v", "attn_prenorm_x_src", draft_column + inner));
    if (layer->has_edges)
        fold_add(loader, layer->prefix, constant);
}

static k_matrix load_keys(loader_t *loader, const layer_name_t *layer) {
    fold_begin(loader, loader->shape.width, 2 * loader->shape.inner);
    add_keys(loader, layer, 0);
    return fold_store(loader, loader->precision);
}

static k_matrix load_linear(loader_t *loader, const char *prefix, linear_part_t part, int in, int out) {
    fold_begin(loader, in, out);
    fold_add(loader, prefix, part);
    return fold_store(loader, loader->precision);
}

static const float *load_edge_matrix(loader_t *loader, const layer_name_t *layer, const char *name) {
    fold_begin(loader, loader->shape.width, loader->shape.inner);
    add_edge_part(loader, layer, name, 0);
    return fold_store_plain(loader);
}

static k_attention load_attention(loader_t *loader, const layer_name_t *layer, k_stage stage) {
    int hidden = loader->shape.hidden, width = loader->shape.width, inner = loader->shape.inner;
    int heads = loader->hyper->num_heads * loader->hyper->head_dim;
    const char *prefix = layer->prefix, *norm = layer->one_norm ? "attn_prenorm_x_src" : "attn_prenorm_x_dst";
    k_attention loaded = {0};

    /* to_g reads [a, d], the attention's result and the normalised row. Its columns for d are merged with
     * to_q and to_s, which also read d. */
    linear_part_t query = into_heads(loader, "to_q", norm, 0),
                  gate = into_heads(loader, "to_g", norm, 2 * inner);
    query.scale = 1 / sqrt(loader->hyper->head_dim);
    gate.columns = heads + hidden, gate.first_column = heads, gate.inputs = hidden;
    fold_begin(loader, width, 3 * inner);
    fold_add(loader, prefix, query);
    fold_add(loader, prefix, into_heads(loader, "to_s", norm, inner));
    fold_add(loader, prefix, gate);
    loaded.query = fold_store(loader, loader->precision);
    if (layer->has_edges && stage != K_STAGE_PROPOSE) {
        loaded.edge_key = load_edge_matrix(loader, layer, "to_k_r");
        loaded.edge_value = load_edge_matrix(loader, layer, "to_v_r");
    }

    gate = (linear_part_t){.name = "to_g",
                           .rows = heads,
                           .columns = heads + hidden,
                           .inputs = heads,
                           .in = AXIS_HEADS,
                           .out = AXIS_HEADS,
                           .unbiased = true};
    linear_part_t out = {.name = "to_out", .rows = hidden, .columns = heads, .in = AXIS_HEADS};
    linear_part_t expand = {.name = "ff_mlp.0", .rows = 4 * hidden, .columns = hidden, .norm = "ff_prenorm"};
    linear_part_t contract = {
        .name = "ff_mlp.3", .rows = hidden, .columns = 4 * hidden, .follows_relu = true};
    loaded.gate = load_linear(loader, prefix, gate, inner, inner);
    loaded.out = load_linear(loader, prefix, out, inner, width);
    loaded.expand = load_linear(loader, prefix, expand, width, 4 * width);
    loaded.contract = load_linear(loader, prefix, contract, 4 * width, width);
    loaded.out_norm = load_norm(loader, prefix, "attn_postnorm");
    loaded.ff_norm = load_norm(loader, prefix, "ff_postnorm");
    return loaded;
}

/* The output heads are small, and no later layer averages their error away, so they are always K_EXACT. */
static k_mlp load_mlp(loader_t *loader, const char *prefix, int outputs) {
    int hidden = loader->shape.hidden, width = loader->shape.width;
    k_mlp loaded;
    fold_begin(loader, width, width);
    fold_add(loader, prefix, (linear_part_t){.name = "mlp.0", .rows = hidden, .columns = hidden});
    loaded.first = fold_store(loader, K_EXACT);
    loaded.norm = load_norm(loader, prefix, "mlp.1");
    fold_begin(loader, width, round_up(outputs, K_PAD));
    fold_add(loader, prefix, (linear_part_t){.name = "mlp.3", .rows = outputs, .columns = hidden});
    loaded.second = fold_store(loader, K_EXACT);
    return loaded;
}

static void load_embedding_outputs(weights_t *weights, loader_t *loader, embedding_kind_t first,
                                   embedding_kind_t last) {
    int hidden = loader->shape.hidden, width = loader->shape.width;
    linear_part_t out = {.name = "to_out.2", .rows = hidden, .columns = hidden, .follows_relu = true};
    for (embedding_kind_t kind = first; kind <= last; kind++)
        weights->embeddings[kind].out = load_linear(loader, embedding_name(kind), out, width, width);
}

static layer_name_t pl2a_layer(int index) {
    return name_layer("encoder.agent_encoder", "pl2a_attn", index, false);
}

/* Names a decoder layer. `position` counts the propose pass's layers first, and then the refine pass's. */
static layer_name_t decoder_layer(const loader_t *loader, edge_set_t edges, int position) {
    static const char *const names[2][EDGE_SETS] = {
        {"t2m_propose_attn", "pl2m_propose_attn", "a2m_propose_attn"},
        {"t2m_refine_attn", "pl2m_refine_attn", "a2m_refine_attn"}};
    int layers = loader->hyper->num_dec_layers;
    return name_layer("decoder", names[position >= layers][edges], position % layers, false);
}

static void load_decoder_keys(weights_t *weights, loader_t *loader, edge_set_t edges) {
    int layers = 2 * loader->hyper->num_dec_layers,
        more = edges == FROM_MAP ? loader->hyper->num_agent_layers : 0;
    fold_begin(loader, loader->shape.width, (layers + more) * 2 * loader->shape.inner);
    for (int i = 0; i < layers + more; i++) {
        layer_name_t layer = i < layers ? decoder_layer(loader, edges, i) : pl2a_layer(i - layers);
        add_keys(loader, &layer, i);
    }
    weights->keys[edges] = fold_store(loader, loader->precision);
}

static void load_pass(decoder_pass_t *pass, loader_t *loader, k_stage stage) {
    const hyper_t *hyper = loader->hyper;
    bool refines = stage == K_STAGE_REFINE;
    for (int i = 0; i < hyper->num_dec_layers; i++)
        for (int edges = 0; edges < EDGE_SETS; edges++) {
            layer_name_t layer = decoder_layer(loader, edges, (refines ? hyper->num_dec_layers : 0) + i);
            pass->layers[i][edges] = load_attention(loader, &layer, stage);
        }
    layer_name_t m2m = name_layer("decoder", refines ? "m2m_refine_attn" : "m2m_propose_attn", -1, true);
    pass->m2m_keys = load_keys(loader, &m2m);
    pass->m2m = load_attention(loader, &m2m, stage);

    int steps = hyper->num_future_steps / (refines ? 1 : hyper->num_recurrent_steps);
    pass->position =
        load_mlp(loader, refines ? "decoder.to_loc_refine_pos" : "decoder.to_loc_propose_pos", 2 * steps);
    if (hyper->output_head)
        pass->heading =
            load_mlp(loader, refines ? "decoder.to_loc_refine_head" : "decoder.to_loc_propose_head", steps);
}

/* ---- The stages. Each keeps its matrices in the order of their use, so that a prefetch can run on. ---- */

static void load_map(weights_t *weights, loader_t *loader) {
    load_embedding_outputs(weights, loader, EMBED_POINT, EMBED_PL2PL);
    for (int i = 0; i < loader->hyper->num_map_layers; i++) {
        layer_name_t pt2pl = name_layer("encoder.map_encoder", "pt2pl", i, false);
        layer_name_t pl2pl = name_layer("encoder.map_encoder", "pl2pl", i, true);
        weights->map[i].point_keys = load_keys(loader, &pt2pl);
        weights->map[i].pt2pl = load_attention(loader, &pt2pl, K_STAGE_MAP);
        weights->map[i].polygon_keys = load_keys(loader, &pl2pl);
        weights->map[i].pl2pl = load_attention(loader, &pl2pl, K_STAGE_MAP);
    }
    load_decoder_keys(weights, loader, FROM_MAP);
}

static void load_encode(weights_t *weights, loader_t *loader) {
    load_embedding_outputs(weights, loader, EMBED_AGENT, EMBED_A2A);
    for (int i = 0; i < loader->hyper->num_agent_layers; i++) {
        layer_name_t t = name_layer("encoder.agent_encoder", "t_attn", i, true), pl2a = pl2a_layer(i);
        layer_name_t a2a = name_layer("encoder.agent_encoder", "a2a_attn", i, true);
        weights->agents[i].t_keys = load_keys(loader, &t);
        weights->agents[i].t = load_attention(loader, &t, K_STAGE_ENCODE);
        weights->agents[i].pl2a = load_attention(loader, &pl2a, K_STAGE_ENCODE);
        weights->agents[i].a2a_keys = load_keys(loader, &a2a);
        weights->agents[i].a2a = load_attention(loader, &a2a, K_STAGE_ENCODE);
    }
    load_decoder_keys(weights, loader, FROM_SELF);
    load_decoder_keys(weights, loader, FROM_OTHERS);
}

static void load_edges(weights_t *weights, loader_t *loader) {
    load_embedding_outputs(weights, loader, EMBED_T2M, EMBED_A2M);
    for (int i = 0; i < loader->hyper->num_dec_layers; i++)
        for (int edges = 0; edges < EDGE_SETS; edges++) {
            layer_name_t layer = decoder_layer(loader, edges, i);
            fold_begin(loader, loader->shape.width, 2 * loader->shape.inner);
            add_edge_part(loader, &layer, "to_k_r", 0);
            add_edge_part(loader, &layer, "to_v_r", loader->shape.inner);
            weights->propose_edges[i][edges] = fold_store(loader, loader->precision);
        }
}

static void load_propose(weights_t *weights, loader_t *loader) {
    weights->modes = load_rows(loader, "decoder", "mode_emb.weight", loader->hyper->num_modes);
    load_pass(&weights->propose, loader, K_STAGE_PROPOSE);
}

static void load_gru_matrices(loader_t *loader, k_precision precision, k_matrix *input, k_matrix *state) {
    int hidden = loader->shape.hidden, width = loader->shape.width;
    linear_part_t gates = {.gru_matrix = "ih_l0", .rows = 3 * hidden, .columns = hidden, .out = AXIS_THIRDS};
    fold_begin(loader, width, 3 * width);
    fold_add(loader, "decoder.traj_emb", gates);
    fold_precede(loader, embedding_name(EMBED_Y), "to_out.2");
    *input = fold_store(loader, precision);
    gates.gru_matrix = "hh_l0";
    fold_begin(loader, width, 3 * width);
    fold_add(loader, "decoder.traj_emb", gates);
    *state = fold_store(loader, precision);
}

/* Most of the error in the GRU's result comes from its last steps, so these are never K_COARSE. */
enum { GRU_LATE_STEPS = 4 };

/* Without a back end it is measuring the stage's room, which must fit the copies too. */
static void load_gru(weights_t *weights, loader_t *loader) {
    k_gru *gru = &weights->gru;
    bool is_coarse = loader->precision == K_COARSE;
    gru->initial = load_rows(loader, "decoder", "traj_emb_h0", 1);
    load_gru_matrices(loader, is_coarse ? K_FAST : loader->precision, &gru->input.out, &gru->hidden);
    gru->early.steps = is_coarse ? max_int(loader->shape.steps - GRU_LATE_STEPS, 0) : 0;
    if (is_coarse || !loader->backend)
        load_gru_matrices(loader, K_COARSE, &gru->early.input, &gru->early.hidden);
}

static void load_refine(weights_t *weights, loader_t *loader) {
    const hyper_t *hyper = loader->hyper;
    load_pass(&weights->refine, loader, K_STAGE_REFINE);
    weights->scale = load_mlp(loader, "decoder.to_scale_refine_pos", 2 * hyper->num_future_steps);
    weights->probability = load_mlp(loader, "decoder.to_pi", 1);
    if (hyper->output_head)
        weights->concentration = load_mlp(loader, "decoder.to_conc_refine_head", hyper->num_future_steps);
}

static void (*const STAGE_LOADERS[K_STAGES])(weights_t *, loader_t *) = {
    [K_STAGE_MAP] = load_map,         [K_STAGE_ENCODE] = load_encode, [K_STAGE_EDGES] = load_edges,
    [K_STAGE_PROPOSE] = load_propose, [K_STAGE_GRU] = load_gru,       [K_STAGE_REFINE] = load_refine};

static void fill_room(weights_t *weights, loader_t *loader, k_stage stage) {
    stage_room_t *room = &weights->rooms[stage];
    arena_t *outer = loader->arena, arena = arena_over(room->start, room->bytes);
    loader->arena = &arena;
    STAGE_LOADERS[stage](weights, loader);
    loader->arena = outer;
    room->used = arena.used;
}

void weights_load_stage(weights_t *weights, loader_t *loader, k_stage stage) {
    stage_room_t *room = &weights->rooms[stage];
    if (stage > 0) {
        stage_room_t *before = room - 1;
        char *start = before->start + before->used;
        before->bytes = before->used;
        room->bytes += (size_t)(room->start - start);
        room->start = start;
    }
    fill_room(weights, loader, stage);
}

void weights_load(weights_t *weights, loader_t *loader, const fourier_table_plan_t *plan) {
    *weights = (weights_t){0};
    for (int kind = 0; kind < EMBED_Y; kind++)
        weights->embeddings[kind] = load_embedding(loader, plan, kind, &weights->coverage);
    weights->gru.input = load_embedding(loader, plan, EMBED_Y, &weights->coverage);
    for (k_stage stage = 0; stage < K_STAGES; stage++) {
        stage_room_t *room = &weights->rooms[stage];
        fill_room(weights, &(loader_t){.hyper = loader->hyper, .shape = loader->shape}, stage);
        room->bytes = room->used;
        room->start = ARENA_TAKE(loader->arena, char, room->bytes);
        fill_room(weights, loader, stage);
    }
}

#include "model/hyper.h"

#include <jansson.h>
#include <math.h>
#include <string.h>

#include "base/numbers.h"

typedef struct {
    const char *name;
    size_t offset;
    int max; /* the largest value of an integer field; 0 marks a radius */
} field_t;

static const double MAX_RADIUS_M = 1e6;

#define FIELD(name, max) \
    { #name, offsetof(hyper_t, name), max }
static const field_t FIELDS[] = {
    FIELD(hidden_dim, K_MAX_WIDTH),
    FIELD(num_heads, K_MAX_HEADS),
    FIELD(head_dim, K_MAX_WIDTH),
    FIELD(num_freq_bands, K_MAX_BANDS),
    FIELD(num_map_layers, MAX_LAYERS),
    FIELD(num_agent_layers, MAX_LAYERS),
    FIELD(num_dec_layers, MAX_LAYERS),
    FIELD(num_modes, K_MAX_MODES),
    FIELD(num_future_steps, MAX_STEPS),
    FIELD(num_recurrent_steps, MAX_STEPS),
    FIELD(time_span, MAX_STEPS),
    FIELD(num_t2m_steps, MAX_STEPS),
    FIELD(pl2pl_radius, 0),
    FIELD(pl2a_radius, 0),
    FIELD(a2a_radius, 0),
    FIELD(pl2m_radius, 0),
    FIELD(a2m_radius, 0),
};

static bool parse_field(hyper_t *hyper, const json_t *object, const field_t *field, failure_t *why) {
    const char *name = field->name;
    bool may_be_null =
        field->offset == offsetof(hyper_t, time_span) || field->offset == offsetof(hyper_t, num_t2m_steps);
    if (may_be_null && json_is_null(json_object_get(object, name)))
        name = "num_historical_steps";
    const json_t *entry = json_object_get(object, name);
    if (!json_is_number(entry))
        return FAIL(why, "the hyper-parameter %s is %s", name, entry ? "not a number" : "missing");

    double value = json_number_value(entry);
    char *member = (char *)hyper + field->offset;
    if (field->max == 0) {
        memcpy(member, &value, sizeof value);
        return (value > 0 && value <= MAX_RADIUS_M) ||
               FAIL(why, "the hyper-parameter %s is %g, and must be above 0 and at most %g m", name, value,
                    MAX_RADIUS_M);
    }
    if (value < 1 || value > field->max || value != floor(value))
        return FAIL(why, "the hyper-parameter %s is %g, and must be a whole number from 1 to %d", name, value,
                    field->max);
    memcpy(member, &(int){(int)value}, sizeof(int));
    return true;
}

static bool check_two_dimensional(const json_t *object, const char *name, failure_t *why) {
    const json_t *entry = json_object_get(object, name);
    double dimensions = entry ? json_number_value(entry) : 2;
    if (dimensions == 3)
        return FAIL(why, "the model is three-dimensional (%s is 3), and only two-dimensional ones are served",
                    name);
    return dimensions == 2 || FAIL(why, "the hyper-parameter %s is not 2", name);
}

static bool parse_object(hyper_t *hyper, const json_t *object, failure_t *why) {
    if (!json_is_object(object))
        return FAIL(why, "the metadata's hyper_parameters is not a JSON object");
    if (!check_two_dimensional(object, "input_dim", why) || !check_two_dimensional(object, "output_dim", why))
        return false;
    for (int i = 0; i < COUNT_OF(FIELDS); i++)
        if (!parse_field(hyper, object, &FIELDS[i], why))
            return false;
    const json_t *head = json_object_get(object, "output_head");
    if (!json_is_boolean(head))
        return FAIL(why, "the hyper-parameter output_head is %s",
                    head ? "neither true nor false" : "missing");
    hyper->output_head = json_is_true(head);

    if (hyper->num_future_steps % hyper->num_recurrent_steps != 0)
        return FAIL(why, "num_future_steps, %d, is not a multiple of num_recurrent_steps, %d",
                    hyper->num_future_steps, hyper->num_recurrent_steps);
    k_shape shape = hyper_shape(hyper);
    return shape.inner <= K_MAX_WIDTH ||
           FAIL(why, "num_heads, raised to a power of two, times head_dim is %d, and at most %d is served",
                shape.heads * hyper->head_dim, K_MAX_WIDTH);
}

bool hyper_parse(hyper_t *hyper, const char *json, failure_t *why) {
    *hyper = (hyper_t){.step_ns = 100000000};
    json_t *object = json_loads(json, JSON_DECODE_INT_AS_REAL, NULL);
    bool parsed = parse_object(hyper, object, why);
    json_decref(object);
    return parsed;
}

const char *hyper_difference(const hyper_t *a, const hyper_t *b) {
    for (const field_t *f = FIELDS; f < FIELDS + COUNT_OF(FIELDS); f++)
        if (memcmp((const char *)a + f->offset, (const char *)b + f->offset,
                   f->max ? sizeof(int) : sizeof(double)) != 0)
            return f->name;
    return a->output_head != b->output_head ? "output_head"
           : a->step_ns != b->step_ns       ? "step_seconds"
                                            : NULL;
}

int hyper_window_steps(const hyper_t *hyper) {
    return hyper->num_agent_layers * hyper->time_span + hyper->num_t2m_steps + 1;
}

/* The decoder reads num_t2m_steps of the last layer's output, and each layer reads time_span more steps of
 * its input. */
int hyper_steps_needing(const hyper_t *hyper, int layers) {
    return hyper->num_t2m_steps + (hyper->num_agent_layers - layers) * hyper->time_span;
}

int hyper_layers_needed(const hyper_t *hyper, int age) {
    int beyond = max_int(age - (hyper->num_t2m_steps - 1), 0);
    return hyper->num_agent_layers - divide_up(beyond, hyper->time_span);
}

k_shape hyper_shape(const hyper_t *hyper) {
    int heads = 1;
    while (heads < hyper->num_heads)
        heads *= 2;
    return (k_shape){.hidden = hyper->hidden_dim,
                     .width = round_up(hyper->hidden_dim, K_PAD),
                     .heads = heads,
                     .inner = round_up(heads * hyper->head_dim, K_PAD),
                     .bands = hyper->num_freq_bands,
                     .modes = hyper->num_modes,
                     .steps = hyper->num_future_steps};
}

/* The only interface between the model and the hardware.
 *
 *   back end  A table of operations, with the memory that they work on.
 *   worker    Where operations are issued: a CPU thread, or the CUDA stream.
 *   receiver  An agent or polygon that edges lead to. It owns one row, or one for each mode.
 *   source    Where an edge comes from. Its slot is its row in a table of keys and values.
 *
 * A pointer in an operation's arguments leads into the back end's memory, which only the back end may read or
 * write, unless it points to one of the structs that describe the operation (k_edges, k_attention, ...) or is
 * marked "host". Operations may run later than they are issued, in order; `finish` waits for them and reports
 * the first that failed. They do not validate their arguments.
 *
 * Every row is padded to a multiple of K_PAD floats. Weights are zero in the padding, so rows are too.
 * "Normalise" is layer normalisation over the first `hidden` columns with no weight or bias (the model folds
 * those into the next matrix) and epsilon K_EPSILON; it leaves the padding zero. */
#ifndef TRAJD_KERNELS_H
#define TRAJD_KERNELS_H

#include <stddef.h>
#include <stdint.h>

#include "base/failure.h"

#define K_EPSILON 1e-5f

enum {
    K_PAD = 16,
    K_MAX_WIDTH = 512, /* of k_shape.width and k_shape.inner */
    K_MAX_HEADS = 32,
    K_MAX_MODES = 64,
    K_MAX_BANDS = 256,
    K_MAX_VALUES = 4,
};

typedef struct {
    int hidden; /* D */
    int width;  /* D, padded */
    int heads;  /* H, raised to a power of two */
    int inner;  /* heads * E, padded. Heads are interleaved: column c belongs to head c % heads. */
    int bands;  /* frequencies for each value of a Fourier embedding */
    int modes;  /* K */
    int steps;  /* F */
} k_shape;

/* The largest input that one operation can be given. It sizes the back end's scratch. */
typedef struct {
    int rows;     /* rows of x */
    int agents;   /* receivers with `modes` rows each; so agents * modes rows of `gru` */
    int features; /* features of `embed`, and edges of `project_edges` */
    int fan_in;   /* edges of one receiver */
    int sources;  /* sources of `search` */
} k_capacity;

/* ---- Weights ---- */

/* K_EXACT is float32 throughout. K_FAST lets the back end round a product's operands to about 11 bits, and
 * K_COARSE to 8. Only a matrix can be K_COARSE, and a back end that is opened K_EXACT rounds none. */
typedef enum { K_EXACT, K_FAST, K_COARSE, K_PRECISIONS } k_precision;

/* y = x W + bias. `store_matrix` fills `data`, in a layout of the back end's choice. */
typedef struct {
    void *data;        /* room for `matrix_bytes`, which is at most k_matrix_room */
    const float *bias; /* [out] */
    int in, out;       /* both padded */
    k_precision precision;
    /* A hint that x has many zeros. Only k_embedding.out and k_attention.contract may have it. */
    bool follows_relu;
} k_matrix;

enum { K_MATRIX_SPARE_ROWS = 2 };

static inline size_t k_matrix_room(int in, int out) {
    return sizeof(float) * (size_t)(in + K_MATRIX_SPARE_ROWS) * (size_t)out;
}

typedef struct {
    const float *weight, *bias; /* [width] */
} k_norm;

typedef struct {
    k_matrix first; /* width -> width, then `norm` and ReLU */
    k_norm norm;
    k_matrix second;
} k_mlp;

/* A hidden unit of a Fourier branch whose ReLU may switch inside one interval of the branch's table. */
typedef struct {
    float cubic[4];
    int32_t unit;
} k_kink;

typedef struct {
    int32_t first, count;
} k_span;

/* One value's branch of a Fourier embedding. Its definition, for a value v, with p = 2 pi v frequency:
 *
 *     branch(v) = ReLU(norm([cos p, sin p, v] first + first_bias)) second
 *
 * Its table gives the same result at a fraction of the cost. With s = (v - start) * scale in double, i =
 * floor(s) and t = 2 (s - i) - 1; if 0 <= i < intervals and kink_spans[i].count >= 0:
 *
 *     branch(v) = sum over n < 4 of cubics[i][n] t^n
 *               + sum over the interval's kinks of ReLU(sum over n < 4 of cubic[n] t^n) second[unit]
 *
 * A count of -2 or less means that the interval is split into -count equal pieces, whose rows start at
 * `first`. The same then holds for s = first - count (s - i). Any other v, NaN included, is computed from the
 * definition.
 *
 * Only the CPU reads narrow tables, which take about half the room. Their rows are
 * [2][width] 32-bit integers, and then K_PAD floats, of which the first four are the units u. With the words
 * a and b of a column, its coefficients are a u[0], b u[1], (b << K_CUBIC_SHIFT) u[2] and
 * (a << K_CUBIC_SHIFT) u[3]. So the two small coefficients lie in the low bits of the two large ones. */
typedef struct {
    const float *frequency;  /* [bands] */
    const float *first;      /* [2 * bands + 1][width] */
    const float *first_bias; /* [width] */
    k_norm norm;
    const float *second; /* [width][width] */
    double start, scale;
    int32_t intervals;
    bool is_narrow;
    const float *cubics;      /* [rows][k_cubic_floats]: the intervals, and then the pieces */
    const k_span *kink_spans; /* [rows], into `kinks` */
    const k_kink *kinks;
} k_branch;

enum { K_CUBIC_SHIFT = 20 };

static inline int k_cubic_floats(const k_branch *branch, int width) {
    return branch->is_narrow ? 2 * width + K_PAD : 4 * width;
}

/* embedding(feature) = ReLU(norm(offsets[category] + sum over i < values of branch i (value[i]))) out */
typedef struct {
    int values;
    const k_branch *branches; /* [values], themselves in the back end's memory */
    const float *offsets;     /* [categories][width]: the branches' biases and the category's rows, summed */
    k_norm norm;
    k_matrix out;
} k_embedding;

/* One attention layer, without its sources' keys and values. For a row x, whose receiver has the edges j:
 *
 *     q, s, g = normalise(x) query                  (q already holds the 1 / sqrt(E))
 *     k_j, v_j = the keys and values of edge j      (see k_keys)
 *     a  = for each head: sum of softmax_j(q . k_j) v_j, or zero if there is no edge
 *     x += out_norm((a + sigmoid(g + a gate) (s - a)) out)
 *     x += ff_norm(ReLU(normalise(x) expand) contract) */
typedef struct {
    k_matrix query;    /* width -> 3 * inner */
    k_matrix gate;     /* inner -> inner; its bias is zero */
    k_matrix out;      /* inner -> width */
    k_matrix expand;   /* width -> 4 * width */
    k_matrix contract; /* 4 * width -> width */
    k_norm out_norm, ff_norm;
    const float *edge_key, *edge_value; /* [width][inner]; only read with k_keys.embedding */
} k_attention;

/* With i = input(point) and u = h hidden, each in thirds r, z, n of `width` columns:
 * h = (1 - z) n + z h, where r = sigmoid(i_r + u_r), z = sigmoid(i_z + u_z) and n = tanh(i_n + r u_n). */
typedef struct {
    k_embedding input;    /* its `out` is width -> 3 * width */
    k_matrix hidden;      /* width -> 3 * width */
    const float *initial; /* [width] */
    /* K_COARSE copies of the two matrices, which a back end may use for this many first steps. The GRU
     * forgets much of their error in the later ones. */
    struct {
        int steps;
        k_matrix input, hidden;
    } early;
} k_gru;

/* ---- Graphs ---- */

/* What an embedding reads: an edge, an agent's motion, a map point or a proposed point. */
typedef struct {
    float value[K_MAX_VALUES];
    int32_t category;
    int32_t source; /* for an edge, the slot of its source */
} k_feature;

typedef struct {
    const k_feature *items; /* [capacity] */
    int capacity;
    /* How many items are in use, or NULL for all. The rest are zeroed, and may be computed or skipped. */
    const int32_t *count;
} k_features;

typedef struct {
    k_features features;
    const k_span *spans; /* [receivers], into the features */
    int receivers;
} k_edges;

typedef struct {
    double x, y, heading;
    int32_t slot; /* a source's slot. A receiver with a negative one is padding, and gets no edge. */
    int32_t rank; /* the lower wins a tie; no two sources share one */
} k_node;

/* Each receiver gets an edge from its `cap` nearest sources at a squared distance below radius_m squared, in
 * the sources' order. The feature is geometry_relate's, with category 0. */
typedef struct {
    const k_node *receivers;
    int receiver_count;
    const k_node *sources; /* in the order of geometry_cell */
    const int32_t *source_count;
    double radius_m;
    int cap;        /* at least 1 */
    bool skip_self; /* ignore the source that has the receiver's rank */
    /* The result. The edges lie together at the start of `features`, the receivers' in any order. */
    k_feature *features; /* [receiver_count * cap] */
    int32_t *count;      /* as k_features.count */
    k_span *spans;       /* [receiver_count] */
    /* `features` has room only for the edges that are found. It is never set for a back end that replays. */
    bool is_tight;
} k_search;

/* Rows of `inner` keys followed by `inner` values. With k_traits.half_keys they are float16 despite their
 * type, as is the `out` of `project` and `project_edges`, which make them. Strides count numbers of either
 * kind. */
typedef struct {
    const float *rows;
    int stride;    /* from one row to the next */
    bool per_edge; /* edge j reads row j, and its feature is not read; otherwise the row of its source */
    /* [edges][width], or NULL. Edge j adds embedding[j] edge_key to its keys and embedding[j] edge_value to
     * its values. A back end multiplies the other way round: the query by edge_key, and the weighted sum of
     * the embeddings by edge_value, which costs once for each row and not once for each edge. */
    const float *embedding;
} k_keys;

/* Turns the proposal heads' outputs into points. Repeat r of a row gives steps / repeats displacements (x, y
 * interleaved) at moves + (row * repeats + r) * stride, and as many raw turns at the same place in `turns`.
 * A point's values are the running sums x and y, then wrap(h) and h, where h is the running sum of
 * pi tanh(turn), or 0 without `turns`. Its category and source are 0. */
typedef struct {
    const float *moves, *turns;
    int rows, repeats, stride;
    k_feature *points; /* [rows][steps] */
} k_trace;

/* ---- Operations ---- */

typedef struct k_backend k_backend;
typedef struct k_worker k_worker;

typedef enum {
    K_STAGE_MAP,
    K_STAGE_ENCODE,
    K_STAGE_EDGES,
    K_STAGE_PROPOSE,
    K_STAGE_GRU,
    K_STAGE_REFINE,
    K_STAGES
} k_stage;

/* A batch is a promise about the operations that follow, which lets a back end run several in one launch. It
 * changes no result but for rounding, and a back end may ignore it. It lasts until the worker's next `batch`
 * or `mark`, or the end of its task. Operations that a batch does not name run in order, as always. */
typedef enum {
    /* Of search, embed and project_edges. Their results would be the same if all the searches ran at once,
     * then all the embeds at once, and then all the project_edges. */
    K_BATCH_EDGES,
    /* Of attend, project, mlp, trace and copy_rows. All have the same number of rows, 1 or `modes` for each
     * of the batch's receivers. No receiver's rows read or write what another's write, so each receiver may
     * go through all the operations without waiting for the rest. */
    K_BATCH_RECEIVERS,
} k_batch;

/* `worker_index` is below k_traits.workers, and no two tasks that run at once share it. */
typedef void (*k_task)(void *context, int task, k_worker *worker, int worker_index);

/* Counts of rows, receivers and features may be zero. */
typedef struct {
    void (*search)(k_worker *, const k_search *);
    /* out[i] = embedding(feature i), normalised on request. `out` is [capacity][width]. */
    void (*embed)(k_worker *, const k_embedding *, k_features, bool normalise, float *out);
    /* Row slots[i] of `out` = normalise(x[i]) matrix. NULL slots mean row i; a negative one is skipped. */
    void (*project)(k_worker *, const k_matrix *, const float *x, int rows, const int32_t *slots, float *out,
                    int out_stride);
    /* out[j] = sources->embedding[j] matrix + the first matrix->out numbers of the row of edge j's source.
     * `out` is [capacity][matrix->out]; the matrix's bias is zero. */
    void (*project_edges)(k_worker *, const k_matrix *, k_features edges, const k_keys *sources, float *out);
    /* Updates x, [receivers][group][width]. A receiver's `group` rows share its edges; it is 1 or `modes`. */
    void (*attend)(k_worker *, const k_attention *, const k_edges *, const k_keys *, int group, float *x);
    void (*mlp)(k_worker *, const k_mlp *, const float *x, int rows, float *out, int out_stride);
    void (*trace)(k_worker *, const k_trace *);
    /* h, [rows][width], is the state after each row's `steps` points. */
    void (*gru)(k_worker *, const k_gru *, const k_feature *points, int rows, float *h);
    /* Row to_slots[i] of `to` = row from_slots[i] of `from`, `width` floats each. NULL slots mean row i. */
    void (*copy_rows)(k_worker *, const float *from, const int32_t *from_slots, int rows, float *to,
                      const int32_t *to_slots);
    /* Begins a batch, for a chunk of this many receivers. */
    void (*batch)(k_worker *, k_batch, int receivers);
    /* For timing: what this worker does from now until its task ends counts towards the stage. */
    void (*mark)(k_worker *, k_stage);
} k_operations;

/* ---- Back ends ---- */

typedef enum { K_CPU, K_CUDA } k_kind;

/* How AVX-512 multiplies: see cpu/ops/paired_product.h. Each way runs on any processor that has the set. */
typedef enum { K_FASTEST_PAIRING, K_NO_PAIRS, K_FEW_PAIRS, K_MANY_PAIRS } k_pairing;

typedef struct {
    k_kind kind;
    k_precision precision;
    int threads;                 /* CPU: at least 1 */
    const char *instruction_set; /* CPU: "auto", "avx512", "avx2", "neon" or "portable" */
    const char *device;          /* CUDA: an index, or a UUID as nvidia-smi prints it */
    const char *cuda_library;    /* CUDA: the shared object, or "" to look beside the program */
    bool *has_seen_gpu;          /* CUDA: NULL, or set if CUDA lists any GPU, even when opening then fails */
    bool half_keys;              /* CPU: see k_keys */
    k_pairing pairing;           /* CPU: only tests choose one */
} k_options;

/* What the model must know of a back end to plan its memory. Getting it opens nothing, so it needs no GPU. */
typedef struct {
    int workers;
    int decode_chunk; /* the default for the limit decode_chunk */
    /* Workspaces are planned for this many edges for each agent of a chunk; 0 plans for the worst case. */
    int edges_per_agent;
    bool replays;   /* it records and replays, so the model pads steps to a few sizes */
    bool half_keys; /* see k_keys */
    bool is_host;   /* its memory is the host's, so a buffer may be its own staging memory */
} k_traits;

enum { K_MAX_REPLAYS = 512, K_MAX_CHOICES = 8, K_MAX_CHOICE_VALUES = 8, K_MAX_VARIANTS = 64 };

/* A back end may have several kernels for one operation, its variants. Choices decide which of them run. Any
 * combination of values is valid, and gives the same results but for rounding. With every choice at value 0,
 * only the general kernels run, which take any shape.
 *
 * `start` lists the choices and variants that apply to the shape and the device, and sets each choice to its
 * default. The CPU has none of either. To try a value:
 *
 *   1. `finish` what was issued, and call `choose`. It forgets every recording.
 *   2. Call k_reset_variants.
 *   3. Issue operations, or `record` and `replay` them, and `finish`.
 *   4. Read `variants` to see which kernels that ran.
 *
 * After the last `choose`, record again whatever is to be replayed. Every variant is reached by setting one
 * choice to one of its values, with the others at 0, and issuing every operation with each kind of argument.
 */
typedef struct {
    const char *name;                        /* one word, such as "rows" */
    const char *values[K_MAX_CHOICE_VALUES]; /* one word each, such as "auto" or "4" */
    int value_count;                         /* at least 2 */
    int default_value, value;                /* indices into `values` */
} k_choice;

typedef struct {
    char name[32]; /* the kernel's, such as "attend_rows<4>" */
    bool launched; /* on at least one row, directly or by a replay; recording does not count */
} k_variant;

/* Unless noted, only one thread at a time may call these functions, though not always the same thread. */
struct k_backend {
    k_operations op;
    const char *name; /* "cpu" or "cuda" */
    char device[256]; /* the instruction set, or the GPU's name */
    char remark[256]; /* a note for the log, such as what K_FAST means here, or "" */
    /* CPU: the bits of a product's operands, for a matrix of each precision: 8, 16, or 32 for float32. */
    int product_bits[K_PRECISIONS];
    void *memory;  /* after `reserve`: the back end's memory, aligned to 256 bytes and not initialised */
    void *staging; /* after `reserve`: host memory for `upload` and `download`, aligned likewise */
    /* After `start`; see k_choice. */
    k_choice choices[K_MAX_CHOICES];
    k_variant variants[K_MAX_VARIANTS];
    int choice_count, variant_count;

    /* Allocates `memory` and `staging`. It is the back end's only allocation. */
    bool (*reserve)(k_backend *, size_t memory_bytes, size_t staging_bytes, failure_t *);
    /* `scratch` is k_scratch_bytes of `memory`. Afterwards no operation allocates or loads code. A back end
     * that replays may be started again, with the same shape and another capacity and scratch. */
    bool (*start)(k_backend *, const k_shape *, const k_capacity *, void *scratch, failure_t *);
    void (*close)(k_backend *);
    /* Sets choices[choice].value, and forgets every recording. `finish` reports a failure. */
    void (*choose)(k_backend *, int choice, int value);
    /* Makes what is issued from now on K_EXACT, or again what the options said. NULL on the CPU, which packs
     * its matrices for one precision. */
    void (*keep_exact)(k_backend *, bool is_exact);

    /* These two copy from any host memory, and return when the copy is complete. One other thread may call
     * them while frames are running, on memory that the frames do not use. `plain` is [in][out]. */
    bool (*store)(k_backend *, void *to, const void *host, size_t bytes, failure_t *);
    bool (*store_matrix)(k_backend *, const k_matrix *, const float *plain, failure_t *);

    /* The bytes of its `data` that a matrix fills. NULL means in * out floats. */
    size_t (*matrix_bytes)(const k_backend *, const k_matrix *);

    /* These copy from and to `staging`, in order with the operations. Do not touch it until `finish`. */
    void (*upload)(k_backend *, void *to, const void *staged, size_t bytes);
    void (*download)(k_backend *, void *staged, const void *from, size_t bytes);
    /* Runs tasks 0 to count - 1, which depend on what came before but not on each other. If there are no more
     * tasks than workers, task i has worker i. They have been called when it returns, so a task may also be
     * plain host work. */
    void (*run)(k_backend *, int count, k_task, void *context);
    /* `issue` calls upload, run and download, with the same arguments whenever it has the same key, which is
     * below K_MAX_REPLAYS. `record` notes them without running them, at start-up. `replay` runs what was
     * noted under the key, or else calls `issue`. */
    void (*record)(k_backend *, int key, void (*issue)(void *), void *context);
    void (*replay)(k_backend *, int key, void (*issue)(void *), void *context);
    /* Waits for everything that was issued, and adds each stage's time since the last call to `stage_ns`, if
     * the back end timed it: CUDA does not time what a recording runs. After a failure the back end can only
     * be closed. */
    bool (*finish)(k_backend *, int64_t stage_ns[K_STAGES], failure_t *);
    /* For tests and reports: the GPU's free memory (0 on the CPU), and the nodes that the last `replay` ran
     * as one graph (0 if it did not). */
    void (*inspect)(k_backend *, size_t *free_bytes, int *replayed_nodes);
};

static inline void k_reset_variants(k_backend *backend) {
    for (int i = 0; i < backend->variant_count; i++)
        backend->variants[i].launched = false;
}

k_traits k_traits_of(const k_options *);
size_t k_scratch_bytes(const k_options *, const k_shape *, const k_capacity *);

/* Returns NULL, with the reason, if the back end cannot work on this machine. */
k_backend *k_open(const k_options *, failure_t *);

#endif

/* Compiles every vector operation for the instruction set that includes this file, and builds its table. */
#include "kernels/cpu/ops/attend.h"
#include "kernels/cpu/ops/gru.h"
#include "kernels/cpu/ops/project.h"

_Static_assert((int)PANEL_COLUMNS == (int)INTEGER_PANEL, "one width serves both kinds of panel");

const instruction_set_t SET = {
    .name = SET_NAME,
    .packing = {.panel_columns = PANEL_COLUMNS,
                .byte_offset = BYTE_OFFSET,
                .has_short_sums = BYTE_WORDS > 1,
                .sparse_columns = SPARSE_PANEL},
    .has_pairs = SET_HAS_PAIRS,
    .has_integers = has_integers,
    .has_shorts = SET_HAS_SHORTS,
    .op = {.embed = embed, .project = project, .project_edges = project_edges, .attend = attend, .mlp = mlp},
    .gru_steps = gru_steps,
};

/* The large products, through cuBLAS. */
#include <assert.h>

#include "kernels/cuda/worker.cuh"

/* PEDANTIC stays float32 even if an environment variable asks cuBLAS for less. TF32 and float16 both keep 11
 * bits of each operand; float16 is for sm_75, whose tensor cores have no TF32. */
static cublasComputeType_t compute_type(const k_worker *worker, k_precision precision) {
    if (!worker->fast || precision == K_EXACT)
        return CUBLAS_COMPUTE_32F_PEDANTIC;
    return worker->device.capability >= 80 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F_FAST_16F;
}

/* cuBLAS is column-major, so it sees each of our matrices transposed, and y = x W is y' = W' x'. The rows
 * that cuda_padded_rows adds hold stale data, but no other row depends on them. */
void blas_multiply(k_worker *worker, const k_matrix *matrix, int rows) {
    if (worker->failed || rows == 0)
        return;
    assert(rows <=
           (matrix->out == worker->shape.width ? worker->scratch.embed_rows : worker->scratch.gru_rows));
    const float one = 1, zero = 0;
    check_blas(worker,
               cublasGemmEx(worker->blas, CUBLAS_OP_N, CUBLAS_OP_N, matrix->out, cuda_padded_rows(rows),
                            matrix->in, &one, matrix->data, CUDA_R_32F, matrix->out, worker->hidden,
                            CUDA_R_32F, matrix->in, &zero, worker->products, CUDA_R_32F, matrix->out,
                            compute_type(worker, matrix->precision), CUBLAS_GEMM_DEFAULT),
               "multiplying by an embedding's last matrix");
    profile_node(worker, "cuBLAS", 0);
}

/* Runs a product at every padded size, so that cuBLAS loads all the kernels that frames will need. */
static void warm_up_all_sizes(k_worker *worker, k_matrix matrix, int max_rows) {
    for (int rows = cuda_padded_rows(1); rows <= max_rows; rows = cuda_padded_rows(rows + 1)) {
        matrix.precision = K_EXACT;
        blas_multiply(worker, &matrix, rows);
        matrix.precision = K_FAST;
        if (worker->fast)
            blas_multiply(worker, &matrix, rows);
    }
}

void blas_start(k_worker *worker, void *workspace) {
    /* The stream must be set first, since cublasSetStream drops the workspace. */
    check_blas(worker, cublasSetStream(worker->blas, worker->stream), "choosing its stream");
    check_blas(worker, cublasSetWorkspace(worker->blas, workspace, CUDA_WORKSPACE_BYTES),
               "setting its workspace");
    int width = worker->shape.width;
    void *dummy = (char *)workspace + worker->scratch.dummy;
    warm_up_all_sizes(worker, k_matrix{dummy, NULL, width, width, K_EXACT, false},
                      worker->scratch.embed_rows);
    warm_up_all_sizes(worker, k_matrix{dummy, NULL, width, 3 * width, K_EXACT, false},
                      worker->scratch.gru_rows);
}

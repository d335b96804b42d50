/* Compares every operation of kernels.h with its reference implementation. */
#include "tests/kernels/suites.h"
#include "tests/support/expect.h"

int main(void) {
    Suite *suite = suite_create("kernels");
    add_product_tests(suite_case(suite, "products"));
    add_embedding_tests(suite_case(suite, "embeddings"));
    add_attention_tests(suite_case(suite, "attention"));
    add_narrow_tests(suite_case(suite, "narrow"));
    add_search_tests(suite_case(suite, "search"));
    add_batch_tests(suite_case(suite, "batches"));
    add_choice_tests(suite_case(suite, "choices"));
    return suite_run(suite);
}

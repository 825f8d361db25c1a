// The part of llguidance's C API that this folder uses. Its wheel has no
// header. The layouts are those of the version in cmake/llguidance.cmake.

#ifndef QUIRE_COMMON_GRAMMAR_LLGUIDANCE_H_
#define QUIRE_COMMON_GRAMMAR_LLGUIDANCE_H_

#include <cstddef>
#include <cstdint>

// NOLINTBEGIN(readability-identifier-naming): the names are the library's.
extern "C" {

struct LlgCancellationHandle;
struct LlgTokenizer;
struct LlgMatcher;

struct LlgTokenizerInit {
  uint32_t vocab_size;
  uint32_t tok_eos;
  const uint32_t* token_lens;
  const char* token_bytes;
  const char* tokenizer_json;
  bool tokenize_assumes_string;
  const void* tokenize_fn;
  bool use_approximate_greedy_tokenize_fn;
  const void* tokenize_user_data;
  const char* const* slices;
};

struct LlgParserLimits {
  size_t max_items_in_row;
  uint64_t initial_lexer_fuel;
  uint64_t step_lexer_fuel;
  size_t step_max_items;
  size_t max_lexer_states;
  size_t max_grammar_size;
  bool precompute_large_lexemes;
  bool verbose_errors;
};

struct LlgConstraintInit {
  const LlgTokenizer* tokenizer;
  uint32_t log_buffer_level;
  uint32_t log_stderr_level;
  bool ff_tokens_ok;
  bool backtrack_ok;
  LlgParserLimits limits;
};

const char* llg_get_version();

LlgTokenizer* llg_new_tokenizer(const LlgTokenizerInit* init, char* error,
                                size_t error_size);
void llg_free_tokenizer(LlgTokenizer* tokenizer);

// Never null. After any failure a matcher keeps its error for good.
LlgMatcher* llg_new_matcher(const LlgConstraintInit* init, const char* type,
                            const char* grammar);
LlgMatcher* llg_clone_matcher(const LlgMatcher* matcher);
void llg_free_matcher(LlgMatcher* matcher);
const char* llg_matcher_get_error(LlgMatcher* matcher);
bool llg_matcher_is_accepting(LlgMatcher* matcher);

// Any thread may cancel. That fails the matcher, but not its earlier clones.
LlgCancellationHandle* llg_matcher_get_cancellation_handle(LlgMatcher* matcher);
void llg_cancel(const LlgCancellationHandle* handle);
void llg_free_cancellation_handle(LlgCancellationHandle* handle);

// These return 0 for success.
int32_t llg_matcher_consume_tokens(LlgMatcher* matcher, const uint32_t* tokens,
                                   size_t count);
int32_t llg_matcher_compute_mask_into(LlgMatcher* matcher, uint32_t* mask,
                                      size_t mask_bytes);

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

#endif  // QUIRE_COMMON_GRAMMAR_LLGUIDANCE_H_

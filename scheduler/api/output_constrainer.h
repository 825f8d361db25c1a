#ifndef QUIRE_SCHEDULER_API_OUTPUT_CONSTRAINER_H_
#define QUIRE_SCHEDULER_API_OUTPUT_CONSTRAINER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/step/constraint.h"
#include "scheduler/api/generation.h"
#include "scheduler/api/generation_defaults.h"
#include "scheduler/api/prompt_encoder.h"
#include "scheduler/text/grammar/grammar_builder.h"
#include "scheduler/text/tokenizer/tokenizer.h"

namespace quire::scheduler {

// A request's Constraint, but for the grammar, which is still to be compiled.
struct ConstraintDraft {
  Constraint constraint;
  std::optional<GrammarBuilder> grammar;
  std::string field;  // To blame if the grammar fails in mid-answer.
};

// The special tokens whose text is one of `texts`.
std::vector<TokenId> SpecialTokensOf(const Tokenizer& tokenizer,
                                     std::span<const std::string_view> texts);

// Works out what a request's options and tools ask of the workers' draws.
// Immutable, and so thread-safe.
class OutputConstrainer {
 public:
  // `markers` are all that this server's output parsers look for. `tokenizer`
  // must outlive this object.
  OutputConstrainer(const Tokenizer& tokenizer,
                    const GenerationDefaults& defaults,
                    std::span<const std::string_view> markers);

  // Null if the model has no end-of-sequence token, and so could not end a
  // grammar's text.
  std::shared_ptr<const GrammarVocabulary> MakeVocabulary() const;

  // The special tokens that are text in that vocabulary, and so must be text in
  // a reply that has a grammar.
  const std::vector<TokenId>& marker_tokens() const { return marker_tokens_; }

  // Returns nothing if the request may draw any token. Otherwise it may also
  // change when `sampling` stops. It completes `prompt.format`.
  absl::StatusOr<std::optional<ConstraintDraft>> Constrain(
      const GenerationRequest& request, EncodedPrompt& prompt,
      int32_t vocab_size, SamplingParams& sampling) const;

 private:
  // A token's text, to a grammar.
  std::string_view TextOf(TokenId token) const;
  absl::StatusOr<std::optional<ThinkingBudget>> ResolveBudget(
      std::optional<int32_t> max_tokens, const OutputFormat& format) const;
  absl::Status EndWithGrammar(const SamplingOptions& options,
                              int32_t vocab_size,
                              SamplingParams& sampling) const;

  const Tokenizer& tokenizer_;
  std::vector<TokenId> end_tokens_;
  std::vector<TokenId> marker_tokens_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_OUTPUT_CONSTRAINER_H_

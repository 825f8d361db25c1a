#include "common/grammar/vocabulary.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <string>
#include <string_view>
#include <utility>

#include "common/grammar/llguidance.h"
#include "common/grammar/watchdog.h"
#include "common/status.h"

namespace quire::grammar {
namespace {

// The depth that llguidance's trie can hold.
constexpr size_t kMaxTokenBytes = 1023;

absl::Status CheckVersion() {
  const std::string_view version = llg_get_version();
  if (version.starts_with("llguidance@" QUIRE_LLGUIDANCE_VERSION " ")) {
    return absl::OkStatus();
  }
  return FailedPrecondition("Quire needs llguidance {}, but has loaded {}",
                            QUIRE_LLGUIDANCE_VERSION, version);
}

// To llguidance 0xFF marks a special token. No UTF-8 text has that byte.
bool CanBeText(std::string_view bytes) {
  return !bytes.empty() && bytes.size() <= kMaxTokenBytes &&
         bytes.find('\xFF') == std::string_view::npos;
}

}  // namespace

absl::StatusOr<Vocabulary> Vocabulary::Create(const GrammarVocabulary& tokens,
                                              int32_t vocab_size) {
  QUIRE_RETURN_IF_ERROR(CheckVersion());
  if (std::accumulate(tokens.lengths.begin(), tokens.lengths.end(),
                      size_t{0}) != tokens.bytes.size()) {
    return InvalidArgument("the tokens' lengths do not add up to their bytes");
  }
  auto index = std::make_shared<Index>();
  for (const TokenId token : tokens.end_tokens) {
    if (token >= 0 && token < vocab_size) index->end_tokens.push_back(token);
  }
  if (index->end_tokens.empty()) {
    return InvalidArgument("none of the model's {} tokens ends a sequence",
                           vocab_size);
  }

  std::string bytes;
  std::vector<uint32_t> lengths(vocab_size);
  index->text_tokens.resize((lengths.size() + 31) / 32);
  std::string_view rest = tokens.bytes;
  const size_t known = std::min(lengths.size(), tokens.lengths.size());
  for (size_t token = 0; token < known; ++token) {
    const std::string_view text = rest.substr(0, tokens.lengths[token]);
    rest.remove_prefix(text.size());
    if (!CanBeText(text) || std::count(index->end_tokens.begin(),
                                       index->end_tokens.end(), token) > 0) {
      continue;
    }
    bytes += text;
    lengths[token] = text.size();
    index->text_tokens[token / 32] |= 1U << (token % 32);
  }

  // Given a real tokenizer, llguidance would allow fixed text only in the way
  // that the tokenizer splits it. Matcher deals with the other end tokens.
  const LlgTokenizerInit init = {
      .vocab_size = static_cast<uint32_t>(vocab_size),
      .tok_eos = static_cast<uint32_t>(index->end_tokens.front()),
      .token_lens = lengths.data(),
      .token_bytes = bytes.data(),
      .use_approximate_greedy_tokenize_fn = true};
  std::array<char, 256> error = {};
  index->tokenizer.reset(llg_new_tokenizer(&init, error.data(), error.size()),
                         llg_free_tokenizer);
  if (!index->tokenizer) {
    return InvalidArgument("llguidance refuses the tokens: {}", error.data());
  }
  index->watchdog = std::make_shared<Watchdog>();
  Vocabulary vocabulary;
  vocabulary.index_ = std::move(index);
  return vocabulary;
}

}  // namespace quire::grammar

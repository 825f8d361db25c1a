#include "scheduler/text/tokenizer/tokenizer.h"

#include <algorithm>

#include "common/status.h"
#include "common/utf8.h"
#include "scheduler/text/output/detokenizer.h"

namespace quire::scheduler {
namespace {

// Normalizes a piece at a time, to learn where the `guarded` ranges end up.
// The ranges refer to the whole text, in which `input` starts at `offset`.
absl::StatusOr<GuardedText> NormalizeInPieces(
    const Normalizer& normalizer, Fragment& input, size_t offset,
    std::span<const TextRange> guarded, MemoryCharge& charge) {
  GuardedText normal;
  QUIRE_RETURN_IF_ERROR(charge.MakeRoom(normal.guarded, guarded.size()));
  size_t done = 0;
  const auto advance_to = [&](size_t position) {
    const size_t size = input.text.size();
    const size_t end = std::clamp(position, offset, offset + size) - offset;
    if (end == done) return absl::OkStatus();
    const Fragment piece = {input.text.substr(done, end - done),
                            input.starts_input, done > 0, end < size};
    done = end;
    return normalizer.Apply(piece, charge.meter(), [&](Fragment result) {
      if (!piece.cut_before) input.starts_input = result.starts_input;
      QUIRE_RETURN_IF_ERROR(charge.MakeRoom(normal.text, result.text.size()));
      normal.text += result.text;
      return absl::OkStatus();
    });
  };
  for (const TextRange range : guarded) {
    QUIRE_RETURN_IF_ERROR(advance_to(range.begin));
    const size_t begin = normal.text.size();
    QUIRE_RETURN_IF_ERROR(advance_to(range.end));
    normal.guarded.push_back({begin, normal.text.size()});
  }
  QUIRE_RETURN_IF_ERROR(advance_to(offset + input.text.size()));
  return normal;
}

}  // namespace

absl::StatusOr<std::unique_ptr<const Tokenizer>> Tokenizer::FromJson(
    const JsonReader& json, const TokenizerConfig& config) {
  const JsonReader stages =
      config.tokenizer_class
          ? JsonReader::OfFile(config.tokenizer_class->stages,
                               "tokenizer_class")
          : json;
  QUIRE_ASSIGN_OR_RETURN(Bpe model,
                         Bpe::FromJson(json["model"], stages["model"]));
  std::unique_ptr<Tokenizer> tokenizer(new Tokenizer(std::move(model)));
  QUIRE_RETURN_IF_ERROR(tokenizer->ReadStages(json, stages, config));
  return tokenizer;
}

absl::Status Tokenizer::ReadStages(const JsonReader& json,
                                   const JsonReader& stages,
                                   const TokenizerConfig& config) {
  split_special_tokens_ = config.split_special_tokens;
  QUIRE_ASSIGN_OR_RETURN(normalizer_,
                         Normalizer::FromJson(stages["normalizer"]));
  std::optional<JsonReader> first;
  // Mistral's earlier, smaller vocabularies have no pattern to fix.
  if (config.fix_mistral_regex && json["model"]["vocab"].size() > 100'000) {
    first = MistralSplit();
  }
  QUIRE_ASSIGN_OR_RETURN(
      pre_tokenizer_, PreTokenizer::FromJson(stages["pre_tokenizer"], first));
  if (!config.tokenizer_class ||
      !config.tokenizer_class->adds_bos.has_value()) {
    QUIRE_ASSIGN_OR_RETURN(post_processor_,
                           PostProcessor::FromJson(json["post_processor"]));
  }
  QUIRE_ASSIGN_OR_RETURN(const Decoder decoder,
                         Decoder::FromJson(stages["decoder"]));
  QUIRE_ASSIGN_OR_RETURN(std::vector<AddedToken> added,
                         config.AddedTokensFor(json));

  for (TokenId id = 0; id < std::ssize(model_.spellings()); ++id) {
    const std::string& spelling = model_.spellings()[id];
    if (spelling.empty()) continue;
    QUIRE_RETURN_IF_ERROR(texts_.Set(id, spelling, /*special=*/false, decoder));
  }
  added_tokens_ = NumberAddedTokens(std::move(added), model_);
  for (const AddedToken& token : added_tokens_) {
    QUIRE_ASSIGN_OR_RETURN(const AddedToken searched,
                           NormalizeAddedToken(token, normalizer_));
    (token.normalized ? normalized_tokens_ : raw_tokens_).Add(searched);
    if (token.normalized) normalized_ids_.push_back(token.id);
    if (token.content == config.added_before) {
      post_processor_.before = {token.id};
    }
    if (token.content == config.added_after) {
      post_processor_.after = {token.id};
    }
    if (token.content == config.eos_token) eos_token_ = token.id;
    QUIRE_RETURN_IF_ERROR(
        texts_.Set(token.id, searched.content, token.special, decoder));
  }
  for (size_t byte = 0; byte < known_bytes_.size(); ++byte) {
    const std::string spelling = pre_tokenizer_.SpellingOf(byte);
    known_bytes_[byte] = !spelling.empty() && model_.Knows(spelling);
  }
  leading_strip_ = decoder.leading_strip();
  return absl::OkStatus();
}

absl::StatusOr<EncodedText> Tokenizer::Encode(
    std::string_view text, bool add_special_tokens, const EncodeLimits& limits,
    std::span<const TextRange> guarded, const TokenSet& control) const {
  QUIRE_RETURN_IF_ERROR(CheckUtf8(text));
  TokenBuffer tokens(limits.max_tokens, limits.meter);
  const auto add_special = [&](const std::vector<TokenId>& ids) {
    if (!add_special_tokens) return absl::OkStatus();
    for (const TokenId id : ids) QUIRE_RETURN_IF_ERROR(tokens.Add(id));
    return absl::OkStatus();
  };
  absl::Status status = add_special(post_processor_.before);
  if (status.ok())
    status = AddTokens(text, guarded, control, limits.meter, tokens);
  if (status.ok()) status = add_special(post_processor_.after);
  if (tokens.at_least() > 0) return EncodedText{.at_least = tokens.at_least()};
  QUIRE_RETURN_IF_ERROR(status);
  return EncodedText{std::move(tokens.ids())};
}

absl::StatusOr<std::vector<TokenId>> Tokenizer::Encode(
    std::string_view text, bool add_special_tokens) const {
  WorkMeter unlimited;
  QUIRE_ASSIGN_OR_RETURN(EncodedText encoding,
                         Encode(text, add_special_tokens, {unlimited}));
  return std::move(encoding.ids);
}

size_t Tokenizer::FewestTokens(std::string_view text) const {
  const size_t known = std::ranges::count_if(
      text, [this](unsigned char byte) { return known_bytes_[byte]; });
  return known / model_.longest_token();
}

absl::Status Tokenizer::AddTokens(std::string_view text,
                                  std::span<const TextRange> guarded,
                                  const TokenSet& control, WorkMeter& meter,
                                  TokenBuffer& tokens) const {
  const auto veto_in = [&](std::span<const TextRange> ranges) {
    return [this, &control, ranges](const AddedToken& token, size_t offset) {
      if (token.special && split_special_tokens_) return true;
      return control.contains(token.id) &&
             !Overlapping(ranges, {offset, offset + token.content.size()})
                  .empty();
    };
  };
  // A control token that is also in the vocabulary could result from merges, so
  // guarded text must avoid it there too.
  const TokenSet none;
  const TokenSet* avoided = &none;
  Bpe::Scratch scratch(meter);
  const auto merge = [&](Fragment word) {
    return model_.Encode(word.text, *avoided, scratch, tokens);
  };
  const auto split_words = [&](Fragment fragment) {
    if (!tokens.HasRoomFor(fragment.text.size() / model_.longest_token())) {
      QUIRE_RETURN_IF_ERROR(tokens.Expect(FewestTokens(fragment.text)));
    }
    return pre_tokenizer_.Split(fragment, meter, merge);
  };
  const auto find_normalized_tokens =
      [&](Fragment fragment, std::span<const TextRange> ranges = {}) {
        return normalized_tokens_.Split(fragment, veto_in(ranges), tokens,
                                        split_words);
      };
  const bool guards_normalized =
      !guarded.empty() && std::ranges::any_of(normalized_ids_, [&](TokenId id) {
        return control.contains(id);
      });
  const auto normalize = [&](Fragment fragment) {
    const size_t offset = fragment.text.data() - text.data();
    const std::span<const TextRange> ranges =
        Overlapping(guarded, {offset, offset + fragment.text.size()});
    avoided = ranges.empty() ? &none : &control;
    if (ranges.empty() || !guards_normalized) {
      return normalizer_.Apply(fragment, meter, find_normalized_tokens);
    }
    MemoryCharge charge(meter);
    QUIRE_ASSIGN_OR_RETURN(
        const GuardedText normal,
        NormalizeInPieces(normalizer_, fragment, offset, ranges, charge));
    return find_normalized_tokens({normal.text, fragment.starts_input},
                                  normal.guarded);
  };
  return raw_tokens_.Split({text, /*starts_input=*/true}, veto_in(guarded),
                           tokens, normalize);
}

std::string Tokenizer::Decode(std::span<const TokenId> tokens,
                              bool skip_special_tokens) const {
  Detokenizer detokenizer(*this, skip_special_tokens);
  std::string text;
  for (const TokenId token : tokens) detokenizer.Add(token, text);
  detokenizer.Flush(text);
  return text;
}

}  // namespace quire::scheduler

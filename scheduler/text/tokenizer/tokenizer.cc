#include "scheduler/text/tokenizer/tokenizer.h"

#include <algorithm>
#include <utility>

#include "common/status.h"
#include "common/utf8.h"
#include "scheduler/text/output/detokenizer.h"
#include "scheduler/text/tokenizer/bpe.h"
#include "scheduler/text/tokenizer/normalizer.h"
#include "scheduler/text/tokenizer/post_processor.h"
#include "scheduler/text/tokenizer/pre_tokenizer.h"

namespace quire::scheduler {
namespace {

absl::StatusOr<TokenTexts> DecodeVocabulary(const Bpe& model,
                                            const Decoder& decoder) {
  TokenTexts texts;
  for (TokenId id = 0; id < std::ssize(model.spellings()); ++id) {
    const std::string& spelling = model.spellings()[id];
    if (spelling.empty()) continue;
    QUIRE_RETURN_IF_ERROR(texts.Set(id, spelling, /*special=*/false, decoder));
  }
  return texts;
}

// Normalizes a piece at a time, to learn where the `guarded` ranges end up.
// The ranges refer to the whole text, in which `input` starts at `offset`.
absl::StatusOr<GuardedText> NormalizeInPieces(
    const Normalizer& normalizer, Fragment& input, size_t offset,
    std::span<const TextRange> guarded) {
  GuardedText normal;
  size_t done = 0;
  const auto advance_to = [&](size_t position) {
    const size_t size = input.text.size();
    const size_t end = std::clamp(position, offset, offset + size) - offset;
    if (end == done) return absl::OkStatus();
    const Fragment piece = {input.text.substr(done, end - done),
                            input.starts_input, done > 0, end < size};
    done = end;
    return normalizer.Apply(piece, [&](Fragment result) {
      if (!piece.cut_before) input.starts_input = result.starts_input;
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

// The stages, in the order in which text passes through them.
struct Tokenizer::Encoder {
  AddedTokenFinder raw_tokens;
  Normalizer normalizer;
  AddedTokenFinder normalized_tokens;
  PreTokenizer pre_tokenizer;
  Bpe model;
  PostProcessor post_processor;
  bool split_special_tokens = false;
  std::vector<TokenId> normalized_ids;  // The ids in `normalized_tokens`.
};

Tokenizer::Tokenizer() = default;
Tokenizer::~Tokenizer() = default;

absl::StatusOr<std::unique_ptr<const Tokenizer>> Tokenizer::FromJson(
    const JsonReader& json, const TokenizerConfig& config) {
  const JsonReader stages = config.StagesFor(json);
  QUIRE_ASSIGN_OR_RETURN(Bpe model,
                         Bpe::FromJson(json["model"], stages["model"]));
  auto encoder = std::make_unique<Encoder>(
      Encoder{.model = std::move(model),
              .split_special_tokens = config.split_special_tokens});
  QUIRE_ASSIGN_OR_RETURN(encoder->normalizer,
                         Normalizer::FromJson(stages["normalizer"]));
  const std::optional<JsonReader> first = config.FirstPreTokenizerFor(json);
  QUIRE_ASSIGN_OR_RETURN(
      encoder->pre_tokenizer,
      PreTokenizer::FromJson(stages["pre_tokenizer"], first));
  if (!config.tokenizer_class ||
      !config.tokenizer_class->adds_bos.has_value()) {
    QUIRE_ASSIGN_OR_RETURN(encoder->post_processor,
                           PostProcessor::FromJson(json["post_processor"]));
  }
  QUIRE_ASSIGN_OR_RETURN(const Decoder decoder,
                         Decoder::FromJson(stages["decoder"]));
  QUIRE_ASSIGN_OR_RETURN(std::vector<AddedToken> added,
                         config.AddedTokensFor(json));

  std::unique_ptr<Tokenizer> tokenizer(new Tokenizer());
  QUIRE_ASSIGN_OR_RETURN(tokenizer->texts_,
                         DecodeVocabulary(encoder->model, decoder));
  tokenizer->added_tokens_ =
      NumberAddedTokens(std::move(added), encoder->model);
  for (const AddedToken& token : tokenizer->added_tokens_) {
    QUIRE_ASSIGN_OR_RETURN(const AddedToken searched,
                           NormalizeAddedToken(token, encoder->normalizer));
    (token.normalized ? encoder->normalized_tokens : encoder->raw_tokens)
        .Add(searched);
    if (token.normalized) encoder->normalized_ids.push_back(token.id);
    if (token.content == config.added_before) {
      encoder->post_processor.before = {token.id};
    }
    if (token.content == config.added_after) {
      encoder->post_processor.after = {token.id};
    }
    if (token.content == config.eos_token) tokenizer->eos_token_ = token.id;
    QUIRE_RETURN_IF_ERROR(tokenizer->texts_.Set(token.id, searched.content,
                                                token.special, decoder));
  }
  tokenizer->leading_strip_ = decoder.leading_strip();
  tokenizer->encoder_ = std::move(encoder);
  return tokenizer;
}

absl::StatusOr<std::vector<TokenId>> Tokenizer::Encode(
    std::string_view text, bool add_special_tokens,
    std::span<const TextRange> guarded, const TokenSet& control) const {
  QUIRE_RETURN_IF_ERROR(CheckUtf8(text));
  const Encoder& stages = *encoder_;
  std::vector<TokenId> tokens;
  if (add_special_tokens) tokens = stages.post_processor.before;

  const auto veto_in = [&](std::span<const TextRange> ranges) {
    return [&stages, &control, ranges](const AddedToken& token, size_t offset) {
      if (token.special && stages.split_special_tokens) return true;
      return control.contains(token.id) &&
             !Overlapping(ranges, {offset, offset + token.content.size()})
                  .empty();
    };
  };
  // A control token that is also in the vocabulary could result from merges, so
  // guarded text must avoid it there too.
  const TokenSet none;
  const TokenSet* avoided = &none;
  Bpe::Scratch scratch;
  const auto merge = [&](Fragment word) {
    stages.model.Encode(word.text, *avoided, scratch, tokens);
    return absl::OkStatus();
  };
  const auto split_words = [&](Fragment fragment) {
    return stages.pre_tokenizer.Split(fragment, merge);
  };
  const auto find_normalized_tokens =
      [&](Fragment fragment, std::span<const TextRange> ranges = {}) {
        return stages.normalized_tokens.Split(fragment, veto_in(ranges), tokens,
                                              split_words);
      };
  const bool guards_normalized =
      !guarded.empty() &&
      std::ranges::any_of(stages.normalized_ids,
                          [&](TokenId id) { return control.contains(id); });
  const auto normalize = [&](Fragment fragment) {
    const size_t offset = fragment.text.data() - text.data();
    const std::span<const TextRange> ranges =
        Overlapping(guarded, {offset, offset + fragment.text.size()});
    avoided = ranges.empty() ? &none : &control;
    if (ranges.empty() || !guards_normalized) {
      return stages.normalizer.Apply(fragment, find_normalized_tokens);
    }
    QUIRE_ASSIGN_OR_RETURN(
        const GuardedText normal,
        NormalizeInPieces(stages.normalizer, fragment, offset, ranges));
    return find_normalized_tokens({normal.text, fragment.starts_input},
                                  normal.guarded);
  };
  QUIRE_RETURN_IF_ERROR(stages.raw_tokens.Split(
      {text, /*starts_input=*/true}, veto_in(guarded), tokens, normalize));

  if (add_special_tokens) {
    const std::vector<TokenId>& after = stages.post_processor.after;
    tokens.insert(tokens.end(), after.begin(), after.end());
  }
  return tokens;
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

#include "scheduler/text/tokenizer/added_tokens.h"

#include <algorithm>

#include "common/status.h"
#include "common/utf8.h"
#include "scheduler/text/unicode.h"

namespace quire::scheduler {
namespace {

// Bounds the search, which may read this far ahead from each byte of a text.
constexpr size_t kMaxTokenBytes = 1024;

bool TouchesWord(std::string_view text, size_t begin, size_t end) {
  return (begin > 0 && IsWordCharacter(PreviousCharacter(text, begin))) ||
         (end < text.size() && IsWordCharacter(NextCharacter(text, end)));
}

}  // namespace

absl::StatusOr<AddedToken> ReadAddedToken(const JsonReader& json,
                                          bool special_by_default) {
  AddedToken token;
  QUIRE_ASSIGN_OR_RETURN(token.content, json["content"].As<std::string>());
  QUIRE_ASSIGN_OR_RETURN(token.special,
                         json["special"].AsOr(special_by_default));
  QUIRE_ASSIGN_OR_RETURN(token.normalized,
                         json["normalized"].AsOr(!token.special));
  QUIRE_ASSIGN_OR_RETURN(token.single_word, json["single_word"].AsOr(false));
  QUIRE_ASSIGN_OR_RETURN(token.lstrip, json["lstrip"].AsOr(false));
  QUIRE_ASSIGN_OR_RETURN(token.rstrip, json["rstrip"].AsOr(false));
  return token;
}

std::vector<AddedToken> NumberAddedTokens(std::vector<AddedToken> tokens,
                                          const Bpe& model) {
  // The `tokenizers` library numbers new tokens in order, whatever ids the
  // files give them, and that is what models were trained with.
  auto next_id = static_cast<TokenId>(model.spellings().size());
  std::vector<AddedToken> numbered;
  absl::flat_hash_map<std::string, size_t> indices;
  for (AddedToken& token : tokens) {
    if (token.content.empty()) continue;
    const auto [index, is_new] =
        indices.try_emplace(token.content, numbered.size());
    if (is_new) {
      token.id = model.Find(token.content);
      if (token.id == kNoToken) token.id = next_id++;
      numbered.push_back(std::move(token));
    } else {
      AddedToken& earlier = numbered[index->second];
      token.id = earlier.id;
      token.special |= earlier.special;
      earlier = std::move(token);
    }
  }
  return numbered;
}

absl::StatusOr<AddedToken> NormalizeAddedToken(AddedToken token,
                                               const Normalizer& normalizer) {
  if (token.normalized) {
    WorkMeter unlimited;
    QUIRE_RETURN_IF_ERROR(
        normalizer.Apply({token.content}, unlimited, [&token](Fragment normal) {
          token.content = std::string(normal.text);
          return absl::OkStatus();
        }));
  }
  if (token.content.size() > kMaxTokenBytes) {
    return InvalidArgument("the added token with id {} is longer than {} bytes",
                           token.id, kMaxTokenBytes);
  }
  return token;
}

void AddedTokenFinder::Add(const AddedToken& token) {
  if (token.content.empty()) return;
  is_first_byte_[static_cast<unsigned char>(token.content[0])] = true;
  int32_t node = 0;
  for (const char byte : token.content) {
    const auto [child, is_new] =
        children_.try_emplace(std::pair(node, byte), token_at_node_.size());
    if (is_new) token_at_node_.push_back(-1);
    node = child->second;
  }
  token_at_node_[node] = static_cast<int32_t>(tokens_.size());
  tokens_.push_back(token);
}

const AddedToken* AddedTokenFinder::SearchTrie(std::string_view text) const {
  const AddedToken* longest = nullptr;
  int32_t node = 0;
  for (const char byte : text) {
    const auto child = children_.find(std::pair(node, byte));
    if (child == children_.end()) break;
    node = child->second;
    if (token_at_node_[node] >= 0) longest = &tokens_[token_at_node_[node]];
  }
  return longest;
}

absl::Status AddedTokenFinder::Split(Fragment input, Veto stays_text,
                                     TokenBuffer& tokens,
                                     FragmentSink sink) const {
  const std::string_view text = input.text;
  size_t done = 0;
  size_t space_end = 0;  // Kept so that no white space is scanned twice.
  for (size_t offset = 0; offset < text.size() && !tokens_.empty();) {
    const AddedToken* token = LongestAtStart(text.substr(offset));
    size_t begin = offset;
    offset += token == nullptr ? 1 : token->content.size();
    if (token == nullptr || stays_text(*token, begin) ||
        (token->single_word && TouchesWord(text, begin, offset))) {
      continue;
    }
    if (token->lstrip) {
      begin = done + SkipSpaceBackward(text.substr(done),
                                       std::max(begin, done) - done);
    }
    if (token->rstrip && offset > space_end) {
      space_end = SkipSpaceForward(text, offset);
    }
    if (done < begin) {
      QUIRE_RETURN_IF_ERROR(sink(input.Part(text.substr(done, begin - done))));
    }
    done = token->rstrip ? space_end : offset;
    if (begin < done) QUIRE_RETURN_IF_ERROR(tokens.Add(token->id));
  }
  return done < text.size() ? sink(input.Part(text.substr(done)))
                            : absl::OkStatus();
}

}  // namespace quire::scheduler

#include "scheduler/text/added_tokens.h"

#include <algorithm>

#include "common/status.h"
#include "scheduler/text/unicode.h"
#include "scheduler/text/utf8.h"

namespace quire::scheduler {
namespace {

// The search may read this far from each byte of a text.
constexpr size_t kMaxTokenBytes = 1024;

absl::StatusOr<AddedToken> ReadAddedToken(const JsonValue& json) {
  AddedToken token;
  QUIRE_ASSIGN_OR_RETURN(token.content, json["content"].As<std::string>());
  QUIRE_ASSIGN_OR_RETURN(token.special, json["special"].AsOr(false));
  QUIRE_ASSIGN_OR_RETURN(token.normalized,
                         json["normalized"].AsOr(!token.special));
  QUIRE_ASSIGN_OR_RETURN(token.single_word, json["single_word"].AsOr(false));
  QUIRE_ASSIGN_OR_RETURN(token.lstrip, json["lstrip"].AsOr(false));
  QUIRE_ASSIGN_OR_RETURN(token.rstrip, json["rstrip"].AsOr(false));
  return token;
}

bool TouchesWord(std::string_view text, size_t begin, size_t end) {
  return (begin > 0 && IsWordCharacter(PreviousCharacter(text, begin))) ||
         (end < text.size() && IsWordCharacter(NextCharacter(text, end)));
}

}  // namespace

absl::StatusOr<std::vector<AddedToken>> ReadAddedTokens(
    const JsonValue& json, const Bpe& model, const Normalizer& normalizer) {
  std::vector<AddedToken> tokens;
  if (json.missing()) return tokens;
  QUIRE_ASSIGN_OR_RETURN(const std::vector<JsonValue> entries, json.Elements());
  // The `tokenizers` library numbers new tokens in order, whatever ids the file
  // gives them, and that is what models were trained with.
  absl::flat_hash_map<std::string, TokenId> new_ids;
  for (const JsonValue& entry : entries) {
    QUIRE_ASSIGN_OR_RETURN(AddedToken token, ReadAddedToken(entry));
    if (token.content.empty()) continue;
    token.id = model.Find(token.content);
    if (token.id == kNoToken) {
      const size_t next_id = model.spellings().size() + new_ids.size();
      token.id = new_ids.try_emplace(token.content, next_id).first->second;
    }
    if (token.normalized) {
      QUIRE_RETURN_IF_ERROR(
          normalizer.Apply({token.content}, [&token](Fragment normal) {
            token.content = std::string(normal.text);
            return absl::OkStatus();
          }));
    }
    if (token.content.size() > kMaxTokenBytes) {
      return entry["content"].Error(
          fmt::format("is longer than {} bytes", kMaxTokenBytes));
    }
    tokens.push_back(std::move(token));
  }
  return tokens;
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

const AddedToken* AddedTokenFinder::LongestAtStart(
    std::string_view text) const {
  if (!is_first_byte_[static_cast<unsigned char>(text[0])]) return nullptr;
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

absl::Status AddedTokenFinder::Split(Fragment input,
                                     std::vector<TokenId>& tokens,
                                     FragmentSink sink) const {
  const std::string_view text = input.text;
  size_t done = 0;
  size_t space_end = 0;  // Remembered, so that no white space is crossed twice.
  for (size_t offset = 0; offset < text.size();) {
    const AddedToken* token = LongestAtStart(text.substr(offset));
    size_t begin = offset;
    offset += token == nullptr ? 1 : token->content.size();
    if (token == nullptr ||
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
    if (begin < done) tokens.push_back(token->id);
  }
  return done < text.size() ? sink(input.Part(text.substr(done)))
                            : absl::OkStatus();
}

}  // namespace quire::scheduler

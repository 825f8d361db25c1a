#include "scheduler/api/openai/logprobs.h"

#include <algorithm>
#include <utility>

#include "fmt/core.h"

namespace quire::scheduler::openai {
namespace {

std::string NameById(TokenId token) {
  return fmt::format("token_id:{}", token);
}

}  // namespace

void ListScoredTokens(const ScoredTokens& tokens,
                      std::vector<ScoredToken>& list) {
  for (size_t i = 0; i < tokens.logprobs.size(); ++i) {
    list.push_back({.id = tokens.ids[i], .scores = &tokens.logprobs[i]});
  }
}

void LogprobsWriter::WriteForText(std::span<const ScoredToken> tokens,
                                  std::span<const int32_t> text_offsets,
                                  JsonWriter& json) const {
  json.OpenObject().Key("tokens").OpenArray();
  for (const ScoredToken& token : tokens) json.String(NameForText(token.id));
  json.CloseArray().Key("token_logprobs").OpenArray();
  for (const ScoredToken& token : tokens) {
    token.scores == nullptr ? json.Null() : json.Logprob(token.scores->logprob);
  }
  json.CloseArray().Key("top_logprobs").OpenArray();
  for (const ScoredToken& token : tokens) WriteTopForText(token, json);
  json.CloseArray().Key("text_offset").Integers(text_offsets).CloseObject();
}

void LogprobsWriter::WriteForChat(const ScoredTokens& tokens,
                                  JsonWriter& json) const {
  WriteEntries(tokens, json.OpenObject().Key("content").OpenArray());
  json.CloseArray().Key("refusal").Null().CloseObject();
}

void LogprobsWriter::WriteEntries(const ScoredTokens& tokens,
                                  JsonWriter& json) const {
  for (size_t i = 0; i < tokens.logprobs.size(); ++i) {
    const PositionLogprobs& scores = tokens.logprobs[i];
    WriteFieldsForChat({tokens.ids[i], scores.logprob}, json.OpenObject());
    json.Key("top_logprobs").OpenArray();
    for (const TokenLogprob entry : scores.top) {
      WriteFieldsForChat(entry, json.OpenObject());
      json.CloseObject();
    }
    json.CloseArray().CloseObject();
  }
}

std::string LogprobsWriter::NameForText(TokenId token) const {
  if (tokens_as_ids_) return NameById(token);
  TokenSpelling spelling = path_.Spell(token);
  if (spelling.text == spelling.bytes) return std::move(spelling.text);
  // OpenAI names part of a character like this. U+FFFD would make keys collide.
  std::string name = "bytes:";
  for (const unsigned char byte : spelling.bytes) {
    name += fmt::format("\\x{:02x}", byte);
  }
  return name;
}

void LogprobsWriter::WriteTopForText(const ScoredToken& token,
                                     JsonWriter& json) const {
  if (token.scores == nullptr) {
    json.Null();
    return;
  }
  std::vector<std::string> names;
  const auto write = [&](TokenLogprob entry) {
    // If several tokens have the same name, the likeliest one gets the key.
    std::string name = NameForText(entry.token);
    if (std::find(names.begin(), names.end(), name) != names.end()) return;
    json.Key(name).Logprob(entry.logprob);
    names.push_back(std::move(name));
  };
  json.OpenObject();
  for (const TokenLogprob entry : token.scores->top) write(entry);
  write({token.id, token.scores->logprob});
  json.CloseObject();
}

void LogprobsWriter::WriteFieldsForChat(TokenLogprob entry,
                                        JsonWriter& json) const {
  const TokenSpelling spelling = path_.Spell(entry.token);
  json.Key("token").String(tokens_as_ids_ ? NameById(entry.token)
                                          : spelling.text);
  json.Key("logprob").Logprob(entry.logprob).Key("bytes").OpenArray();
  for (const unsigned char byte : spelling.bytes) json.Integer(byte);
  json.CloseArray();
}

}  // namespace quire::scheduler::openai

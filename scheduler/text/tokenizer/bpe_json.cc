// Reads a Bpe from tokenizer.json.

#include <algorithm>
#include <optional>
#include <utility>

#include "common/status.h"
#include "common/utf8.h"
#include "scheduler/text/tokenizer/bpe.h"
#include "scheduler/text/tokenizer/byte_level.h"
#include "scheduler/text/tokenizer/components.h"

namespace quire::scheduler {
namespace {

// Tables are indexed by id, so one huge id must not decide their size. The
// highest id allowed is twice the number of tokens, plus this.
constexpr size_t kSpareIds = 4096;

using Merge = std::pair<std::string_view, std::string_view>;

// Reads "a b" or ["a", "b"].
std::optional<Merge> ReadMerge(const Json& merge) {
  if (merge.string() != nullptr) {
    const std::string_view text = *merge.string();
    const size_t space = text.find(' ');
    if (space == std::string_view::npos) return std::nullopt;
    return Merge(text.substr(0, space), text.substr(space + 1));
  }
  const Json::Array* pair = merge.array();
  if (pair == nullptr || pair->size() != 2) return std::nullopt;
  const std::string* first = pair->front().string();
  const std::string* second = pair->back().string();
  if (first == nullptr || second == nullptr) return std::nullopt;
  return Merge(*first, *second);
}

absl::Status CheckPlainBpe(const JsonReader& json) {
  // The oldest files name no type.
  QUIRE_ASSIGN_OR_RETURN(const std::string type,
                         json["merges"].missing()
                             ? json["type"].As<std::string>()
                             : json["type"].AsOr<std::string>("BPE"));
  if (type != "BPE") return UnsupportedValue(json["type"], type);
  for (const char* name : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    QUIRE_ASSIGN_OR_RETURN(const std::string affix,
                           json[name].AsOr<std::string>(""));
    if (!affix.empty()) return UnsupportedValue(json[name], affix);
  }
  QUIRE_ASSIGN_OR_RETURN(const double dropout, json["dropout"].AsOr(0.0));
  if (dropout != 0) return json["dropout"].Error("is not supported");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Bpe> Bpe::FromJson(const JsonReader& json,
                                  const JsonReader& options) {
  QUIRE_RETURN_IF_ERROR(CheckPlainBpe(json));
  Bpe bpe;
  QUIRE_RETURN_IF_ERROR(bpe.ReadVocabulary(json["vocab"]));
  QUIRE_RETURN_IF_ERROR(bpe.ReadMerges(json["merges"]));
  QUIRE_RETURN_IF_ERROR(bpe.ReadOptions(options));
  return bpe;
}

absl::Status Bpe::ReadVocabulary(const JsonReader& json) {
  if (!json.is_object()) return json.WrongType("an object");
  const Json::Object& entries = *json.value().object();
  spellings_.resize(entries.size());
  const size_t max_id = 2 * entries.size() + kSpareIds;
  for (const auto& [spelling, value] : entries) {
    const int64_t* number = value.integer();
    if (number == nullptr || *number < 0 || std::cmp_greater(*number, max_id)) {
      return json[spelling].Error(
          fmt::format("must be an id from 0 to {}", max_id));
    }
    const auto id = static_cast<size_t>(*number);
    if (id >= spellings_.size()) spellings_.resize(id + 1);
    if (!spellings_[id].empty()) {
      return json.Error(fmt::format("has id {} twice", id));
    }
    spellings_[id] = spelling;
    const size_t characters = std::ranges::count_if(
        spelling, [](char byte) { return (byte & 0xC0) != 0x80; });
    longest_token_ = std::max(longest_token_, characters);
  }
  ids_.reserve(entries.size());
  for (TokenId id = 0; id < std::ssize(spellings_); ++id) {
    if (!spellings_[id].empty()) ids_.emplace(spellings_[id], id);
  }
  for (char32_t code = 0; code < low_characters_.size(); ++code) {
    std::string character;
    AppendUtf8(code, character);
    low_characters_[code] = Find(character);
  }
  return absl::OkStatus();
}

absl::Status Bpe::ReadMerges(const JsonReader& json) {
  if (!json.is_array()) return json.WrongType("a list");
  ranks_.reserve(json.size());
  std::string joined;
  for (const Json& entry : *json.value().array()) {
    const std::string* line = entry.string();
    if (line != nullptr && line->starts_with("#version")) continue;
    const auto rank = static_cast<int32_t>(merged_.size());
    const std::optional<Merge> merge = ReadMerge(entry);
    if (!merge) {
      return json.Error(fmt::format("has no pair of tokens at {}", rank));
    }
    joined.assign(merge->first).append(merge->second);
    const std::pair pair(Find(merge->first), Find(merge->second));
    merged_.push_back(Find(joined));
    if (std::min({pair.first, pair.second, merged_.back()}) == kNoToken) {
      return json.Error(
          fmt::format(R"(joins "{}" and "{}", but the vocabulary lacks one of )"
                      "them or the result",
                      merge->first, merge->second));
    }
    ranks_[pair] = rank;
  }
  return absl::OkStatus();
}

absl::Status Bpe::ReadOptions(const JsonReader& json) {
  QUIRE_ASSIGN_OR_RETURN(fuse_unknown_, json["fuse_unk"].AsOr(false));
  QUIRE_ASSIGN_OR_RETURN(ignore_merges_, json["ignore_merges"].AsOr(false));
  QUIRE_ASSIGN_OR_RETURN(const bool byte_fallback,
                         json["byte_fallback"].AsOr(false));
  for (size_t byte = 0; byte < fallback_.size(); ++byte) {
    fallback_[byte] = byte_fallback ? Find(ToFallbackToken(byte)) : kNoToken;
  }
  // A byte-level file may name an unknown token that its vocabulary lacks. That
  // is no error, since every byte has a token.
  QUIRE_ASSIGN_OR_RETURN(const std::string unknown,
                         json["unk_token"].AsOr<std::string>(""));
  unknown_ = Find(unknown);
  return absl::OkStatus();
}

}  // namespace quire::scheduler

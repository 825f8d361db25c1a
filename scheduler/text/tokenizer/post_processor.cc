#include "scheduler/text/tokenizer/post_processor.h"

#include <string>

#include "common/status.h"
#include "scheduler/text/tokenizer/components.h"

namespace quire::scheduler {
namespace {

// The limit on each side of the text. A template could otherwise repeat a list
// of ids any number of times.
constexpr size_t kMaxTokens = 256;

absl::Status AppendId(const JsonReader& json, std::vector<TokenId>& tokens) {
  QUIRE_ASSIGN_OR_RETURN(const TokenId id, json.As<TokenId>());
  if (id < 0) return json.Error("must not be negative");
  if (tokens.size() == kMaxTokens) {
    return json.Error(
        fmt::format("makes more than {} special tokens in a row", kMaxTokens));
  }
  tokens.push_back(id);
  return absl::OkStatus();
}

// Appends the id of a [spelling, id] pair.
absl::Status AppendPair(const JsonReader& json, std::vector<TokenId>& tokens) {
  QUIRE_ASSIGN_OR_RETURN(const std::vector<JsonReader> pair, json.Elements());
  if (pair.size() != 2) return json.Error("must be a token and its id");
  return AppendId(pair[1], tokens);
}

absl::Status ReadTemplate(const JsonReader& json, PostProcessor& layer) {
  QUIRE_ASSIGN_OR_RETURN(const std::vector<JsonReader> items,
                         json["single"].Elements());
  int texts = 0;
  for (const JsonReader& item : items) {
    if (!item["Sequence"].missing()) {
      ++texts;
      continue;
    }
    QUIRE_ASSIGN_OR_RETURN(const std::string name,
                           item["SpecialToken"]["id"].As<std::string>());
    QUIRE_ASSIGN_OR_RETURN(const std::vector<JsonReader> ids,
                           json["special_tokens"][name]["ids"].Elements());
    for (const JsonReader& id : ids) {
      QUIRE_RETURN_IF_ERROR(
          AppendId(id, texts == 0 ? layer.before : layer.after));
    }
  }
  if (texts != 1) return json["single"].Error("must hold the text once");
  return absl::OkStatus();
}

absl::Status ReadLayer(const std::string& type, const JsonReader& json,
                       PostProcessor& layer) {
  if (type == "ByteLevel") return absl::OkStatus();  // Changes no ids.
  if (type == "TemplateProcessing") return ReadTemplate(json, layer);
  if (type == "RobertaProcessing" || type == "BertProcessing") {
    QUIRE_RETURN_IF_ERROR(AppendPair(json["cls"], layer.before));
    return AppendPair(json["sep"], layer.after);
  }
  return UnsupportedValue(json["type"], type);
}

}  // namespace

absl::StatusOr<PostProcessor> PostProcessor::FromJson(const JsonReader& json) {
  PostProcessor all;
  const auto wrap = [&all](const std::string& type,
                           const JsonReader& component) {
    PostProcessor layer;
    QUIRE_RETURN_IF_ERROR(ReadLayer(type, component, layer));
    all.before.insert(all.before.begin(), layer.before.begin(),
                      layer.before.end());
    all.after.insert(all.after.end(), layer.after.begin(), layer.after.end());
    return absl::OkStatus();
  };
  QUIRE_RETURN_IF_ERROR(ForEachComponent(json, "processors", wrap));
  return all;
}

}  // namespace quire::scheduler

#include "scheduler/text/chat/call_results.h"

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "common/crypto/digest.h"
#include "fmt/core.h"
#include "scheduler/text/output/tool_format.h"

namespace quire::scheduler {
namespace {

// Any number of results may answer one call, so a long name is not copied.
constexpr size_t kMaxCopiedNameBytes = 128;

std::string_view IdOf(const Json& id) {
  return id.string() != nullptr ? *id.string() : std::string_view();
}

// Fits the id in `field`. If there is none, `stand_in` takes its place.
bool FitId(Json& owner, std::string_view field, std::string_view stand_in) {
  static const ToolFormat& strictest = *FindToolFormat("mistral");
  const std::string_view given = IdOf(owner[field]);
  if (IsCallId(strictest, given)) return false;
  const std::string_view id = given.empty() ? stand_in : given;
  owner.Set(field,
            IsCallId(strictest, id)
                ? std::string(id)
                : MakeCallId(strictest, std::stoull(Sha256(id).substr(0, 16),
                                                    nullptr, 16)));
  return true;
}

bool AddMissingFields(Json& call) {
  Json& function = FunctionOf(call);
  const bool flat = &function == &call;
  const bool lacks_arguments = function["arguments"].is_null();
  if (!flat && !lacks_arguments && !call["type"].is_null()) return false;
  if (lacks_arguments) function.Set("arguments", "{}");
  if (flat) {
    Json inner = Json::Object{{"name", call.Remove("name")}};
    inner.Set("arguments", call.Remove("arguments"));
    call.Set("function", std::move(inner));
  }
  call.Set("type", "function");
  return true;
}

}  // namespace

std::vector<size_t> MatchResults(Conversation& conversation, size_t caller) {
  const std::span<Json> calls = CallsOf(conversation[caller].json);
  std::vector<size_t> matches;
  if (calls.empty()) return matches;
  std::map<std::string_view, size_t> by_id;
  for (size_t i = 0; i < calls.size(); ++i) {
    by_id.try_emplace(IdOf(calls[i]["id"]), i);
  }
  by_id.erase("");
  // Some clients give all calls one id, which then says nothing.
  if (by_id.size() < calls.size()) by_id.clear();
  for (size_t i = caller + 1;
       i < conversation.size() && conversation[i].role() == "tool"; ++i) {
    const auto found = by_id.find(IdOf(conversation[i].json["tool_call_id"]));
    matches.push_back(found != by_id.end()
                          ? found->second
                          : std::min(matches.size(), calls.size() - 1));
    // Stopping here visits each message once, even if tools make calls.
    if (!CallsOf(conversation[i].json).empty()) break;
  }
  return matches;
}

void NameResults(Conversation& conversation) {
  for (size_t caller = 0; caller < conversation.size(); ++caller) {
    const std::span<Json> calls = CallsOf(conversation[caller].json);
    size_t next = caller + 1;
    for (const size_t call : MatchResults(conversation, caller)) {
      Json& result = conversation[next++].json;
      const std::string& name = *FunctionOf(calls[call])["name"].string();
      if (result["name"].is_null() && name.size() <= kMaxCopiedNameBytes) {
        result.Set("name", name);
      }
    }
  }
}

bool RegularizeCalls(Conversation& conversation) {
  bool changed = false;
  for (size_t i = 0; i < conversation.size(); ++i) {
    ChatMessage& message = conversation[i];
    const std::vector<size_t> matches = MatchResults(conversation, i);
    const std::span<Json> calls = CallsOf(message.json);
    for (size_t call = 0; call < calls.size(); ++call) {
      changed |= AddMissingFields(calls[call]);
      changed |=
          FitId(calls[call], "id", fmt::format("{}.{}", message.index, call));
    }
    size_t next = i + 1;
    for (const size_t call : matches) {
      changed |= FitId(conversation[next++].json, "tool_call_id",
                       IdOf(calls[call]["id"]));
    }
    // This one may answer no call.
    if (message.role() == "tool") {
      changed |= FitId(message.json, "tool_call_id", "");
    }
  }
  return changed;
}

}  // namespace quire::scheduler

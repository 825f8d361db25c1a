#include "scheduler/text/schema/schema_references.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

#include "absl/strings/str_replace.h"
#include "common/text.h"

namespace quire::scheduler::lark {
namespace {

constexpr size_t kNone = std::string_view::npos;

struct Uri {
  std::string resource;
  std::string fragment;  // Decoded.
};

std::string PercentDecoded(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    unsigned char byte = text[i];
    const char* const digits = text.data() + i + 1;
    if (byte == '%' && i + 2 < text.size() &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      i += 2;
    }
    result += static_cast<char>(byte);
  }
  return result;
}

// Dot segments are left as they are, and so lead nowhere.
Uri Joined(const std::string& base, std::string_view reference) {
  const size_t hash = std::min(reference.find('#'), reference.size());
  const std::string_view path = reference.substr(0, hash);
  Uri uri = {"", PercentDecoded(
                     reference.substr(std::min(hash + 1, reference.size())))};
  if (path.empty()) {
    uri.resource = base;
  } else if (path.starts_with('/')) {
    const size_t host = base.find("//");
    if (host != kNone) uri.resource = base.substr(0, base.find('/', host + 2));
  } else if (path.find(':') == kNone) {
    uri.resource = base.substr(0, base.rfind('/') + 1);
  }
  uri.resource += path;
  return uri;
}

}  // namespace

Draft DraftOf(const Json& document) {
  const std::string* uri = document["$schema"].string();
  for (const auto& [name, draft] : {std::pair{"draft-03", Draft::k3},
                                    {"draft-04", Draft::k4},
                                    {"draft-06", Draft::k6},
                                    {"draft-07", Draft::k7},
                                    {"2019-09", Draft::k2019}}) {
    if (uri != nullptr && uri->find(name) != kNone) return draft;
  }
  return Draft::k2020;
}

References::References(const Json& document, Effort& effort)
    : draft_(DraftOf(document)), effort_(effort) {
  Index(document, &by_uri_.emplace("", &document).first->first);
}

const Json* References::Resolve(const Json& schema) {
  const auto base = bases_.find(&schema);
  if (base == bases_.end()) return nullptr;
  const Uri uri = Joined(*base->second, *schema["$ref"].string());
  effort_.Spend(uri.resource.size() / 16 + uri.fragment.size() / 4);
  const bool is_anchor = !uri.fragment.empty() && uri.fragment[0] != '/';
  const auto found = by_uri_.find(is_anchor ? uri.resource + "#" + uri.fragment
                                            : uri.resource);
  if (found == by_uri_.end()) return nullptr;
  const Json* target = found->second;
  for (size_t slash = 0;
       !is_anchor && target != nullptr && slash < uri.fragment.size();) {
    const size_t begin = slash + 1;
    slash = uri.fragment.find('/', begin);
    target = Child(
        *target, absl::StrReplaceAll(uri.fragment.substr(begin, slash - begin),
                                     {{"~1", "/"}, {"~0", "~"}}));
  }
  return target;
}

void References::Index(const Json& value, const std::string* base) {
  if (!effort_.Spend(1)) return;
  if (const Json::Array* items = value.array()) {
    for (const Json& item : *items) Index(item, base);
  }
  if (value.object() == nullptr) return;
  const auto add = [&](std::string uri) {
    effort_.Hold(64 + uri.size());
    return &by_uri_.emplace(std::move(uri), &value).first->first;
  };
  const bool refers = value["$ref"].string() != nullptr;
  const std::string* id = value[draft_ <= Draft::k4 ? "id" : "$id"].string();
  if (id != nullptr && (!refers || draft_ > Draft::k7)) {
    Uri uri = Joined(*base, *id);
    if (!uri.fragment.empty()) add(uri.resource + "#" + uri.fragment);
    base = add(std::move(uri.resource));
  }
  if (const std::string* anchor = value["$anchor"].string()) {
    add(*base + "#" + *anchor);
  }
  if (refers && effort_.Hold(64)) bases_.emplace(&value, base);
  for (const auto& member : *value.object()) Index(member.second, base);
}

const Json* References::Child(const Json& parent, const std::string& name) {
  if (const Json::Array* items = parent.array()) {
    const std::optional<size_t> index = ParseNumber<size_t>(name);
    return index && *index < items->size() ? &(*items)[*index] : nullptr;
  }
  if (parent.object() == nullptr) return nullptr;
  Members& members = members_[&parent];
  if (members.empty() && effort_.Hold(64 * parent.object()->size())) {
    for (const auto& [key, member] : *parent.object()) members[key] = &member;
  }
  const auto found = members.find(name);
  return found == members.end() ? nullptr : found->second;
}

}  // namespace quire::scheduler::lark

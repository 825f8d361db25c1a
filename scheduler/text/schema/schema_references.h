#ifndef QUIRE_SCHEDULER_TEXT_SCHEMA_SCHEMA_REFERENCES_H_
#define QUIRE_SCHEDULER_TEXT_SCHEMA_SCHEMA_REFERENCES_H_

#include <string>
#include <string_view>
#include <unordered_map>

#include "common/json/tree.h"
#include "scheduler/text/lark/effort.h"

namespace quire::scheduler::lark {

enum class Draft { k3, k4, k6, k7, k2019, k2020 };

// The draft that `$schema` names, or else the latest.
Draft DraftOf(const Json& document);

// Follows `$ref` within one document.
class References {
 public:
  References(const Json& document, Effort& effort);

  // Returns what the `$ref` of `schema` points at, or null if the document does
  // not hold that.
  const Json* Resolve(const Json& schema);

 private:
  using Members = std::unordered_map<std::string_view, const Json*>;

  void Index(const Json& value, const std::string* base);
  const Json* Child(const Json& parent, const std::string& name);

  const Draft draft_;
  Effort& effort_;
  std::unordered_map<std::string, const Json*> by_uri_;
  // The URI of the resource that holds each `$ref`, as a key of `by_uri_`.
  std::unordered_map<const Json*, const std::string*> bases_;
  // Json's own search is linear, and `$defs` can be long.
  std::unordered_map<const Json*, Members> members_;
};

}  // namespace quire::scheduler::lark

#endif  // QUIRE_SCHEDULER_TEXT_SCHEMA_SCHEMA_REFERENCES_H_

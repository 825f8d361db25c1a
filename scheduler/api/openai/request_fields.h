// Decides whether each field of an OpenAI-style request is served, ignored or
// refused. One table covers the fields of OpenAI, vLLM, llama.cpp, TGI and
// SGLang, so that Quire never silently drops a setting that a client relies on.

#ifndef QUIRE_SCHEDULER_API_OPENAI_REQUEST_FIELDS_H_
#define QUIRE_SCHEDULER_API_OPENAI_REQUEST_FIELDS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/json/tree.h"

namespace quire::scheduler::openai {

enum class Endpoint { kText = 1, kChat = 2, kTokenize = 4, kDetokenize = 8 };

// A field that came under another server's name. Both views are of constants.
struct FieldAlias {
  std::string_view given;
  std::string_view served;
};

struct ServedFields {
  Json body;  // Only the served fields that are set, under Quire's names.
  std::vector<FieldAlias> aliases;
  // Fields that have no effect, and that the sender should be told of: the
  // first 1,024, with long names cut short.
  std::vector<std::string> ignored;
  // A length was given as -1, which asks for no limit, not for a default one.
  bool unlimited_length = false;
};

// Classifies the fields of `body`, which is an object. A field that Quire
// lacks, and that would change another server's answer, is an error, unless its
// value turns the feature off. The caller checks the values that remain.
absl::StatusOr<ServedFields> SelectFields(Json body, Endpoint endpoint);

}  // namespace quire::scheduler::openai

#endif  // QUIRE_SCHEDULER_API_OPENAI_REQUEST_FIELDS_H_

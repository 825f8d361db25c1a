#ifndef QUIRE_SCHEDULER_API_DIALECT_COUNT_TOKENS_H_
#define QUIRE_SCHEDULER_API_DIALECT_COUNT_TOKENS_H_

#include <cstddef>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "scheduler/api/dialect/client_paths.h"
#include "scheduler/api/exchange.h"
#include "scheduler/api/generation.h"
#include "scheduler/api/request_path.h"

namespace quire::scheduler::dialect {

// A dialect's words for the outcome.
struct CountWriter {
  std::string (*write_body)(size_t tokens);
  Response (*write_error)(const absl::Status& error);
};

// Answers with the length of the prompt that `chat` would have, if it were sent
// with `settings`.
void CountTokens(RequestPath& path, ChatPrompt chat,
                 const GenerationRequest& settings, ClientPaths paths,
                 CountWriter writer, const std::shared_ptr<Exchange>& exchange);

}  // namespace quire::scheduler::dialect

#endif  // QUIRE_SCHEDULER_API_DIALECT_COUNT_TOKENS_H_

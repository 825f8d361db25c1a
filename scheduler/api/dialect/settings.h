#ifndef QUIRE_SCHEDULER_API_DIALECT_SETTINGS_H_
#define QUIRE_SCHEDULER_API_DIALECT_SETTINGS_H_

#include <optional>

#include "scheduler/api/dialect/body_fields.h"
#include "scheduler/api/generation.h"

namespace quire::scheduler::dialect {

// Reads the fields that mean the same in every dialect, under Quire's names:
// sampling, `stream`, `priority` and so on. The dialect's table decides which
// of them a body can still have. `shape` is as in TakeShape.
GenerationRequest ReadSettings(BodyFields& body,
                               std::optional<OutputShape> shape = std::nullopt);

// Takes the fields that steer a chat's template, and leaves its messages and
// tools to the dialect.
ChatPrompt TakeChatOptions(BodyFields& body);

}  // namespace quire::scheduler::dialect

#endif  // QUIRE_SCHEDULER_API_DIALECT_SETTINGS_H_

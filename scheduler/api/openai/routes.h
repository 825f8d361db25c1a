#ifndef QUIRE_SCHEDULER_API_OPENAI_ROUTES_H_
#define QUIRE_SCHEDULER_API_OPENAI_ROUTES_H_

#include <cstdint>

#include "scheduler/api/request_path.h"
#include "scheduler/api/router.h"
#include "scheduler/api/served_models.h"

namespace quire::scheduler::openai {

// Adds the routes of OpenAI's API, and those that vLLM and Quire add to it.
// `max_sequences` is what the engine's queue holds, and so the most choices
// that one request can have.
void AddRoutes(const ServedModels& models, int64_t max_sequences,
               RequestPath& path, Router& router);

}  // namespace quire::scheduler::openai

#endif  // QUIRE_SCHEDULER_API_OPENAI_ROUTES_H_

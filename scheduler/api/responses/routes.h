#ifndef QUIRE_SCHEDULER_API_RESPONSES_ROUTES_H_
#define QUIRE_SCHEDULER_API_RESPONSES_ROUTES_H_

#include "scheduler/api/request_path.h"
#include "scheduler/api/router.h"
#include "scheduler/api/served_models.h"

namespace quire::scheduler::responses {

// Adds the routes of OpenAI's Responses API. Nothing is stored between calls.
void AddRoutes(const ServedModels& models, RequestPath& path, Router& router);

}  // namespace quire::scheduler::responses

#endif  // QUIRE_SCHEDULER_API_RESPONSES_ROUTES_H_

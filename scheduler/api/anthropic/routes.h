#ifndef QUIRE_SCHEDULER_API_ANTHROPIC_ROUTES_H_
#define QUIRE_SCHEDULER_API_ANTHROPIC_ROUTES_H_

#include "scheduler/api/request_path.h"
#include "scheduler/api/router.h"
#include "scheduler/api/served_models.h"

namespace quire::scheduler::anthropic {

// Adds Anthropic's Messages API. `path` must outlive `router`.
void AddRoutes(const ServedModels& models, RequestPath& path, Router& router);

}  // namespace quire::scheduler::anthropic

#endif  // QUIRE_SCHEDULER_API_ANTHROPIC_ROUTES_H_

#ifndef QUIRE_SCHEDULER_API_OPENAI_COMPLETION_H_
#define QUIRE_SCHEDULER_API_OPENAI_COMPLETION_H_

#include <memory>
#include <vector>

#include "common/task_queue.h"
#include "scheduler/api/exchange.h"
#include "scheduler/api/openai/requests.h"
#include "scheduler/api/request_path.h"

namespace quire::scheduler::openai {

struct CompletionContext {
  RequestPath& path;
  // For work that would delay other clients if it ran on a shared thread.
  std::shared_ptr<TaskQueue> bulk_work;
};

// Generates from each of the request's prompts, and answers `exchange`. Nothing
// is sent until every prompt has been admitted. The first error, or the
// client's leaving, stops them all. Errors cite fields by their `aliases`.
void StartCompletion(const CompletionContext& context,
                     CompletionRequest request, std::vector<FieldAlias> aliases,
                     std::shared_ptr<Exchange> exchange);

}  // namespace quire::scheduler::openai

#endif  // QUIRE_SCHEDULER_API_OPENAI_COMPLETION_H_

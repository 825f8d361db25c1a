// Runs the requests of one call, and answers its Exchange.

#ifndef QUIRE_SCHEDULER_API_DIALECT_JOB_H_
#define QUIRE_SCHEDULER_API_DIALECT_JOB_H_

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "common/task_queue.h"
#include "scheduler/api/exchange.h"
#include "scheduler/api/generation.h"
#include "scheduler/api/request_path.h"

namespace quire::scheduler::dialect {

// Puts the outcome of one job into a dialect's words. Its calls never overlap.
// `prompt` is an index into Job::prompts.
class Writer {
 public:
  virtual ~Writer() = default;

  // Every prompt is accepted before any reply is written.
  // NOLINTNEXTLINE(performance-unnecessary-value-param): overrides keep it.
  virtual void Accept(size_t /*prompt*/, Acceptance /*acceptance*/) {}

  // Writes the body from one whole reply per prompt.
  virtual std::string WriteWhole(std::vector<Reply> replies) = 0;

  // A stream uses these instead, which append to `events`. A piece may have no
  // choices.
  virtual void WriteStart(std::string& /*events*/) {}
  virtual void WritePiece(size_t prompt, Reply piece, std::string& events) = 0;
  virtual void WriteEnd(std::string& events) = 0;
  // See Response::ping.
  virtual std::string_view ping() const { return ""; }

  // An error ends a job in one of these ways: the second once a stream has
  // started.
  virtual Response WriteError(const absl::Status& error) = 0;
  virtual void WriteStreamError(const absl::Status& error,
                                std::string& events) = 0;

  // What the writer holds beside its replies, with the room to write that out.
  // It is leased at the start, and after each piece of a stream.
  virtual size_t MemoryBytes() const { return 0; }
};

struct Job {
  std::vector<Prompt> prompts;  // At least one.
  // Shared by all the prompts. `stream` needs an Exchange that can stream.
  GenerationRequest settings;
  std::unique_ptr<Writer> writer;
  // Where the writer runs if it would delay other clients, or else null.
  std::shared_ptr<TaskQueue> bulk_work;
};

// Nothing is sent until every prompt has been admitted. The first error, or the
// client's leaving, stops them all.
void StartJob(RequestPath& path, Job job, std::shared_ptr<Exchange> exchange);

}  // namespace quire::scheduler::dialect

#endif  // QUIRE_SCHEDULER_API_DIALECT_JOB_H_

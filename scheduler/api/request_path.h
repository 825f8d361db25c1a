#ifndef QUIRE_SCHEDULER_API_REQUEST_PATH_H_
#define QUIRE_SCHEDULER_API_REQUEST_PATH_H_

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/status/statusor.h"
#include "common/mutex.h"
#include "common/task_queue.h"
#include "scheduler/api/caller.h"
#include "scheduler/api/constraint_compiler.h"
#include "scheduler/api/generation.h"
#include "scheduler/api/ignored_fields.h"
#include "scheduler/api/request_preparer.h"
#include "scheduler/api/token_decoding.h"
#include "scheduler/engine/engine.h"
#include "scheduler/text/tokenizer/tokenizer.h"

namespace quire::scheduler {

// What every protocol does with a request: validate, render, tokenize, compile
// its grammar, submit, turn the engine's tokens into text, and count and log
// how it ended.
//
// Thread-safe. Only Deliver and Shutdown wait: the work is done on threads of
// its own, for output, for short inputs, for long ones and for grammars, so a
// huge prompt delays only other huge prompts. Callbacks run on those threads,
// or within the call if it is refused, with no lock held. Callbacks must not
// block.
class RequestPath {
 public:
  template <typename T>
  using Callback = std::function<void(absl::StatusOr<T>)>;

  // `engine` and `tokenizer` must outlive this object.
  RequestPath(Engine& engine, const Tokenizer& tokenizer,
              RequestPathOptions options);
  ~RequestPath() { Shutdown(); }

  // Calls `on_reply` with each piece in turn, until one has usage or is an
  // error. A request that does not stream has one piece. `on_accepted`, if
  // given, is called before the first piece, unless the request is refused
  // with:
  // - INVALID_ARGUMENT, naming the field;
  // - FAILED_PRECONDITION if it needs what this server lacks: a chat template,
  //   the prefix cache (for a session) or `--policy priority`;
  // - RESOURCE_EXHAUSTED if its share of the queue or of memory is full;
  // - UNAVAILABLE if the server is loading, draining or without its workers.
  // The callbacks of one request never overlap. A stream pauses while its
  // caller is backed up.
  RequestId Generate(std::shared_ptr<Caller> caller, GenerationRequest request,
                     Callback<Reply> on_reply,
                     std::function<void(Acceptance)> on_accepted = {});

  // INVALID_ARGUMENT if one call could never have the memory for this many
  // prompts. Generate sees them singly, and might say to retry.
  absl::Status CheckList(const std::shared_ptr<Caller>& caller,
                         const GenerationRequest& settings,
                         size_t num_prompts) const;

  // Drops a request, if it has not ended. A piece on its way may still arrive.
  // `why` is what the log and the metrics record.
  void Cancel(RequestId id, const absl::Status& why = absl::CancelledError());

  // Counts, and logs, a generation request that was turned away before it came
  // here: a wrong key, or a body that does not parse. Only the code is used.
  // `tenant` is 0 if the request showed no valid key.
  void CountRefusal(std::string public_id, TenantId tenant,
                    const absl::Status& reason);

  // Both protocols share this, so that each ignored name is logged once.
  IgnoredFields& ignored_fields() { return ignored_fields_; }

  // Gives the ids that Generate would use, even if they exceed the context.
  void Tokenize(const std::shared_ptr<Caller>& caller, Prompt prompt,
                std::optional<bool> add_special_tokens,
                Callback<std::vector<TokenId>> done);
  void Detokenize(const std::shared_ptr<Caller>& caller,
                  std::vector<TokenId> tokens, bool skip_special_tokens,
                  Callback<std::string> done);

  TokenSpelling Spell(TokenId token) const {
    return SpellToken(tokenizer_.texts(), token);
  }

  // Gives NOT_FOUND if there is no such session. `done` may run on any thread.
  void ReleaseSession(const Caller& caller, const std::string& session_id,
                      std::function<void(absl::Status)> done);

  // The engine's status, but not `ready` while the server is draining.
  EngineStatus GetStatus() const;

  // Refuses generation requests from now on. Open requests continue.
  void StartDraining() { draining_ = true; }

  // Generation requests that have not ended.
  size_t open_requests() const;
  // Those of them that wait for their client to read.
  size_t paused_requests() const;

  // Queues the engine's outputs for the output thread. Pass it as `on_outputs`.
  // It waits if that thread is megabytes behind.
  void Deliver(std::vector<ChoiceOutput> outputs);

  // Fails open and later requests with UNAVAILABLE. Idempotent, but only one
  // thread may call it.
  void Shutdown();

 private:
  struct Generation;

  absl::Status Open(const std::shared_ptr<Generation>& generation);
  void PostInput(const std::shared_ptr<Caller>& caller, size_t bytes,
                 TaskQueue::Task task);
  absl::Status Admit(RequestId id, GenerationRequest request);
  absl::Status SubmitConstrained(RequestId id, const CheckedGrammar& checked);
  absl::Status Submit(const Generation& generation, TokenRequest request);
  void Dispatch(std::vector<ChoiceOutput>& outputs);
  void PauseIfUnread(const std::shared_ptr<Generation>& generation);

  // Closes a request, and gives it its last piece or its error.
  void Finish(RequestId id, absl::StatusOr<Reply> last);
  // Every ending of an open request goes through here, to be counted and
  // logged. Returns null if the request had already ended.
  std::shared_ptr<Generation> Close(RequestId id, const absl::Status& ending);

  // Returns null for a request that has ended.
  std::shared_ptr<Generation> Find(RequestId id) const;

  Engine& engine_;
  const Tokenizer& tokenizer_;
  Metrics* const metrics_;
  const RequestPreparer preparer_;
  IgnoredFields ignored_fields_;
  std::atomic<RequestId> next_id_ = 1;  // Never shown to a client.
  std::atomic<bool> draining_ = false;

  mutable Mutex mutex_;
  std::unordered_map<RequestId, std::shared_ptr<Generation>> open_
      ABSL_GUARDED_BY(mutex_);

  Mutex backlog_mutex_;
  CondVar backlog_shrank_;
  size_t backlog_bytes_ ABSL_GUARDED_BY(backlog_mutex_) = 0;  // In `outputs_`.

  ConstraintCompiler compiler_;
  TaskQueue short_inputs_;
  TaskQueue long_inputs_;
  TaskQueue outputs_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_REQUEST_PATH_H_

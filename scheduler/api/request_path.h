#ifndef QUIRE_SCHEDULER_API_REQUEST_PATH_H_
#define QUIRE_SCHEDULER_API_REQUEST_PATH_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/status/statusor.h"
#include "common/mutex.h"
#include "scheduler/api/generation.h"
#include "scheduler/api/ignored_fields.h"
#include "scheduler/api/prompt_encoder.h"
#include "scheduler/api/sampling_options.h"
#include "scheduler/api/task_queue.h"
#include "scheduler/engine/engine.h"
#include "scheduler/text/tokenizer/tokenizer.h"

namespace quire::scheduler {

class Metrics;

struct RequestPathOptions {
  GenerationDefaults defaults;
  // Either may be null, and otherwise must outlive the path.
  const ChatTemplate* chat_template = nullptr;
  Metrics* metrics = nullptr;
  bool trust_chat_text = false;  // See PromptEncoder.
  // Whether the engine acts on `session_id` and on `priority`. A request that
  // counts on what it would ignore is refused.
  bool has_sessions = true;
  bool has_priorities = true;
  // More are refused before they cost any work.
  size_t max_open_requests = std::numeric_limits<size_t>::max();
};

// What every protocol does with a request: validate, render, tokenize, submit,
// turn the engine's tokens into text, and count and log how it ended.
//
// Thread-safe. No method but Shutdown waits: the work is done on three threads
// of its own, one for output, one for short inputs and one for long ones, so a
// huge prompt delays only other huge prompts. Callbacks run on those threads,
// or within the call if it is refused, with no lock held. They must not block.
class RequestPath {
 public:
  template <typename T>
  using Callback = std::function<void(absl::StatusOr<T>)>;

  // `engine` and `tokenizer` must outlive it.
  RequestPath(Engine& engine, const Tokenizer& tokenizer,
              RequestPathOptions options);
  ~RequestPath() { Shutdown(); }

  // Calls `on_reply` with each piece in turn, until one has usage or is an
  // error. A request that does not stream has one piece. `on_accepted`, if
  // given, comes before them all, unless the request is refused:
  // - INVALID_ARGUMENT, naming the field;
  // - FAILED_PRECONDITION if it needs what this server lacks: a chat template,
  //   the prefix cache (for a session) or `--policy priority`;
  // - RESOURCE_EXHAUSTED if the server is overloaded;
  // - UNAVAILABLE if it is loading, draining or without its workers.
  // The callbacks of one request never overlap.
  RequestId Generate(GenerationRequest request, Callback<Reply> on_reply,
                     std::function<void(Acceptance)> on_accepted = {});

  // Drops a request, if it has not ended. A piece on its way may still arrive.
  // `why` is what the log and the metrics record.
  void Cancel(RequestId id, const absl::Status& why = absl::CancelledError());

  // Counts, and logs, a generation request that was turned away before it came
  // here: a wrong key, or a body that does not parse. Only the code is used.
  void CountRefusal(std::string public_id, const absl::Status& reason);

  // For both protocols, so that a name is logged once.
  IgnoredFields& ignored_fields() { return ignored_fields_; }

  // The ids that Generate would use, at any length.
  void Tokenize(Prompt prompt, std::optional<bool> add_special_tokens,
                Callback<std::vector<TokenId>> done);
  void Detokenize(std::vector<TokenId> tokens, bool skip_special_tokens,
                  Callback<std::string> done);

  // Cheap. Special tokens are spelled out, and an unknown id is empty.
  TokenSpelling Spell(TokenId token) const;

  // NOT_FOUND if there is no such session. `done` may run on any thread.
  void ReleaseSession(const std::string& session_id,
                      std::function<void(absl::Status)> done);

  // What readiness probes report: the workers serve, and it is not draining.
  bool ready() const { return GetStatus().ready; }
  EngineStatus GetStatus() const;

  bool has_chat_template() const { return encoder_.CheckChatIsServed().ok(); }

  // Refuses generation requests from now on. Open ones go on.
  void StartDraining() { draining_ = true; }

  // Generation requests that have not ended.
  size_t open_requests() const;

  // For the engine's `on_outputs`. It only queues them.
  void Deliver(std::vector<ChoiceOutput> outputs);

  // Fails open and later requests with UNAVAILABLE. Idempotent, but for one
  // thread only.
  void Shutdown();

 private:
  struct Generation;

  absl::Status Open(const std::shared_ptr<Generation>& generation);
  absl::Status CheckExtensions(const GenerationRequest& request) const;
  void PostInput(size_t bytes, TaskQueue::Task task);
  absl::Status Admit(RequestId id, GenerationRequest request);
  absl::Status Submit(const Generation& generation, TokenRequest request);
  absl::StatusOr<std::string> Decode(const std::vector<TokenId>& tokens,
                                     bool skip_special_tokens) const;
  void Dispatch(std::vector<ChoiceOutput>& outputs);

  // Closes a request, and gives it its last piece or its error.
  void Finish(RequestId id, absl::StatusOr<Reply> last);
  // Every ending of an open request goes through here, to be counted and
  // logged. Gives null if it had already ended.
  std::shared_ptr<Generation> Close(RequestId id, const absl::Status& ending);

  // Null for a request that has ended.
  std::shared_ptr<Generation> Find(RequestId id) const;

  Engine& engine_;
  const Tokenizer& tokenizer_;
  const RequestPathOptions options_;
  const PromptEncoder encoder_;
  IgnoredFields ignored_fields_;
  std::atomic<RequestId> next_id_ = 1;  // Never shown to a client.
  std::atomic<bool> draining_ = false;

  mutable Mutex mutex_;
  std::mt19937_64 random_ ABSL_GUARDED_BY(mutex_);
  std::unordered_map<RequestId, std::shared_ptr<Generation>> open_
      ABSL_GUARDED_BY(mutex_);

  TaskQueue short_inputs_;
  TaskQueue long_inputs_;
  TaskQueue outputs_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_REQUEST_PATH_H_

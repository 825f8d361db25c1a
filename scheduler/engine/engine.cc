#include "scheduler/engine/engine.h"

#include <mutex>
#include <thread>
#include <utility>

#include "common/status.h"
#include "scheduler/engine/engine_loop.h"
#include "scheduler/engine/mailbox.h"
#include "scheduler/engine/worker_server.h"

namespace quire::scheduler {
namespace {

class ThreadedEngine final : public Engine {
 public:
  ThreadedEngine(EngineOptions options, EngineCallbacks callbacks)
      : mailbox_(int64_t{options.flags.max_seqs} + options.flags.max_waiting,
                 {.ranks = std::vector<RankStatus>(options.flags.tp)}),
        loop_(std::move(options), std::move(callbacks), &mailbox_) {}

  ~ThreadedEngine() override { Shutdown(); }

  absl::Status Start(const EngineOptions& options) {
    const auto post = [this](WorkerEvent event) {
      mailbox_.Post(std::move(event));
    };
    QUIRE_ASSIGN_OR_RETURN(server_, WorkerServer::Start(options.worker_listen,
                                                        options.flags, post));
    address_ = server_->address();
    thread_ = std::thread([this] { loop_.Run(); });
    return absl::OkStatus();
  }

  void SetGrammarVocabulary(
      std::shared_ptr<const GrammarVocabulary> vocabulary) override {
    mailbox_.Post(std::move(vocabulary));
  }

  absl::Status Submit(TokenRequest request) override {
    return mailbox_.Post(std::move(request));
  }

  absl::Status CheckRoom(const ClientId& client,
                         int32_t num_choices) const override {
    return mailbox_.CheckRoom(client, num_choices);
  }

  void SetPaused(RequestId request, bool paused) override {
    mailbox_.Post(Pause{request, paused});
  }

  void Cancel(RequestId request) override {
    mailbox_.Post(EndRequest{request, std::nullopt});
  }

  void Stop(RequestId request, int32_t choice) override {
    mailbox_.Post(EndRequest{request, choice});
  }

  void ReleaseSession(TenantId tenant, const std::string& session_id,
                      const std::function<void(bool)>& done) override {
    if (!mailbox_.Post(SessionRelease{tenant, session_id, done})) done(false);
  }

  std::optional<StepLimits> GetLimits() const override {
    return mailbox_.limits();
  }
  EngineStatus GetStatus() const override { return mailbox_.status(); }
  const std::string& worker_address() const override { return address_; }

  void Shutdown() override {
    std::call_once(shut_down_, [this] {
      mailbox_.Close();
      if (thread_.joinable()) thread_.join();
      server_.reset();
    });
  }

 private:
  Mailbox mailbox_;
  EngineLoop loop_;
  std::unique_ptr<WorkerServer> server_;
  std::string address_;
  std::thread thread_;
  std::once_flag shut_down_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Engine>> Engine::Create(
    const EngineOptions& options, EngineCallbacks callbacks) {
  auto engine = std::make_unique<ThreadedEngine>(options, std::move(callbacks));
  QUIRE_RETURN_IF_ERROR(engine->Start(options));
  return engine;
}

}  // namespace quire::scheduler

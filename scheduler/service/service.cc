#include "scheduler/service/service.h"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/crypto/digest.h"
#include "common/crypto/tls_identity.h"
#include "common/escape.h"
#include "common/files.h"
#include "common/hub/watched_files.h"
#include "common/json/reader.h"
#include "common/log.h"
#include "common/process/host_limits.h"
#include "common/status.h"
#include "proto/support/library_logs.h"
#include "scheduler/api/anthropic/routes.h"
#include "scheduler/api/api_keys.h"
#include "scheduler/api/grpc/grpc_server.h"
#include "scheduler/api/http/routing_handler.h"
#include "scheduler/api/http/transport.h"
#include "scheduler/api/listen_address.h"
#include "scheduler/api/openai/errors.h"
#include "scheduler/api/openai/routes.h"
#include "scheduler/api/request_path.h"
#include "scheduler/api/responses/routes.h"
#include "scheduler/api/served_models.h"
#include "scheduler/engine/engine.h"
#include "scheduler/engine/metrics/metrics.h"
#include "scheduler/engine/metrics/trace.h"
#include "scheduler/engine/worker_server.h"
#include "scheduler/service/callback_waker.h"
#include "scheduler/service/lifecycle.h"
#include "scheduler/service/memory_follower.h"
#include "scheduler/service/watchdog.h"
#include "scheduler/text/chat/chat_template.h"
#include "scheduler/text/tokenizer/tokenizer.h"

namespace quire::scheduler {
namespace {

using Phase = Lifecycle::Phase;

constexpr std::chrono::milliseconds kDrainPollPeriod{10};

class Service {
 public:
  explicit Service(const SchedulerCommandLine& command_line)
      : command_line_(command_line),
        flags_(command_line.scheduler),
        models_(ServedModelNames(command_line.model, flags_)),
        metrics_(models_.first()) {}

  // The engine and the request path call each other, so both must be stopped
  // before either is destroyed.
  ~Service() {
    watchdog_.Stop();
    SetServing(false);
    if (engine_) engine_->Shutdown();
    if (path_) path_->Shutdown();
  }

  absl::Status Start() {
    // Until the lifecycle opens, at most a download is under way.
    Lifecycle::ExitOnStopSignals();
    QUIRE_RETURN_IF_ERROR(LoadAccess());
    const ModelFlags& model = command_line_.model;
    QUIRE_ASSIGN_OR_RETURN(const auto files,
                           WatchedFiles::Open(model.model, model.revision));
    QUIRE_ASSIGN_OR_RETURN(
        auto defaults,
        GenerationDefaults::Load(*files, flags_.generation_config));
    QUIRE_ASSIGN_OR_RETURN(const auto text_config,
                           TokenizerConfig::Load(*files));
    QUIRE_RETURN_IF_ERROR(LoadChatTemplate(*files, text_config));
    settings_identity_ = SettingsIdentity(defaults);
    // The model's identity covers the files that have been asked for by now.
    QUIRE_ASSIGN_OR_RETURN(const ModelVersion version, files->Version());
    QUIRE_RETURN_IF_ERROR(lifecycle_.Open());
    waker_ = StartCallbackWaker();
    if (!flags_.trace.empty()) {
      QUIRE_ASSIGN_OR_RETURN(trace_, Trace::Open(flags_.trace));
    }
    // Start the engine first, so that workers load while the tokenizer does.
    QUIRE_RETURN_IF_ERROR(StartEngine(version));
    QUIRE_RETURN_IF_ERROR(LoadTokenizer(text_config));
    // A fine-tuned model may name its end token only in the tokenizer's files.
    if (const auto eos = tokenizer_->eos_token()) {
      defaults.eos_tokens.push_back(*eos);
    }
    QUIRE_RETURN_IF_ERROR(files->CheckUnchanged(version));
    StartPath(std::move(defaults));
    memory_follower_ =
        StartMemoryFollower(budget_, /*follow=*/flags_.client_memory == 0);
    QUIRE_RETURN_IF_ERROR(StartServers());
    if (trace_) trace_->Start();
    return absl::OkStatus();
  }

  absl::Status Serve() {
    FileDescriptor ready_fd(command_line_.ready_fd);
    bool has_served = false;
    while (true) {
      const Phase phase = lifecycle_.Wait();
      if (phase == Phase::kDraining) Drain();
      if (phase >= Phase::kDraining) return lifecycle_.failure();
      if (phase == Phase::kServing && !std::exchange(has_served, true)) {
        watchdog_.SetModelIdentity(engine_->GetStatus().model_identity);
        WarnOfSmallPool();
      }
      SetServing(phase == Phase::kServing);
      if (phase == Phase::kServing && ready_fd.valid()) {
        AnnounceReady(std::exchange(ready_fd, FileDescriptor()));
      }
    }
  }

 private:
  absl::Status LoadAccess() {
    QUIRE_ASSIGN_OR_RETURN(api_keys_,
                           ApiKeys::Load(flags_.api_key, flags_.api_key_file));
    QUIRE_ASSIGN_OR_RETURN(tls_,
                           TlsIdentity::Load(flags_.tls_cert, flags_.tls_key));
    if (!api_keys_.required() && !IsLoopback(flags_.host)) {
      LogWarning(
          "--host is {} and there is no --api-key: anyone who can reach this "
          "machine can use the model",
          flags_.host);
    }
    return absl::OkStatus();
  }

  absl::Status LoadTokenizer(const TokenizerConfig& config) {
    QUIRE_ASSIGN_OR_RETURN(const JsonReader json,
                           JsonReader::ParseFromPython(config.tokenizer_json,
                                                       config.tokenizer_path));
    QUIRE_ASSIGN_OR_RETURN(tokenizer_, Tokenizer::FromJson(json, config));
    return absl::OkStatus();
  }

  absl::Status LoadChatTemplate(ModelFiles& files,
                                const TokenizerConfig& config) {
    QUIRE_ASSIGN_OR_RETURN(
        chat_template_, ChatTemplate::Load(files, config, flags_.chat_template,
                                           flags_.tool_format));
    if (const absl::Status& usable = chat_template_->usable(); !usable.ok()) {
      LogInfo("{}", MessageOf(usable));
    } else {
      LogInfo("{}", chat_template_->DescribeToolUse());
    }
    return absl::OkStatus();
  }

  absl::Status StartEngine(const ModelVersion& version) {
    // There is no output, and no step, until `path_` has submitted something.
    EngineCallbacks callbacks;
    callbacks.on_outputs = [this](std::vector<ChoiceOutput> outputs) {
      path_->Deliver(std::move(outputs));
    };
    callbacks.on_step = [this](const StepRecord& step) {
      metrics_.RecordStep(step);
      if (trace_) trace_->RecordStep(step, engine_->GetStatus().stats);
    };
    callbacks.on_ready_changed = [this](bool ready) {
      lifecycle_.SetWorkersReady(ready);
      if (trace_) trace_->RecordReady(ready);
    };
    callbacks.on_fatal_error = [this](absl::Status error) {
      lifecycle_.Fail(std::move(error));
    };
    QUIRE_ASSIGN_OR_RETURN(
        engine_, Engine::Create({.flags = flags_,
                                 .worker_listen = command_line_.worker_listen,
                                 .model = version},
                                std::move(callbacks)));
    return absl::OkStatus();
  }

  void StartPath(GenerationDefaults defaults) {
    path_ = std::make_unique<RequestPath>(
        *engine_, *tokenizer_,
        RequestPathOptions{.defaults = std::move(defaults),
                           .chat_template = chat_template_.get(),
                           .metrics = &metrics_,
                           .trust_chat_text = flags_.trust_chat_text,
                           .has_sessions = !flags_.no_prefix_cache,
                           .has_priorities = flags_.policy == "priority"});
  }

  FrontEndStatus GetFrontEndStatus() const {
    const auto connections = [this](const std::string& protocol) {
      const net::Gate::Counts counts = gate_.counts(protocol);
      return ConnectionCounts{counts.open, counts.evicted, counts.refused};
    };
    return {.client_memory_bytes = budget_.used(),
            .client_memory_limit_bytes = budget_.limit(),
            .paused_requests = static_cast<int64_t>(path_->paused_requests()),
            .http = connections("HTTP"),
            .grpc = connections("gRPC"),
            .dropped_log_lines = static_cast<int64_t>(DroppedLogLines())};
  }

  // These routes are answered on an event loop, so they must not block.
  void AddProbes() {
    const auto add = [this](std::string_view path, auto respond) {
      router_->Add({"GET", path, Route::Kind::kProbe,
                    [respond](const RouteCall& call) {
                      call.exchange->Respond(respond());
                    },
                    openai::ErrorResponse});
    };
    add("/health", [this] {
      const absl::Status health = watchdog_.health();
      return health.ok() ? Response{.body = R"({"status":"alive"})"}
                         : openai::ErrorResponse(health);
    });
    add("/ready", [this] {
      return serving_ && path_->GetStatus().ready
                 ? Response{.body = R"({"status":"ready"})"}
                 : openai::ErrorResponse(
                       Unavailable("the server is loading, draining or without "
                                   "its workers"));
    });
    add("/metrics", [this] {
      return Response{
          .body = metrics_.Scrape(path_->GetStatus(), GetFrontEndStatus()),
          .content_type = kScrapeContentType};
    });
  }

  absl::Status StartServers() {
    openai::AddRoutes(models_, int64_t{flags_.max_seqs} + flags_.max_waiting,
                      *path_, router_.emplace(*path_));
    responses::AddRoutes(models_, *path_, *router_);
    anthropic::AddRoutes(models_, *path_, *router_);
    AddProbes();
    const auto stall_timeout = std::chrono::ceil<std::chrono::milliseconds>(
        std::chrono::duration<double>(flags_.stall_timeout_seconds));
    const OriginPolicy origins(
        {.cors_origins = flags_.cors_origins,
         .allowed_hosts = flags_.allowed_hosts,
         .check_host = !api_keys_.required() && ResolvesToLoopback(flags_.host),
         .tls = tls_.has_value()});
    if (!IsUnixSocket(flags_.host)) {
      QUIRE_ASSIGN_OR_RETURN(
          http_,
          http::Transport::Start(
              {.host = flags_.host, .port = flags_.http_port, .tls = tls_},
              {.stall_timeout = stall_timeout},
              http_handler_.emplace(*router_, api_keys_, origins), gate_,
              budget_));
    }
    const GrpcServerOptions grpc = {
        .host = flags_.host,
        .port = flags_.grpc_port,
        .facts = {.models = models_,
                  .http_address = HttpAddress(),
                  .has_chat_template = chat_template_->usable().ok(),
                  .settings_identity = settings_identity_,
                  .chat_template_error =
                      chat_template_->absent()
                          ? ""
                          : WellFormed(MessageOf(chat_template_->usable()))},
        .api_keys = api_keys_,
        .origins = origins,
        .tls = tls_,
        .max_connection_age_seconds = flags_.max_connection_age_seconds,
        .stall_timeout = stall_timeout};
    QUIRE_ASSIGN_OR_RETURN(
        grpc_, GrpcServer::Start(grpc, *path_, *router_, budget_, gate_));
    watchdog_.AddListener("gRPC", [this] { return grpc_->alive(); });
    if (http_) {
      watchdog_.AddListener("HTTP", [this] { return http_->alive(); });
      LogInfo("listening for HTTP clients on {}", http_->address());
    }
    LogInfo("listening for clients on {} and for workers on {}",
            grpc_->address(), engine_->worker_address());
    return absl::OkStatus();
  }

  void WarnOfSmallPool() const {
    const StepLimits limits = engine_->GetLimits().value_or(StepLimits());
    if (limits.max_length() == limits.max_model_len) return;
    LogWarning(
        "the KV pool limits a prompt and its output to {} tokens, though the "
        "model's context is {}: raise --kv-memory or --num-blocks to use it "
        "all",
        limits.max_length(), limits.max_model_len);
  }

  // Every scheduler flag that changes answers belongs here. Batches store the
  // digest, so a flag must add nothing to it while it has its default.
  std::string SettingsIdentity(const GenerationDefaults& defaults) const {
    Digest digest(Digest::Algorithm::kSha256);
    digest.Add(chat_template_->identity());
    if (flags_.max_model_len > 0) {
      digest.Add(fmt::format(" --max-model-len {}", flags_.max_model_len));
    }
    if (!flags_.tool_format.empty()) {
      digest.Add(" --tool-format " + flags_.tool_format);
    }
    if (flags_.trust_chat_text) digest.Add(" --trust-chat-text");
    if (!flags_.generation_config.empty()) {
      digest.Add(" --generation-config " + defaults.source);
    }
    return digest.Finish();
  }

  std::string HttpAddress() const { return http_ ? http_->address() : ""; }

  void SetServing(bool serving) {
    if (serving_.exchange(serving) != serving && grpc_)
      grpc_->SetServing(serving);
  }

  void AnnounceReady(const FileDescriptor& ready_fd) const {
    const std::string line = grpc_->address() + " " + HttpAddress() + "\n";
    if (write(ready_fd.get(), line.data(), line.size()) < 0) {
      LogWarning("{}", MessageOf(ErrnoError("writing to --ready-fd")));
    }
  }

  // The ports stay open meanwhile, for probes, scrapes and clear refusals.
  void Drain() {
    path_->StartDraining();
    if (http_) http_->StartDraining();
    SetServing(false);
    if (!IsDrained()) {
      LogLine(LogLevel::kInfo, "draining",
              {{"open_requests", path_->open_requests()},
               {"timeout_seconds", flags_.drain_timeout_seconds}});
    }
    const auto deadline =
        std::chrono::steady_clock::now() +
        std::chrono::duration<double>(flags_.drain_timeout_seconds);
    // Returns false if the drain must end first.
    const auto wait_until = [&](auto is_done) {
      while (!is_done()) {
        if (std::chrono::steady_clock::now() >= deadline ||
            lifecycle_.Wait(kDrainPollPeriod) == Phase::kStopping) {
          return false;
        }
      }
      return true;
    };
    if (wait_until([this] { return IsDrained(); })) {
      grpc_->ConfirmDelivery();
      wait_until([this] { return grpc_->has_delivered(); });
    } else if (std::chrono::steady_clock::now() >= deadline) {
      LogWarning("--drain-timeout has passed, with {} requests still open",
                 path_->open_requests());
    }
  }

  // A reply that is complete may still be on its way to a slow client.
  bool IsDrained() const {
    return path_->open_requests() == 0 && grpc_->open_generations() == 0 &&
           (!http_ || http_->open_requests() == 0);
  }

  const SchedulerCommandLine& command_line_;
  const SchedulerFlags& flags_;
  const ServedModels models_;
  std::string settings_identity_;
  std::atomic<bool> serving_ = false;  // For /ready.
  // Each member may use those above it, which outlive it.
  Lifecycle lifecycle_;
  Watchdog watchdog_{SilenceSeconds(flags_), command_line_.heartbeat_fd};
  std::jthread waker_;
  ApiKeys api_keys_;
  std::optional<TlsIdentity> tls_;
  MemoryBudget budget_{flags_.client_memory > 0
                           ? flags_.client_memory
                           : DefaultClientMemory(AvailableMemoryBytes())};
  std::jthread memory_follower_;
  net::Gate gate_{
      budget_,
      {.max_connections = static_cast<size_t>(flags_.max_connections)}};
  Metrics metrics_;
  std::unique_ptr<Trace> trace_;
  std::unique_ptr<Engine> engine_;
  std::unique_ptr<const Tokenizer> tokenizer_;
  std::unique_ptr<const ChatTemplate> chat_template_;
  std::unique_ptr<RequestPath> path_;
  std::optional<Router> router_;
  std::optional<http::RoutingHandler> http_handler_;
  std::unique_ptr<http::Transport> http_;
  std::unique_ptr<GrpcServer> grpc_;
};

}  // namespace

absl::Status RunService(const SchedulerCommandLine& command_line) {
  AdoptLibraryLogs();
  Service service(command_line);
  QUIRE_RETURN_IF_ERROR(service.Start());
  return service.Serve();
}

}  // namespace quire::scheduler

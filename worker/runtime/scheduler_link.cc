#include "worker/runtime/scheduler_link.h"

#include <chrono>
#include <deque>
#include <thread>
#include <utility>
#include <variant>

#include "common/crypto/secret.h"
#include "common/escape.h"
#include "common/files.h"
#include "common/mutex.h"
#include "common/status.h"
#include "common/task_queue.h"
#include "common/text.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"
#include "proto/step_codec.h"
#include "quire/worker_protocol/worker.grpc.pb.h"

namespace quire::worker {
namespace {

namespace wire = worker_protocol;

using Offers = std::vector<std::string>;
using Message =
    std::variant<wire::Welcome, wire::StartEpoch, Offers, SchedulerLink::Order>;

// The scheduler runs only a few messages ahead.
constexpr size_t kMaxQueued = 1024;
constexpr int kPingIntervalMillis = 5'000;
// A dial that goes unanswered is better made anew than left to TCP's back-off.
constexpr int kDialTimeoutMillis = 5'000;
// How long the scheduler has to read a Failure and end the stream.
constexpr std::chrono::seconds kFailureTimeout(1);

// A new channel tries at once, where a used one would be backing off.
std::shared_ptr<grpc::Channel> NewChannel(const LinkOptions& options) {
  // Holding these keeps gRPC from shutting down between channels.
  static const auto* const plaintext =
      new std::shared_ptr<grpc::ChannelCredentials>(
          grpc::InsecureChannelCredentials());
  const auto credentials =
      options.trusted_certificates.empty()
          ? *plaintext
          : grpc::SslCredentials(
                {.pem_root_certs = options.trusted_certificates});
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // Pings find a scheduler whose host has vanished without closing the stream.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kPingIntervalMillis);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, kDialTimeoutMillis);
  arguments.SetMaxReceiveMessageSize(-1);
  return grpc::CreateCustomChannel(options.address, credentials, arguments);
}

// gRPC gives a failed check of the peer the code of any failed dial, so only
// the words tell that another try would fail too.
absl::Status StatusOf(const grpc::Status& status) {
  const std::string words = Lowercase(status.error_message());
  for (const char* sign : {"ssl handshake failed", "tls handshake failed",
                           "not in peer certificate"}) {
    if (words.find(sign) == std::string::npos) continue;
    return absl::UnauthenticatedError(
        "the scheduler is not trusted: it must have a --worker-tls-cert that "
        "--scheduler-ca has signed, and that names the host in --scheduler (" +
        status.error_message() + ")");
  }
  return {static_cast<absl::StatusCode>(status.error_code()),
          status.error_message()};
}

grpc::ClientContext* WithSecret(grpc::ClientContext* context,
                                const std::string& secret) {
  if (!secret.empty()) context->AddMetadata(kWorkerSecretHeader, secret);
  return context;
}

absl::StatusOr<Message> Decode(const wire::SchedulerMessage& message) {
  if (message.has_plan()) return DecodePlan(message.plan());
  if (message.has_grammar_vocabulary()) {
    return DecodeVocabulary(message.grammar_vocabulary());
  }
  if (message.has_welcome()) return message.welcome();
  if (message.has_start_epoch()) return message.start_epoch();
  if (message.has_offers()) {
    const auto& offers = message.offers().data();
    return Offers(offers.begin(), offers.end());
  }
  return Internal("the scheduler sent a message of an unknown kind");
}

class GrpcLink final : public SchedulerLink {
 public:
  explicit GrpcLink(const LinkOptions& options)
      : stub_(wire::WorkerGroup::NewStub(NewChannel(options))),
        stream_(stub_->Serve(WithSecret(&context_, options.secret))),
        reader_([this] { ReadUntilEnd(); }) {}

  ~GrpcLink() override {
    if (!reader_.joinable()) return;
    context_.TryCancel();
    reader_.join();
  }

  absl::StatusOr<wire::Welcome> ReportJoin(int32_t rank,
                                           uint64_t identity) override {
    wire::Join* out = outgoing_.mutable_join();
    out->set_protocol_version(kWorkerProtocolVersion);
    out->set_rank(rank);
    out->set_identity(identity);
    Send();
    return Receive<wire::Welcome>("Welcome");
  }

  absl::StatusOr<wire::StartEpoch> ReportLoaded(
      const wire::Loaded& loaded) override {
    *outgoing_.mutable_loaded() = loaded;
    Send();
    return Receive<wire::StartEpoch>("StartEpoch");
  }

  absl::StatusOr<Offers> Exchange(const std::string& offer) override {
    outgoing_.mutable_offer()->set_data(offer);
    Send();
    return Receive<Offers>("Offers");
  }

  void ReportReady(const std::string& collective,
                   int64_t free_memory_bytes) override {
    outgoing_.mutable_ready()->set_collective(collective);
    outgoing_.mutable_ready()->set_free_memory_bytes(free_memory_bytes);
    Send();
  }

  void ReportFreeMemory(int64_t bytes) override {
    wire::WorkerMessage message;
    message.mutable_memory()->set_free_bytes(bytes);
    Send(message);
  }

  void ReportSaturatedKv(uint64_t count) override {
    wire::WorkerMessage message;
    message.mutable_saturated_kv()->set_count(count);
    Send(message);
  }

  bool HasOrder() override {
    const MutexLock lock(mutex_);
    return ended_ || !queue_.empty();
  }

  absl::StatusOr<Order> NextOrder() override { return Receive<Order>("Plan"); }

  void ReportResult(StepResult result) override {
    // It is sent even while the queue closes, since it precedes any Failure.
    result_sender_.Post([this, result = std::move(result)](const auto&) {
      EncodeResult(result, result_message_.mutable_result());
      Send(result_message_);
    });
  }

  void ReportMaskReady(const ConstrainedChoice& ready) override {
    result_sender_.Post([this, ready](const auto&) {
      wire::WorkerMessage message;
      message.mutable_mask_ready()->set_constraint(ready.id);
      message.mutable_mask_ready()->set_choice(ready.choice);
      Send(message);
    });
  }

  void OnEnd(std::function<void()> callback) override {
    const MutexLock lock(mutex_);
    on_end_ = std::move(callback);
    if (ended_) on_end_();
  }

  Ending Close(const absl::Status& failure) override {
    result_sender_.Close();
    const bool open = !HasEnded();
    if (open) {
      // An error may quote a file's bytes, and protobuf takes only UTF-8.
      outgoing_.mutable_failure()->set_message(WellFormed(MessageOf(failure)));
      Send();
      if (!WaitForEnd(kFailureTimeout)) context_.TryCancel();
    }
    reader_.join();
    const MutexLock lock(write_mutex_);
    finished_ = true;
    return {.failure_sent = open, .status = StatusOf(stream_->Finish())};
  }

  bool HasEnded() override {
    const MutexLock lock(mutex_);
    return ended_;
  }

  void Cut() override { context_.TryCancel(); }

  void AskToLeave() override {
    wire::WorkerMessage message;
    message.mutable_leaving();
    Send(message);
  }

 private:
  // A write fails only on a broken stream, which the reader reports.
  void Send(const wire::WorkerMessage& message) {
    const MutexLock lock(write_mutex_);
    if (!finished_) stream_->Write(message);
  }
  void Send() { Send(outgoing_); }

  template <typename T>
  absl::StatusOr<T> Receive(std::string_view name) {
    const MutexLock lock(mutex_);
    while (!ended_ && queue_.empty()) changed_.Wait(mutex_);
    if (ended_) return Unavailable("the stream to the scheduler has ended");
    absl::StatusOr<Message> message = std::move(queue_.front());
    queue_.pop_front();
    if (!message.ok()) return message.status();
    if (T* expected = std::get_if<T>(&*message)) return std::move(*expected);
    return Internal("the scheduler sent another message for {}", name);
  }

  bool WaitForEnd(std::chrono::seconds timeout) {
    const auto deadline = CondVar::Clock::now() + timeout;
    const MutexLock lock(mutex_);
    while (!ended_ && changed_.WaitUntil(mutex_, deadline)) {
    }
    return ended_;
  }

  void ReadUntilEnd() {
    wire::SchedulerMessage incoming;
    while (stream_->Read(&incoming)) {
      if (incoming.has_probe()) {
        wire::WorkerMessage answer;
        answer.mutable_alive();
        Send(answer);
        continue;
      }
      if (!Push(Decode(incoming))) context_.TryCancel();
      changed_.NotifyOne();
    }
    const MutexLock lock(mutex_);
    ended_ = true;
    if (on_end_) on_end_();
    changed_.NotifyOne();
  }

  bool Push(absl::StatusOr<Message> message) {
    const MutexLock lock(mutex_);
    if (queue_.size() == kMaxQueued) return false;
    queue_.push_back(std::move(message));
    return true;
  }

  const std::unique_ptr<wire::WorkerGroup::Stub> stub_;
  grpc::ClientContext context_;
  const std::unique_ptr<
      grpc::ClientReaderWriter<wire::WorkerMessage, wire::SchedulerMessage>>
      stream_;
  wire::WorkerMessage outgoing_;

  Mutex write_mutex_;  // gRPC allows one write at a time.
  bool finished_ ABSL_GUARDED_BY(write_mutex_) = false;

  Mutex mutex_;
  CondVar changed_;
  std::deque<absl::StatusOr<Message>> queue_ ABSL_GUARDED_BY(mutex_);
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
  std::function<void()> on_end_ ABSL_GUARDED_BY(mutex_);

  // A write takes several thread switches, which the next step need not await.
  wire::WorkerMessage result_message_;  // Reused, to keep its allocations.
  TaskQueue result_sender_;
  std::thread reader_;
};

}  // namespace

absl::StatusOr<LinkOptions> LinkOptions::Load(const WorkerCommandLine& flags) {
  LinkOptions options = {.address = flags.scheduler};
  QUIRE_ASSIGN_OR_RETURN(options.secret,
                         ReadWorkerSecret(flags.link.secret_file));
  const std::string& file = flags.link.scheduler_ca;
  if (file.empty()) return options;
  auto certificates = ReadFile(file);
  if (!certificates.ok()) {
    return WithContext(certificates.status(), "--scheduler-ca");
  }
  if (certificates->find("-----BEGIN CERTIFICATE-----") == std::string::npos) {
    return InvalidArgument("--scheduler-ca: {} holds no PEM certificate", file);
  }
  options.trusted_certificates = *std::move(certificates);
  return options;
}

std::shared_ptr<SchedulerLink> SchedulerLink::Dial(const LinkOptions& options) {
  return std::make_shared<GrpcLink>(options);
}

}  // namespace quire::worker

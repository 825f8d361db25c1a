#include "scheduler/api/grpc/grpc_connection.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "common/error_details.h"
#include "common/log.h"
#include "common/status.h"
#include "scheduler/api/net/gate.h"
#include "scheduler/api/public_ids.h"

namespace quire::scheduler {
namespace {

constexpr size_t kReadBytes = size_t{64} << 10;
// A dozen bytes can open a call, whose refusal then waits in memory.
constexpr size_t kStrangerReadBytes = size_t{2} << 10;
// Reading pauses while this many frames wait for a client that does not read.
constexpr size_t kMaxQueuedFrames = 128;
constexpr size_t kWriteBytes = size_t{64} << 10;
constexpr size_t kKeptOutputBytes = size_t{4} << 10;
// After this many steps, the loop's other connections get their turn.
constexpr int kStepsPerTurn = 8;
// Compressed headers can stand for far more, and each costs time to check.
constexpr size_t kMaxScannedHeaderBytes = 8 * kMaxMetadataBytes;
// What an open call costs in nghttp2 and here, apart from its messages.
constexpr size_t kCallBytes = size_t{2} << 10;
constexpr int kAssuredKeylessCalls = 8;
constexpr int64_t kOwnBudgetBytes = int64_t{128} << 10;
constexpr int kMaxStreamingRequests = 15;
// Longer than a round trip, in which calls and answers may be on their way.
constexpr auto kTransitTime = std::chrono::seconds(2);
// No event tells when the kernel has delivered all that was written.
constexpr auto kDeliveryPollPeriod = std::chrono::milliseconds(20);

// Give or take a tenth, so that clients that came together do not leave so.
GrpcLimits::Duration Jittered(GrpcLimits::Duration age) {
  return age * static_cast<int64_t>(900 + RandomBits() % 201) / 1000;
}

// Returns the memory of a new call, whose caller() is the call's.
absl::StatusOr<MemoryLease> OpenCall(MemoryBudget& budget, ClientId client) {
  MemoryLease memory(std::make_shared<Caller>(budget, client));
  QUIRE_RETURN_IF_ERROR(memory.Resize(kCallBytes, "another call"));
  return memory;
}

}  // namespace

void GrpcConnection::Start(std::unique_ptr<net::Socket> socket,
                           GrpcConnections& all) {
  MutexLock lock(all.mutex);
  if (all.shutting_down) return socket->Close();
  const auto self = std::make_shared<GrpcConnection>(std::move(socket), all);
  all.open.insert(self);
  lock.Unlock();
  self->socket_->OnEvicted([self] { self->Evict(); });
  self->CheckBy(std::min(self->first_call_due_, self->retirement_));
  self->Advance();
}

GrpcConnection::GrpcConnection(std::unique_ptr<net::Socket> socket,
                               GrpcConnections& all)
    : socket_(std::move(socket)),
      all_(all),
      session_(*this, kMaxMetadataBytes),
      context_{session_, all.dispatcher, all.limits},
      own_budget_(kOwnBudgetBytes),
      first_call_due_(Clock::now() + net::kStrangerTimeout) {
  if (const auto& age = all.limits.max_connection_age) {
    retirement_ = Clock::now() + Jittered(*age);
  }
}

void GrpcConnection::ConfirmDelivery() {
  ++all_.unconfirmed;
  socket_->Post([self = shared_from_this()] {
    self->end_to_confirm_ =
        self->total_written_ + self->output_.size() - self->written_;
    self->CheckDelivery();
  });
}

void GrpcConnection::ShutDown() {
  socket_->Post([self = shared_from_this()] {
    if (self->state_ == State::kSilent) return self->Close();
    self->is_shutting_down_ = true;
    self->session_.GoAway();
    self->Advance();
  });
}

void GrpcConnection::Close() {
  if (std::exchange(state_, State::kClosed) == State::kClosed) return;
  const auto self = shared_from_this();
  for (auto& [id, stream] : streams_) stream.OnClosed();
  streams_.clear();
  checks_.clear();
  if (delivery_check_ != kNever) CheckDelivery();
  socket_->Close();
  const MutexLock lock(all_.mutex);
  all_.open.erase(self);
  if (all_.open.empty()) all_.emptied.NotifyAll();
}

bool GrpcConnection::OnHeader(std::string_view name, std::string_view value) {
  head_.Add(name, value);
  return head_.bytes <= kMaxScannedHeaderBytes;
}

void GrpcConnection::OnHeadersEnd(StreamId id) {
  const CallHead head = std::exchange(head_, {});
  const absl::StatusOr<const GrpcMethod*> found = all_.dispatcher.Find(head);
  const GrpcMethod* const method = found.value_or(nullptr);
  std::string request_id;
  if (method != nullptr && method->needs_key) {
    request_id = PublicRequestId(head.request_id.value_or(""));
  }
  TenantId tenant = 0;
  absl::StatusOr<MemoryLease> memory =
      method != nullptr ? Admit(*method, head, tenant) : found.status();
  if (!memory.ok()) {
    if (method != nullptr) {
      method->CountRefusal(request_id, tenant, memory.status());
    }
    Headers refusal = ResponseHeaders(head.HttpStatus());
    AddStatus(memory.status(), refusal);
    if (!request_id.empty()) refusal.emplace_back(kRequestIdHeader, request_id);
    return session_.RespondWithoutBody(id, refusal);
  }
  // Capturing `this` is safe, because Close closes every call.
  auto call = std::make_shared<GrpcCall>(
      memory->caller(), std::move(request_id), [this, id] { Wake(id); });
  const GrpcStream& stream = streams_
                                 .try_emplace(id, context_, id, *method, head,
                                              call, *std::move(memory))
                                 .first->second;
  CountCall(*method, 1);
  first_call_due_ = kNever;
  checks_.emplace(stream.next_check(), id);
  CheckBy(stream.next_check());
}

absl::StatusOr<MemoryLease> GrpcConnection::Admit(const GrpcMethod& method,
                                                  const CallHead& head,
                                                  TenantId& tenant) {
  if (method.takes_stream && streaming_requests_ >= kMaxStreamingRequests) {
    return Overloaded("this connection has {} reflection calls open",
                      streaming_requests_);
  }
  if (!method.needs_key) {
    auto memory = OpenCall(keyless_calls_ < kAssuredKeylessCalls
                               ? own_budget_
                               : all_.dispatcher.keyless_budget(),
                           {.connection = socket_->id()});
    if (memory.ok()) return memory;
    return Overloaded("too many health and reflection calls are open");
  }
  QUIRE_ASSIGN_OR_RETURN(tenant, all_.dispatcher.Authenticate(head));
  if (absl::Status admitted = socket_->Admit(tenant); !admitted.ok()) {
    go_away_ = std::min(go_away_, Clock::now());
    CheckBy(go_away_);
    return admitted;
  }
  return OpenCall(all_.dispatcher.budget(), {tenant, socket_->id()});
}

void GrpcConnection::CountCall(const GrpcMethod& method, int change) {
  (method.needs_key ? keyed_calls_ : keyless_calls_) += change;
  if (method.takes_stream) streaming_requests_ += change;
}

void GrpcConnection::OnData(StreamId id, std::string_view bytes) {
  if (GrpcStream* const stream = Find(id)) stream->OnData(bytes);
}

void GrpcConnection::OnRequestEnd(StreamId id) {
  if (GrpcStream* const stream = Find(id)) stream->OnRequestEnd();
}

size_t GrpcConnection::ReadBody(StreamId id, std::span<char> buffer) {
  GrpcStream* const stream = Find(id);
  return stream != nullptr ? stream->ReadBody(buffer) : 0;
}

void GrpcConnection::OnStreamClosed(StreamId id) {
  GrpcStream* const stream = Find(id);
  if (stream == nullptr) return;
  stream->OnClosed();
  if (stream->method().needs_key) last_answer_ = Clock::now();
  CountCall(stream->method(), -1);
  checks_.erase({stream->next_check(), id});
  streams_.erase(id);
}

GrpcStream* GrpcConnection::Find(StreamId id) {
  const auto found = streams_.find(id);
  return found == streams_.end() ? nullptr : &found->second;
}

void GrpcConnection::Wake(StreamId id) {
  MutexLock lock(mutex_);
  woken_.push_back(id);
  if (std::exchange(is_awake_, true)) return;
  lock.Unlock();
  socket_->Post([self = shared_from_this()] { self->Advance(); });
}

void GrpcConnection::Advance() {
  {
    const MutexLock lock(mutex_);
    is_awake_ = true;
  }
  for (int step = 0; step < kStepsPerTurn; ++step) {
    const bool has_read = Read();
    TakeOutput();
    const bool has_written = Write();
    if (state_ == State::kClosed) return;
    // The connection is busy until its last answer has left `output_`.
    if (keyed_calls_ == 0 && output_.empty()) socket_->SetBusy(false);
    if (!has_read && !has_written && Sleep()) return;
  }
  CountHeldBytes();
  if (std::exchange(has_posted_, true)) return;
  socket_->Post([self = shared_from_this()] {
    self->has_posted_ = false;
    self->Advance();
  });
}

bool GrpcConnection::Read() {
  if (state_ == State::kClosed || awaiting_read_) return false;
  if (state_ == State::kOpen && session_.queued_frames() > kMaxQueuedFrames) {
    return false;
  }
  std::array<char, kReadBytes> buffer;
  const std::optional<size_t> bytes = socket_->Read(std::span(buffer).first(
      socket_->admitted() ? kReadBytes : kStrangerReadBytes));
  if (bytes == 0) {
    awaiting_read_ = true;
    socket_->AwaitRead([self = shared_from_this()] {
      self->awaiting_read_ = false;
      self->Advance();
    });
    return false;
  }
  if (state_ == State::kSilent) {
    state_ = State::kOpen;
    if (!bytes && all_.logs_failed_handshake.exchange(false)) {
      LogInfo(
          "gRPC: a client left before its first request: it may not use TLS, "
          "or not trust --tls-cert (logged only once)");
    }
  }
  if (!bytes ||
      (state_ == State::kOpen && !session_.Receive({buffer.data(), *bytes}))) {
    Close();
  }
  return true;
}

void GrpcConnection::TakeOutput() {
  MutexLock lock(mutex_);
  const std::vector<StreamId> woken = std::exchange(woken_, {});
  lock.Unlock();
  for (const StreamId id : woken) {
    if (GrpcStream* const stream = Find(id)) stream->TakeOutput();
  }
}

bool GrpcConnection::Write() {
  if (state_ != State::kOpen || awaiting_write_) return false;
  const size_t queued = session_.queued_frames();
  if (output_.empty() && !session_.Send(output_, kWriteBytes)) {
    Close();
    return true;
  }
  if (output_.empty()) {
    if (session_.finished()) Linger();
    // The frames of streams that were reset are dropped, and reading may have
    // paused for them.
    return session_.queued_frames() < queued;
  }
  const std::optional<size_t> bytes =
      socket_->Write(std::string_view(output_).substr(written_));
  if (!bytes) {
    Close();
    return true;
  }
  if (*bytes == 0) {
    awaiting_write_ = true;
    socket_->AwaitWrite([self = shared_from_this()] {
      self->awaiting_write_ = false;
      self->Advance();
    });
    close_ = std::min(close_, Clock::now() + all_.limits.stall_timeout);
    CheckBy(close_);
    return false;
  }
  close_ = kNever;
  written_ += *bytes;
  total_written_ += *bytes;
  if (written_ == output_.size()) {
    output_.clear();
    written_ = 0;
  }
  return true;
}

bool GrpcConnection::Sleep() {
  if (output_.empty() && output_.capacity() > kKeptOutputBytes) {
    std::string().swap(output_);
  }
  CountHeldBytes();
  const MutexLock lock(mutex_);
  is_awake_ = !woken_.empty();
  return !is_awake_;
}

void GrpcConnection::CountHeldBytes() {
  const size_t covered = kFixedBytes + streams_.size() * kCallBytes;
  size_t held = std::max(session_.bytes(), covered) - covered +
                std::min(head_.bytes, kMaxMetadataBytes);
  if (!output_.empty()) held += output_.capacity();
  if (keyless_calls_ > 0) held += own_budget_.used();
  socket_->SetHeldBytes(held);
}

// Input that reaches a closed socket resets the connection, which could lose
// the last answers.
void GrpcConnection::Linger() {
  const Clock::time_point now = Clock::now();
  if (is_shutting_down_ && now > last_answer_ + kTransitTime) return Close();
  state_ = State::kLingering;
  // Calls are left only if the client broke the protocol.
  while (!streams_.empty()) OnStreamClosed(streams_.begin()->first);
  socket_->EndWriting();
  close_ = now + kTransitTime;
  CheckBy(close_);
}

void GrpcConnection::Evict() {
  if (state_ == State::kOpen && output_.empty()) {
    // It tells the client which calls are safe to send again.
    session_.GoAway();
    if (session_.Send(output_, kWriteBytes) && !output_.empty()) {
      socket_->Write(output_);
    }
  }
  Close();
}

bool GrpcConnection::IsDelivering(uint64_t end) const {
  return state_ != State::kClosed && socket_->admitted() &&
         Clock::now() < last_answer_ + all_.limits.stall_timeout &&
         total_written_ < end + socket_->undelivered_bytes();
}

void GrpcConnection::CheckDelivery() {
  if (IsDelivering(end_to_confirm_)) {
    delivery_check_ = Clock::now() + kDeliveryPollPeriod;
    return CheckBy(delivery_check_);
  }
  // What has only just arrived has yet to be read.
  if (delivery_check_ != kNever) last_answer_ = Clock::now();
  delivery_check_ = kNever;
  --all_.unconfirmed;
}

void GrpcConnection::CheckTimes() {
  const Clock::time_point now = Clock::now();
  timer_ = kNever;
  if (now >= delivery_check_) CheckDelivery();
  if (state_ == State::kLingering && IsDelivering(total_written_)) {
    close_ = now + kTransitTime;
  }
  if (now >= close_ && state_ == State::kOpen && keyed_calls_ > 0) {
    LogWarning("cut off a gRPC client that stopped reading");
  }
  if (now >= close_) return Close();
  if (now >= first_call_due_) return Evict();
  if (now >= retirement_) {
    retirement_ = kNever;
    session_.AnnounceGoAway();
    go_away_ = std::min(go_away_, now + kTransitTime);
  }
  if (now >= go_away_) {
    go_away_ = kNever;
    session_.GoAway();
  }
  while (!checks_.empty() && checks_.begin()->first <= now) {
    const StreamId id = checks_.extract(checks_.begin()).value().second;
    GrpcStream& stream = *Find(id);
    stream.CheckTimes(now);
    checks_.emplace(stream.next_check(), id);
  }
  CheckBy(
      std::min({close_, first_call_due_, retirement_, go_away_, delivery_check_,
                checks_.empty() ? kNever : checks_.begin()->first}));
  Advance();
}

void GrpcConnection::CheckBy(Clock::time_point time) {
  if (time >= timer_) return;
  timer_ = time;
  socket_->SetTimer(
      std::chrono::ceil<std::chrono::milliseconds>(time - Clock::now()),
      [self = shared_from_this()] { self->CheckTimes(); });
}

}  // namespace quire::scheduler

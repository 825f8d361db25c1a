#include "scheduler/api/http/connection.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "common/log.h"
#include "common/status.h"
#include "common/text.h"
#include "fmt/core.h"
#include "scheduler/api/openai/errors.h"

namespace quire::scheduler::http {
namespace {

constexpr size_t kReadBytes = size_t{32} << 10;
// After this many steps, the loop's other connections get their turn.
constexpr int kStepsPerTurn = 16;
// The most input that is buffered while an earlier request is being answered.
constexpr size_t kMaxPipelinedBytes = size_t{128} << 10;
constexpr size_t kMaxDroppedBytes = size_t{64} << 10;
// A connection's fixed cost covers this much, so that ordinary requests need
// not tell the gate.
constexpr size_t kUncountedBytes = size_t{2} << 10;
constexpr std::string_view kBody = "the request's body";

// Unlike clear(), this gives the memory back.
void Release(std::string& bytes) { std::string().swap(bytes); }

bool KeepsBody(const Request& head) {
  return head.tenant && head.method == "POST";
}

}  // namespace

Response Handler::Refuse(const Request& /*head*/,
                         const absl::Status& error) const {
  return openai::ErrorResponse(error);
}

Response Handler::Refuse(const Request& /*head*/,
                         const HttpError& error) const {
  return openai::ErrorResponse(error.status, error.message);
}

void Connection::Start(std::unique_ptr<net::Socket> socket, Connections& all) {
  const auto connection = std::make_shared<Connection>(std::move(socket), all);
  {
    const MutexLock lock(all.mutex);
    all.open.insert(connection);
  }
  connection->socket_->OnEvicted([connection] { connection->GiveWay(); });
  connection->AwaitRequest(all.limits.first_request_timeout);
  connection->Advance();
}

Connection::Connection(std::unique_ptr<net::Socket> socket, Connections& all)
    : socket_(std::move(socket)), all_(all) {}

void Connection::CutOff() {
  LogWarning("cut off an HTTP client that stopped reading");
  Close();
}

void Connection::GiveWay() {
  // A request that has just arrived gets a refusal, and a probe its answer.
  awaiting_read_ = false;
  Advance();
  Close();
}

void Connection::Close() {
  const State last = std::exchange(state_, State::kClosed);
  if (last == State::kClosed) return;
  if (last == State::kReading || last == State::kResponding) {
    --all_.open_requests;
  }
  reader_.reset();
  caller_.reset();
  output_ = {};
  if (exchange_) {
    exchange_->Detach();
    CountWritten();
    exchange_.reset();
  }
  {
    const MutexLock lock(all_.mutex);
    all_.open.erase(shared_from_this());
  }
  socket_->Close();
}

void Connection::Advance() {
  bool has_more = true;
  for (int step = 0; has_more && step < kStepsPerTurn; ++step) {
    if (state_ == State::kClosed) return;
    // Reading comes last: it goes on during a response only to see the client
    // leave.
    has_more = Write() || TakeOutput() || Parse() || Read();
  }
  CountHeldBytes();
  if (has_more) socket_->Post([self = shared_from_this()] { self->Advance(); });
}

bool Connection::Write() {
  if (output_.empty() || awaiting_write_) return false;
  const std::optional<size_t> bytes = socket_->Write(output_.front());
  if (!bytes) {
    Close();
    return true;
  }
  if (*bytes == 0) {
    awaiting_write_ = true;
    socket_->AwaitWrite([self = shared_from_this()] {
      if (self->state_ == State::kResponding) self->AwaitPing();
      self->Resume(self->awaiting_write_);
    });
    if (state_ == State::kResponding) {
      SetTimer(all_.limits.stall_timeout, &Connection::CutOff);
    }
    return false;
  }
  output_.Consume(*bytes);
  CountWritten();
  return true;
}

bool Connection::TakeOutput() {
  if (state_ != State::kResponding || !output_.empty()) return false;
  if (std::exchange(output_is_last_, false)) {
    FinishResponse();
    return true;
  }
  Exchange::Output taken = exchange_->Take();
  unsent_ += taken.bytes();
  if (taken.start) {
    if (all_.draining || (taken.streamed && framing_.http_1_0)) {
      framing_.keep_alive = false;
    }
    if (taken.streamed) {
      WriteStreamHead(*taken.start, framing_, output_);
      ping_ = taken.start->ping;
      AwaitPing();
    } else {
      WriteResponse(*std::move(taken.start), framing_, output_);
    }
  }
  if (taken.streamed) {
    WriteStreamBytes(std::move(taken.stream_bytes), taken.ended, framing_,
                     output_);
  }
  output_is_last_ = taken.ended;
  if (taken.ended) ping_ = {};
  if (!output_.empty()) is_silent_ = false;
  return taken.ended || !output_.empty();
}

bool Connection::Parse() {
  if (state_ != State::kIdle && state_ != State::kReading) return false;
  if (!has_new_input_) return false;
  if (state_ == State::kIdle) {
    // Some clients send an empty line after a body.
    input_.erase(0, input_.find_first_not_of("\r\n"));
    has_new_input_ = !input_.empty();
    if (!has_new_input_) {
      Release(input_);
      return false;
    }
    StartRequest();
  }
  if (caller_ && !ReserveBody()) return true;
  std::string_view rest = input_;
  const RequestReader::Progress progress = reader_->Read(rest);
  input_.erase(0, input_.size() - rest.size());
  if (input_.size() < input_.capacity() / 4) input_.shrink_to_fit();
  if (caller_ && !DropBody()) return true;

  switch (progress) {
    case RequestReader::Progress::kNeedsMore:
      has_new_input_ = false;
      break;
    case RequestReader::Progress::kHead:
      ScreenHead();
      break;
    case RequestReader::Progress::kWhole: {
      Request request = std::move(reader_->request());
      auto exchange = StartResponse(request, /*request_is_whole=*/true);
      all_.handler.Handle(std::move(request), std::move(exchange));
      break;
    }
    case RequestReader::Progress::kRefused:
      RefuseUnread(reader_->refusal());
      break;
  }
  return true;
}

bool Connection::Read() {
  if (awaiting_read_) return false;
  std::array<char, kReadBytes> buffer;
  const std::optional<size_t> bytes = socket_->Read(buffer);
  if (!bytes) {
    Close();
    return true;
  }
  if (*bytes == 0) {
    awaiting_read_ = true;
    socket_->AwaitRead(
        [self = shared_from_this()] { self->Resume(self->awaiting_read_); });
    return false;
  }
  if (state_ == State::kResponding && input_.size() > kMaxPipelinedBytes) {
    // A client must resend what a closed connection has left unanswered.
    framing_.keep_alive = false;
  }
  const bool is_wanted = state_ == State::kResponding
                             ? framing_.keep_alive
                             : state_ != State::kLingering;
  if (is_wanted) {
    input_.append(buffer.data(), *bytes);
    has_new_input_ = true;
    period_bytes_ += *bytes;
  }
  return true;
}

void Connection::AwaitRequest(ConnectionLimits::Duration timeout) {
  state_ = State::kIdle;
  SetTimer(timeout, &Connection::Close);
}

void Connection::StartRequest() {
  state_ = State::kReading;
  ++all_.open_requests;
  reader_ = RequestReader::Create(all_.limits.max_head_bytes,
                                  all_.limits.max_body_bytes);
  period_bytes_ = input_.size();
  dropped_bytes_ = 0;
  SetTimer(all_.limits.arrival_period, &Connection::CheckArrival);
}

void Connection::ScreenHead() {
  Request& head = reader_->request();
  if (std::optional<Response> refusal = all_.handler.Screen(head)) {
    return StartResponse(head, !reader_->has_body())
        ->Respond(*std::move(refusal));
  }
  MakeCaller();
  absl::Status room =
      head.tenant ? socket_->Admit(*head.tenant) : absl::OkStatus();
  if (KeepsBody(head)) {
    // The body's last growth holds the half that it copies, too.
    const size_t bytes = reader_->body_bytes().value_or(0);
    room.Update(head.body_memory.CheckFits(bytes + bytes / 2, kBody));
  }
  if (!room.ok()) return RefuseUnread(room);
  if (reader_->has_body() && reader_->expects_continue()) {
    output_.Append(std::string(kContinue));
  }
}

void Connection::MakeCaller() {
  Request& head = reader_->request();
  caller_ = std::make_shared<Caller>(
      all_.budget, ClientId{head.tenant.value_or(0), socket_->id()});
  head.body_memory = MemoryLease(caller_);
}

bool Connection::ReserveBody() {
  Request& request = reader_->request();
  const std::optional<size_t> announced = reader_->body_bytes();
  const size_t most = announced.value_or(all_.limits.max_body_bytes);
  const size_t needed = std::min(request.body.size() + input_.size(), most);
  MemoryLease& lease = request.body_memory;
  if (!KeepsBody(request) || needed <= lease.bytes()) return true;

  // Sizes double on the way to `most`, which keeps the copying linear.
  size_t bytes = most;
  while (bytes / 2 >= needed) bytes /= 2;
  // A body goes on only while all of it would fit. Otherwise the starts of
  // large ones would fill the room that is kept for small ones.
  const absl::Status room = lease.Resize(
      std::max(lease.bytes() + bytes, announced.value_or(0)), kBody);
  if (!room.ok()) {
    RefuseUnread(room);
    return false;
  }
  // Reserving in place would round the capacity up.
  std::string larger;
  larger.reserve(bytes);
  larger.append(request.body).swap(request.body);
  Release(larger);
  lease.Force(bytes);
  return true;
}

bool Connection::DropBody() {
  Request& request = reader_->request();
  if (KeepsBody(request)) return true;
  dropped_bytes_ += request.body.size();
  Release(request.body);
  if (dropped_bytes_ <= kMaxDroppedBytes) return true;
  RefuseUnread(
      HttpError{413, fmt::format("only a POST may have a body of over {}",
                                 FormatBytes(kMaxDroppedBytes))});
  return false;
}

void Connection::CheckArrival() {
  if (std::exchange(period_bytes_, 0) >= all_.limits.min_arrival_bytes) {
    return SetTimer(all_.limits.arrival_period, &Connection::CheckArrival);
  }
  RefuseUnread(HttpError{408, "the request is arriving too slowly"});
}

std::shared_ptr<Exchange> Connection::StartResponse(const Request& head,
                                                    bool request_is_whole) {
  // `head` may belong to the reader, which is released below.
  const std::string headers = all_.handler.HeadersFor(head);
  if (!caller_) MakeCaller();
  state_ = State::kResponding;
  framing_ = reader_->framing();
  if (!request_is_whole) framing_.keep_alive = false;
  reader_.reset();
  if (awaiting_write_) {
    SetTimer(all_.limits.stall_timeout, &Connection::CutOff);
  } else {
    socket_->CancelTimer();
  }
  // Capturing `this` is safe, because Close detaches the exchange.
  exchange_ =
      std::make_shared<Exchange>(std::exchange(caller_, nullptr), [this] {
        socket_->Post([self = shared_from_this()] { self->Advance(); });
      });
  exchange_->AddHeaders(headers);
  return exchange_;
}

template <typename Error>
void Connection::RefuseUnread(const Error& error) {
  Response refusal = all_.handler.Refuse(reader_->request(), error);
  StartResponse(reader_->request(), /*request_is_whole=*/false)
      ->Respond(std::move(refusal));
}

void Connection::AwaitPing() {
  if (ping_.empty()) return socket_->CancelTimer();
  SetTimer(all_.limits.ping_period, &Connection::SendPing);
}

void Connection::SendPing() {
  AwaitPing();
  if (ping_.empty() || !std::exchange(is_silent_, true)) return;
  WriteStreamBytes(std::string(ping_), /*is_last=*/false, framing_, output_);
  Advance();
}

void Connection::FinishResponse() {
  std::exchange(exchange_, nullptr)->Detach();
  --all_.open_requests;
  socket_->SetBusy(false);
  if (framing_.keep_alive) return AwaitRequest(all_.limits.idle_timeout);
  state_ = State::kLingering;
  Release(input_);
  socket_->EndWriting();
  SetTimer(all_.limits.linger_timeout, &Connection::Close);
}

void Connection::CountWritten() {
  const size_t held = output_.held_bytes();
  if (held >= unsent_) return;
  exchange_->caller()->RemoveUnsent(std::exchange(unsent_, held) - held);
}

void Connection::CountHeldBytes() {
  size_t bytes = input_.capacity() + (reader_ ? reader_->head_bytes() : 0);
  // Nothing refuses a probe's output, so the limit on strangers must bound it.
  if (!socket_->admitted()) bytes += output_.held_bytes();
  socket_->SetHeldBytes(bytes <= kUncountedBytes ? 0 : bytes);
}

void Connection::SetTimer(ConnectionLimits::Duration delay,
                          void (Connection::*action)()) {
  socket_->SetTimer(delay,
                    [self = shared_from_this(), action] { (*self.*action)(); });
}

void Connection::Resume(bool& awaiting) {
  awaiting = false;
  Advance();
}

}  // namespace quire::scheduler::http

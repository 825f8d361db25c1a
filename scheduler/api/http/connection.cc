#include "scheduler/api/http/connection.h"

#include <array>
#include <string_view>
#include <utility>

#include "common/error_details.h"
#include "common/log.h"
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
constexpr size_t kSmallBodyBytes = size_t{64} << 10;

// Unlike clear(), this gives the memory back.
void Release(std::string& bytes) { std::string().swap(bytes); }

}  // namespace

void Connection::Start(std::unique_ptr<net::Socket> socket, Connections& all) {
  MutexLock lock(all.mutex);
  const bool is_extra =
      all.open.size() - all.extra >= all.limits.max_connections;
  if (is_extra && all.extra >= all.limits.max_extra_connections) return;
  const auto connection =
      std::make_shared<Connection>(std::move(socket), all, is_extra);
  all.open.insert(connection);
  all.extra += is_extra ? 1 : 0;
  lock.Unlock();
  connection->AwaitRequest();
  connection->Advance();
}

Connection::Connection(std::unique_ptr<net::Socket> socket, Connections& all,
                       bool is_extra)
    : socket_(std::move(socket)), all_(all), is_extra_(is_extra) {}

void Connection::CutOff() {
  LogWarning("cut off an HTTP client that stopped reading");
  Close();
}

void Connection::Close() {
  const State last = std::exchange(state_, State::kClosed);
  if (last == State::kClosed) return;
  if (last == State::kReading || last == State::kResponding) {
    --all_.open_requests;
  }
  ReleaseRequest();
  if (exchange_) std::exchange(exchange_, nullptr)->Detach();
  {
    // Free the connection's place first, in case the client reconnects at once.
    const MutexLock lock(all_.mutex);
    all_.open.erase(shared_from_this());
    all_.extra -= is_extra_ ? 1 : 0;
  }
  socket_->Close();
}

void Connection::Advance() {
  for (int step = 0; step < kStepsPerTurn; ++step) {
    if (exchange_ && exchange_->overflowed()) Close();
    if (state_ == State::kClosed) return;
    // Reading comes last: it goes on during a response only to see the client
    // leave.
    if (!Write() && !TakeOutput() && !Parse() && !Read()) return;
  }
  socket_->Post([self = shared_from_this()] { self->Advance(); });
}

bool Connection::Write() {
  if (output_.empty() || awaiting_write_) return false;
  const std::optional<size_t> bytes =
      socket_->Write(std::string_view(output_).substr(written_));
  if (!bytes) {
    Close();
    return true;
  }
  if (*bytes == 0) {
    awaiting_write_ = true;
    socket_->AwaitWrite([self = shared_from_this()] {
      if (self->state_ == State::kResponding) self->socket_->CancelTimer();
      self->Resume(self->awaiting_write_);
    });
    if (state_ == State::kResponding) {
      SetTimer(all_.limits.stall_timeout, &Connection::CutOff);
    }
    return false;
  }
  written_ += *bytes;
  if (written_ == output_.size()) {
    Release(output_);
    written_ = 0;
  }
  return true;
}

bool Connection::TakeOutput() {
  if (state_ != State::kResponding || !output_.empty()) return false;
  if (std::exchange(output_is_last_, false)) {
    FinishResponse();
    return true;
  }
  const Exchange::Output taken = exchange_->Take();
  if (taken.start) {
    if (all_.draining || (taken.streamed && framing_.http_1_0)) {
      framing_.keep_alive = false;
    }
    (taken.streamed ? WriteStreamHead : WriteResponse)(*taken.start, framing_,
                                                       output_);
  }
  if (taken.streamed) {
    WriteStreamBytes(taken.stream_bytes, taken.ended, framing_, output_);
  }
  output_is_last_ = taken.ended;
  return taken.ended || !output_.empty();
}

bool Connection::Parse() {
  if (state_ != State::kIdle && state_ != State::kReading) return false;
  if (!has_new_input_) return false;
  if (state_ == State::kIdle) {
    // Some clients send an empty line after a body.
    input_.erase(0, input_.find_first_not_of("\r\n"));
    has_new_input_ = !input_.empty();
    if (!has_new_input_) return false;
    StartRequest();
  }
  std::string_view rest = input_;
  const RequestReader::Progress progress = reader_->Read(rest);
  input_.erase(0, input_.size() - rest.size());
  if (input_.empty()) Release(input_);

  switch (progress) {
    case RequestReader::Progress::kNeedsMore:
      has_new_input_ = false;
      CountArrivingBody();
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

void Connection::AwaitRequest() {
  state_ = State::kIdle;
  SetTimer(is_extra_ ? all_.limits.linger_timeout : all_.limits.idle_timeout,
           &Connection::Close);
}

void Connection::StartRequest() {
  state_ = State::kReading;
  ++all_.open_requests;
  reader_ = RequestReader::Create(all_.limits.max_head_bytes,
                                  all_.limits.max_body_bytes);
  period_bytes_ = input_.size();
  SetTimer(all_.limits.arrival_period, &Connection::CheckArrival);
}

void Connection::ScreenHead() {
  Request& head = reader_->request();
  head.over_connection_limit = is_extra_;
  if (std::optional<Response> refusal = all_.handler.Screen(head)) {
    StartResponse(head, !reader_->has_body())->Respond(*std::move(refusal));
  } else if (reader_->has_body() && reader_->expects_continue()) {
    output_ += kContinue;
  }
}

void Connection::CountArrivingBody() {
  const size_t bytes = reader_->request().body.size();
  // Probes need no key, so their bodies must not take the room of others.
  if (bytes > kSmallBodyBytes && reader_->request().method != "POST") {
    return RefuseUnread(openai::ErrorResponse(
        413, fmt::format("only a POST may have a body of over {}",
                         FormatBytes(kSmallBodyBytes))));
  }
  const size_t growth = bytes - std::exchange(arriving_bytes_, bytes);
  const size_t total = all_.arriving_bytes.fetch_add(growth) + growth;
  if (bytes <= kSmallBodyBytes || total <= all_.limits.max_arriving_bytes) {
    return;
  }
  RefuseUnread(openai::ErrorResponse(
      Overloaded("over {} of request bodies are arriving at once",
                 FormatBytes(all_.limits.max_arriving_bytes))));
}

void Connection::CheckArrival() {
  if (std::exchange(period_bytes_, 0) >= all_.limits.min_arrival_bytes) {
    return SetTimer(all_.limits.arrival_period, &Connection::CheckArrival);
  }
  RefuseUnread(
      openai::ErrorResponse(408, "the request is arriving too slowly"));
}

std::shared_ptr<Exchange> Connection::StartResponse(const Request& head,
                                                    bool request_is_whole) {
  // `head` may belong to the reader, which is released below.
  const std::string headers = all_.handler.HeadersFor(head);
  auto caller = std::make_shared<Caller>(all_.budget,
                                         ClientId{head.tenant, socket_->id()});
  state_ = State::kResponding;
  framing_ = reader_->framing();
  if (!request_is_whole || is_extra_) framing_.keep_alive = false;
  ReleaseRequest();
  if (awaiting_write_) {
    SetTimer(all_.limits.stall_timeout, &Connection::CutOff);
  } else {
    socket_->CancelTimer();
  }
  // Capturing `this` is safe, because Close detaches the exchange.
  exchange_ = std::make_shared<Exchange>(
      std::move(caller),
      [this] {
        socket_->Post([self = shared_from_this()] { self->Advance(); });
      },
      all_.limits.max_unsent_bytes);
  exchange_->AddHeaders(headers);
  return exchange_;
}

void Connection::RefuseUnread(Response refusal) {
  StartResponse(reader_->request(), /*request_is_whole=*/false)
      ->Respond(std::move(refusal));
}

void Connection::FinishResponse() {
  std::exchange(exchange_, nullptr)->Detach();
  --all_.open_requests;
  if (framing_.keep_alive) return AwaitRequest();
  state_ = State::kLingering;
  Release(input_);
  socket_->EndWriting();
  SetTimer(all_.limits.linger_timeout, &Connection::Close);
}

void Connection::ReleaseRequest() {
  reader_.reset();
  all_.arriving_bytes -= std::exchange(arriving_bytes_, 0);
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

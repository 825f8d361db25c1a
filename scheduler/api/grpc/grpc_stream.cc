#include "scheduler/api/grpc/grpc_stream.h"

#include <algorithm>
#include <utility>

#include "common/log.h"
#include "common/status.h"
#include "scheduler/api/grpc/grpc_headers.h"

namespace quire::scheduler {
namespace {

absl::Status DeadlinePassed() {
  return DeadlineExceeded("the call's deadline has passed");
}

}  // namespace

GrpcStream::GrpcStream(Context& context, StreamId id, const GrpcMethod& method,
                       const CallHead& head, std::shared_ptr<GrpcCall> call,
                       MemoryLease memory)
    : context_(context),
      id_(id),
      method_(method),
      call_(std::move(call)),
      memory_(std::move(memory)),
      reader_(std::in_place, call_->caller(),
              EncodingNamed(head.encoding.value_or("")),
              method.max_message_bytes()) {
  const Clock::time_point now = Clock::now();
  if (const auto timeout = ParseTimeout(head.timeout.value_or(""))) {
    deadline_ = now + *timeout;
    // A client cancels a call that runs out of time. Its timer fires first,
    // because it started earlier and because the timeout that it sends is
    // rounded up by a few percent.
    expiry_ = deadline_ - *timeout / 25 - std::chrono::milliseconds(100);
  }
  StartArrivalPeriod(now);
  PlanCheck(now);
}

void GrpcStream::OnData(std::string_view bytes) {
  if (reader_ && method_.needs_key) context_.arrived_bytes += bytes.size();
  while (reader_ && !bytes.empty()) {
    if (method_.takes_stream && !reader_->within_message()) {
      StartArrivalPeriod(Clock::now());
    }
    auto message = reader_->Read(bytes);
    if (!message.ok()) return Refuse(message.status());
    if (!*message) return;
    if (!method_.takes_stream) reader_.reset();
    context_.dispatcher.Deliver(method_, call_, **std::move(message));
  }
}

void GrpcStream::OnRequestEnd() {
  if (!reader_) return;
  if (!method_.takes_stream || reader_->within_message()) {
    return Refuse(Internal("the request ended without a whole message"));
  }
  reader_.reset();
  call_->Finish(absl::OkStatus());
}

void GrpcStream::Refuse(const absl::Status& error) {
  reader_.reset();
  RefuseMessage(method_, *call_, error);
}

void GrpcStream::TakeOutput() {
  if (has_ended_) return;
  GrpcCall::Output taken = call_->Take();
  if (taken.ending) {
    reader_.reset();
    output_.ending = std::move(taken.ending);
    output_.trailers = std::move(taken.trailers);
  }
  if (output_.messages.empty() && !taken.messages.empty()) {
    last_progress_ = Clock::now();
    if (std::exchange(has_responded_, true)) {
      context_.session.ResumeBody(id_);
    } else {
      context_.session.StartResponse(id_, ResponseHeaders());
    }
  }
  output_.messages.splice(output_.messages.end(), taken.messages);
  EndIfWritten();
}

size_t GrpcStream::ReadBody(std::span<char> buffer) {
  size_t filled = 0;
  while (filled < buffer.size() && !output_.messages.empty()) {
    GrpcCall::Message& message = output_.messages.front();
    const MessagePrefix prefix = PrefixFor(message.bytes.size());
    const std::string_view rest =
        written_ < prefix.size()
            ? std::string_view(prefix.begin() + written_, prefix.end())
            : std::string_view(message.bytes).substr(written_ - prefix.size());
    const size_t bytes = rest.copy(&buffer[filled], buffer.size() - filled);
    filled += bytes;
    written_ += bytes;
    if (written_ < prefix.size() + message.bytes.size()) continue;
    written_ = 0;
    call_->caller()->RemoveUnsent(UnsentBytes(message));
    if (message.on_written) message.on_written();
    output_.messages.pop_front();
  }
  if (!output_.messages.empty()) last_progress_ = Clock::now();
  EndIfWritten();
  return filled;
}

void GrpcStream::EndIfWritten() {
  if (has_ended_ || !output_.ending || !output_.messages.empty()) return;
  has_ended_ = true;
  // A client may retry only a call whose first headers were its last.
  Headers last = has_responded_ ? Headers() : ResponseHeaders();
  AddStatus(*output_.ending, last);
  std::ranges::move(output_.trailers, std::back_inserter(last));
  if (has_responded_) return context_.session.SendTrailers(id_, last);
  context_.session.RespondWithoutBody(id_, last);
}

void GrpcStream::OnClosed() {
  if (has_ended_) return CloseCall(absl::OkStatus());
  CloseCall(Clock::now() >= expiry_ ? DeadlinePassed()
                                    : Cancelled("the call was cancelled"));
}

void GrpcStream::CheckTimes(Clock::time_point now) {
  const GrpcLimits& limits = context_.limits;
  if (now >= deadline_) {
    Abort(DeadlinePassed());
  } else if (!output_.messages.empty() &&
             now >= last_progress_ + limits.stall_timeout) {
    if (method_.needs_key) {
      LogWarning("cut off a gRPC client that stopped reading");
    }
    Abort(Cancelled("the client stopped reading"));
  } else if (reader_ && now >= arrival_due_) {
    const bool is_idle = method_.takes_stream && !reader_->within_message();
    const bool others_arrive =
        method_.needs_key &&
        context_.arrived_bytes - arrived_before_ >= limits.min_arrival_bytes;
    StartArrivalPeriod(now);
    if (!is_idle && !others_arrive) {
      Abort(DeadlineExceeded("the request is arriving too slowly"));
    }
  }
  PlanCheck(now);
}

void GrpcStream::StartArrivalPeriod(Clock::time_point now) {
  arrival_due_ = now + context_.limits.arrival_period;
  arrived_before_ = context_.arrived_bytes;
}

// A stall that starts after `now` cannot end the call before this check, so
// writing never has to touch a timer.
void GrpcStream::PlanCheck(Clock::time_point now) {
  const Clock::time_point stall_due =
      (output_.messages.empty() ? now : last_progress_) +
      context_.limits.stall_timeout;
  const Clock::time_point never = Clock::time_point::max();
  next_check_ =
      has_ended_
          ? never
          : std::min({deadline_, stall_due, reader_ ? arrival_due_ : never});
}

void GrpcStream::Abort(const absl::Status& why) {
  call_->Finish(why);
  TakeOutput();
  // Trailers cannot pass the messages before them.
  if (!std::exchange(has_ended_, true)) context_.session.Cancel(id_);
  CloseCall(why);
}

void GrpcStream::CloseCall(const absl::Status& why) {
  reader_.reset();
  std::list<GrpcCall::Message> dropped = call_->Close(why).messages;
  dropped.splice(dropped.end(), output_.messages);
  for (const GrpcCall::Message& message : dropped) {
    call_->caller()->RemoveUnsent(UnsentBytes(message));
  }
}

}  // namespace quire::scheduler

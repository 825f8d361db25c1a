#include "scheduler/api/grpc/reply_sender.h"

#include <utility>

#include "scheduler/api/grpc/grpc_replies.h"

namespace quire::scheduler {
namespace {

// A reply of this size takes a fraction of a millisecond to serialize.
constexpr size_t kSmallReplyBytes = size_t{256} << 10;

// A measure of the work of serializing `reply`.
size_t BytesOf(const Reply& reply) {
  constexpr size_t kPromptTokenBytes = size_t{1} << 10;
  return reply.memory_bytes + reply.prompt.logprobs.size() * kPromptTokenBytes;
}

}  // namespace

ReplySender::ReplySender(std::shared_ptr<GrpcCall> call,
                         const RequestPath& path,
                         std::shared_ptr<TaskQueue> bulk_work)
    : call_(std::move(call)), path_(path), bulk_work_(std::move(bulk_work)) {}

ReplySender::~ReplySender() {
  call_->caller()->RemoveUnsent(backlog_.unsent_bytes);
}

void ReplySender::Add(absl::StatusOr<Reply> piece) {
  MutexLock lock(mutex_);
  if (!piece.ok() || piece->usage) backlog_.ending = piece.status();
  // The last piece brings its own lease.
  if (!backlog_.ending && (is_busy_ || BytesOf(*piece) > kSmallReplyBytes)) {
    call_->caller()->AddUnsent(piece->memory_bytes);
    backlog_.unsent_bytes += piece->memory_bytes;
  }
  if (piece.ok() && backlog_.reply) {
    backlog_.reply->Append(*std::move(piece));
  } else if (piece.ok()) {
    backlog_.reply = *std::move(piece);
  }
  if (std::exchange(is_busy_, true)) return;
  lock.Unlock();
  SendBacklog();
}

void ReplySender::SendBacklog() {
  MutexLock lock(mutex_);
  Backlog backlog = std::exchange(backlog_, {});
  is_busy_ = backlog.reply || backlog.ending;
  if (!is_busy_) return;
  lock.Unlock();
  const size_t bytes = backlog.reply ? BytesOf(*backlog.reply) : 0;
  if (bytes <= kSmallReplyBytes) return Send(backlog);
  bulk_work_->Post(call_->caller()->client(), bytes,
                   [self = shared_from_this(), backlog = std::move(backlog)](
                       const absl::Status& /*queued*/) {
                     // A reply that has been paid for is sent even at shutdown.
                     self->Send(backlog);
                   });
}

void ReplySender::Send(const Backlog& backlog) {
  Caller& caller = *call_->caller();
  if (!backlog.reply) return call_->Finish(*backlog.ending);
  if (!caller.has_left()) {
    Serialized message =
        SerializeReply(*backlog.reply, call_->request_id(), path_);
    if (!message.ok() || (backlog.ending && backlog.ending->ok())) {
      call_->Answer(std::move(message));
    } else {
      call_->Send({*std::move(message),
                   [self = shared_from_this()] { self->SendBacklog(); }});
      if (backlog.ending) call_->Finish(*backlog.ending);
    }
  }
  if (backlog.unsent_bytes > 0) caller.RemoveUnsent(backlog.unsent_bytes);
}

}  // namespace quire::scheduler

#include "scheduler/api/grpc/grpc_dispatcher.h"

#include <algorithm>
#include <utility>

#include "common/error_details.h"
#include "common/escape.h"
#include "common/status.h"
#include "common/text.h"

namespace quire::scheduler {
namespace {

// A message up to this size takes at most about a millisecond to parse.
constexpr size_t kSmallMessageBytes = size_t{16} << 10;
constexpr int64_t kKeylessBudgetBytes = int64_t{4} << 20;

// Runs the method, unless the message inflates to more than `max_bytes`.
bool TryToRun(const GrpcMethod& method, const std::shared_ptr<GrpcCall>& call,
              RequestMessage& message, size_t max_bytes) {
  const absl::StatusOr<bool> fits = Inflate(message, max_bytes);
  if (!fits.ok()) {
    RefuseMessage(method, *call, fits.status());
  } else if (*fits) {
    method.on_message(call, std::move(message));
  } else if (max_bytes == method.max_message_bytes()) {
    RefuseMessage(method, *call, MessageTooLarge(max_bytes));
  } else {
    return false;
  }
  return true;
}

}  // namespace

GrpcDispatcher::GrpcDispatcher(MemoryBudget& budget,
                               std::shared_ptr<TaskQueue> bulk_work,
                               ApiKeys api_keys, OriginPolicy origins)
    : budget_(budget),
      keyless_budget_(kKeylessBudgetBytes),
      bulk_work_(std::move(bulk_work)),
      api_keys_(std::move(api_keys)),
      origins_(std::move(origins)) {}

void GrpcDispatcher::Add(const std::string& path, GrpcMethod method) {
  QUIRE_CHECK(!method.needs_key || !method.takes_stream);
  methods_.emplace(path, std::move(method));
}

absl::StatusOr<const GrpcMethod*> GrpcDispatcher::Find(
    const CallHead& head) const {
  if (head.bytes > kMaxMetadataBytes) {
    return ResourceExhausted("the call's metadata is larger than {}",
                             FormatBytes(kMaxMetadataBytes));
  }
  if (head.HttpStatus() != 200) {
    return Internal("this port takes only a POST of application/grpc");
  }
  if (head.timeout && !ParseTimeout(*head.timeout)) {
    return Internal("grpc-timeout is malformed");
  }
  const std::string path = head.path.value_or("");
  const auto found = methods_.find(path);
  if (found != methods_.end()) return &found->second;
  return Unimplemented("there is no method {}",
                       Quoted(path.substr(0, kMaxQuotedBytes)));
}

absl::StatusOr<TenantId> GrpcDispatcher::Authenticate(
    const CallHead& head) const {
  // Over TLS a browser speaks HTTP/2, and so a page can post to this port.
  if (head.origin) {
    QUIRE_RETURN_IF_ERROR(origins_.Check(*head.origin, /*host=*/""));
  }
  return api_keys_.Check(head.authorization.value_or(""));
}

void GrpcDispatcher::Deliver(const GrpcMethod& method,
                             const std::shared_ptr<GrpcCall>& call,
                             RequestMessage message) const {
  const size_t bytes = message.bytes.size();
  const size_t small = std::min(kSmallMessageBytes, method.max_message_bytes());
  if (bytes <= small && TryToRun(method, call, message, small)) return;
  bulk_work_->Post(
      call->caller()->client(), std::max(bytes, small),
      [method, call,
       message = std::move(message)](const absl::Status& queued) mutable {
        if (call->caller()->has_left()) {
          // The call has closed, so this runs at once.
          call->OnClosed([&](const absl::Status& why) {
            method.CountRefusal(call->request_id(),
                                call->caller()->client().tenant, why);
          });
        } else if (queued.ok()) {
          TryToRun(method, call, message, method.max_message_bytes());
        } else {
          RefuseMessage(method, *call, queued);
        }
      });
}

void RefuseMessage(const GrpcMethod& method, GrpcCall& call,
                   const absl::Status& error) {
  // As on HTTP, bytes that never made a message are not counted as a request.
  // Their codes would pass for an overload, or for the server's own failure.
  if (!ReasonOf(error).empty() || absl::IsUnavailable(error)) {
    method.CountRefusal(call.request_id(), call.caller()->client().tenant,
                        error);
  }
  call.Finish(error);
}

}  // namespace quire::scheduler

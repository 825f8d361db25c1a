#include "scheduler/api/grpc/inference_service.h"

#include <string>
#include <string_view>
#include <utility>

#include "common/error_details.h"
#include "common/escape.h"
#include "common/status.h"
#include "scheduler/api/grpc/reply_sender.h"

namespace quire::scheduler {
namespace {

// A callback that answers `call` with its argument.
template <typename Serializer>
auto Answering(const std::shared_ptr<GrpcCall>& call, Serializer serialize) {
  return [call, serialize](const auto& result) {
    call->Answer(result.ok() ? serialize(*result) : result.status());
  };
}

}  // namespace

InferenceService::InferenceService(RequestPath& path, const Router& router,
                                   ServerFacts facts)
    : path_(path), router_(router), facts_(std::move(facts)) {}

void InferenceService::AddTo(GrpcDispatcher& dispatcher) {
  const auto self = shared_from_this();
  const auto add = [&](std::string_view name, auto answer,
                       bool generates = false) {
    GrpcMethod method = {.on_message = std::bind_front(answer, self)};
    if (generates) {
      method.on_refused = [self](const std::string& id, TenantId tenant,
                                 const absl::Status& why) {
        self->path_.CountRefusal(id, tenant, why);
      };
    }
    dispatcher.Add(fmt::format("/{}/{}", kInferenceService, name),
                   std::move(method));
  };
  add("Generate", &InferenceService::Generate, /*generates=*/true);
  add("GenerateStream", &InferenceService::GenerateStream, /*generates=*/true);
  add("Tokenize", &InferenceService::Tokenize);
  add("Detokenize", &InferenceService::Detokenize);
  add("ReleaseSession", &InferenceService::ReleaseSession);
  add("GetStatus", &InferenceService::GetStatus);
  // Only its message says whether it generates.
  add("CallRoute", &InferenceService::CallRoute);
}

template <typename T>
absl::StatusOr<T> InferenceService::Read(
    GrpcCall& call, RequestMessage& message,
    absl::StatusOr<T> (*parse)(RequestMessage&, Envelope&)) const {
  Envelope envelope;
  absl::StatusOr<T> parsed = parse(message, envelope);
  // Whoever takes the request counts it anew, and it must not count twice.
  message.memory.Force(0);
  if (!envelope.unknown.empty()) {
    call.AddTrailer("x-ignored-fields",
                    path_.ignored_fields().Report(envelope.unknown));
  }
  if (!envelope.model.empty()) {
    QUIRE_RETURN_IF_ERROR(facts_.models.Resolve(envelope.model).status());
  }
  return parsed;
}

void InferenceService::Generate(const Call& call, RequestMessage message) {
  StartGenerating(call, std::move(message), /*stream=*/false);
}

void InferenceService::GenerateStream(const Call& call,
                                      RequestMessage message) {
  StartGenerating(call, std::move(message), /*stream=*/true);
}

void InferenceService::StartGenerating(const Call& call, RequestMessage message,
                                       bool stream) {
  auto request = Read(*call, message, ParseGenerateRequest);
  const absl::Status valid =
      request.ok() ? CheckFingerprint(request->fingerprint) : request.status();
  if (!valid.ok()) {
    path_.CountRefusal(call->request_id(), call->caller()->client().tenant,
                       valid);
    return call->Finish(valid);
  }
  request->stream = stream;
  request->public_id = call->request_id();
  CountAsOpen(*call);
  const auto sender =
      std::make_shared<ReplySender>(call, path_, router_.bulk_work());
  const RequestId id = path_.Generate(
      call->caller(), *std::move(request),
      [sender](absl::StatusOr<Reply> piece) { sender->Add(std::move(piece)); });
  call->OnClosed([this, id](const absl::Status& why) {
    // A piece that could not be serialized ends the call before its request.
    path_.Cancel(id, why.ok() ? absl::CancelledError() : why);
  });
}

void InferenceService::Tokenize(const Call& call, RequestMessage message) {
  auto request = Read(*call, message, ParseTokenizeRequest);
  if (!request.ok()) return call->Finish(request.status());
  path_.Tokenize(call->caller(), std::move(request->prompt),
                 request->add_special_tokens, Answering(call, SerializeTokens));
}

void InferenceService::Detokenize(const Call& call, RequestMessage message) {
  auto request = Read(*call, message, ParseDetokenizeRequest);
  if (!request.ok()) return call->Finish(request.status());
  path_.Detokenize(call->caller(), std::move(request->tokens),
                   request->skip_special_tokens,
                   Answering(call, SerializeText));
}

void InferenceService::ReleaseSession(const Call& call,
                                      RequestMessage message) {
  const auto id = Read(*call, message, ParseReleaseSessionRequest);
  if (!id.ok()) return call->Finish(id.status());
  path_.ReleaseSession(
      *call->caller(), *id, [call](const absl::Status& status) {
        // The response has no fields, and so no bytes.
        call->Answer(status.ok() ? Serialized(std::string()) : status);
      });
}

void InferenceService::GetStatus(const Call& call, RequestMessage /*message*/) {
  call->Answer(SerializeStatus(path_.GetStatus(), facts_));
}

void InferenceService::CallRoute(const Call& call, RequestMessage message) {
  auto request = Read(*call, message, ParseCallRouteRequest);
  if (!request.ok()) return call->Finish(request.status());
  const Route* const route = router_.Find(request->route);
  const bool is_post = route != nullptr && route->method == "POST";
  if (absl::Status ours = CheckFingerprint(request->fingerprint); !ours.ok()) {
    if (is_post && route->kind == Route::Kind::kGeneration) {
      path_.CountRefusal(call->request_id(), call->caller()->client().tenant,
                         ours);
    }
    return call->Finish(std::move(ours));
  }
  if (!is_post) {
    return call->Finish(
        InvalidField("route",
                     "is {}; it must be a path that takes POST, such as "
                     "/v1/chat/completions",
                     Quoted(request->route.substr(0, kMaxQuotedBytes))));
  }
  RouteCall& routed = request->call;
  routed.request_id = call->request_id();
  routed.body_memory = std::move(message.memory);
  routed.body_memory.Force(routed.body.size() + routed.defaults.size());
  routed.exchange =
      std::make_shared<Exchange>(call->caller(), [call](Response answer) {
        call->Answer(SerializeResponse(std::move(answer), call->request_id()));
      });
  CountAsOpen(*call);
  call->OnClosed([exchange = routed.exchange](const absl::Status& why) {
    exchange->Detach(why.ok() ? absl::CancelledError() : why);
  });
  router_.Dispatch(*route, std::move(routed));
}

void InferenceService::CountAsOpen(GrpcCall& call) {
  ++open_generations_;
  call.OnClosed([this](const absl::Status& /*why*/) { --open_generations_; });
}

absl::Status InferenceService::CheckFingerprint(
    const std::string& fingerprint) const {
  if (fingerprint.empty() ||
      fingerprint == Fingerprint(path_.GetStatus(), facts_)) {
    return absl::OkStatus();
  }
  return Unavailable(
      "fingerprint is not this server's: it has another model or other "
      "settings, or is still loading");
}

}  // namespace quire::scheduler

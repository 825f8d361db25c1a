#ifndef QUIRE_SCHEDULER_API_GRPC_INFERENCE_SERVICE_H_
#define QUIRE_SCHEDULER_API_GRPC_INFERENCE_SERVICE_H_

#include <atomic>
#include <memory>

#include "scheduler/api/grpc/grpc_dispatcher.h"
#include "scheduler/api/grpc/grpc_replies.h"
#include "scheduler/api/grpc/grpc_requests.h"
#include "scheduler/api/request_path.h"
#include "scheduler/api/router.h"

namespace quire::scheduler {

// The methods of quire.v1.Inference. Thread-safe.
class InferenceService : public std::enable_shared_from_this<InferenceService> {
 public:
  // A queued message may keep the service alive for as long as `router`.
  InferenceService(RequestPath& path, const Router& router, ServerFacts facts);

  void AddTo(GrpcDispatcher& dispatcher);

  // Generate, GenerateStream and CallRoute calls that are not fully answered.
  int open_generations() const { return open_generations_; }

 private:
  using Call = std::shared_ptr<GrpcCall>;

  void Generate(const Call& call, RequestMessage message);
  void GenerateStream(const Call& call, RequestMessage message);
  void Tokenize(const Call& call, RequestMessage message);
  void Detokenize(const Call& call, RequestMessage message);
  void ReleaseSession(const Call& call, RequestMessage message);
  void GetStatus(const Call& call, RequestMessage message);
  void CallRoute(const Call& call, RequestMessage message);

  void StartGenerating(const Call& call, RequestMessage message, bool stream);
  void CountAsOpen(GrpcCall& call);
  // Refuses a request that is meant for another server.
  absl::Status CheckFingerprint(const std::string& fingerprint) const;

  // Parses a request, checks the model that it names, and tells the client
  // which fields were ignored.
  template <typename T>
  absl::StatusOr<T> Read(GrpcCall& call, RequestMessage& message,
                         absl::StatusOr<T> (*parse)(RequestMessage&,
                                                    Envelope&)) const;

  RequestPath& path_;
  const Router& router_;
  const ServerFacts facts_;
  std::atomic<int> open_generations_ = 0;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_GRPC_INFERENCE_SERVICE_H_

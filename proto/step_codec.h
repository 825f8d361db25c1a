// Steps to and from their wire form. Decoding checks the form alone; the
// receiver checks what the values mean.

#ifndef QUIRE_PROTO_STEP_CODEC_H_
#define QUIRE_PROTO_STEP_CODEC_H_

#include "absl/status/statusor.h"
#include "common/step/limits.h"
#include "common/step/plan.h"
#include "quire/worker_protocol/worker.pb.h"

namespace quire {

// Raise it with every change to worker.proto.
inline constexpr int kWorkerProtocolVersion = 5;

// The metadata in which a worker shows the shared secret.
inline constexpr char kWorkerSecretHeader[] = "quire-worker-secret";

void EncodeLimits(const StepLimits& limits, worker_protocol::Limits* wire);
StepLimits DecodeLimits(const worker_protocol::Limits& wire);

void EncodeVocabulary(const GrammarVocabulary& vocabulary,
                      worker_protocol::GrammarVocabulary* wire);
absl::StatusOr<GrammarVocabulary> DecodeVocabulary(
    const worker_protocol::GrammarVocabulary& wire);

void EncodePlan(const StepPlan& plan, worker_protocol::Plan* wire);
absl::StatusOr<StepPlan> DecodePlan(const worker_protocol::Plan& wire);

void EncodeResult(const StepResult& result, worker_protocol::Result* wire);
absl::StatusOr<StepResult> DecodeResult(const worker_protocol::Result& wire);

}  // namespace quire

#endif  // QUIRE_PROTO_STEP_CODEC_H_

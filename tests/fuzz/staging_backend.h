#ifndef QUIRE_TESTS_FUZZ_STAGING_BACKEND_H_
#define QUIRE_TESTS_FUZZ_STAGING_BACKEND_H_

#include <string>

#include "common/status.h"
#include "kernels/host_backend.h"

namespace quire::fuzz {

// The host's memory and transfers, which are all that staging a step uses, and
// no kernels.
class StagingBackend final : public kernels::HostBackend {
 public:
  std::string Describe() const override { return "staging"; }
  absl::Status Reserve(const kernels::OperandLimits& /*limits*/) override {
    return absl::OkStatus();
  }
  absl::StatusOr<kernels::PackedMatrix> Pack(
      std::span<const kernels::HostMatrix> /*parts*/) override {
    return Unimplemented("it holds no weights");
  }
  kernels::KvCacheView ViewKvCache(
      const kernels::KvShape& /*shape*/, void* /*base*/,
      int64_t /*block_stride_bytes*/) const override {
    return {};
  }
  void Embed(const kernels::EmbedParams& /*params*/) override {}
  void AddNorm(const kernels::AddNormParams& /*params*/) override {}
  void Matmul(const kernels::MatmulParams& /*params*/) override {}
  void RopeStore(const kernels::RopeStoreParams& /*params*/) override {}
  void LatentStore(const kernels::LatentStoreParams& /*params*/) override {}
  void Attention(const kernels::AttentionParams& /*params*/) override {}
  void AppendKv(const kernels::AppendKvParams& /*params*/) override {}
  void Activation(const kernels::ActivationParams& /*params*/) override {}
  void Route(const kernels::RouteParams& /*params*/) override {}
  void Experts(const kernels::ExpertsParams& /*params*/) override {}
  void SoftCap(const kernels::SoftCapParams& /*params*/) override {}
  void Sample(const kernels::SampleParams& /*params*/) override {}
};

}  // namespace quire::fuzz

#endif  // QUIRE_TESTS_FUZZ_STAGING_BACKEND_H_

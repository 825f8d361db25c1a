#include "kernels/reference/self_check.h"

#include <string>
#include <utility>

#include "tests/support/backend_test.h"
#include "tests/support/status_matchers.h"

namespace quire::kernels {
namespace {

constexpr int kSplitKeys = 512;

// A back end with a plausible fault in the kernel that is named.
class FaultyBackend final : public Backend {
 public:
  FaultyBackend(TestDevice& real, std::string kernel)
      : real_(real), kernel_(std::move(kernel)) {}

  void Scatter(const ScatterParams& params) override {
    real_->Scatter(Spoil("Scatter", params, [](auto& p) { --p.count; }));
  }
  void PrepareBatch(const PrepareBatchParams& params) override {
    real_->PrepareBatch(params);
  }
  void AdvanceSlots(const AdvanceSlotsParams& params) override {
    real_->AdvanceSlots(Spoil("AdvanceSlots or PrepareBatch", params,
                              [](auto& p) { p.num_seqs = 0; }));
  }
  void Embed(const EmbedParams& params) override {
    real_->Embed(Spoil("Embed", params, [](auto& p) { ++p.first_id; }));
  }
  void AddNorm(const AddNormParams& params) override {
    real_->AddNorm(
        Spoil("AddNorm", params, [](auto& p) { p.kind = NormKind::kRms; }));
  }
  void Matmul(const MatmulParams& params) override {
    real_->Matmul(Spoil("Matmul", params, [](auto& p) { p.bias = nullptr; }));
  }
  void MatmulChain(const MatmulChainParams& params) override {
    real_->MatmulChain(Spoil(
        params.activation ? "MatmulChain (MLP)" : "MatmulChain (attention)",
        params, [](auto& p) { p.norm.epsilon = 1; }));
  }
  void HeadMatmul(const HeadMatmulParams& params) override {
    real_->HeadMatmul(Spoil("HeadMatmul", params, [](auto& p) {
      p.in.cols = p.weights->count * p.weights->inputs;
    }));
  }
  void Route(const RouteParams& params) override {
    real_->Route(Spoil("Route", params,
                       [](auto& p) { p.rule.top_groups = p.rule.groups; }));
  }
  void Experts(const ExpertsParams& params) override {
    real_->Experts(Spoil("Experts", params, [](auto& p) {
      p.activation = ActivationKind::kGeluTanh;
    }));
  }
  void SoftCap(const SoftCapParams& params) override {
    real_->SoftCap(Spoil("SoftCap", params, [](auto& p) { p.cap *= 1.01F; }));
  }
  void LatentStore(const LatentStoreParams& params) override {
    real_->LatentStore(
        Spoil("LatentStore", params, [](auto& p) { p.norm_epsilon = 0.1F; }));
  }
  void Rotations(const RotationsParams& params) override {
    real_->Rotations(
        Spoil("Rotations", params, [](auto& p) { p.scale = 1.001F; }));
  }
  void RopeStore(const RopeStoreParams& params) override {
    real_->RopeStore(
        Spoil("v_scale in RopeStore",
              Spoil("RopeStore", params, [](auto& p) { p.k_norm = nullptr; }),
              [](auto& p) { p.cache.v_scale = p.cache.k_scale; }));
  }
  void PlanAttention(const AttentionParams& params) override {
    real_->PlanAttention(Spoil(params));
  }
  void Attention(const AttentionParams& params) override {
    real_->Attention(Spoil(params));
  }
  void AppendKv(const AppendKvParams& params) override {
    real_->AppendKv(params);
  }
  void MergeStates(const MergeStatesParams& params) override {
    real_->MergeStates(params);
  }
  void Activation(const ActivationParams& params) override {
    real_->Activation(Spoil("Activation", params,
                            [](auto& p) { p.kind = ActivationKind::kSilu; }));
  }
  void GatherRows(const GatherRowsParams& params) override {
    real_->GatherRows(
        Spoil("GatherRows", params, [](auto& p) { --p.out.rows; }));
  }
  void Sample(const SampleParams& params) override {
    real_->Sample(Spoil("Sample", params, [](auto& p) { p.logits.cols /= 2; }));
  }

  std::string Describe() const override { return real_->Describe(); }
  DType activation_dtype() const override { return real_->activation_dtype(); }
  absl::Status CheckKernels(const OperandLimits& limits) override {
    return CheckAgainstReference(*this, limits);
  }
  absl::Status Reserve(const OperandLimits& limits) override {
    return real_->Reserve(limits);
  }
  absl::StatusOr<Buffer> Allocate(int64_t bytes) override {
    return real_->Allocate(bytes);
  }
  absl::StatusOr<Buffer> AllocateStaging(int64_t bytes) override {
    return real_->AllocateStaging(bytes);
  }
  absl::StatusOr<int64_t> FreeBytes() override { return real_->FreeBytes(); }
  absl::StatusOr<PackedMatrix> Pack(
      std::span<const HostMatrix> parts) override {
    return real_->Pack(parts);
  }
  absl::StatusOr<PackedBatch> PackBatch(std::span<const HostMatrix> parts,
                                        int32_t count) override {
    return real_->PackBatch(parts, count);
  }
  KvCacheView ViewKvCache(const KvShape& shape, void* base,
                          int64_t block_stride_bytes) const override {
    return real_->ViewKvCache(shape, base, block_stride_bytes);
  }
  void Upload(const void* host, int64_t bytes, void* to) override {
    real_->Upload(host, bytes, to);
  }
  void Download(const void* from, int64_t bytes, void* host) override {
    real_->Download(from, bytes, host);
  }
  absl::Status Wait() override { return real_->Wait(); }
  absl::StatusOr<std::unique_ptr<Event>> NewEvent() override {
    return real_->NewEvent();
  }
  absl::StatusOr<std::unique_ptr<Graph>> Capture(
      const std::function<absl::Status()>& calls) override {
    return real_->Capture(calls);
  }
  void BeginRange(const char* name) override { real_->BeginRange(name); }
  void EndRange() override { real_->EndRange(); }

 private:
  template <typename Params, typename Change>
  Params Spoil(const std::string& kernel, Params params, Change change) {
    if (kernel == kernel_) change(params);
    return params;
  }

  // Decoding loses its second split, and prefill its mask.
  AttentionParams Spoil(AttentionParams params) {
    if (kernel_ == "k_scale in Attention") params.cache.k_scale *= 1.25F;
    if (kernel_ == "soft_cap in Attention") params.soft_cap = 0;
    if (params.q.rows > 1) {
      return Spoil("Attention (prefill)", params,
                   [](auto& p) { p.causal = false; });
    }
    return Spoil("Attention (decode)", params, [&](auto& p) {
      if (p.window_left != kNoWindow) return;
      p.batch.kv_lens = real_.Put<int32_t>({kSplitKeys});
    });
  }

  TestDevice& real_;
  const std::string kernel_;
};

TEST(SelfCheckTest, PassesForTheShapesOfRealModels) {
  for (const OperandLimits& limits : std::vector<OperandLimits>{
           {.vocab_size = 128256,
         .q_heads = 32,
         .kv = {DType::kBf16, 16, 8, 128}},
           {.vocab_size = 50257,
           .q_heads = 12,
           .kv = {DType::kF16, 1, 12, 64},
           .experts = {128, 8, 2048, 768}},
           {.vocab_size = 1, .q_heads = 7, .kv = {DType::kBf16, 1000, 1, 8}}}) {
    TestDevice device(CudaKind(limits.kv.dtype));
    EXPECT_OK(device->CheckKernels(limits));
  }
}

TEST(SelfCheckTest, PassesForFp8AndLatentCaches) {
  TestDevice device(CudaKind(DType::kBf16));
  for (const KvShape& kv : {KvShape{DType::kFp8, 16, 2, 128},
                            KvShape{DType::kBf16, 16, 1, 576, 512},
                            KvShape{DType::kFp8, 16, 1, 48, 32}}) {
    EXPECT_OK(device->CheckKernels({.vocab_size = 9, .q_heads = 4, .kv = kv}));
  }
  EXPECT_TRUE(
      FailsWith(FaultyBackend(device, "LatentStore")
                    .CheckKernels({.vocab_size = 9,
                                   .q_heads = 2,
                                   .kv = {DType::kBf16, 16, 1, 48, 32}}),
                "the kernel LatentStore fails"));
}

TEST(SelfCheckTest, NoticesAWrongScaleOrSoftCap) {
  TestDevice device(CudaKind(DType::kBf16));
  const OperandLimits limits = {
      .vocab_size = 9, .q_heads = 2, .kv = {DType::kFp8, 16, 1, 16}};
  EXPECT_OK(FaultyBackend(device, "none").CheckKernels(limits));
  for (const std::string fault :
       {"v_scale in RopeStore", "k_scale in Attention",
        "soft_cap in Attention"}) {
    EXPECT_TRUE(FailsWith(FaultyBackend(device, fault).CheckKernels(limits),
                          "the kernel " + fault.substr(fault.rfind(' ') + 1)));
  }
}

TEST(SelfCheckTest, NamesAKernelThatIsWrong) {
  TestDevice device(CudaKind(DType::kBf16));
  const OperandLimits limits = {.vocab_size = 300,
                                .kv_len = kSplitKeys * 5 / 4,
                                .q_heads = 2,
                                .kv = {DType::kBf16, 16, 1, 16},
                                .experts = {8, 2, 64, 32}};
  EXPECT_OK(FaultyBackend(device, "none").CheckKernels(limits));
  for (const std::string kernel :
       {"Scatter", "AdvanceSlots or PrepareBatch", "Embed", "GatherRows",
        "AddNorm", "Matmul", "HeadMatmul", "SoftCap", "Activation", "Route",
        "Experts", "Rotations", "RopeStore", "MatmulChain (MLP)",
        "MatmulChain (attention)", "Attention (decode)", "Attention (prefill)",
        "Sample"}) {
    const auto status = FaultyBackend(device, kernel).CheckKernels(limits);
    EXPECT_TRUE(FailsWith(status, "the kernel " + kernel + " fails"));
    EXPECT_TRUE(FailsWith(status, "the reference gives"));
  }
}

}  // namespace
}  // namespace quire::kernels

#include "kernels/cuda/cuda_backend.h"

#include <nvtx3/nvToolsExt.h>

#include <utility>

#include "common/status.h"
#include "kernels/cuda/attention/attention.h"
#include "kernels/cuda/attention/work.h"
#include "kernels/cuda/devices.h"
#include "kernels/cuda/matmul/experts.h"
#include "kernels/cuda/matmul/gemm_dispatcher.h"
#include "kernels/cuda/matmul/packer.h"
#include "kernels/cuda/memory.h"
#include "kernels/cuda/operations.h"
#include "kernels/host_backend.h"
#include "kernels/reference/self_check.h"

namespace quire::kernels::cuda {
namespace {

absl::Status CheckShapes(const OperandLimits& limits,
                         const AttentionRules& rules) {
  const KvShape& kv = limits.kv;
  const bool fp8 = kv.dtype == DType::kFp8;
  if (!fp8 && kv.dtype != rules.activation) {
    return InvalidArgument(
        "--kv-dtype {} is not supported on CUDA, where it must be fp8 or equal "
        "--dtype, {}",
        NameOf(kv.dtype), NameOf(rules.activation));
  }
  const int multiple = fp8 ? rules.fp8_multiple : rules.multiple;
  if (!kv.latent() &&
      (kv.head_dim % multiple != 0 || kv.head_dim > kMaxHeadDim)) {
    return InvalidArgument(
        "a head size of {} is not supported on CUDA with --kv-dtype {} "
        "(supported: multiples of {} up to {})",
        kv.head_dim, NameOf(kv.dtype), multiple, kMaxHeadDim);
  }
  QUIRE_RETURN_IF_ERROR(CheckKvShape(kv, rules));
  if (limits.vocab_size > kMaxVocabSize) {
    return InvalidArgument(
        "a vocabulary of {} tokens is not supported on CUDA (at most {})",
        limits.vocab_size, kMaxVocabSize);
  }
  if (limits.experts.hidden % kExpertHiddenMultiple != 0) {
    return InvalidArgument(
        "experts with a hidden size of {} are not supported on CUDA "
        "(supported: multiples of {})",
        limits.experts.hidden, kExpertHiddenMultiple);
  }
  return absl::OkStatus();
}

// The scratch memory that Reserve() allocates.
struct Scratch {
  static absl::StatusOr<Scratch> Allocate(const OperandLimits& limits,
                                          int multiprocessors) {
    Scratch scratch = {.attention = {.tokens = limits.tokens,
                                     .seqs = limits.seqs,
                                     .kv_len = limits.kv_len,
                                     .q_heads = limits.q_heads,
                                     .kv = limits.kv,
                                     .multiprocessors = multiprocessors}};
    scratch.plans.resize(limits.attention_plans);
    for (Buffer& plan : scratch.plans) {
      QUIRE_ASSIGN_OR_RETURN(
          plan, AllocateOnDevice(AttentionPlanBytes(scratch.attention)));
    }
    QUIRE_ASSIGN_OR_RETURN(
        scratch.states,
        AllocateOnDevice(AttentionStateBytes(scratch.attention)));
    QUIRE_ASSIGN_OR_RETURN(scratch.sampling,
                           AllocateOnDevice(SampleWorkspaceBytes(
                               limits.sample_rows, limits.vocab_size)));
    QUIRE_ASSIGN_OR_RETURN(
        scratch.experts,
        AllocateOnDevice(ExpertsWorkspaceBytes(limits.tokens, limits.experts)));
    return scratch;
  }

  AttentionWorkspace For(const AttentionParams& params) const {
    return {attention, plans[params.plan].get(), states.get()};
  }

  AttentionLimits attention;
  std::vector<Buffer> plans;
  Buffer states;
  Buffer sampling;
  Buffer experts;
};

class CudaBackend final : public Backend {
 public:
  CudaBackend(std::string description, int device, DType dtype,
              std::unique_ptr<Stream> stream, GemmDispatcher gemms,
              Packer packer)
      : description_(std::move(description)),
        device_(device),
        dtype_(dtype),
        stream_(std::move(stream)),
        launcher_(stream_->launcher()),
        gemms_(std::move(gemms)),
        packer_(std::move(packer)) {}

  ~CudaBackend() override { stream_->Wait().IgnoreError(); }

  Stream& stream() { return *stream_; }

  std::string Describe() const override { return description_; }
  DType activation_dtype() const override { return dtype_; }
  AttentionRules attention_rules() const override {
    return {.activation = dtype_,
            .any_cache_type = false,
            .multiple = 8,
            .fp8_multiple = 16,
            .rope_multiple = 16,
            .alignment = 16};
  }
  bool CanReach(const void* data) const override {
    return IsReachable(data, device_);
  }

  absl::Status CheckKernels(const OperandLimits& limits) override {
    QUIRE_RETURN_IF_ERROR(CheckShapes(limits, attention_rules()));
    OperandLimits shapes = limits;
    // Long enough that decoding uses several splits, each with real weight.
    shapes.kv_len = kMinSplitKeys * 5 / 2;
    return CheckAgainstReference(*this, shapes);
  }

  absl::Status Reserve(const OperandLimits& limits) override {
    scratch_ = {};
    QUIRE_ASSIGN_OR_RETURN(
        scratch_, Scratch::Allocate(limits, launcher_.multiprocessors));
    return gemms_.Reserve(limits);
  }

  absl::StatusOr<Buffer> Allocate(int64_t bytes) override {
    return AllocateOnDevice(bytes);
  }
  absl::StatusOr<Buffer> AllocateStaging(int64_t bytes) override {
    return AllocatePinned(bytes);
  }
  absl::StatusOr<int64_t> FreeBytes() override { return FreeDeviceBytes(); }

  absl::StatusOr<PackedMatrix> Pack(
      std::span<const HostMatrix> parts) override {
    return packer_.Pack(parts);
  }

  // Stacks all the matrices in one piece, as a strided batched GEMM needs.
  absl::StatusOr<PackedBatch> PackBatch(std::span<const HostMatrix> parts,
                                        int32_t count) override {
    PackedBatch packed = ShapeOfBatch(parts, count);
    QUIRE_ASSIGN_OR_RETURN(packed.pieces.emplace_back(), Pack(parts));
    return packed;
  }

  // Head-major, so that one kv-head's tokens are contiguous within a block.
  KvCacheView ViewKvCache(const KvShape& shape, void* base,
                          int64_t block_stride_bytes) const override {
    auto* const bytes = static_cast<std::byte*>(base);
    KvCacheView view = {
        .keys = base,
        .values = shape.latent() ? base : bytes + shape.BlockBytes() / 2,
        .shape = shape,
        .block_stride = block_stride_bytes / SizeOf(shape.dtype),
        .token_stride = shape.head_dim,
        .head_stride = int64_t{shape.block_size} * shape.head_dim};
    if (shape.latent()) {
      view.rotary_keys = bytes + shape.latent_dim * SizeOf(shape.dtype);
      view.rotary_block_stride = view.block_stride;
      view.rotary_token_stride = view.token_stride;
    }
    return view;
  }

  void Upload(const void* host, int64_t bytes, void* to) override {
    stream_->Copy(host, bytes, to, cudaMemcpyHostToDevice);
  }
  void Download(const void* from, int64_t bytes, void* host) override {
    stream_->Copy(from, bytes, host, cudaMemcpyDeviceToHost);
  }
  absl::Status Wait() override { return stream_->Wait(); }

  absl::StatusOr<std::unique_ptr<Event>> NewEvent() override {
    return stream_->NewEvent();
  }
  absl::StatusOr<std::unique_ptr<Graph>> Capture(
      const std::function<absl::Status()>& calls) override {
    return stream_->Capture(calls);
  }
  void BeginRange(const char* name) override { nvtxRangePushA(name); }
  void EndRange() override { nvtxRangePop(); }

  void Scatter(const ScatterParams& params) override {
    cuda::Scatter(params, launcher_);
  }
  void PrepareBatch(const PrepareBatchParams& params) override {
    cuda::PrepareBatch(params, launcher_);
  }
  void AdvanceSlots(const AdvanceSlotsParams& params) override {
    cuda::AdvanceSlots(params, launcher_);
  }
  void Embed(const EmbedParams& params) override {
    cuda::Embed(params, launcher_);
  }
  void AddNorm(const AddNormParams& params) override {
    cuda::AddNorm(params, launcher_);
  }
  void Matmul(const MatmulParams& params) override { gemms_.Matmul(params); }
  void MatmulChain(const MatmulChainParams& params) override {
    gemms_.MatmulChain(params);
  }
  void HeadMatmul(const HeadMatmulParams& params) override {
    gemms_.HeadMatmul(params);
  }
  void Rotations(const RotationsParams& params) override {
    cuda::Rotations(params, launcher_);
  }
  void RopeStore(const RopeStoreParams& params) override {
    cuda::RopeStore(params, launcher_);
  }
  void LatentStore(const LatentStoreParams& params) override {
    cuda::LatentStore(params, launcher_);
  }
  void PlanAttention(const AttentionParams& params) override {
    cuda::PlanAttention(params, scratch_.For(params), launcher_);
  }
  void Attention(const AttentionParams& params) override {
    cuda::Attention(params, scratch_.For(params), launcher_);
  }
  void AppendKv(const AppendKvParams& params) override {
    cuda::AppendKv(params, launcher_);
  }
  void MergeStates(const MergeStatesParams& params) override {
    cuda::MergeStates(params, dtype_, launcher_);
  }
  void Activation(const ActivationParams& params) override {
    cuda::Activation(params, launcher_);
  }
  void Route(const RouteParams& params) override {
    cuda::Route(params, launcher_);
  }
  void Experts(const ExpertsParams& params) override {
    cuda::Experts(params, scratch_.experts.get(), launcher_);
  }
  void SoftCap(const SoftCapParams& params) override {
    cuda::SoftCap(params, launcher_);
  }
  void GatherRows(const GatherRowsParams& params) override {
    cuda::GatherRows(params, launcher_);
  }
  void Sample(const SampleParams& params) override {
    cuda::Sample(params, scratch_.sampling.get(), launcher_);
  }

 private:
  const std::string description_;
  const int device_;
  const DType dtype_;
  const std::unique_ptr<Stream> stream_;
  Launcher& launcher_;
  GemmDispatcher gemms_;
  Packer packer_;
  Scratch scratch_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Backend>> MakeCudaBackend(
    const CudaOptions& options) {
  if (options.dtype == DType::kF32) {
    return InvalidArgument(
        "--dtype f32 is not supported on CUDA (supported: auto, bf16, f16)");
  }
  QUIRE_ASSIGN_OR_RETURN(const CudaDevice device, SelectDevice(options.device));
  QUIRE_ASSIGN_OR_RETURN(auto stream, Stream::Create(device, options.stream));
  QUIRE_ASSIGN_OR_RETURN(GemmDispatcher gemms,
                         GemmDispatcher::Create(device, *stream));
  QUIRE_ASSIGN_OR_RETURN(Packer packer, Packer::Create(options.dtype, *stream));
  return std::make_unique<CudaBackend>(
      fmt::format("cuda:{} ({}, sm_{})", options.device, device.name,
                  device.architecture),
      options.device, options.dtype, std::move(stream), std::move(gemms),
      std::move(packer));
}

Stream& StreamOf(Backend& backend) {
  auto* const own = dynamic_cast<CudaBackend*>(&backend);
  QUIRE_CHECK(own != nullptr);
  return own->stream();
}

}  // namespace quire::kernels::cuda

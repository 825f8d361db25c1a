#include "kernels/library/context.h"

#include <dlfcn.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <system_error>

#include "common/process/host_limits.h"
#include "common/status.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/cuda_module.h"
#include "kernels/library/host_batch.h"
#include "kernels/library/operands.h"
#include "kernels/reference/reference_backend.h"

namespace quire::kernels::library {
namespace {

constexpr int kMaxThreads = 1024;

std::filesystem::path FindOwnFolder() {
  Dl_info info = {};
  if (dladdr(&kMaxThreads, &info) == 0) return {};
  std::error_code ignored;  // A failure shows later, as a missing module.
  return std::filesystem::canonical(info.dli_fname, ignored).parent_path();
}

// Found at load time, before a change of directory could break a relative path.
const std::filesystem::path kOwnFolder = FindOwnFolder();

absl::StatusOr<std::unique_ptr<Backend>> MakeCuda(
    const QuireContextOptions& options, DType dtype) {
  QUIRE_ASSIGN_OR_RETURN(
      const CudaModule* module,
      LoadCudaModule(options.cuda_module == nullptr
                         ? kOwnFolder / "libquire_cuda.so"
                         : std::filesystem::absolute(options.cuda_module)));
  return module->MakeBackend({.device = options.cuda_device,
                              .dtype = dtype,
                              .stream = options.cuda_stream});
}

absl::StatusOr<std::unique_ptr<Backend>> MakeBackend(
    const QuireContextOptions& options) {
  DType dtype = options.device == QUIRE_CUDA ? DType::kBf16 : DType::kF32;
  if (options.dtype != 0) {
    QUIRE_ASSIGN_OR_RETURN(dtype, ReadDType("the context", options.dtype));
  }
  if (options.threads < 0 || options.threads > kMaxThreads) {
    return InvalidArgument("threads is {}; it must be from 0 to {}",
                           options.threads, kMaxThreads);
  }
  switch (options.device) {
    case QUIRE_CPU:
      return MakeCpuBackend(
          {.target = SupportedSimdTargets().front(),
           .threads = options.threads > 0 ? options.threads : UsableCores(),
           .product_dtype = dtype});
    case QUIRE_REFERENCE:
      return MakeReferenceBackend(dtype);
    case QUIRE_CUDA:
      if (dtype != DType::kF32) return MakeCuda(options, dtype);
      return InvalidArgument("on CUDA, dtype must be QUIRE_BF16 or QUIRE_F16");
    default:
      return InvalidArgument(
          "device is {}; it must be QUIRE_CPU, QUIRE_CUDA or QUIRE_REFERENCE",
          options.device);
  }
}

}  // namespace

absl::StatusOr<std::shared_ptr<Context>> Context::Create(
    const QuireContextOptions& options) {
  QUIRE_ASSIGN_OR_RETURN(auto backend, MakeBackend(options));
  return std::make_shared<Context>(std::move(backend));
}

absl::Status Context::Append(const QuireAppend& append) {
  const MutexLock lock(mutex_);
  QUIRE_ASSIGN_OR_RETURN(const Cache cache, ReadCache(append.cache, *backend_));
  AppendKvParams params{.cache = cache.view};
  Operands operands(*backend_);
  operands.Bind("k", append.k, params.k, Access::kRead);
  operands.Bind("v", append.v, params.v, Access::kRead);
  QUIRE_RETURN_IF_ERROR(operands.status());
  QUIRE_RETURN_IF_ERROR(CheckAppendKv(params, backend_->attention_rules()));
  if (params.k.rows == 0) return absl::OkStatus();
  if (append.slots == nullptr) return InvalidArgument("slots is null");
  const std::span<const int64_t> slots(append.slots, params.k.rows);
  QUIRE_RETURN_IF_ERROR(CheckSlots(
      slots, int64_t{cache.num_blocks} * cache.view.shape.block_size));

  QUIRE_ASSIGN_OR_RETURN(params.slots, slots_.Set(slots));
  operands.Widen();
  backend_->AppendKv(params);
  return absl::OkStatus();
}

absl::Status Context::Merge(const QuireMerge& merge) {
  const MutexLock lock(mutex_);
  if (merge.reserved != 0) return InvalidArgument("reserved must be 0");
  MergeStatesParams params{.heads = merge.heads};
  Operands operands(*backend_);
  operands.Bind("a", merge.a, params.a.out, Access::kRead);
  operands.Bind("b", merge.b, params.b.out, Access::kRead);
  operands.Bind("out", merge.out, params.merged.out, Access::kWrite);
  params.a.lse = operands.Floats("a_lse", merge.a_lse);
  params.b.lse = operands.Floats("b_lse", merge.b_lse);
  params.merged.lse = operands.Floats("lse", merge.lse);
  QUIRE_RETURN_IF_ERROR(operands.status());
  QUIRE_RETURN_IF_ERROR(CheckMergeStates(params, backend_->attention_rules()));
  if (params.a.out.rows == 0) return absl::OkStatus();

  operands.Widen();
  backend_->MergeStates(params);
  operands.Narrow();
  return absl::OkStatus();
}

absl::Status Context::Prepare(uint64_t batch_id, const OperandLimits& sizes,
                              const AttentionParams& params) {
  if (batch_id == prepared_batch_id_) return absl::OkStatus();
  prepared_batch_id_ = 0;
  QUIRE_RETURN_IF_ERROR(Reserve(sizes));
  backend_->PlanAttention(params);
  prepared_batch_id_ = batch_id;
  return absl::OkStatus();
}

absl::Status Context::Reserve(const OperandLimits& sizes) {
  if (sizes.q_heads != reserved_.q_heads || sizes.kv != reserved_.kv) {
    reserved_ = {};
  }
  if (sizes.tokens <= reserved_.tokens && sizes.seqs <= reserved_.seqs &&
      sizes.kv_len <= reserved_.kv_len) {
    return absl::OkStatus();
  }
  const auto grown = [](uint32_t needed, uint32_t held) {
    return static_cast<int32_t>(std::max(std::bit_ceil(needed), held));
  };
  const OperandLimits limits{.tokens = grown(sizes.tokens, reserved_.tokens),
                             .vocab_size = 1,
                             .seqs = grown(sizes.seqs, reserved_.seqs),
                             .kv_len = grown(sizes.kv_len, reserved_.kv_len),
                             .q_heads = sizes.q_heads,
                             .kv = sizes.kv};
  reserved_ = {};
  // Queued work may be using the memory that this replaces.
  QUIRE_RETURN_IF_ERROR(backend_->Wait());
  QUIRE_RETURN_IF_ERROR(backend_->Reserve(limits));
  reserved_ = limits;
  return absl::OkStatus();
}

}  // namespace quire::kernels::library

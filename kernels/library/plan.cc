#include "kernels/library/plan.h"

#include <cmath>
#include <utility>

#include "common/status.h"
#include "kernels/library/operands.h"
#include "kernels/library/versioned.h"

namespace quire::kernels::library {
namespace {

absl::Status ReadSettings(const QuireRun& run, AttentionParams& params) {
  if (run.reserved != 0) return InvalidArgument("reserved must be 0");
  params.scale =
      run.scale != 0 ? run.scale : 1 / std::sqrt(params.cache.shape.head_dim);
  params.soft_cap = run.soft_cap;
  params.sigmoid = run.sigmoid != 0;
  params.sigmoid_bias = run.sigmoid_bias;
  if (run.rope_theta != 0) params.rope.theta = run.rope_theta;
  if (run.rope_scale != 0) params.rope.scale = run.rope_scale;
  if (run.rope == QUIRE_ROPE_HALF_SPLIT) {
    params.rope.pairs = RopePairs::kHalfSplit;
  } else if (run.rope == QUIRE_ROPE_INTERLEAVED) {
    params.rope.pairs = RopePairs::kInterleaved;
  } else if (run.rope != QUIRE_ROPE_NONE) {
    return InvalidArgument("rope is {}; it must be one of QUIRE_ROPE_*",
                           run.rope);
  }
  return absl::OkStatus();
}

bool HasWork(const OperandLimits& sizes) {
  return sizes.tokens > 0 && sizes.kv_len > 0;
}

}  // namespace

absl::Status Plan::Set(const QuireBatch* given) {
  const MutexLock lock(context_.mutex());
  batch_.reset();
  QUIRE_ASSIGN_OR_RETURN(const auto batch, ReadVersioned("batch", given));
  QUIRE_ASSIGN_OR_RETURN(HostBatch read,
                         HostBatch::Read(batch, context_.backend()));
  QUIRE_ASSIGN_OR_RETURN(const int32_t* words, words_.Set(read.words()));
  params_ = read.Params(words);
  batch_id_ = context_.NewBatchId();
  if (HasWork(read.limits())) {
    QUIRE_RETURN_IF_ERROR(context_.Prepare(batch_id_, read.limits(), params_));
  }
  batch_ = std::move(read);
  return absl::OkStatus();
}

absl::Status Plan::Run(const QuireRun& run) {
  const MutexLock lock(context_.mutex());
  if (!batch_) {
    return InvalidArgument("the plan has no batch: call quire_attention_plan");
  }
  Backend& backend = context_.backend();
  const OperandLimits& sizes = batch_->limits();
  QUIRE_ASSIGN_OR_RETURN(const Cache cache, ReadCache(run.cache, backend));
  QUIRE_RETURN_IF_ERROR(batch_->CheckFits(cache.view.shape, cache.num_blocks));
  AttentionParams params = params_;
  params.cache = cache.view;
  QUIRE_RETURN_IF_ERROR(ReadSettings(run, params));

  Operands operands(backend);
  operands.Bind("q", run.q, params.q, Access::kRead);
  operands.Bind("k", run.k, params.new_k, Access::kRead);
  operands.Bind("v", run.v, params.new_v, Access::kRead);
  operands.Bind("out", run.out, params.out, Access::kWrite);
  params.lse = operands.Floats("lse", run.lse);
  params.alibi_slopes =
      operands.PerHead("alibi_slopes", run.alibi_slopes, params.q_heads);
  params.sinks = operands.PerHead("sinks", run.sinks, params.q_heads);
  params.mask = operands.Mask(run.mask, sizes.tokens, sizes.kv_len);
  QUIRE_RETURN_IF_ERROR(operands.status());
  if (params.q.rows != sizes.tokens) {
    return InvalidArgument("q has {} rows, but the plan has {}", params.q.rows,
                           sizes.tokens);
  }
  QUIRE_RETURN_IF_ERROR(CheckAttention(params, backend.attention_rules()));
  if (!params.new_k.empty()) QUIRE_RETURN_IF_ERROR(batch_->appendable());
  if (!HasWork(sizes)) return absl::OkStatus();

  QUIRE_RETURN_IF_ERROR(context_.Prepare(batch_id_, sizes, params_));
  operands.Widen();
  backend.Attention(params);
  operands.Narrow();
  return absl::OkStatus();
}

}  // namespace quire::kernels::library

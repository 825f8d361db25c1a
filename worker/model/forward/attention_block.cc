#include "worker/model/forward/attention_block.h"

#include <algorithm>
#include <vector>

#include "common/status.h"
#include "worker/model/families/rope.h"

namespace quire::worker {

using kernels::DType;
using kernels::MatrixView;

absl::Status AttentionBlock::Allocate(const kernels::OperandLimits& limits) {
  const ModelConfig& config = model_.config;
  const LatentConfig& latent = config.latent;
  const LayerWeights& layer = model_.weights.layers.front();
  const int32_t heads = model_.shard.q_heads.count;
  const DType activation = backend_.activation_dtype();
  const auto shaped = [&](DType dtype, int32_t cols) {
    return MatrixView{nullptr, dtype, limits.tokens, cols, cols};
  };
  rotations_ = shaped(DType::kF32, config.ropes.size() * config.rotary_dim);
  attended_ = shaped(activation, layer.attention_out.matrix.cols);
  projected_ =
      shaped(activation,
             std::max(layer.qkv.matrix.rows + layer.latent.query_up.matrix.rows,
                      attended_.cols));  // For OutputRows().
  low_rank_ = shaped(DType::kF32, latent.query_rank);
  low_rank_normed_ = shaped(activation, latent.query_rank);
  QUIRE_RETURN_IF_ERROR(arena_.Allocate(
      {&rotations_, &attended_, &projected_, &low_rank_, &low_rank_normed_}));
  if (latent.enabled()) {
    queries_ = shaped(activation, heads * config.head_dim);
    results_ = shaped(activation, heads * latent.dim);
    QUIRE_RETURN_IF_ERROR(arena_.Allocate({&queries_, &results_}));
  } else {
    queries_ = projected_.Cols(0, attended_.cols);
    results_ = attended_;
  }
  // Padding rows are computed on, but attention never writes them.
  QUIRE_RETURN_IF_ERROR(arena_.Clear(results_));
  return UploadFrequencies();
}

absl::Status AttentionBlock::UploadFrequencies() {
  const ModelConfig& config = model_.config;
  const int32_t width = kRopeSets * config.rotary_dim / 2;
  frequencies_ = {.rows = static_cast<int32_t>(config.ropes.size()),
                  .cols = width,
                  .stride = width};
  QUIRE_RETURN_IF_ERROR(arena_.Allocate({&frequencies_}));
  for (int32_t i = 0; i < frequencies_.rows; ++i) {
    const std::vector<float> row =
        RopeFrequencies(config.ropes[i], config.rotary_dim);
    backend_.Upload(row.data(), width * sizeof(float), frequencies_.Row(i));
    QUIRE_RETURN_IF_ERROR(backend_.Wait());
  }
  return absl::OkStatus();
}

void AttentionBlock::BeginStep(const DecoderInputs& inputs) {
  num_tokens_ = inputs.num_tokens;
  for (int32_t i = 0; i < frequencies_.rows; ++i) {
    backend_.Rotations({.positions = inputs.positions,
                        .frequencies = frequencies_.Row(i),
                        .sets = inputs.rope_sets,
                        .scale = model_.config.ropes[i].amplitude,
                        .out = RotationsOf(i)});
  }
}

void AttentionBlock::Store(int32_t layer,
                           const kernels::MatmulChainParams& chain,
                           const LayerCache& cache, const GroupInputs& group) {
  const LayerWeights& weights = model_.weights.layers[layer];
  const MatrixView rotations = RotationsOf(model_.config.layers[layer].rope);
  if (model_.config.latent.enabled()) {
    StoreLatent(weights, chain,
                {.rotations = rotations,
                 .cache = WithScales(layer, cache),
                 .cache_slots = group.cache_slots,
                 .saturated = cache.saturated});
  } else {
    StorePlain(weights, chain,
               {.rotations = rotations,
                .cache = WithScales(layer, cache),
                .cache_slots = group.cache_slots,
                .saturated = cache.saturated});
  }
}

void AttentionBlock::StorePlain(const LayerWeights& weights,
                                kernels::MatmulChainParams chain,
                                kernels::RopeStoreParams params) {
  const int32_t kv_width = model_.shard.kv_heads.count * model_.config.head_dim;
  params.q = StepRows(queries_);
  params.k = StepRows(projected_).Cols(queries_.cols, kv_width);
  params.v = StepRows(projected_).Cols(queries_.cols + kv_width, kv_width);
  params.q_norm = weights.q_norm.weight;
  params.k_norm = weights.k_norm.weight;
  params.norm_epsilon = model_.config.norm_epsilon;
  chain.matmul = Qkv(weights, chain.norm.out);
  chain.rope_store = params;
  backend_.MatmulChain(chain);
}

void AttentionBlock::StoreLatent(const LayerWeights& weights,
                                 const kernels::MatmulChainParams& chain,
                                 kernels::LatentStoreParams params) {
  const ModelConfig& config = model_.config;
  const LatentWeights& latent = weights.latent;
  const int32_t q_width =
      latent.into.count * (config.latent.key_dim + config.rotary_dim);
  params.k = StepRows(projected_).Cols(0, config.head_dim);
  params.projected_q = StepRows(projected_).Cols(config.head_dim, q_width);
  params.q = StepRows(queries_);
  params.latent_norm = latent.norm.weight;
  params.norm_epsilon = config.latent.norm_epsilon;
  const MatrixView& normed = chain.norm.out;
  backend_.MatmulChain(chain);
  backend_.Matmul(Qkv(weights, normed));
  if (config.latent.query_rank > 0) {
    backend_.Matmul(latent.query_down.Of(normed, StepRows(low_rank_)));
    backend_.AddNorm({.residual = StepRows(low_rank_),
                      .epsilon = config.latent.norm_epsilon,
                      .weight = latent.query_norm.weight,
                      .out = StepRows(low_rank_normed_)});
    backend_.Matmul(
        latent.query_up.Of(StepRows(low_rank_normed_), params.projected_q));
  }
  backend_.HeadMatmul({params.projected_q, &latent.into, params.q});
  backend_.LatentStore(params);
}

MatrixView AttentionBlock::Attend(int32_t layer, const LayerCache& cache,
                                  const GroupInputs& group) {
  const LayerConfig& config = model_.config.layers[layer];
  const kernels::AttentionParams params = {
      .q = StepRows(queries_),
      .out = StepRows(results_),
      .q_heads = model_.shard.q_heads.count,
      .cache = WithScales(layer, cache),
      .batch = group.batch,
      .scale = config.attention_scale,
      .window_left = config.cache.is_window() ? config.cache.window - 1
                                              : kernels::kNoWindow,
      .plan = cache.group,
      .soft_cap = model_.config.attention_soft_cap};
  if (cache.first_of_group) backend_.PlanAttention(params);
  backend_.Attention(params);
  if (model_.config.latent.enabled()) {
    backend_.HeadMatmul({params.out,
                         &model_.weights.layers[layer].latent.out_of,
                         StepRows(attended_)});
  }
  return StepRows(attended_);
}

MatrixView AttentionBlock::OutputRows(const DecoderInputs& inputs) {
  // After attention, the projections' memory is free to receive the rows.
  const MatrixView kept =
      projected_.Rows(0, inputs.num_outputs).Cols(0, attended_.cols);
  backend_.GatherRows({StepRows(attended_), inputs.output_rows, kept});
  return kept;
}

kernels::MatmulParams AttentionBlock::Qkv(const LayerWeights& weights,
                                          const MatrixView& normed) const {
  return weights.qkv.Of(normed,
                        StepRows(projected_).Cols(0, weights.qkv.matrix.rows));
}

MatrixView AttentionBlock::RotationsOf(int32_t rope) const {
  if (rotations_.empty()) return {};
  const int32_t width = model_.config.rotary_dim;
  return StepRows(rotations_).Cols(rope * width, width);
}

kernels::KvCacheView AttentionBlock::WithScales(int32_t layer,
                                                const LayerCache& cache) const {
  const LayerWeights& weights = model_.weights.layers[layer];
  kernels::KvCacheView view = cache.view;
  view.k_scale = weights.k_scale;
  // A latent cache's values are part of its keys.
  view.v_scale = view.shape.latent() ? weights.k_scale : weights.v_scale;
  return view;
}

}  // namespace quire::worker

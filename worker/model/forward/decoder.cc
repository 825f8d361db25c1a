#include "worker/model/forward/decoder.h"

#include <algorithm>
#include <utility>

#include "common/status.h"

namespace quire::worker {

using kernels::DType;
using kernels::MatmulChainParams;
using kernels::MatmulParams;
using kernels::MatrixView;

absl::StatusOr<Decoder> Decoder::Create(const Model& model,
                                        const kernels::OperandLimits& limits,
                                        kernels::Backend& backend,
                                        kernels::Collective& collective) {
  Decoder decoder(model, backend, collective);
  QUIRE_RETURN_IF_ERROR(decoder.Allocate(limits));
  // Padding columns are gathered, but never written.
  if (model.shard.num_ranks > 1) {
    QUIRE_RETURN_IF_ERROR(decoder.arena_.Clear(decoder.logits_));
  }
  return decoder;
}

absl::Status Decoder::Allocate(const kernels::OperandLimits& limits) {
  const ModelConfig& config = model_.config;
  const Shard& shard = model_.shard;
  int32_t mlp_width = 0;  // Layers with experts have no use for it.
  for (const LayerWeights& layer : model_.weights.layers) {
    mlp_width = std::max(mlp_width, layer.mlp_in.matrix.rows);
  }
  const int32_t hidden = config.hidden_size;
  const DType activation = backend_.activation_dtype();
  const auto shaped = [&](DType dtype, int32_t cols) {
    return MatrixView{nullptr, dtype, limits.tokens, cols, cols};
  };
  Activations& x = all_rows_;
  x = {.residual = shaped(DType::kF32, hidden),
       .delta = shaped(DType::kF32, hidden),
       .normed = shaped(activation, hidden),
       .mlp = shaped(activation, mlp_width)};
  logits_ = shaped(DType::kF32, shard.padded_vocab *
                                    (shard.rank == 0 ? shard.num_ranks : 1));
  logits_.rows = limits.sample_rows;

  QUIRE_RETURN_IF_ERROR(
      arena_.Allocate({&x.residual, &x.delta, &x.normed, &x.mlp, &logits_}));
  QUIRE_RETURN_IF_ERROR(attention_.Allocate(limits));
  QUIRE_RETURN_IF_ERROR(experts_.Allocate(limits.tokens));
  return backend_.Reserve(limits);
}

absl::Status Decoder::Forward(const DecoderInputs& inputs,
                              std::span<const LayerCache> caches) {
  const Weights& weights = model_.weights;
  Activations x = all_rows_.FirstRows(inputs.num_tokens);
  QUIRE_RETURN_IF_ERROR(Embed(inputs, x));
  attention_.BeginStep(inputs);

  // The last block's output projection, if it has yet to write `x.delta`.
  std::optional<MatmulParams> projection;
  for (int32_t i = 0; i < std::ssize(weights.layers); ++i) {
    const LayerWeights& layer = weights.layers[i];
    const GroupInputs& group = inputs.groups[caches[i].group];
    // Once the last layer has its K and V, only the outputs' rows matter.
    const bool last = i + 1 == std::ssize(weights.layers);

    const bool has_delta = i > 0 || weights.position_embedding.data;
    attention_.Store(i,
                     {projection, AddNorm(layer.attention_norm, x, has_delta)},
                     caches[i], group);
    if (last && inputs.num_outputs == 0) return absl::OkStatus();
    MatrixView attended = attention_.Attend(i, caches[i], group);
    if (last && inputs.num_outputs < inputs.num_tokens) {
      attended = attention_.OutputRows(inputs);
      x = KeepOutputRows(inputs, x);
    }
    projection = layer.attention_out.Of(attended, x.delta);
    QUIRE_RETURN_IF_ERROR(EndBlock(projection, layer.attention_out_norm, x));

    MatmulChainParams chain = {projection, AddNorm(layer.mlp_norm, x)};
    if (model_.config.layers[i].has_experts) {
      backend_.MatmulChain(chain);
      // Cache slots mark the padding rows, but only until rows have been
      // dropped.
      const bool whole = x.normed.rows == inputs.num_tokens;
      experts_.Run(layer.experts, x.normed, whole ? group.cache_slots : nullptr,
                   x.delta);
      projection.reset();
    } else {
      const kernels::ActivationParams activation = Activation(x.mlp);
      chain.matmul = layer.mlp_in.Of(x.normed, x.mlp);
      chain.activation = activation;
      backend_.MatmulChain(chain);
      projection = layer.mlp_out.Of(activation.out, x.delta);
    }
    QUIRE_RETURN_IF_ERROR(EndBlock(projection, layer.mlp_out_norm, x));
  }
  backend_.MatmulChain({projection, AddNorm(weights.final_norm, x)});
  return absl::OkStatus();
}

absl::StatusOr<MatrixView> Decoder::Logits(int32_t first, int32_t count) {
  const Shard& shard = model_.shard;
  const MatrixView whole = logits_.Rows(0, count);
  const MatrixView share = whole.Cols(0, shard.vocab.count);
  backend_.Matmul({.in = all_rows_.normed.Rows(first, count),
                   .weights = &model_.weights.head(),
                   .out = share});
  if (const float cap = model_.config.output_soft_cap; cap != 0) {
    backend_.SoftCap({share, cap});
  }
  QUIRE_RETURN_IF_ERROR(
      collective_.GatherColumns(whole.Cols(0, shard.padded_vocab), whole));
  // The padding lies past the vocabulary, where no sampler sees it.
  return whole.Cols(0, model_.config.vocab_size);
}

absl::Status Decoder::Embed(const DecoderInputs& inputs, const Activations& x) {
  const Weights& weights = model_.weights;
  backend_.Embed({.table = &weights.embedding,
                  .first_id = model_.shard.vocab.first,
                  .ids = inputs.token_ids,
                  .out = x.residual});
  if (weights.position_embedding.data) {
    backend_.Embed({.table = &weights.position_embedding,
                    .ids = inputs.positions,
                    .out = x.delta});
  }
  return SumOverRanks(x.residual);
}

Decoder::Activations Decoder::KeepOutputRows(const DecoderInputs& inputs,
                                             const Activations& x) {
  // After attention, `delta` is free to receive the rows.
  Activations kept = x.FirstRows(inputs.num_outputs);
  std::swap(kept.residual, kept.delta);
  backend_.GatherRows({x.residual, inputs.output_rows, kept.residual});
  return kept;
}

kernels::ActivationParams Decoder::Activation(const MatrixView& mlp) const {
  const int32_t width = model_.shard.mlp.count;
  return {.kind = model_.config.activation,
          .in = mlp.Cols(0, width),
          .multiplier =
              model_.config.gated_mlp ? mlp.Cols(width, width) : MatrixView{},
          .out = mlp.Cols(0, width)};
}

kernels::AddNormParams Decoder::AddNorm(const Norm& norm, const Activations& x,
                                        bool has_delta) const {
  const float unit = model_.weights.residual_unit;
  return {.residual = x.residual,
          .delta = has_delta ? x.delta : MatrixView{},
          .kind = model_.config.norm,
          .epsilon = model_.config.norm_epsilon / (unit * unit),
          .weight = norm.weight,
          .bias = norm.bias,
          .out = x.normed};
}

absl::Status Decoder::EndBlock(std::optional<MatmulParams>& projection,
                               const Norm& norm, const Activations& x) {
  if (model_.shard.num_ranks == 1 && norm.weight == nullptr) {
    return absl::OkStatus();
  }
  if (projection) backend_.Matmul(*projection);
  projection.reset();
  QUIRE_RETURN_IF_ERROR(SumOverRanks(x.delta));
  if (norm.weight != nullptr) {
    backend_.AddNorm({.residual = x.delta,
                      .epsilon = model_.config.norm_epsilon,
                      .weight = norm.weight,
                      .out = x.delta});
  }
  return absl::OkStatus();
}

absl::Status Decoder::SumOverRanks(const MatrixView& partial) {
  return collective_.AllReduce(partial.Row(0), partial.rows * partial.stride);
}

Decoder::Activations Decoder::Activations::FirstRows(int32_t count) const {
  return {residual.Rows(0, count), delta.Rows(0, count), normed.Rows(0, count),
          mlp.Rows(0, count)};
}

}  // namespace quire::worker

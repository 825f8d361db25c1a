#include "worker/model/checkpoint/weight_table.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "fmt/core.h"
#include "worker/model/checkpoint/experts_table.h"

namespace quire::worker {
namespace {

// One dimension of a weight, and this rank's share of it.
struct Axis {
  int32_t size = 0;
  Range share;
};

Axis Whole(int32_t size) { return {size, {0, size}}; }

class TableBuilder {
 public:
  TableBuilder(const ModelConfig& config, const Shard& shard)
      : config_(config),
        names_(config.names),
        shard_(shard),
        hidden_(Whole(config.hidden_size)),
        scope_(names_.prefix) {}

  std::vector<WeightSource> ListOuter(Weights& weights) && {
    const Axis vocab = {config_.vocab_size, shard_.vocab};
    AddTable(scope_ + names_.embedding, vocab, weights.embedding);
    if (!config_.tied_embeddings) {
      AddTable(names_.head, vocab, weights.untied_head);
    }
    if (config_.learned_positions) {
      AddTable(scope_ + names_.position_embedding, Whole(config_.max_positions),
               weights.position_embedding);
    }
    AddNorm(names_.final_norm, config_.hidden_size, weights.final_norm);
    return std::move(sources_);
  }

  std::vector<WeightSource> ListLayer(size_t index, const TensorMap& tensors,
                                      Weights& weights) && {
    LayerWeights& layer = weights.layers[index];
    scope_ += fmt::format("{}.{}.", names_.layers, index);
    AddNorm(names_.attention_norm, config_.hidden_size, layer.attention_norm);
    if (config_.latent.enabled()) {
      AddLatentAttention(layer);
    } else {
      AddAttention(layer);
    }
    if (config_.output_norms) {
      AddNorm(names_.attention_out_norm, config_.hidden_size,
              layer.attention_out_norm, weights.residual_unit);
    }
    AddNorm(names_.mlp_norm, config_.hidden_size, layer.mlp_norm);
    if (config_.layers[index].has_experts) {
      std::ranges::move(
          ListExpertWeights(config_, shard_, scope_, tensors, layer.experts),
          std::back_inserter(sources_));
    } else {
      AddMlp(layer);
    }
    if (config_.output_norms) {
      AddNorm(names_.mlp_out_norm, config_.hidden_size, layer.mlp_out_norm,
              weights.residual_unit);
    }
    return std::move(sources_);
  }

 private:
  void AddMlp(LayerWeights& layer) {
    const Axis mlp = {config_.mlp_size, shard_.mlp};
    AddColumnParallel(names_.mlp_in,
                      std::vector<Axis>(config_.gated_mlp ? 2 : 1, mlp),
                      config_.mlp_bias, layer.mlp_in);
    AddRowParallel(names_.mlp_out, mlp, config_.mlp_bias, layer.mlp_out);
  }

  Axis QueryHeads(int32_t dim) const {
    return {config_.q_heads * dim, shard_.q_heads.Times(dim)};
  }

  void AddAttention(LayerWeights& layer) {
    const int32_t dim = config_.head_dim;
    const Axis q = QueryHeads(dim);
    const Axis kv = {config_.kv_heads * dim, shard_.kv_heads.Times(dim)};
    AddColumnParallel(names_.qkv, {q, kv, kv}, config_.qkv_bias, layer.qkv);
    if (config_.qk_norm) {
      AddNorm(names_.q_norm, dim, layer.q_norm);
      AddNorm(names_.k_norm, dim, layer.k_norm);
    }
    AddRowParallel(names_.attention_out, q, config_.attention_out_bias,
                   layer.attention_out);
  }

  // Every rank computes the whole latent row and the whole low-rank query.
  void AddLatentAttention(LayerWeights& layer) {
    const LatentConfig& sizes = config_.latent;
    const LatentNames& names = names_.latent;
    LatentWeights& latent = layer.latent;
    const Axis q = QueryHeads(sizes.key_dim + config_.rotary_dim);
    const Axis k = Whole(config_.head_dim);
    if (sizes.query_rank == 0) {
      AddColumnParallel({names.down, names.query}, {k, q}, false, layer.qkv);
    } else {
      const Axis rank = Whole(sizes.query_rank);
      AddColumnParallel({names.down}, {k}, false, layer.qkv);
      AddColumnParallel({names.query_down}, {rank}, false, latent.query_down);
      AddNorm(names.query_norm, rank.size, latent.query_norm);
      sources_.push_back({.slices = {MatrixSlice(names.query, q, rank)},
                          .matrix = &latent.query_up.matrix});
    }
    AddNorm(names.norm, sizes.dim, latent.norm);
    AddAbsorbedHeads(latent);
    AddRowParallel(names_.attention_out, QueryHeads(sizes.value_dim), false,
                   layer.attention_out);
  }

  // q . (K latent) is (transpose(K) q) . latent, so a head's key matrix is used
  // transposed, on its query.
  void AddAbsorbedHeads(LatentWeights& latent) {
    const LatentConfig& sizes = config_.latent;
    const int32_t head_rows = sizes.key_dim + sizes.value_dim;
    const Axis rows = QueryHeads(head_rows);
    const auto slice = [&](int32_t first, int32_t count) {
      return MatrixSlice(names_.latent.up,
                         {rows.size, {rows.share.first + first, count}},
                         Whole(sizes.dim));
    };
    const int32_t heads = shard_.q_heads.count;
    WeightSource into = {.batch = &latent.into, .batch_count = heads};
    WeightSource out_of = {.batch = &latent.out_of, .batch_count = heads};
    for (int32_t first = 0; first < rows.share.count; first += head_rows) {
      TensorSlice& key = into.slices.emplace_back(slice(first, sizes.key_dim));
      key.transposed = !key.transposed;
      std::swap(key.outputs, key.inputs);
      out_of.slices.push_back(slice(first + sizes.key_dim, sizes.value_dim));
    }
    sources_.push_back(std::move(into));
    sources_.push_back(std::move(out_of));
  }

  void AddTable(const std::string& module, Axis rows,
                kernels::PackedMatrix& table) {
    const TensorSlice slice = {.name = module + ".weight",
                               .shape = {rows.size, hidden_.size},
                               .outputs = rows.share,
                               .inputs = hidden_.share};
    sources_.push_back({.slices = {slice}, .matrix = &table});
  }

  void AddNorm(const std::string& module, int32_t size, Norm& norm,
               float divisor = 1) {
    AddVector(module + ".weight", size, &norm.weight);
    sources_.back().offset = config_.norm_offset;
    sources_.back().divisor = divisor;
    if (config_.norm == kernels::NormKind::kLayer) {
      AddVector(module + ".bias", size, &norm.bias);
    }
  }

  // Ranks divide the outputs. `modules` has a name for each of `parts`, or one
  // for a tensor that stacks them.
  void AddColumnParallel(const std::vector<std::string>& modules,
                         std::vector<Axis> parts, bool has_bias,
                         Linear& linear) {
    const bool stacked = modules.size() < parts.size();
    if (stacked) Stack(parts);
    WeightSource matrix = {.matrix = &linear.matrix};
    WeightSource bias = {.vector = &linear.bias};
    for (size_t i = 0; i < parts.size(); ++i) {
      const std::string& module = modules[stacked ? 0 : i];
      matrix.slices.push_back(MatrixSlice(module, parts[i], hidden_));
      bias.slices.push_back(VectorSlice(module + ".bias", parts[i]));
    }
    sources_.push_back(std::move(matrix));
    if (has_bias) sources_.push_back(std::move(bias));
  }

  // Ranks divide the inputs, and their outputs are summed: so only one of them
  // may add the bias.
  void AddRowParallel(const std::string& module, Axis inputs, bool has_bias,
                      Linear& linear) {
    sources_.push_back({.slices = {MatrixSlice(module, hidden_, inputs)},
                        .matrix = &linear.matrix});
    if (has_bias) {
      AddVector(module + ".bias", hidden_.size,
                shard_.rank == 0 ? &linear.bias : nullptr);
    }
  }

  void AddVector(const std::string& name, int32_t size, const float** vector) {
    sources_.push_back(
        {.slices = {VectorSlice(name, Whole(size))}, .vector = vector});
  }

  // Makes each of `parts` a share of the axis that they form together.
  static void Stack(std::vector<Axis>& parts) {
    int32_t total = 0;
    for (Axis& part : parts) {
      part.share.first += total;
      total += part.size;
    }
    for (Axis& part : parts) part.size = total;
  }

  TensorSlice MatrixSlice(const std::string& module, Axis outputs,
                          Axis inputs) const {
    TensorSlice slice = {.name = scope_ + module + ".weight",
                         .shape = {outputs.size, inputs.size},
                         .transposed = names_.transposed,
                         .outputs = outputs.share,
                         .inputs = inputs.share};
    if (slice.transposed) std::swap(slice.shape[0], slice.shape[1]);
    return slice;
  }

  TensorSlice VectorSlice(const std::string& name, Axis axis) const {
    return {.name = scope_ + name, .shape = {axis.size}, .outputs = axis.share};
  }

  const ModelConfig& config_;
  const WeightNames& names_;
  const Shard& shard_;
  const Axis hidden_;
  std::string scope_;  // The prefix of the tensor names being added.
  std::vector<WeightSource> sources_;
};

}  // namespace

std::vector<WeightSource> ListOuterWeights(const ModelConfig& config,
                                           const Shard& shard,
                                           Weights& weights) {
  return TableBuilder(config, shard).ListOuter(weights);
}

std::vector<WeightSource> ListLayerWeights(const ModelConfig& config,
                                           const Shard& shard, size_t layer,
                                           const TensorMap& tensors,
                                           Weights& weights) {
  return TableBuilder(config, shard).ListLayer(layer, tensors, weights);
}

}  // namespace quire::worker

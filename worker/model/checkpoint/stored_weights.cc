#include "worker/model/checkpoint/stored_weights.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "common/log.h"
#include "common/status.h"
#include "fmt/format.h"
#include "worker/model/checkpoint/extra_tensors.h"
#include "worker/model/checkpoint/kv_scales.h"
#include "worker/model/checkpoint/tensor_names.h"

namespace quire::worker {
namespace {

using Sources = std::vector<WeightSource>;

bool AreCopies(const Tensor& a, const Tensor& b) {
  return a.type_name == b.type_name && a.shape == b.shape &&
         std::ranges::equal(a.bytes, b.bytes);
}

// Whether `count` elements from `first` on are equal in two weights of one
// shape.
bool HaveSameValues(const Tensor& a, const Tensor& b, int64_t first,
                    int64_t count) {
  if (a.dtype == b.dtype) {
    const int64_t size = SizeOf(*a.dtype);
    return std::memcmp(&a.bytes[first * size], &b.bytes[first * size],
                       count * size) == 0;
  }
  for (int64_t i = first; i < first + count; ++i) {
    if (kernels::LoadElement(a.bytes.data(), *a.dtype, i) !=
        kernels::LoadElement(b.bytes.data(), *b.dtype, i)) {
      return false;
    }
  }
  return true;
}

// Matches weights with a checkpoint's tensors. Slices are added under their
// canonical names, and returned under the names that the checkpoint stores.
class Matcher {
 public:
  absl::Status Index(const TensorMap& stored, const WeightNames& names) {
    for (const auto& [name, tensor] : stored) {
      const auto [entry, added] =
          stored_names_.emplace(CanonicalName(name, names), name);
      if (added) {
        tensors_.emplace(entry->first, tensor);
      } else if (!AreCopies(tensor, stored.at(entry->second))) {
        return InvalidArgument(
            "the tensors {} and {} name one weight, but differ", entry->second,
            name);
      }
    }
    return absl::OkStatus();
  }

  const TensorMap& tensors() const { return tensors_; }

  absl::Status Add(Sources sources) {
    for (WeightSource& source : sources) {
      std::set<kernels::DType> types;
      for (TensorSlice& slice : source.slices) {
        QUIRE_ASSIGN_OR_RETURN(const Tensor* tensor, Find(slice));
        types.insert(*tensor->dtype);
        used_.insert(slice.name);
        slice.name = stored_names_.at(slice.name);
      }
      source.dtype = types.size() == 1 ? *types.begin() : kernels::DType::kF32;
      sources_.push_back(std::move(source));
    }
    return absl::OkStatus();
  }

  // A tied matrix is stored under either of its names, or under both. If the
  // two differ, training has untied them, and each is used, as in transformers.
  // A rank needs to compare only its own rows.
  absl::Status AddTiedHead(const WeightNames& names, TensorSlice& embedding,
                           kernels::PackedMatrix& untied_head) {
    TensorSlice head = embedding;
    head.name = names.head + ".weight";
    if (!tensors_.contains(head.name)) return absl::OkStatus();
    if (!tensors_.contains(embedding.name)) {
      embedding = head;
      return absl::OkStatus();
    }
    QUIRE_ASSIGN_OR_RETURN(const Tensor* in, Find(embedding));
    QUIRE_ASSIGN_OR_RETURN(const Tensor* out, Find(head));
    const int64_t width = head.inputs.count;
    if (HaveSameValues(*in, *out, head.outputs.first * width,
                       head.outputs.count * width)) {
      return Add({{.slices = {head}}});
    }
    LogInfo(
        "{} differs from the embedding, so it is used despite "
        "tie_word_embeddings",
        stored_names_.at(head.name));
    return Add({{.slices = {head}, .matrix = &untied_head}});
  }

  // The stored names of the tensors that no weight takes.
  absl::StatusOr<std::vector<std::string>> ListSkipped(
      const ModelConfig& config) const {
    const std::set<std::string> scales = KvScaleTensors(config, tensors_);
    std::vector<std::string> skipped;
    for (const auto& [name, tensor] : tensors_) {
      if (used_.contains(name) || scales.contains(name)) continue;
      if (!IsSafeToSkip(name, tensor, config.names)) {
        return InvalidArgument(
            "the checkpoint has a tensor {} that config.json does not account "
            "for, and without which it would be another model",
            stored_names_.at(name));
      }
      skipped.push_back(stored_names_.at(name));
    }
    return skipped;
  }

  Sources TakeSources() && { return std::move(sources_); }

 private:
  absl::StatusOr<const Tensor*> Find(const TensorSlice& slice) const {
    const auto found = tensors_.find(slice.name);
    if (found == tensors_.end()) {
      return NotFound("the checkpoint lacks the tensor {}", slice.name);
    }
    const Tensor& tensor = found->second;
    if (!tensor.dtype) {
      return InvalidArgument(
          "the tensor {} is {}, which is not supported (supported: BF16, F16, "
          "F32, F64)",
          stored_names_.at(slice.name), tensor.type_name);
    }
    if (tensor.shape != slice.shape) {
      return InvalidArgument(
          "the tensor {} has shape [{}], but config.json implies [{}]",
          stored_names_.at(slice.name), fmt::join(tensor.shape, ", "),
          fmt::join(slice.shape, ", "));
    }
    return &tensor;
  }

  // The next three members are keyed by canonical name.
  TensorMap tensors_;
  std::map<std::string, std::string> stored_names_;
  std::set<std::string> used_;
  Sources sources_;
};

}  // namespace

absl::StatusOr<Sources> FindStoredWeights(const ModelConfig& config,
                                          const Shard& shard,
                                          const TensorMap& tensors,
                                          Weights& weights) {
  QUIRE_RETURN_IF_ERROR(CheckNoAdapterTensors(tensors));
  Matcher matcher;
  QUIRE_RETURN_IF_ERROR(matcher.Index(tensors, config.names));
  Sources outer = ListOuterWeights(config, shard, weights);
  if (config.tied_embeddings) {
    QUIRE_RETURN_IF_ERROR(matcher.AddTiedHead(
        config.names, outer.front().slices.front(), weights.untied_head));
  }
  QUIRE_RETURN_IF_ERROR(matcher.Add(std::move(outer)));

  // Match one layer at a time, so as to fail early: a wrong config could imply
  // millions of slices.
  weights.layers.resize(config.layers.size());
  for (size_t layer = 0; layer < config.layers.size(); ++layer) {
    QUIRE_RETURN_IF_ERROR(matcher.Add(
        ListLayerWeights(config, shard, layer, matcher.tensors(), weights)));
  }
  QUIRE_ASSIGN_OR_RETURN(const auto skipped, matcher.ListSkipped(config));
  if (shard.rank == 0 && !skipped.empty()) {
    LogInfo("skipped tensors that generating text does not use: {}",
            ListTensorNames(skipped));
  }
  return std::move(matcher).TakeSources();
}

}  // namespace quire::worker

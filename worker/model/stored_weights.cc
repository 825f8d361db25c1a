#include "worker/model/stored_weights.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "common/status.h"
#include "fmt/format.h"
#include "worker/model/kv_scales.h"

namespace quire::worker {
namespace {

using Sources = std::vector<WeightSource>;

void ChooseNames(const TensorMap& tensors, WeightNames& names) {
  for (const std::string& prefix : names.other_prefixes) {
    if (tensors.contains(prefix + names.final_norm + ".weight")) {
      names.prefix = prefix;
    }
  }
  for (const std::string& head : names.other_heads) {
    if (tensors.contains(head + ".weight")) names.head = head;
  }
}

// A tied matrix is stored under either of its names, or under both.
void FindTiedHead(const WeightNames& names, const TensorMap& tensors,
                  Sources& outer) {
  TensorSlice head = outer.front().slices.front();
  const bool has_embedding = tensors.contains(head.name);
  head.name = names.head + ".weight";
  if (!tensors.contains(head.name)) return;
  if (has_embedding) {
    outer.push_back({.slices = {head}});
  } else {
    outer.front().slices = {head};
  }
}

absl::Status CheckStored(const TensorSlice& slice, const TensorMap& tensors) {
  const auto found = tensors.find(slice.name);
  if (found == tensors.end()) {
    return NotFound("the checkpoint lacks the tensor {}", slice.name);
  }
  const Tensor& tensor = found->second;
  if (!tensor.dtype) {
    return InvalidArgument(
        "the tensor {} is {}, which is not supported (supported: BF16, F16, "
        "F32)",
        slice.name, tensor.type_name);
  }
  if (tensor.shape != slice.shape) {
    return InvalidArgument(
        "the tensor {} has shape [{}], but config.json implies [{}]",
        slice.name, fmt::join(tensor.shape, ", "),
        fmt::join(slice.shape, ", "));
  }
  return absl::OkStatus();
}

absl::Status CheckStored(const WeightSource& source, const TensorMap& tensors) {
  const std::string& first = source.slices.front().name;
  for (const TensorSlice& slice : source.slices) {
    QUIRE_RETURN_IF_ERROR(CheckStored(slice, tensors));
    if ((source.matrix != nullptr || source.batch != nullptr) &&
        tensors.at(slice.name).dtype != tensors.at(first).dtype) {
      return InvalidArgument("the tensors {} and {} must have one type", first,
                             slice.name);
    }
  }
  return absl::OkStatus();
}

absl::Status AddIfStored(Sources more, const TensorMap& tensors,
                         Sources& sources) {
  for (WeightSource& source : more) {
    QUIRE_RETURN_IF_ERROR(CheckStored(source, tensors));
    sources.push_back(std::move(source));
  }
  return absl::OkStatus();
}

bool IsUnused(const std::string& tensor, const WeightNames& names) {
  const auto begins = [&](const std::string& s) {
    return tensor.starts_with(s);
  };
  const auto ends = [&](const std::string& s) { return tensor.ends_with(s); };
  return std::any_of(names.unused_prefixes.begin(), names.unused_prefixes.end(),
                     begins) ||
         std::any_of(names.buffer_suffixes.begin(), names.buffer_suffixes.end(),
                     ends);
}

absl::Status CheckNoneLeftOver(const Sources& sources, const TensorMap& tensors,
                               const ModelConfig& config) {
  std::set<std::string> expected = KvScaleTensors(config, tensors);
  for (const WeightSource& source : sources) {
    for (const TensorSlice& slice : source.slices) expected.insert(slice.name);
  }
  for (const auto& entry : tensors) {
    const std::string& name = entry.first;
    if (!expected.contains(name) && !IsUnused(name, config.names)) {
      return InvalidArgument(
          "the checkpoint has a tensor {} that config.json does not account "
          "for",
          name);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Sources> FindStoredWeights(ModelConfig config,
                                          const Shard& shard,
                                          const TensorMap& tensors,
                                          Weights& weights) {
  ChooseNames(tensors, config.names);
  Sources outer = ListOuterWeights(config, shard, weights);
  if (config.tied_embeddings) FindTiedHead(config.names, tensors, outer);
  Sources sources;
  QUIRE_RETURN_IF_ERROR(AddIfStored(std::move(outer), tensors, sources));

  // A layer at a time: a wrong config could imply millions of slices.
  weights.layers.resize(config.layers.size());
  for (size_t layer = 0; layer < config.layers.size(); ++layer) {
    QUIRE_RETURN_IF_ERROR(
        AddIfStored(ListLayerWeights(config, shard, layer, tensors, weights),
                    tensors, sources));
  }
  QUIRE_RETURN_IF_ERROR(CheckNoneLeftOver(sources, tensors, config));
  return sources;
}

}  // namespace quire::worker

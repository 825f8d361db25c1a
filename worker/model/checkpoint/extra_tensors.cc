#include "worker/model/checkpoint/extra_tensors.h"

#include <algorithm>
#include <string_view>

#include "common/status.h"

namespace quire::worker {
namespace {

// Substrings of the names that PEFT gives an adapter's tensors.
constexpr std::string_view kAdapterParts[] = {
    ".lora_", ".base_layer.", ".modules_to_save.", "prompt_encoder.",
    "prompt_embeddings"};

// Name suffixes of buffers that are computed from the config, or kept only
// for training.
constexpr std::string_view kBufferSuffixes[] = {".rotary_emb.inv_freq",
                                                ".rotary_emb.original_inv_freq",
                                                ".rotary_emb.cos_cached",
                                                ".rotary_emb.sin_cached",
                                                ".attn.bias",
                                                ".attn.masked_bias",
                                                ".embed_scale",
                                                "._extra_state"};

bool IsInModel(const std::string& name, const WeightNames& names) {
  for (const std::string* module : {&names.embedding, &names.position_embedding,
                                    &names.layers, &names.final_norm}) {
    if (name.starts_with(names.prefix + *module + '.')) return true;
  }
  return name.starts_with(names.head + '.');
}

// Converters between families fill in biases of zero.
bool IsZeroBias(const std::string& name, const Tensor& tensor) {
  return name.ends_with(".bias") &&
         std::ranges::all_of(tensor.bytes,
                             [](std::byte b) { return b == std::byte{0}; });
}

}  // namespace

absl::Status CheckNoAdapterTensors(const TensorMap& tensors) {
  for (const auto& [name, tensor] : tensors) {
    for (const std::string_view part : kAdapterParts) {
      if (name.find(part) == std::string::npos) continue;
      return InvalidArgument(
          "the tensor {} is part of an adapter, such as a LoRA, that was not "
          "merged: call PEFT's merge_and_unload() before save_pretrained()",
          name);
    }
  }
  return absl::OkStatus();
}

bool IsSafeToSkip(const std::string& name, const Tensor& tensor,
                  const WeightNames& names) {
  const auto ends_name = [&](std::string_view end) {
    return name.ends_with(end);
  };
  return !IsInModel(name, names) || tensor.bytes.empty() ||
         std::ranges::any_of(kBufferSuffixes, ends_name) ||
         IsZeroBias(name, tensor);
}

}  // namespace quire::worker

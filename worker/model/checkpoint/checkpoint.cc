#include "worker/model/checkpoint/checkpoint.h"

#include <cstring>
#include <map>
#include <string>
#include <utility>

#include "common/files.h"
#include "common/hub/adapter.h"
#include "common/hub/model_version.h"
#include "common/json/reader.h"
#include "common/log.h"
#include "common/status.h"
#include "worker/model/checkpoint/tensor_names.h"

namespace quire::worker {
namespace {

using NamesByShard = std::map<std::string, std::vector<std::string>>;

absl::StatusOr<NamesByShard> ReadIndex(const std::filesystem::path& path) {
  QUIRE_ASSIGN_OR_RETURN(const JsonReader index, JsonReader::Load(path));
  QUIRE_ASSIGN_OR_RETURN(const auto entries, index["weight_map"].Fields());
  NamesByShard shards;
  for (const auto& [name, entry] : entries) {
    QUIRE_ASSIGN_OR_RETURN(const std::string shard, entry.As<std::string>());
    shards[shard].push_back(name);
  }
  return shards;
}

// Returns the path of a safetensors file, or of an index of shards.
absl::StatusOr<std::filesystem::path> FindWeights(ModelFiles& files) {
  QUIRE_ASSIGN_OR_RETURN(const auto path, files.Require(kModelConfigFile));
  QUIRE_ASSIGN_OR_RETURN(const JsonReader config, JsonReader::Load(path));
  if (const JsonReader field = config["transformers_weights"];
      !field.missing()) {
    QUIRE_ASSIGN_OR_RETURN(const std::string name, field.As<std::string>());
    if (!name.ends_with(".safetensors") &&
        !name.ends_with(".safetensors.index.json")) {
      return field.Error(
          "must name a .safetensors or .safetensors.index.json file");
    }
    auto named = files.Require(name);
    QUIRE_RETURN_IF_ERROR(
        WithContext(named.status(), "config.json's transformers_weights"));
    return named;
  }
  for (const char* name : {kWeightsFile, kWeightsIndex}) {
    QUIRE_ASSIGN_OR_RETURN(const auto found, files.Find(name));
    if (found) return *found;
  }
  // Pickled weights are not looked for, since on the hub that would download
  // them.
  return NotFound(
      "{} has neither {} nor {}; only safetensors can be read. To convert "
      "pickled weights (pytorch_model.bin), run in Python: "
      "transformers.AutoModelForCausalLM.from_pretrained(MODEL)"
      ".save_pretrained(FOLDER)",
      files.name(), kWeightsFile, kWeightsIndex);
}

// Warns of other weight files beside the one that is read. transformers ignores
// them too, but they may be the newer weights.
void LogUnreadFiles(const std::filesystem::path& read) {
  for (const char* name : {kWeightsFile, kWeightsIndex,
                           "adapter_model.safetensors", "adapter_model.bin"}) {
    if (read.filename() != name && IsFile(read.parent_path() / name)) {
      LogWarning("skipped {}: the weights are those of {}", name,
                 read.string());
    }
  }
}

}  // namespace

absl::StatusOr<Checkpoint> Checkpoint::Open(ModelFiles& files) {
  QUIRE_RETURN_IF_ERROR(RefuseAdapter(files));
  QUIRE_ASSIGN_OR_RETURN(const auto path, FindWeights(files));
  LogUnreadFiles(path);
  Checkpoint checkpoint;
  QUIRE_RETURN_IF_ERROR(path.extension() == ".json"
                            ? checkpoint.AddShards(path, files)
                            : checkpoint.AddFile(path));
  RemoveWrapperNames(checkpoint.tensors_);
  checkpoint.NarrowDoubles();
  return checkpoint;
}

absl::Status Checkpoint::AddFile(const std::filesystem::path& path) {
  QUIRE_ASSIGN_OR_RETURN(auto file, SafetensorsFile::Open(path));
  std::vector<std::string> repeated;
  for (const auto& [name, tensor] : file.tensors()) {
    if (!tensors_.insert_or_assign(name, tensor).second) {
      repeated.push_back(name);
    }
  }
  if (!repeated.empty()) {
    LogWarning("skipped earlier shards' copies of tensors in {}: {}",
               path.string(), ListTensorNames(repeated));
  }
  files_.push_back(std::move(file));
  return absl::OkStatus();
}

// As in transformers, the index only says which files to read, and a later file
// overrides an earlier. Tools that rewrite shards often keep the old index.
absl::Status Checkpoint::AddShards(const std::filesystem::path& index,
                                   ModelFiles& files) {
  QUIRE_ASSIGN_OR_RETURN(NamesByShard shards, ReadIndex(index));
  for (const auto& [shard, names] : shards) {
    QUIRE_ASSIGN_OR_RETURN(const auto path, files.Require(shard));
    QUIRE_RETURN_IF_ERROR(AddFile(path));
  }
  for (auto& [shard, names] : shards) {
    std::erase_if(names,
                  [this](const auto& name) { return tensors_.contains(name); });
    if (names.empty()) continue;
    LogWarning("{} lacks tensors that {} places there: {}", shard,
               index.string(), ListTensorNames(names));
  }
  return absl::OkStatus();
}

void Checkpoint::NarrowDoubles() {
  for (auto& [name, tensor] : tensors_) {
    if (tensor.type_name != "F64") continue;
    std::vector<float>& values =
        narrowed_.emplace_back(tensor.bytes.size() / sizeof(double));
    for (size_t i = 0; i < values.size(); ++i) {
      double value = 0;
      std::memcpy(&value, &tensor.bytes[i * sizeof(double)], sizeof(double));
      values[i] = static_cast<float>(value);
    }
    DropPages(tensor);
    tensor.dtype = kernels::DType::kF32;
    tensor.bytes = std::as_bytes(std::span(values));
  }
}

kernels::DType Checkpoint::dtype() const {
  std::map<kernels::DType, size_t> bytes;
  kernels::DType most_common = kernels::DType::kF32;
  for (const auto& [name, tensor] : tensors_) {
    if (!tensor.dtype) continue;
    bytes[*tensor.dtype] += tensor.bytes.size();
    if (bytes[*tensor.dtype] > bytes[most_common]) most_common = *tensor.dtype;
  }
  return most_common;
}

void Checkpoint::DropPages(const Tensor& tensor) const {
  for (const SafetensorsFile& file : files_) file.DropPages(tensor);
}

}  // namespace quire::worker

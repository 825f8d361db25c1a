#ifndef QUIRE_COMMON_HUB_MODEL_VERSION_H_
#define QUIRE_COMMON_HUB_MODEL_VERSION_H_

#include <map>
#include <string>

namespace quire {

// The file that every model has.
inline constexpr char kModelConfigFile[] = "config.json";
// A model usually has one of these: all its weights, or an index of shards.
inline constexpr char kWeightsFile[] = "model.safetensors";
inline constexpr char kWeightsIndex[] = "model.safetensors.index.json";

// What a scheduler found when it resolved its model. Its workers load the same.
struct ModelVersion {
  // The repository, revision and commit are empty if the model is a folder.
  std::string repository;
  std::string revision;
  std::string commit;
  // The ContentHash of each file that the scheduler read, by name.
  std::map<std::string, std::string> file_hashes;

  bool operator==(const ModelVersion&) const = default;
};

}  // namespace quire

#endif  // QUIRE_COMMON_HUB_MODEL_VERSION_H_

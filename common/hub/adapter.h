// Adapters, such as LoRAs, as PEFT saves them. None is served.

#ifndef QUIRE_COMMON_HUB_ADAPTER_H_
#define QUIRE_COMMON_HUB_ADAPTER_H_

#include "absl/status/status.h"
#include "common/hub/model_files.h"

namespace quire {

inline constexpr char kAdapterConfigFile[] = "adapter_config.json";

// For a model that has that file. It says how to merge the adapter.
absl::Status AdapterError();

// transformers applies an adapter that it finds among a model's files, so the
// weights beside one are not the model that is meant.
absl::Status RefuseAdapter(ModelFiles& files);

}  // namespace quire

#endif  // QUIRE_COMMON_HUB_ADAPTER_H_

// Adapters, such as LoRAs, as PEFT saves them. Quire does not serve them.

#ifndef QUIRE_COMMON_HUB_ADAPTER_H_
#define QUIRE_COMMON_HUB_ADAPTER_H_

#include "absl/status/status.h"
#include "common/hub/model_files.h"

namespace quire {

inline constexpr char kAdapterConfigFile[] = "adapter_config.json";

// The error for a model that has adapter_config.json. It says how to merge the
// adapter.
absl::Status AdapterError();

// Fails if the model's files include an adapter. transformers would apply it,
// so the base weights alone are not the model that the user means.
absl::Status RefuseAdapter(ModelFiles& files);

}  // namespace quire

#endif  // QUIRE_COMMON_HUB_ADAPTER_H_

#include "common/hub/adapter.h"

#include "common/status.h"

namespace quire {

absl::Status AdapterError() {
  return InvalidArgument(
      "{} describes an adapter, such as a LoRA, which is not supported. To "
      "merge it, run in Python: peft.AutoPeftModelForCausalLM"
      ".from_pretrained(MODEL).merge_and_unload().save_pretrained(FOLDER), and "
      "copy the tokenizer's files to FOLDER. If it is merged already, remove "
      "{}",
      kAdapterConfigFile, kAdapterConfigFile);
}

absl::Status RefuseAdapter(ModelFiles& files) {
  QUIRE_ASSIGN_OR_RETURN(const auto config, files.Find(kAdapterConfigFile));
  return config ? WithContext(AdapterError(), files.name()) : absl::OkStatus();
}

}  // namespace quire

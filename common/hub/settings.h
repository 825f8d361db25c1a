#ifndef QUIRE_COMMON_HUB_SETTINGS_H_
#define QUIRE_COMMON_HUB_SETTINGS_H_

#include <chrono>
#include <filesystem>
#include <string>

namespace quire {

// How to reach the Hugging Face hub, and where to keep its files.
struct HubSettings {
  // From the variables that huggingface_hub reads, with the same defaults.
  static HubSettings FromEnvironment();

  std::string endpoint;  // With no slash at the end.
  std::filesystem::path cache;
  std::string token;         // Empty if none is to be sent.
  std::string token_source;  // The variable or file that has it.
  bool token_disabled = false;
  bool show_progress = true;
  bool offline = false;
  // Certificate authorities; empty for the system's.
  std::string ca_file;
  std::string ca_folder;
  // How long the hub may take to describe a file, and how long a download may
  // stand still.
  std::chrono::seconds lookup_timeout{10};
  std::chrono::seconds stall_timeout{10};
  // Doubles with each failure in a row, up to 16 times this.
  std::chrono::milliseconds first_retry_delay{500};
};

}  // namespace quire

#endif  // QUIRE_COMMON_HUB_SETTINGS_H_

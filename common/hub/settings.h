#ifndef QUIRE_COMMON_HUB_SETTINGS_H_
#define QUIRE_COMMON_HUB_SETTINGS_H_

#include <chrono>
#include <filesystem>
#include <string>

namespace quire {

// How to reach the Hugging Face hub, and where to keep its files.
struct HubSettings {
  // Reads the environment variables that huggingface_hub reads, with the same
  // defaults.
  static HubSettings FromEnvironment();

  std::string endpoint;  // With no slash at the end.
  std::filesystem::path cache;
  std::string token;         // Empty if none is to be sent.
  std::string token_source;  // The variable or file that held the token.
  bool token_disabled = false;
  bool show_progress = true;
  bool offline = false;
  // Certificate authorities; empty for the system's.
  std::string ca_file;
  std::string ca_folder;
  // How long the hub may take to describe a file, and how long a download may
  // stall.
  std::chrono::seconds lookup_timeout{10};
  std::chrono::seconds stall_timeout{10};
  // The delay doubles with each consecutive failure, up to 16 times this value.
  std::chrono::milliseconds first_retry_delay{500};
};

}  // namespace quire

#endif  // QUIRE_COMMON_HUB_SETTINGS_H_

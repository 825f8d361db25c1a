#include "common/hub/settings.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <utility>

#include "absl/strings/ascii.h"
#include "common/files.h"
#include "common/text.h"

namespace quire {
namespace {

namespace fs = std::filesystem;

// The first of these variables that is set and not empty.
std::string GetEnv(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return "";
}

fs::path HomeFolder() {
  std::string home = GetEnv({"HOME"});
  if (!home.empty()) return home;
  const passwd* user = getpwuid(getuid());
  return user != nullptr ? user->pw_dir : "/";
}

bool IsTrue(std::initializer_list<const char*> names) {
  const std::string value = Lowercase(GetEnv(names));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

// Replaces $NAME and ${NAME}, where that variable is set. Docker's and
// systemd's environment files do not expand variables themselves.
std::string ExpandVariables(std::string text) {
  for (size_t at = 0; (at = text.find('$', at)) != std::string::npos;) {
    const size_t brace = text.compare(at, 2, "${") == 0 ? 1 : 0;
    const size_t begin = at + 1 + brace;
    size_t end = begin;
    while (absl::ascii_isalnum(text[end]) || text[end] == '_') ++end;
    const char* value = std::getenv(text.substr(begin, end - begin).c_str());
    if (value == nullptr || (brace != 0 && text[end] != '}')) {
      ++at;
    } else {
      text.replace(at, end + brace - at, value);
      at += std::strlen(value);
    }
  }
  return text;
}

fs::path GetEnvPath(std::initializer_list<const char*> names,
                    const fs::path& fallback) {
  std::string value = GetEnv(names);
  if (value.empty()) return fallback;
  if (value == "~" || value.starts_with("~/")) {
    value.replace(0, 1, HomeFolder());
  }
  return ExpandVariables(value);
}

void ReadTimeout(const char* name, std::chrono::seconds* timeout) {
  constexpr int64_t kDay = 86400;
  const int64_t seconds = ParseNumber<int64_t>(GetEnv({name})).value_or(0);
  if (seconds > 0) *timeout = std::chrono::seconds(std::min(seconds, kDay));
}

void FindToken(const fs::path& hf_home, HubSettings* settings) {
  const auto take = [settings](const std::string& text, std::string source) {
    // The token goes into a header, so only its first word is kept.
    const std::vector<std::string_view> words = SplitAt(text, " \t\r\n");
    if (words.empty()) return false;
    settings->token = words.front();
    settings->token_source = std::move(source);
    return true;
  };
  for (const char* name : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) {
    if (take(GetEnv({name}), name)) return;
  }
  const fs::path file = GetEnvPath({"HF_TOKEN_PATH"}, hf_home / "token");
  take(ReadFile(file).value_or(""), file);
}

}  // namespace

HubSettings HubSettings::FromEnvironment() {
  HubSettings settings;
  settings.endpoint = GetEnv({"HF_ENDPOINT"});
  if (settings.endpoint.empty()) settings.endpoint = "https://huggingface.co";
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();

  const fs::path hf_home = GetEnvPath(
      {"HF_HOME"},
      GetEnvPath({"XDG_CACHE_HOME"}, HomeFolder() / ".cache") / "huggingface");
  settings.cache =
      GetEnvPath({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hf_home / "hub");
  settings.token_disabled = IsTrue({"HF_HUB_DISABLE_IMPLICIT_TOKEN"});
  if (!settings.token_disabled) FindToken(hf_home, &settings);
  settings.offline = IsTrue({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"});
  settings.show_progress = !IsTrue({"HF_HUB_DISABLE_PROGRESS_BARS"});

  settings.ca_file =
      GetEnv({"CURL_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"});
  settings.ca_folder = GetEnv({"SSL_CERT_DIR"});
  ReadTimeout("HF_HUB_ETAG_TIMEOUT", &settings.lookup_timeout);
  ReadTimeout("HF_HUB_DOWNLOAD_TIMEOUT", &settings.stall_timeout);
  return settings;
}

}  // namespace quire

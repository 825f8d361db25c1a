#include "common/hub/settings.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <initializer_list>

#include "common/files.h"
#include "common/text.h"

namespace quire {
namespace {

namespace fs = std::filesystem;

// The first of these variables that is set and not empty.
std::string Variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return "";
}

fs::path HomeFolder() {
  std::string home = Variable({"HOME"});
  if (!home.empty()) return home;
  const passwd* user = getpwuid(getuid());
  return user != nullptr ? user->pw_dir : "/";
}

fs::path PathVariable(std::initializer_list<const char*> names,
                      const fs::path& fallback) {
  const std::string value = Variable(names);
  if (value.starts_with("~/")) return HomeFolder() / value.substr(2);
  return value.empty() ? fallback : fs::path(value);
}

void ReadTimeout(const char* name, std::chrono::seconds* timeout) {
  constexpr int64_t kDay = 86400;
  if (const auto seconds = ParseNumber<int64_t>(Variable({name}))) {
    *timeout = std::chrono::seconds(std::clamp<int64_t>(*seconds, 1, kDay));
  }
}

std::string FindToken(const fs::path& hf_home) {
  std::string token = Variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (token.empty()) {
    token = ReadFile(PathVariable({"HF_TOKEN_PATH"}, hf_home / "token"))
                .value_or("");
  }
  // It becomes a header, which is one line.
  const std::vector<std::string_view> words = SplitAt(token, " \t\r\n");
  return words.empty() ? "" : std::string(words.front());
}

}  // namespace

HubSettings HubSettings::FromEnvironment() {
  HubSettings settings;
  settings.endpoint = Variable({"HF_ENDPOINT"});
  if (settings.endpoint.empty()) settings.endpoint = "https://huggingface.co";
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();

  const fs::path hf_home = PathVariable(
      {"HF_HOME"}, PathVariable({"XDG_CACHE_HOME"}, HomeFolder() / ".cache") /
                       "huggingface");
  settings.cache =
      PathVariable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hf_home / "hub");
  settings.token = FindToken(hf_home);

  const std::string offline =
      Lowercase(Variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}));
  settings.offline = offline == "1" || offline == "true" || offline == "yes" ||
                     offline == "on";

  settings.ca_file =
      Variable({"CURL_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"});
  settings.ca_folder = Variable({"SSL_CERT_DIR"});
  ReadTimeout("HF_HUB_ETAG_TIMEOUT", &settings.lookup_timeout);
  ReadTimeout("HF_HUB_DOWNLOAD_TIMEOUT", &settings.stall_timeout);
  return settings;
}

}  // namespace quire

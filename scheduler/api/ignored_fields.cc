#include "scheduler/api/ignored_fields.h"

#include "common/log.h"
#include "scheduler/api/header_text.h"

namespace quire::scheduler {
namespace {

constexpr size_t kMaxNameBytes = 64;
// nginx, by default, takes 4 KiB of response headers in all.
constexpr size_t kMaxHeaderBytes = 1024;
constexpr size_t kMaxLoggedNames = 256;

}  // namespace

std::string IgnoredFields::Report(std::span<const std::string> names) {
  std::string header;
  for (const std::string& given : names) {
    const std::string name =
        given.empty() ? R"("")" : HeaderText(given, kMaxNameBytes, " ,%\"");
    if (!header.empty()) header += ", ";
    if (header.size() + name.size() > kMaxHeaderBytes) return header + "...";
    header += name;
    LogOnce(name);
  }
  return header;
}

void IgnoredFields::LogOnce(const std::string& name) {
  MutexLock lock(mutex_);
  if (logged_.size() == kMaxLoggedNames || !logged_.insert(name).second) return;
  const bool is_last = logged_.size() == kMaxLoggedNames;
  lock.Unlock();
  LogLine(LogLevel::kWarning, "ignoring a field of requests",
          {{"field", name}});
  if (is_last) LogWarning("further ignored fields will not be logged");
}

}  // namespace quire::scheduler

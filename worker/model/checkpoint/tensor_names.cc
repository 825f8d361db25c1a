#include "worker/model/checkpoint/tensor_names.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "fmt/format.h"

namespace quire::worker {
namespace {

// Prefixes added by wrappers around the whole model.
constexpr std::string_view kOuterWrappers[] = {"module.", "base_model.model.",
                                               "pretrained_model."};
// Name parts added by wrappers that may also go around each layer.
constexpr std::string_view kWrappers[] = {"_orig_mod.", "_fsdp_wrapped_module.",
                                          "_checkpoint_wrapped_module."};

// The length of the one of `wrappers` that `name` starts with, or 0.
size_t WrapperLength(std::string_view name,
                     std::span<const std::string_view> wrappers) {
  for (const std::string_view wrapper : wrappers) {
    if (name.starts_with(wrapper)) return wrapper.size();
  }
  return 0;
}

std::string Unwrapped(std::string_view name) {
  std::string plain;
  while (!name.empty()) {
    size_t length = WrapperLength(name, kWrappers);
    if (length == 0 && plain.empty()) {
      length = WrapperLength(name, kOuterWrappers);
    }
    if (length == 0) {
      length = std::min(name.find('.'), name.size() - 1) + 1;
      plain += name.substr(0, length);
    }
    name.remove_prefix(length);
  }
  return plain;
}

}  // namespace

void RemoveWrapperNames(TensorMap& tensors) {
  for (auto next = tensors.begin(); next != tensors.end();) {
    const auto entry = next++;
    std::string plain = Unwrapped(entry->first);
    if (tensors.contains(plain)) continue;
    auto node = tensors.extract(entry);
    node.key() = std::move(plain);
    tensors.insert(std::move(node));
  }
}

std::string CanonicalName(const std::string& stored, const WeightNames& names) {
  if (stored.starts_with(names.head + '.')) return stored;
  for (const std::string& head : names.other_heads) {
    if (stored.starts_with(head + '.')) {
      return names.head + stored.substr(head.size());
    }
  }
  std::optional<size_t> longest;
  if (stored.starts_with(names.prefix)) longest = names.prefix.size();
  for (const std::string& prefix : names.other_prefixes) {
    if (stored.starts_with(prefix)) {
      longest = std::max(longest.value_or(0), prefix.size());
    }
  }
  return longest ? names.prefix + stored.substr(*longest) : stored;
}

std::string ListTensorNames(std::span<const std::string> names) {
  constexpr size_t kMaxListed = 16;
  std::set<std::string> patterns;
  std::vector<std::string> listed;
  for (const std::string& name : names) {
    if (listed.size() == kMaxListed) break;
    std::string pattern = name;
    std::erase_if(pattern, [](char c) { return c >= '0' && c <= '9'; });
    if (patterns.insert(std::move(pattern)).second) {
      listed.push_back(fmt::format("{:.200}", name));
    }
  }
  const size_t rest = names.size() - listed.size();
  return fmt::format("{}{}", fmt::join(listed, ", "),
                     rest > 0 ? fmt::format(" and {} more", rest) : "");
}

}  // namespace quire::worker

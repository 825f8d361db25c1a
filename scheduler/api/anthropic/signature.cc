#include "scheduler/api/anthropic/signature.h"

#include "absl/strings/escaping.h"
#include "common/utf8.h"

namespace quire::scheduler::anthropic {
namespace {

// "quire1" in Base64, so that the whole signature is Base64, as Anthropic's is.
constexpr std::string_view kPrefix = "cXVpcmUx";

}  // namespace

std::string MakeSignature(std::string_view omitted_thinking) {
  return std::string(kPrefix) +
         absl::Base64Escape({omitted_thinking.data(), omitted_thinking.size()});
}

std::string OmittedThinkingOf(std::string_view signature) {
  if (!signature.starts_with(kPrefix)) return "";
  signature.remove_prefix(kPrefix.size());
  std::string thinking;
  const bool is_text =
      absl::Base64Unescape({signature.data(), signature.size()}, &thinking) &&
      IsUtf8(thinking);
  return is_text ? thinking : "";
}

}  // namespace quire::scheduler::anthropic

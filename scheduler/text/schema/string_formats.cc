#include "scheduler/text/schema/string_formats.h"

#include <map>

#include "fmt/core.h"

namespace quire::scheduler::lark {
namespace {

using Patterns = std::map<std::string, std::string, std::less<>>;

// RFC 3339, without the year 0 and leap seconds, which most parsers refuse.
void AddTimes(Patterns& patterns) {
  const std::string year =
      "([1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])";
  const std::string by_four = "(0[48]|[2468][048]|[13579][26])";
  const std::string date = fmt::format(
      "({0}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)"
      "|(0[13578]|1[02])-31)|([0-9][0-9]{1}|{1}00)-02-29)",
      year, by_four);
  const std::string minute = "([01][0-9]|2[0-3]):[0-5][0-9]";
  const std::string time =
      fmt::format(R"({0}:[0-5][0-9](\.[0-9]{{1,9}})?(Z|[+-]{0}))", minute);
  patterns["date"] = date;
  patterns["time"] = time;
  patterns["date-time"] = date + "T" + time;
  const std::string count = "[0-9]{1,6}";
  const std::string clock =
      fmt::format("T({0}H({0}M({0}S)?)?|{0}M({0}S)?|{0}S)", count);
  patterns["duration"] = fmt::format(
      "P(({0}Y({0}M({0}D)?)?|{0}M({0}D)?|{0}D)({1})?|{1}|{0}W)", count, clock);
}

void AddAddresses(Patterns& patterns) {
  const std::string octet = "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])";
  patterns["ipv4"] = fmt::format(R"({0}(\.{0}){{3}})", octet);
  const std::string group = "[0-9a-fA-F]{1,4}";
  const auto up_to = [&group](int count) -> std::string {
    if (count == 0) return "";
    return fmt::format("({0}(:{0}){{0,{1}}})?", group, count - 1);
  };
  std::string ipv6 = fmt::format("{0}(:{0}){{7}}|::{1}", group, up_to(7));
  for (int before = 1; before <= 7; ++before) {
    ipv6 += fmt::format("|({}:){{{}}}:{}", group, before, up_to(7 - before));
  }
  patterns["ipv6"] = ipv6;
  // Five labels of 49 characters keep a name within its 253.
  const std::string rest = "([a-zA-Z0-9]{0,48}|(-?[a-zA-Z0-9]){0,24})";
  const std::string label = "[a-zA-Z0-9]" + rest;
  const std::string last = "[a-zA-Z]" + rest;
  patterns["hostname"] = patterns["idn-hostname"] =
      fmt::format(R"(({}\.){{0,4}}{})", label, last);
  patterns["email"] = patterns["idn-email"] =
      fmt::format(R"({0}(\.{0})*@({1}\.){{1,4}}[a-zA-Z]{{2,24}})",
                  "[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]+", label);
}

// RFC 3986, without IPv6 hosts.
void AddUris(Patterns& patterns) {
  const auto character = [](std::string_view more) {
    return fmt::format("([a-zA-Z0-9._~!$&'()*+,;={}-]|%[0-9a-fA-F]{{2}})",
                       more);
  };
  const std::string path = fmt::format("(/{}*)?", character(":@/"));
  const std::string rooted = fmt::format(
      "//({}*@)?{}+(:[0-9]{{1,5}})?{}|///{}*|/({}+{})?", character(":"),
      character(""), path, character(":@/"), character(":@"), path);
  const std::string tail =
      fmt::format(R"((\?{0}*)?(#{0}*)?)", character(":@/?"));
  const std::string uri = fmt::format("[a-zA-Z][a-zA-Z0-9+.-]*:({}|{}+{}){}",
                                      rooted, character(":@"), path, tail);
  patterns["uri"] = patterns["iri"] = uri;
  patterns["uri-reference"] = patterns["iri-reference"] =
      fmt::format("{}|({}|{}+{})?{}", uri, rooted, character("@"), path, tail);
  patterns["uri-template"] =
      fmt::format(R"(([a-zA-Z0-9._~!$&()*+,;=:@/?#-]|%[0-9a-fA-F]{{2}})"
                  R"(|\{{[+#./;?&]?{0}(,{0})*\}})*)",
                  R"([a-zA-Z0-9]\w*\*?)");
}

Patterns ListPatterns() {
  Patterns patterns;
  AddTimes(patterns);
  AddAddresses(patterns);
  AddUris(patterns);
  const auto uuid = [](std::string_view version, std::string_view variant) {
    return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}",
                       "[0-9a-fA-F]", version, variant);
  };
  patterns["uuid"] = uuid("[0-9a-fA-F]", "[0-9a-fA-F]");
  // These names are pydantic's.
  for (const std::string version : {"1", "3", "4", "5", "6", "7", "8"}) {
    patterns["uuid" + version] = uuid(version, "[89abAB]");
  }
  const std::string pointer = "(/([^/~]|~[01])*)*";
  patterns["json-pointer"] = pointer;
  patterns["relative-json-pointer"] = "(0|[1-9][0-9]{0,8})(#|" + pointer + ")";
  // Regexes are not a regular language, but those with flat groups are.
  const std::string escape = R"(\\[dDsSwWnrt.*+?()\[\]{}|^$/\\])";
  const std::string atom = fmt::format(
      R"(([^\\*+?()\[\]{{}}|^$]|{0}|\[\^?(a-z|A-Z|0-9|[\w .,:/@+]|{0})+-?\]))",
      escape);
  const std::string times = R"(([*+?]\??|\{[0-9]{1,3},?\})?)";
  patterns["regex"] =
      fmt::format(R"(([|^$]|({0}|\((\?:)?(\||{0}{1})*\)){1})*)", atom, times);
  return patterns;
}

}  // namespace

std::string FormatPattern(std::string_view format) {
  static const auto& patterns = *new Patterns(ListPatterns());
  const auto found = patterns.find(format);
  return found == patterns.end() ? "" : "^(" + found->second + ")$";
}

}  // namespace quire::scheduler::lark

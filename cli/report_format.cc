#include "cli/report_format.h"

#include "nlohmann/json.hpp"

namespace quire::cli {

std::string Indented(const Json& json) {
  return nlohmann::ordered_json::parse(json.Dump()).dump(2) + "\n";
}

}  // namespace quire::cli

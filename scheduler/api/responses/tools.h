// Offers each kind of tool to the model as a plain function, which is all that
// chat templates know.

#ifndef QUIRE_SCHEDULER_API_RESPONSES_TOOLS_H_
#define QUIRE_SCHEDULER_API_RESPONSES_TOOLS_H_

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "scheduler/api/dialect/client_paths.h"
#include "scheduler/api/dialect/reading.h"

namespace quire::scheduler::responses {

using dialect::BodyFields;
using dialect::ClientPaths;

// A tool as the client knows it.
struct ClientTool {
  std::string space;  // Its namespace, or empty.
  std::string name;
  bool is_custom = false;  // It takes free text, and not a JSON object.
};

// The tools that are not plain functions, by the name that the model sees.
using ClientTools = std::map<std::string, ClientTool, std::less<>>;

class ToolReader {
 public:
  ToolReader(BodyFields& body, ClientPaths& paths, ClientTools& known)
      : body_(body), paths_(paths), known_(known) {}

  // Reads a list of tools, which is at `path`.
  void Add(const JsonReader& list, const std::string& path);

  // Returns the value of ChatPrompt::tools.
  Json Take() &&;

 private:
  struct Namespace {
    std::string_view name;
    std::string_view description;  // Only its first tool carries this.
  };

  void AddTool(const JsonReader& tool, const std::string& path,
               Namespace space);
  void AddNamespace(const JsonReader& tool, const std::string& path);
  Json CustomParameters(const JsonReader& format, const std::string& path,
                        std::string& description);

  BodyFields& body_;
  ClientPaths& paths_;
  ClientTools& known_;
  std::set<std::string> names_;
  Json::Array functions_;
};

// Returns the name by which the model knows the tool that a call, its output or
// a tool choice names.
std::string ReadFunctionName(BodyFields& body, const JsonReader& object);

// As ReadFunctionName, but also checks the type of a tool that is chosen.
std::string ReadChosenName(BodyFields& body, const JsonReader& tool);

// These convert between a custom tool's text and its function's arguments,
// which may have been cut off.
Json ArgumentsOfCustomInput(std::string input);
std::string CustomInputOf(std::string_view arguments);

}  // namespace quire::scheduler::responses

#endif  // QUIRE_SCHEDULER_API_RESPONSES_TOOLS_H_

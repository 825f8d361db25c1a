#include "tests/scheduler/text/output_samples.h"

#include "scheduler/text/output/tool_set.h"

namespace quire::scheduler {
namespace {

using Samples = std::vector<OutputSample>;

constexpr OutputStart kOpened = OutputStart::kInReasoning;
constexpr const char* kWeather = "get.weather-2";
constexpr const char* kOslo = R"({"city": "Oslo", "days": 2})";

ParsedOutput OneCall(const char* reasoning = "", const char* content = "") {
  return {reasoning, content, {{0, kWeather, kOslo}}};
}

ParsedOutput TwoCalls(const char* reasoning = "", const char* content = "") {
  return {reasoning, content, {{0, kWeather, kOslo}, {1, "now", "{}"}}};
}

ParsedOutput Weather(const char* arguments) {
  return {.tool_calls = {{0, kWeather, arguments}}};
}

Samples JsonSamples() {
  const std::string head =
      R"({"name": "get.weather-2", "arguments": )" + std::string(kOslo);
  const std::string weather = head + "}";
  const std::string now = R"({"name": "now", "arguments": {}})";
  const std::string tagged = "<tool_call>\n" + weather + "\n</tool_call>";
  const std::string llama =
      R"("name": "get.weather-2", "parameters": )" + std::string(kOslo) + "}";
  return {
      {"hermes",
       "<think>\nHm.\n</think>\n\nWait.\n" + tagged + "\nAnd.\n<tool_call>" +
           now + "</tool_call>\nDone.",
       TwoCalls("Hm.", "Wait.\nAnd.\nDone.")},
      {"hermes", "<tool_call>[" + weather + ", " + now + "]</tool_call>",
       TwoCalls()},
      {"hermes", "Use <tool_call></tool_call> tags.\n" + tagged,
       OneCall("Use <tool_call></tool_call> tags."), kOpened},
      {"hermes", "<think>Hm.\n" + tagged + "\nSo.\n</think>\n\nWait.",
       OneCall("Hm.\nSo.", "Wait.")},
      {"llama3", "{" + llama, OneCall()},
      {"llama3", R"(<|python_tag|>{"type": "function", )" + llama + "; " + now,
       TwoCalls()},
      {"llama3",
       R"({"name": "now", "age": 3})",
       {"", R"({"name": "now", "age": 3})"}},
      {"llama3",
       R"({"name": "Ann", "parameters": {"a": 1}})",
       {"", R"({"name": "Ann", "parameters": {"a": 1}})"}},
      {"mistral-json",
       "[TOOL_CALLS][" + head + R"(, "id": "aB3dE6gH9"}, )" + now + "]",
       TwoCalls()},
      {"mistral-json", "Wait.[TOOL_CALLS] [" + weather + "]",
       OneCall("", "Wait.")},
  };
}

Samples NamedJsonSamples() {
  const std::string oslo = kOslo;
  const std::string analysis =
      "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant";
  return {
      {"mistral",
       "[THINK]Hm [a].[/THINK]Wait.[TOOL_CALLS]get.weather-2[ARGS]" + oslo +
           "[TOOL_CALLS]now[CALL_ID]aB3dE6gH9[ARGS]{}",
       TwoCalls("Hm [a].", "Wait.")},
      {"mistral",
       "[THINK]Write [TOOL_CALLS]first[ARGS], or [TOOL_CALLS][/THINK]Hi",
       {"Write [TOOL_CALLS]first[ARGS], or [TOOL_CALLS]", "Hi"}},
      {"deepseek-v3",
       "Hm.\n</think>\n\n<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function"
       "<｜tool▁sep｜>get.weather-2\n```json\n" +
           oslo +
           "\n```<｜tool▁call▁end｜>\n<｜tool▁call▁begin｜>function"
           "<｜tool▁sep｜>now\n```json\n{}\n```<｜tool▁call▁end｜>"
           "<｜tool▁calls▁end｜>",
       TwoCalls("Hm."), kOpened},
      {"deepseek-v3.1",
       "Wait <｜.<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>get.weather-2"
       "<｜tool▁sep｜>" +
           oslo +
           "<｜tool▁call▁end｜><｜tool▁call▁begin｜>now<｜tool▁sep｜>{}"
           "<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
       TwoCalls("", "Wait <｜."), OutputStart::kInAnswer},
      {"harmony",
       analysis + "<|channel|>final<|message|>A <b>.",
       {"Hm.", "A <b>."}},
      {"harmony",
       analysis + " to=functions.get.weather-2<|channel|>commentary json" +
           "<|message|>" + oslo,
       OneCall("Hm.")},
      {"harmony",
       analysis +
           "<|channel|>commentary<|message|>Wait.<|end|><|start|>assistant" +
           analysis +
           "<|channel|>commentary to=functions.get.weather-2 "
           "<|constrain|>json<|message|>" +
           oslo,
       OneCall("Hm.\nHm.", "Wait.")},
      {"harmony",
       "<|channel|>analysis to=functions.get.weather-2<|message|>" + oslo,
       OneCall()},
  };
}

Samples TaggedSamples() {
  const auto qwen = [](const std::string& parameters) {
    return "<tool_call>\n<function=get.weather-2>\n" + parameters +
           "</function>\n</tool_call>";
  };
  const auto parameter = [](const std::string& key, const std::string& value) {
    return "<parameter=" + key + ">\n" + value + "\n</parameter>\n";
  };
  const std::string city = parameter("city", "Oslo");
  return {
      {"qwen-xml",
       "Hm.\n</think>\n\nWait.\n\n" + qwen(city + parameter("days", "2")) +
           "\n<tool_call>\n<function=now>\n</function>\n</tool_call>",
       TwoCalls("Hm.", "Wait."), kOpened},
      {"qwen-xml",
       "Hm.\n\n<tool_call><function=get.weather-2><parameter=city>Oslo"
       "</parameter><parameter=days>2</parameter></function></tool_call>",
       OneCall("Hm."), kOpened},
      {"qwen-xml",
       qwen(parameter("exact", "True") + parameter("city", "2") +
            parameter("note", "None") +
            parameter("hours", R"([{"at": "</parameter>"}])")),
       Weather(R"({"exact": true, "city": "2", "note": null, )"
               R"("hours": [{"at": "</parameter>"}]})")},
      {"qwen-xml",
       qwen(parameter("city", "\n \"ž\\\t</function></tool_call></param\n") +
            parameter("note", "null and void") + parameter("unit", "C")),
       Weather(R"({"city": "\n \"ž\\\t</function></tool_call></param\n", )"
               R"("note": "null and void", "unit": "C"})")},
      {"qwen-xml", qwen(parameter("city", "")), Weather(R"({"city": ""})")},
      {"glm",
       "\n<think>Hm.</think>\nWait.\n<tool_call>get.weather-2\n"
       "<arg_key>city</arg_key>\n<arg_value>Oslo</arg_value>\n"
       "<arg_key>days</arg_key>\n<arg_value>2</arg_value>\n</tool_call>\n"
       "<tool_call>now\n</tool_call>",
       TwoCalls("Hm.", "Wait.")},
      {"glm",
       "Use <tool_call> tags, <tool_call>now2 or <tool_call><tool_call>f"
       "<arg_key>a</arg_key><arg_value>1</arg_value></tool_call>",
       {"Use <tool_call> tags, <tool_call>now2 or <tool_call>",
        "",
        {{0, "f", R"({"a": 1})"}}},
       kOpened},
      {"glm",
       "Hm.</think><tool_call>f<arg_key>a b</arg_key><arg_value>\nx\n"
       "</arg_value><arg_key>c</arg_key><arg_value>-1.5e3</arg_value>"
       "<arg_key>d</arg_key><arg_value>{\"e\": 1}</arg_value>"
       "<arg_key>g</arg_key><arg_value>007</arg_value></tool_call>",
       {"Hm.",
        "",
        {{0, "f",
          R"({"a b": "\nx\n", "c": -1.5e3, "d": {"e": 1}, "g": "007"})"}}},
       kOpened},
      {"gemma4",
       "<|channel>thought\nHm.\n<channel|><|tool_call>call:get.weather-2"
       "{city:<|\"|>Oslo<|\"|>,days:2}<tool_call|>"
       "<|tool_call>call:now{}<tool_call|>",
       TwoCalls("Hm.")},
      {"gemma4",
       "<|tool_call>call:get.weather-2{city:<|\"|>\"a\",\n}<tool_call|><|"
       "<|\"|>,exact:false,hours:[{at:<|\"|><|\"|>},{at:<|\"|>9<|\"|>}],"
       "note:null}<tool_call|>",
       Weather(R"({"city": "\"a\",\n}<tool_call|><|", "exact": false, )"
               R"("hours": [{"at": ""}, {"at": "9"}], "note": null})")},
  };
}

}  // namespace

void PrintTo(const ParsedOutput& output, std::ostream* out) {
  *out << "reasoning [" << output.reasoning << "] content [" << output.content
       << "]";
  for (const ToolCallPiece& call : output.tool_calls) {
    *out << " call " << call.index << " " << call.name << " [" << call.arguments
         << "]";
  }
}

const Json& SampleTools() {
  constexpr std::string_view kText = R"([
    {"function": {"name": "f"}},
    {"function": {"name": "now", "parameters": {"properties": {}}}},
    {"function": {"name": "get.weather-2", "parameters": {
      "type": "object",
      "properties": {
        "city": {"type": "string"},
        "days": {"type": "integer", "minimum": 1, "maximum": 9},
        "exact": {"type": "boolean"},
        "hours": {"type": "array", "items": {"$ref": "#/$defs/Hour"}},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "unit": {"$ref": "#/$defs/Unit"}},
      "required": ["city"],
      "$defs": {
        "Hour": {"type": "object", "properties": {"at": {"type": "string"}},
                 "required": ["at"], "additionalProperties": false},
        "Unit": {"enum": ["C", "F"]}}}}}])";
  static const Json* const tools =
      new Json(Json::Parse(kText, "tools").value());
  return *tools;
}

OutputFormat FormatNamed(std::string_view name, const Json& tools,
                         const ToolChoice& choice) {
  OutputFormat format =
      ChatFormat(*FindToolFormat(name), [](std::string_view) { return true; });
  if (!tools.is_null())
    format.tools = ToolSet::Create(*format.syntax, tools, choice).value();
  return format;
}

Samples OutputSamples() {
  Samples all;
  for (const Samples& some :
       {JsonSamples(), NamedJsonSamples(), TaggedSamples()}) {
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

}  // namespace quire::scheduler

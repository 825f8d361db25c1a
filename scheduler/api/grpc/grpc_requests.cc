#include "scheduler/api/grpc/grpc_requests.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "common/error_details.h"
#include "common/json/tree.h"
#include "common/status.h"
#include "grpc/health/v1/health.pb.h"
#include "quire/v1/inference.pb.h"
#include "scheduler/api/grpc/parsed_size.h"
#include "scheduler/api/prompt_encoder.h"

namespace quire::scheduler {
namespace {

// Invalid UTF-8 also fails the parse, so the error lists `string_fields`.
absl::Status Parse(RequestMessage& from, std::string_view string_fields,
                   google::protobuf::Message& message) {
  const std::optional<size_t> parsed_bytes =
      EstimateParsedBytes(from.bytes, *message.GetDescriptor());
  if (parsed_bytes) {
    QUIRE_RETURN_IF_ERROR(from.memory.Resize(
        from.memory.bytes() + *parsed_bytes, "parsing the request's message"));
    const bool is_parsed = message.ParseFromString(from.bytes);
    std::string().swap(from.bytes);
    from.memory.Force(*parsed_bytes);
    if (is_parsed) return absl::OkStatus();
  }
  // Newer releases of Protobuf return a view.
  const std::string type{message.GetTypeName()};
  return InvalidArgument(
      "the request is not a well-formed {}{}{}", type,
      string_fields.empty() ? "" : ", or has invalid UTF-8 in ", string_fields);
}

// `prefix` is the path of `message` in the request.
void ListUnknownFields(const google::protobuf::Message& message,
                       const std::string& prefix, UnknownFields& unknown) {
  constexpr size_t kMaxListed = 256;
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  const auto& extra = reflection.GetUnknownFields(message);
  std::unordered_set<int> seen;
  for (int i = 0; i < extra.field_count() && unknown.size() < kMaxListed; ++i) {
    if (!seen.insert(extra.field(i).number()).second) continue;
    std::string name = fmt::format("{}{}", prefix, extra.field(i).number());
    if (std::find(unknown.begin(), unknown.end(), name) == unknown.end()) {
      unknown.push_back(std::move(name));
    }
  }
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const google::protobuf::FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr || field->is_map()) continue;
    const std::string inner = fmt::format("{}{}.", prefix, field->name());
    if (!field->is_repeated()) {
      ListUnknownFields(reflection.GetMessage(message, field), inner, unknown);
      continue;
    }
    for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
      ListUnknownFields(reflection.GetRepeatedMessage(message, field, i), inner,
                        unknown);
    }
  }
}

template <typename T>
std::optional<T> IfSet(bool is_set, T value) {
  return is_set ? std::optional(value) : std::nullopt;
}

SamplingOptions ToOptions(const v1::Sampling& in) {
  SamplingOptions options = {
      .max_tokens = IfSet(in.has_max_tokens(), in.max_tokens()),
      .temperature = IfSet(in.has_temperature(), in.temperature()),
      .do_sample = IfSet(in.has_do_sample(), in.do_sample()),
      .seed = IfSet(in.has_seed(), in.seed()),
      .top_k = IfSet(in.has_top_k(), in.top_k()),
      .top_p = IfSet(in.has_top_p(), in.top_p()),
      .min_p = IfSet(in.has_min_p(), in.min_p()),
      .repetition_penalty =
          IfSet(in.has_repetition_penalty(), in.repetition_penalty()),
      .presence_penalty =
          IfSet(in.has_presence_penalty(), in.presence_penalty()),
      .frequency_penalty =
          IfSet(in.has_frequency_penalty(), in.frequency_penalty()),
      .n = IfSet(in.has_n(), in.n()),
      .min_tokens = IfSet(in.has_min_tokens(), in.min_tokens()),
      .logprobs = IfSet(in.has_logprobs(), in.logprobs()),
      .prompt_logprobs = IfSet(in.has_prompt_logprobs(), in.prompt_logprobs()),
      .ignore_eos = in.ignore_eos(),
      .skip_special_tokens =
          !in.has_skip_special_tokens() || in.skip_special_tokens(),
      .include_stop_str_in_output = in.include_stop_str_in_output(),
      .text_offsets = in.text_offsets(),
      .thinking_budget = IfSet(in.has_thinking_budget(), in.thinking_budget())};
  if (!in.allowed_token_ids().empty()) {
    options.allowed_token_ids.emplace(in.allowed_token_ids().begin(),
                                      in.allowed_token_ids().end());
  }
  options.stop.assign(in.stop().begin(), in.stop().end());
  options.stop_token_ids.assign(in.stop_token_ids().begin(),
                                in.stop_token_ids().end());
  for (const auto& entry : in.logit_bias()) {
    options.logit_bias.push_back({entry.first, entry.second});
  }
  return options;
}

Json ToJson(const v1::ToolCall& call) {
  Json::Object fields;
  if (!call.id().empty()) fields.emplace_back("id", call.id());
  fields.emplace_back("type", "function");
  // Protocol Buffers cannot tell empty arguments from none.
  const std::string& arguments = call.arguments();
  fields.emplace_back(
      "function",
      Json::Object{{"name", call.name()},
                   {"arguments", arguments.empty() ? "{}" : arguments}});
  return fields;
}

// Returns the message as an OpenAI client would have written it.
Json ToJson(const v1::ChatMessage& message) {
  Json::Object fields = {{"role", message.role()}};
  fields.emplace_back("content",
                      message.has_content() ? Json(message.content()) : Json());
  if (message.has_name()) fields.emplace_back("name", message.name());
  if (message.has_reasoning_content()) {
    fields.emplace_back("reasoning_content", message.reasoning_content());
  }
  if (message.has_tool_call_id()) {
    fields.emplace_back("tool_call_id", message.tool_call_id());
  }
  Json::Array calls;
  for (const v1::ToolCall& call : message.tool_calls()) {
    calls.push_back(ToJson(call));
  }
  if (!calls.empty()) fields.emplace_back("tool_calls", std::move(calls));
  return fields;
}

WorkMeter& JsonMeter(const RequestMessage& message, Envelope& envelope) {
  return envelope.json_meter.emplace(message.memory.caller(),
                                     "the request's JSON");
}

absl::StatusOr<Json> ParseField(const std::string& text, std::string_view field,
                                MemoryCharge& trees) {
  absl::StatusOr<Json> json = Json::Parse(text, field, trees);
  if (absl::IsInvalidArgument(json.status()))
    return WithField(json.status(), field);
  return json;
}

absl::StatusOr<ToolChoice::Mode> ToMode(v1::ToolChoice::Mode mode) {
  switch (mode) {
    case v1::ToolChoice::MODE_AUTO:
      return ToolChoice::Mode::kAuto;
    case v1::ToolChoice::MODE_NONE:
      return ToolChoice::Mode::kNone;
    case v1::ToolChoice::MODE_REQUIRED:
      return ToolChoice::Mode::kRequired;
    default:
      return InvalidField("tool_choice.mode", "is {}, which is not a mode",
                          static_cast<int>(mode));
  }
}

absl::StatusOr<ChatPrompt> ToChat(const v1::Chat& in, MemoryCharge& trees) {
  QUIRE_RETURN_IF_ERROR(CheckChatSize(in.messages_size(), in.tools_size()));
  QUIRE_ASSIGN_OR_RETURN(const ToolChoice::Mode mode,
                         ToMode(in.tool_choice().mode()));
  const auto& names = in.tool_choice().names();
  Json::Array messages;
  for (const v1::ChatMessage& message : in.messages()) {
    messages.push_back(ToJson(message));
  }
  Json::Array tools(in.tools_size());
  for (int i = 0; i < in.tools_size(); ++i) {
    QUIRE_ASSIGN_OR_RETURN(
        tools[i], ParseField(in.tools(i), fmt::format("tools[{}]", i), trees));
  }
  Json kwargs;
  if (const std::string& text = in.chat_template_kwargs(); !text.empty()) {
    QUIRE_ASSIGN_OR_RETURN(kwargs,
                           ParseField(text, "chat_template_kwargs", trees));
  }
  return ChatPrompt{
      .messages = std::move(messages),
      .tools = std::move(tools),
      .kwargs = std::move(kwargs),
      .add_generation_prompt =
          IfSet(in.has_add_generation_prompt(), in.add_generation_prompt()),
      .continue_final_message = in.continue_final_message(),
      .parse_tool_calls = !in.has_parse_tool_calls() || in.parse_tool_calls(),
      .tool_choice = {.mode = mode,
                      .names = {names.begin(), names.end()},
                      .parallel = !in.has_parallel_tool_calls() ||
                                  in.parallel_tool_calls()},
      .reasoning_effort = in.reasoning_effort()};
}

absl::StatusOr<OutputShape> ToShape(const v1::StructuredOutput& in,
                                    MemoryCharge& trees) {
  switch (in.rule_case()) {
    case v1::StructuredOutput::kJsonSchema: {
      const std::string field = "structured_output.json_schema";
      QUIRE_ASSIGN_OR_RETURN(Json schema,
                             ParseField(in.json_schema(), field, trees));
      return OutputShape{OutputShape::JsonSchema{std::move(schema)}, field};
    }
    case v1::StructuredOutput::kRegex:
      return OutputShape{OutputShape::Regex{in.regex()},
                         "structured_output.regex"};
    case v1::StructuredOutput::kChoice: {
      const auto& texts = in.choice().texts();
      return OutputShape{OutputShape::Choice{{texts.begin(), texts.end()}},
                         "structured_output.choice.texts"};
    }
    case v1::StructuredOutput::kGrammar:
      return OutputShape{OutputShape::Lark{in.grammar()},
                         "structured_output.grammar"};
    case v1::StructuredOutput::RULE_NOT_SET:
      break;
  }
  // A newer client's kind of rule looks like none, and must not be dropped.
  return InvalidField("structured_output",
                      "needs json_schema, regex, choice or grammar");
}

// Null if the request has no `structured_output`.
template <typename Request>
absl::StatusOr<std::shared_ptr<const OutputShape>> ShapeOf(
    const Request& in, MemoryCharge& trees) {
  if (!in.has_structured_output()) return nullptr;
  QUIRE_ASSIGN_OR_RETURN(OutputShape shape,
                         ToShape(in.structured_output(), trees));
  return std::make_shared<const OutputShape>(std::move(shape));
}

}  // namespace

absl::StatusOr<GenerationRequest> ParseGenerateRequest(RequestMessage& message,
                                                       Envelope& envelope) {
  v1::GenerateRequest in;
  QUIRE_RETURN_IF_ERROR(Parse(
      message,
      "prompt, chat, stop, model, structured_output, cache_salt or session_id",
      in));
  GenerationRequest request = {
      .sampling = ToOptions(in.sampling()),
      .add_special_tokens =
          IfSet(in.has_add_special_tokens(), in.add_special_tokens()),
      .priority = in.priority(),
      .cache_salt = std::move(*in.mutable_cache_salt()),
      .session_id = std::move(*in.mutable_session_id()),
      .fingerprint = std::move(*in.mutable_fingerprint())};
  MemoryCharge trees(JsonMeter(message, envelope));
  if (in.has_tokens()) {
    request.prompt.emplace<std::vector<TokenId>>(in.tokens().ids().begin(),
                                                 in.tokens().ids().end());
  } else if (in.input_case() == v1::GenerateRequest::kPrompt) {
    request.prompt = std::move(*in.mutable_prompt());
  } else if (in.has_chat()) {
    QUIRE_ASSIGN_OR_RETURN(request.prompt, ToChat(in.chat(), trees));
  } else {
    return InvalidArgument("the request has no prompt, tokens or chat");
  }
  QUIRE_ASSIGN_OR_RETURN(request.shape, ShapeOf(in, trees));
  envelope.model = std::move(*in.mutable_model());
  ListUnknownFields(in, "", envelope.unknown);
  return request;
}

absl::StatusOr<TokenizeRequest> ParseTokenizeRequest(RequestMessage& message,
                                                     Envelope& envelope) {
  v1::TokenizeRequest in;
  QUIRE_RETURN_IF_ERROR(
      Parse(message, "prompt, chat, model or structured_output", in));
  TokenizeRequest request = {
      .add_special_tokens =
          IfSet(in.has_add_special_tokens(), in.add_special_tokens())};
  if (in.input_case() == v1::TokenizeRequest::kPrompt) {
    request.prompt = std::move(*in.mutable_prompt());
  } else if (in.has_chat()) {
    MemoryCharge trees(JsonMeter(message, envelope));
    QUIRE_ASSIGN_OR_RETURN(ChatPrompt chat, ToChat(in.chat(), trees));
    QUIRE_ASSIGN_OR_RETURN(const auto shape, ShapeOf(in, trees));
    chat.answer_schema = AnswerSchemaOf(shape);
    request.prompt = std::move(chat);
  } else {
    return InvalidArgument("the request has no prompt or chat");
  }
  envelope.model = std::move(*in.mutable_model());
  ListUnknownFields(in, "", envelope.unknown);
  return request;
}

absl::StatusOr<DetokenizeRequest> ParseDetokenizeRequest(
    RequestMessage& message, Envelope& envelope) {
  v1::DetokenizeRequest in;
  QUIRE_RETURN_IF_ERROR(Parse(message, "model", in));
  envelope.model = std::move(*in.mutable_model());
  ListUnknownFields(in, "", envelope.unknown);
  return DetokenizeRequest{{in.token_ids().begin(), in.token_ids().end()},
                           in.skip_special_tokens()};
}

absl::StatusOr<CallRouteRequest> ParseCallRouteRequest(RequestMessage& message,
                                                       Envelope& envelope) {
  v1::CallRouteRequest in;
  QUIRE_RETURN_IF_ERROR(Parse(message, "route, body or defaults", in));
  ListUnknownFields(in, "", envelope.unknown);
  return CallRouteRequest{std::move(*in.mutable_route()),
                          std::move(*in.mutable_fingerprint()),
                          {.body = std::move(*in.mutable_body()),
                           .defaults = std::move(*in.mutable_defaults()),
                           .chat_logprobs = in.chat_logprobs()}};
}

absl::StatusOr<std::string> ParseReleaseSessionRequest(RequestMessage& message,
                                                       Envelope& envelope) {
  v1::ReleaseSessionRequest in;
  QUIRE_RETURN_IF_ERROR(Parse(message, "session_id", in));
  ListUnknownFields(in, "", envelope.unknown);
  return std::move(*in.mutable_session_id());
}

absl::StatusOr<std::string> ParseHealthRequest(RequestMessage& message) {
  grpc::health::v1::HealthCheckRequest in;
  QUIRE_RETURN_IF_ERROR(Parse(message, "service", in));
  return in.service();
}

}  // namespace quire::scheduler

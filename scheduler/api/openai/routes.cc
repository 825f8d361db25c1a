#include "scheduler/api/openai/routes.h"

#include <ctime>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "common/error_details.h"
#include "common/status.h"
#include "fmt/chrono.h"
#include "fmt/format.h"
#include "scheduler/api/dialect/errors.h"
#include "scheduler/api/dialect/job.h"
#include "scheduler/api/dialect/json_writer.h"
#include "scheduler/api/dialect/read_call.h"
#include "scheduler/api/openai/errors.h"
#include "scheduler/api/openai/reply_writer.h"
#include "scheduler/api/openai/requests.h"

namespace quire::scheduler::openai {
namespace {

using dialect::FieldAlias;
using dialect::RenameField;

// The engine sees a list's prompts one by one, and would tell the client to
// retry what even an empty queue cannot take.
absl::Status CheckListFits(const CompletionRequest& request,
                           int64_t max_sequences) {
  const int64_t prompts = std::ssize(request.prompts);
  const int32_t n = request.settings.sampling.n.value_or(1);
  if (prompts < 2 || prompts * n <= max_sequences) return absl::OkStatus();
  return InvalidField(
      "prompt",
      "has {} prompts, and n is {}; the server holds at most {} "
      "sequences (--max-seqs plus --max-waiting)",
      prompts, n, max_sequences);
}

// Answers with an object whose fields `write` gives.
template <typename Write>
void RespondWithObject(Exchange& exchange, Write write,
                       size_t reserved_bytes = 0) {
  Response response;
  response.body.reserve(reserved_bytes);
  JsonWriter json(response.body);
  write(json.OpenObject());
  json.CloseObject();
  exchange.Respond(std::move(response));
}

// More than a reply takes beside its ids or its text.
constexpr size_t kFramingBytes = 128;

absl::Status RespondWithTokens(Exchange& exchange,
                               std::span<const TokenId> tokens,
                               int32_t context_length) {
  size_t bytes = kFramingBytes;
  for (const TokenId token : tokens) bytes += fmt::format_int(token).size() + 1;
  MemoryLease memory(exchange.caller());
  QUIRE_RETURN_IF_ERROR(memory.Resize(bytes, "the reply"));
  RespondWithObject(
      exchange,
      [&](JsonWriter& json) {
        json.Key("count").Integer(std::ssize(tokens));
        json.Key("max_model_len").Integer(context_length);
        json.Key("tokens").Integers(tokens);
      },
      bytes);
  return absl::OkStatus();
}

// The most that a byte of well-formed text takes in a JSON string.
size_t EscapedSize(unsigned char byte) {
  // An escape takes six bytes, and may stand for a character of two.
  if (byte >= 0x80) return 3;
  if (byte < ' ' || byte == 0x7F) return 6;
  return byte == '"' || byte == '\\' ? 2 : 1;
}

absl::Status RespondWithText(Exchange& exchange, std::string_view text) {
  size_t bytes = kFramingBytes;
  for (const unsigned char byte : text) bytes += EscapedSize(byte);
  MemoryLease memory(exchange.caller());
  QUIRE_RETURN_IF_ERROR(memory.Resize(bytes, "the reply"));
  RespondWithObject(
      exchange, [&](JsonWriter& json) { json.Key("prompt").String(text); },
      bytes);
  return absl::OkStatus();
}

template <typename Request>
struct Parsed {
  Request request;
  std::vector<FieldAlias> aliases;
  std::string model;  // The name that the reply carries.
};

// The public methods answer the routes. Thread-safe.
class Handlers {
 public:
  Handlers(RequestPath& path, std::shared_ptr<TaskQueue> bulk_work,
           ServedModels models, int64_t max_sequences)
      : path_(path),
        bulk_work_(std::move(bulk_work)),
        models_(std::move(models)),
        max_sequences_(max_sequences) {}

  void Complete(CompletionRequest (*read)(BodyFields&), RouteCall& call) const {
    auto parsed = Read(call, Route::Kind::kGeneration, [&](BodyFields& body) {
      CompletionRequest request = read(body);
      body.Fail(CheckListFits(request, max_sequences_));
      return request;
    });
    if (!parsed) return;
    auto& [request, aliases, model] = *parsed;
    request.format.model = std::move(model);
    if (!call.exchange->can_stream()) {
      request.format.stream = request.settings.stream = false;
    }
    request.format.chat_logprobs = call.chat_logprobs;
    request.settings.public_id = call.request_id;
    const ReplyFormat& format = request.format;
    const bool is_bulky = format.echo || (format.logprobs && !format.stream);
    auto writer =
        std::make_unique<ReplyWriter>(request, std::move(aliases), path_);
    dialect::StartJob(path_,
                      {.prompts = std::move(request.prompts),
                       .settings = std::move(request.settings),
                       .writer = std::move(writer),
                       .bulk_work = is_bulky ? bulk_work_ : nullptr},
                      call.exchange);
  }

  void Tokenize(RouteCall& call) const {
    auto parsed = Read(call, Route::Kind::kQuery, ReadTokenize);
    if (!parsed) return;
    path_.Tokenize(
        call.exchange->caller(), std::move(parsed->request.prompt),
        parsed->request.add_special_tokens,
        [exchange = call.exchange, aliases = std::move(parsed->aliases),
         context_length = path_.GetStatus().limits.max_length()](
            const absl::StatusOr<std::vector<TokenId>>& tokens) {
          const absl::Status status =
              tokens.ok()
                  ? RespondWithTokens(*exchange, *tokens, context_length)
                  : tokens.status();
          if (!status.ok()) {
            exchange->Respond(ErrorResponse(RenameField(status, aliases)));
          }
        });
  }

  void Detokenize(RouteCall& call) const {
    auto parsed = Read(call, Route::Kind::kQuery, ReadDetokenize);
    if (!parsed) return;
    path_.Detokenize(
        call.exchange->caller(), std::move(parsed->request.tokens),
        parsed->request.skip_special_tokens,
        [exchange = call.exchange](const absl::StatusOr<std::string>& text) {
          constexpr FieldAlias kTokens[] = {{"tokens", "token_ids"}};
          const absl::Status status =
              text.ok() ? RespondWithText(*exchange, *text) : text.status();
          if (!status.ok()) {
            exchange->Respond(ErrorResponse(RenameField(status, kTokens)));
          }
        });
  }

  void ListModels(const RouteCall& call) const {
    RespondWithObject(*call.exchange, [&](JsonWriter& json) {
      json.Key("object").String("list").Key("data").OpenArray();
      for (const std::string& name : models_.names()) {
        WriteModel(name, json.OpenObject());
        json.CloseObject();
      }
      json.CloseArray().Key("has_more").Bool(false);
      json.Key("first_id").String(models_.first());
      json.Key("last_id").String(models_.names().back());
    });
  }

  void GetModel(const RouteCall& call) const {
    const absl::StatusOr<std::string> name = models_.Resolve(call.resource_id);
    if (!name.ok()) return call.exchange->Respond(ErrorResponse(name.status()));
    RespondWithObject(*call.exchange,
                      [&](JsonWriter& json) { WriteModel(*name, json); });
  }

  void ReleaseSession(const RouteCall& call) const {
    path_.ReleaseSession(
        *call.exchange->caller(), call.resource_id,
        [exchange = call.exchange,
         id = call.resource_id](const absl::Status& status) {
          if (!status.ok()) return exchange->Respond(ErrorResponse(status));
          RespondWithObject(*exchange, [&](JsonWriter& json) {
            json.Key("id").String(id).Key("object").String("session");
            json.Key("deleted").Bool(true);
          });
        });
  }

 private:
  // Reads the call's body with `read`, or else answers the call with the error.
  template <typename Reader,
            typename Request = std::invoke_result_t<Reader, BodyFields&>>
  std::optional<Parsed<Request>> Read(RouteCall& call, Route::Kind kind,
                                      Reader read) const {
    Request request;
    std::optional<std::string> model;
    auto aliases = dialect::ReadCall(
        path_, call, kind, ErrorResponse, [&](BodyFields& body) {
          request = read(body);
          model = body.Check(
              models_.Resolve(body.Get<std::string>("model").value_or("")));
        });
    if (!aliases) return std::nullopt;
    return Parsed<Request>{std::move(request), *std::move(aliases),
                           *std::move(model)};
  }

  void WriteModel(std::string_view name, JsonWriter& json) const {
    json.Key("id").String(name).Key("object").String("model");
    json.Key("created").Integer(start_time_).Key("owned_by").String("quire");
    const int32_t max_length = path_.GetStatus().limits.max_length();
    json.Key("max_model_len").Integer(max_length);
    // Anthropic's API has the same route, with these fields.
    json.Key("type").String("model").Key("display_name").String(name);
    json.Key("created_at")
        .String(fmt::format("{:%FT%TZ}", fmt::gmtime(start_time_)));
    json.Key("lifecycle").String("active");
    json.Key("max_input_tokens").Integer(max_length);
  }

  RequestPath& path_;
  const std::shared_ptr<TaskQueue> bulk_work_;
  const ServedModels models_;
  const int64_t max_sequences_;
  const int64_t start_time_ = std::time(nullptr);
};

}  // namespace

void AddRoutes(const ServedModels& models, int64_t max_sequences,
               RequestPath& path, Router& router) {
  const auto handlers = std::make_shared<const Handlers>(
      path, router.bulk_work(), models, max_sequences);
  const auto add = [&](std::string_view method, std::string_view route,
                       Route::Kind kind, auto answer, auto... arguments) {
    router.Add({method, route, kind,
                std::bind_front(answer, handlers, arguments...),
                ErrorResponse});
  };
  using enum Route::Kind;
  add("POST", "/v1/completions", kGeneration, &Handlers::Complete,
      ReadTextCompletion);
  add("POST", "/v1/chat/completions", kGeneration, &Handlers::Complete,
      ReadChatCompletion);
  add("POST", "/tokenize", kQuery, &Handlers::Tokenize);
  add("POST", "/detokenize", kQuery, &Handlers::Detokenize);
  add("GET", "/v1/models", kQuery, &Handlers::ListModels);
  add("GET", "/v1/models/", kQuery, &Handlers::GetModel);
  add("DELETE", "/v1/sessions/", kQuery, &Handlers::ReleaseSession);
}

}  // namespace quire::scheduler::openai

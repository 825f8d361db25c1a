#include "scheduler/api/openai/routes.h"

#include <ctime>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "common/error_details.h"
#include "scheduler/api/openai/completion.h"
#include "scheduler/api/openai/errors.h"
#include "scheduler/api/openai/json_writer.h"

namespace quire::scheduler::openai {
namespace {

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
void RespondWithObject(Exchange& exchange, Write write) {
  Response response;
  JsonWriter json(response.body);
  write(json.OpenObject());
  json.CloseObject();
  exchange.Respond(std::move(response));
}

// The public methods answer the routes. Thread-safe.
class Handlers {
 public:
  Handlers(CompletionContext context, int64_t max_sequences)
      : context_(std::move(context)), max_sequences_(max_sequences) {}

  void Complete(CompletionRequest (*read)(BodyFields&),
                const RouteCall& call) const {
    BodyFields body(call.body, call.defaults);
    CompletionRequest request = read(body);
    body.Fail(CheckListFits(request, max_sequences_));
    if (!CheckBody(body, call, /*count_refusal=*/true)) return;
    if (!call.exchange->can_stream()) {
      request.format.stream = request.settings.stream = false;
    }
    request.format.chat_logprobs = call.chat_logprobs;
    request.settings.public_id = call.request_id;
    StartCompletion(context_, std::move(request), body.aliases(),
                    call.exchange);
  }

  void Tokenize(const RouteCall& call) const {
    BodyFields body(call.body, call.defaults);
    TokenizeRequest request = ReadTokenize(body);
    if (!CheckBody(body, call)) return;
    path_.Tokenize(
        call.exchange->caller(), std::move(request.prompt),
        request.add_special_tokens,
        [exchange = call.exchange, aliases = body.aliases(),
         context_length = path_.GetStatus().limits.max_length()](
            const absl::StatusOr<std::vector<TokenId>>& tokens) {
          if (!tokens.ok()) {
            return exchange->Respond(ErrorResponse(tokens.status(), aliases));
          }
          RespondWithObject(*exchange, [&](JsonWriter& json) {
            json.Key("count").Integer(std::ssize(*tokens));
            json.Key("max_model_len").Integer(context_length);
            json.Key("tokens").Integers(*tokens);
          });
        });
  }

  void Detokenize(const RouteCall& call) const {
    BodyFields body(call.body, call.defaults);
    DetokenizeRequest request = ReadDetokenize(body);
    if (!CheckBody(body, call)) return;
    path_.Detokenize(
        call.exchange->caller(), std::move(request.tokens),
        request.skip_special_tokens,
        [exchange = call.exchange](const absl::StatusOr<std::string>& text) {
          constexpr FieldAlias kTokens[] = {{"tokens", "token_ids"}};
          if (!text.ok()) {
            return exchange->Respond(ErrorResponse(text.status(), kTokens));
          }
          RespondWithObject(*exchange, [&](JsonWriter& json) {
            json.Key("prompt").String(*text);
          });
        });
  }

  void ListModels(const RouteCall& call) const {
    RespondWithObject(*call.exchange, [&](JsonWriter& json) {
      json.Key("object").String("list").Key("data").OpenArray();
      WriteModel(json.OpenObject());
      json.CloseObject().CloseArray();
    });
  }

  void GetModel(const RouteCall& call) const {
    const absl::Status status = CheckModel(call.resource_id, context_.model);
    if (!status.ok()) return call.exchange->Respond(ErrorResponse(status));
    RespondWithObject(*call.exchange,
                      [&](JsonWriter& json) { WriteModel(json); });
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
  // Returns whether the fields that have been read are valid. If they are not,
  // the call is answered with the error.
  bool CheckBody(BodyFields& body, const RouteCall& call,
                 bool count_refusal = false) const {
    if (!body.ignored().empty()) {
      call.exchange->SetIgnoredFields(body.ignored());
      call.exchange->AddHeaders(
          fmt::format("X-Ignored-Fields: {}\r\n",
                      path_.ignored_fields().Report(body.ignored())));
    }
    body.Fail(CheckModel(body.Get<std::string>("model").value_or(""),
                         context_.model));
    if (body.status().ok()) return true;
    if (count_refusal) path_.CountRefusal(call.request_id, body.status());
    call.exchange->Respond(ErrorResponse(body.status(), body.aliases()));
    return false;
  }

  void WriteModel(JsonWriter& json) const {
    json.Key("id").String(context_.model).Key("object").String("model");
    json.Key("created").Integer(start_time_).Key("owned_by").String("quire");
    json.Key("max_model_len").Integer(path_.GetStatus().limits.max_length());
  }

  const CompletionContext context_;
  RequestPath& path_ = context_.path;
  const int64_t max_sequences_;
  const int64_t start_time_ = std::time(nullptr);
};

}  // namespace

void AddRoutes(const std::string& model_name, int64_t max_sequences,
               RequestPath& path, Router& router) {
  const auto handlers = std::make_shared<const Handlers>(
      CompletionContext{path, model_name, router.bulk_work()}, max_sequences);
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

#include "scheduler/api/http/routes.h"

#include <array>
#include <charconv>
#include <ctime>
#include <utility>
#include <vector>

#include "common/error_details.h"
#include "common/status.h"
#include "scheduler/api/http/cors.h"
#include "scheduler/api/openai/errors.h"
#include "scheduler/engine/metrics/metrics.h"

namespace quire::scheduler::http {
namespace {

// A body up to this size is parsed on its loop, in about a millisecond.
constexpr size_t kSmallBodyBytes = size_t{64} << 10;
constexpr size_t kMaxWaitingBodyBytes = size_t{256} << 20;
constexpr size_t kMaxQuotedBytes = 200;

enum class Kind {
  kProbe,  // Needs no key, and is answered beyond the limit on connections.
  kQuery,
  kGeneration,  // A refusal counts among the outcomes of requests.
};

// Without the query, or the scheme and host that a proxy's client sends.
std::string_view PathOf(std::string_view target) {
  target = target.substr(0, target.find('?'));
  const size_t scheme_end = target.find("://");
  if (target.starts_with('/') || scheme_end == std::string_view::npos) {
    return target;
  }
  const size_t start = target.find('/', scheme_end + 3);
  return start == std::string_view::npos ? "/" : target.substr(start);
}

// A '%' without two hex digits stands for itself.
std::string Unescaped(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    unsigned char byte = 0;
    const char* const digits = text.data() + i + 1;
    const bool is_escape =
        text[i] == '%' && i + 2 < text.size() &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    plain += is_escape ? static_cast<char>(byte) : text[i];
    if (is_escape) i += 2;
  }
  return plain;
}

// The engine sees a list's prompts one by one, and would tell the client to
// retry what even an empty queue cannot take.
absl::Status CheckListFits(const openai::CompletionRequest& request,
                           int64_t most) {
  const int64_t prompts = std::ssize(request.prompts);
  const int32_t n = request.settings.sampling.n.value_or(1);
  if (prompts < 2 || prompts * n <= most) return absl::OkStatus();
  return InvalidField(
      "prompt",
      "has {} prompts, and n is {}; the server holds at most {} "
      "sequences (--max-seqs plus --max-waiting)",
      prompts, n, most);
}

// Answers with an object whose fields `write` gives.
template <typename Write>
void RespondWithObject(Exchange& exchange, Write write) {
  Response response;
  openai::JsonWriter json(response.body);
  write(json.OpenObject());
  json.CloseObject();
  exchange.Respond(std::move(response));
}

}  // namespace

struct Routes::Route {
  std::string_view method;
  std::string_view path;  // If it ends with a slash, an id follows.
  void (Routes::*answer)(const Call&);
  Kind kind = Kind::kQuery;
};

const Routes::Route* Routes::Find(std::string_view path) {
  static constexpr auto kRoutes = std::to_array<Route>({
      {"POST", "/v1/completions", &Routes::CompleteText, Kind::kGeneration},
      {"POST", "/v1/chat/completions", &Routes::CompleteChat,
       Kind::kGeneration},
      {"POST", "/tokenize", &Routes::Tokenize},
      {"POST", "/detokenize", &Routes::Detokenize},
      {"GET", "/v1/models", &Routes::ListModels},
      {"GET", "/v1/models/", &Routes::GetModel},
      {"DELETE", "/v1/sessions/", &Routes::ReleaseSession},
      {"GET", "/health", &Routes::Health, Kind::kProbe},
      {"GET", "/ready", &Routes::Ready, Kind::kProbe},
      {"GET", "/metrics", &Routes::Metrics, Kind::kProbe},
  });
  for (const Route& route : kRoutes) {
    const bool takes_id = route.path.ends_with('/');
    if (path.starts_with(route.path) &&
        (path.size() > route.path.size()) == takes_id) {
      return &route;
    }
  }
  return nullptr;
}

Routes::Routes(const HttpServerOptions& options, RequestPath& path)
    : options_(options),
      path_(path),
      context_{.path = path,
               .model = options.model_name,
               .bulk_work = std::make_shared<TaskQueue>(kMaxWaitingBodyBytes)},
      start_time_(std::time(nullptr)) {}

// A completion may hold the queue for longer.
Routes::~Routes() { context_.bulk_work->Close(); }

std::string Routes::HeadersFor(const Request& head) const {
  return fmt::format("X-Request-Id: {}\r\n{}", head.id,
                     CorsHeaders(head, options_.origins));
}

std::optional<Response> Routes::Screen(const Request& head) {
  const std::string_view path = PathOf(head.target);
  const Route* const route = Find(path);
  const auto refuse = [&](const absl::Status& error) {
    if (route != nullptr && route->kind == Kind::kGeneration &&
        head.method == route->method) {
      path_.CountRefusal(head.id, error);
    }
    return openai::ErrorResponse(error);
  };
  if (head.origin) {
    const absl::Status allowed =
        options_.origins.Check(*head.origin, head.host);
    if (!allowed.ok()) return refuse(allowed);
    // For any path, so that the page can go on to read a 404.
    if (IsPreflight(head)) return PreflightResponse(head);
  }
  if (route == nullptr) {
    return openai::ErrorResponse(
        NotFound("there is no page {}; the API has /v1/models, /v1/completions "
                 "and /v1/chat/completions",
                 path.substr(0, kMaxQuotedBytes)));
  }
  const bool is_get = route->method == "GET";
  if (head.method != route->method && !(is_get && head.method == "HEAD")) {
    const std::string_view allowed = is_get ? "GET, HEAD" : route->method;
    Response refusal = openai::ErrorResponse(
        405, fmt::format("{} takes only {}", route->path, allowed));
    refusal.headers = fmt::format("Allow: {}\r\n", allowed);
    return refusal;
  }
  if (route->kind == Kind::kProbe) return std::nullopt;

  absl::Status status = options_.api_key.Check(head.authorization);
  if (head.over_connection_limit) {
    status.Update(
        Unavailable("the server has too many connections (--max-connections)"));
  }
  if (status.ok()) return std::nullopt;
  return refuse(status);
}

void Routes::Handle(Request request, std::shared_ptr<Exchange> exchange) {
  const std::string_view path = PathOf(request.target);
  const Route& route = *Find(path);  // Screen has seen to it.
  const size_t bytes = request.body.size();
  const auto call = std::make_shared<const Call>(
      Call{.id = Unescaped(path.substr(route.path.size())),
           .request_id = std::move(request.id),
           .body = std::move(request.body),
           .exchange = std::move(exchange),
           .is_generation = route.kind == Kind::kGeneration});
  if (bytes <= kSmallBodyBytes || route.method != "POST") {
    return (this->*route.answer)(*call);
  }
  context_.bulk_work->Post(bytes,
                           [this, &route, call](const absl::Status& queued) {
                             if (call->exchange->abandoned()) return;
                             if (queued.ok())
                               return (this->*route.answer)(*call);
                             Refuse(*call, queued);
                           });
}

void Routes::Complete(const Call& call,
                      openai::CompletionRequest (*read)(openai::BodyFields&)) {
  openai::BodyFields body(call.body);
  openai::CompletionRequest request = read(body);
  body.Fail(CheckListFits(request, options_.max_sequences));
  if (!Check(body, call)) return;
  request.settings.public_id = call.request_id;
  openai::StartCompletion(context_, std::move(request), body.aliases(),
                          call.exchange);
}

void Routes::Tokenize(const Call& call) {
  openai::BodyFields body(call.body);
  TokenizeRequest request = openai::ReadTokenize(body);
  if (!Check(body, call)) return;
  path_.Tokenize(std::move(request.prompt), request.add_special_tokens,
                 [exchange = call.exchange, aliases = body.aliases(),
                  context_length = path_.GetStatus().limits.max_length()](
                     const absl::StatusOr<std::vector<TokenId>>& tokens) {
                   if (!tokens.ok()) {
                     return exchange->Respond(
                         openai::ErrorResponse(tokens.status(), aliases));
                   }
                   RespondWithObject(*exchange, [&](openai::JsonWriter& json) {
                     json.Key("count").Integer(std::ssize(*tokens));
                     json.Key("max_model_len").Integer(context_length);
                     json.Key("tokens").Integers(*tokens);
                   });
                 });
}

void Routes::Detokenize(const Call& call) {
  openai::BodyFields body(call.body);
  DetokenizeRequest request = openai::ReadDetokenize(body);
  if (!Check(body, call)) return;
  path_.Detokenize(
      std::move(request.tokens), request.skip_special_tokens,
      [exchange = call.exchange](const absl::StatusOr<std::string>& text) {
        constexpr FieldAlias kTokens[] = {{"tokens", "token_ids"}};
        if (!text.ok()) {
          return exchange->Respond(
              openai::ErrorResponse(text.status(), kTokens));
        }
        RespondWithObject(*exchange, [&](openai::JsonWriter& json) {
          json.Key("prompt").String(*text);
        });
      });
}

void Routes::ListModels(const Call& call) {
  RespondWithObject(*call.exchange, [&](openai::JsonWriter& json) {
    json.Key("object").String("list").Key("data").OpenArray();
    WriteModel(json.OpenObject());
    json.CloseObject().CloseArray();
  });
}

void Routes::GetModel(const Call& call) {
  const absl::Status status = openai::CheckModel(call.id, options_.model_name);
  if (!status.ok()) return Refuse(call, status);
  RespondWithObject(*call.exchange,
                    [&](openai::JsonWriter& json) { WriteModel(json); });
}

void Routes::ReleaseSession(const Call& call) {
  path_.ReleaseSession(call.id, [exchange = call.exchange,
                                 id = call.id](const absl::Status& status) {
    if (!status.ok()) return exchange->Respond(openai::ErrorResponse(status));
    RespondWithObject(*exchange, [&](openai::JsonWriter& json) {
      json.Key("id").String(id).Key("object").String("session");
      json.Key("deleted").Bool(true);
    });
  });
}

void Routes::Health(const Call& call) {
  call.exchange->Respond({.body = R"({"status":"alive"})"});
}

void Routes::Ready(const Call& call) {
  call.exchange->Respond(
      serving_ && path_.ready()
          ? Response{.body = R"({"status":"ready"})"}
          : openai::ErrorResponse(Unavailable(
                "the server is loading, draining or without its workers")));
}

void Routes::Metrics(const Call& call) {
  call.exchange->Respond(
      {.body = options_.scrape(), .content_type = kScrapeContentType});
}

void Routes::Refuse(const Call& call, const absl::Status& error,
                    std::span<const FieldAlias> aliases) const {
  if (call.is_generation) path_.CountRefusal(call.request_id, error);
  call.exchange->Respond(openai::ErrorResponse(error, aliases));
}

bool Routes::Check(openai::BodyFields& body, const Call& call) const {
  if (!body.ignored().empty()) {
    call.exchange->AddHeaders(
        fmt::format("X-Ignored-Fields: {}\r\n",
                    path_.ignored_fields().Report(body.ignored())));
  }
  body.Fail(openai::CheckModel(body.Get<std::string>("model").value_or(""),
                               options_.model_name));
  if (!body.status().ok()) Refuse(call, body.status(), body.aliases());
  return body.status().ok();
}

void Routes::WriteModel(openai::JsonWriter& json) const {
  json.Key("id").String(options_.model_name).Key("object").String("model");
  json.Key("created").Integer(start_time_).Key("owned_by").String("quire");
  json.Key("max_model_len").Integer(path_.GetStatus().limits.max_length());
}

}  // namespace quire::scheduler::http

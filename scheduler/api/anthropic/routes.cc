#include "scheduler/api/anthropic/routes.h"

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "fmt/core.h"
#include "scheduler/api/anthropic/errors.h"
#include "scheduler/api/anthropic/message_writer.h"
#include "scheduler/api/anthropic/requests.h"
#include "scheduler/api/dialect/count_tokens.h"
#include "scheduler/api/dialect/job.h"
#include "scheduler/api/dialect/read_call.h"

namespace quire::scheduler::anthropic {
namespace {

struct Parsed {
  MessagesRequest request;
  std::string model;  // The name that the reply carries.
};

// Reads the call's body, or else answers the call with the error.
std::optional<Parsed> Read(const ServedModels& models, RequestPath& path,
                           Route::Kind kind, RouteCall& call) {
  Parsed parsed;
  const auto read = [&](dialect::BodyFields& body) {
    parsed.request = ReadMessagesRequest(
        body, kind == Route::Kind::kGeneration ? dialect::Endpoint::kChat
                                               : dialect::Endpoint::kTokenize);
    const std::string asked = body.Get<std::string>("model").value_or("");
    parsed.model = body.Check(models.Resolve(asked)).value_or("");
  };
  if (!dialect::ReadCall(path, call, kind, ErrorResponse, read)) {
    return std::nullopt;
  }
  return parsed;
}

void CreateMessage(const ServedModels& models, RequestPath& path,
                   RouteCall& call) {
  auto parsed = Read(models, path, Route::Kind::kGeneration, call);
  if (!parsed) return;
  MessagesRequest& request = parsed->request;
  dialect::Job job = {.settings = std::move(request.settings)};
  job.prompts.emplace_back(std::move(request.chat));
  job.settings.stream &= call.exchange->can_stream();
  job.settings.return_prompt_ids = job.settings.stream;
  job.settings.public_id = call.request_id;
  job.writer = std::make_unique<MessageWriter>(
      MessageFormat{.id = "msg_" + call.request_id,
                    .model = std::move(parsed->model),
                    .max_tokens = job.settings.sampling.max_tokens.value_or(0),
                    .omit_thinking = request.omit_thinking},
      std::move(request.paths));
  dialect::StartJob(path, std::move(job), call.exchange);
}

void CountTokens(const ServedModels& models, RequestPath& path,
                 RouteCall& call) {
  auto parsed = Read(models, path, Route::Kind::kQuery, call);
  if (!parsed) return;
  MessagesRequest& request = parsed->request;
  const auto write_body = [](size_t tokens) {
    return fmt::format(R"({{"input_tokens":{}}})", tokens);
  };
  dialect::CountTokens(path, std::move(request.chat), request.settings,
                       std::move(request.paths), {write_body, ErrorResponse},
                       call.exchange);
}

}  // namespace

void AddRoutes(const ServedModels& models, RequestPath& path, Router& router) {
  const auto add = [&](std::string_view route, Route::Kind kind, auto answer) {
    router.Add({.method = "POST",
                .path = route,
                .kind = kind,
                .answer = std::bind_front(answer, models, std::ref(path)),
                .error_response = ErrorResponse,
                .http_error_response = ErrorResponse});
  };
  add("/v1/messages", Route::Kind::kGeneration, CreateMessage);
  add("/v1/messages/count_tokens", Route::Kind::kQuery, CountTokens);
}

}  // namespace quire::scheduler::anthropic

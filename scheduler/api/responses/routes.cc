#include "scheduler/api/responses/routes.h"

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "common/status.h"
#include "fmt/core.h"
#include "scheduler/api/dialect/count_tokens.h"
#include "scheduler/api/dialect/job.h"
#include "scheduler/api/dialect/read_call.h"
#include "scheduler/api/openai/errors.h"
#include "scheduler/api/responses/request.h"
#include "scheduler/api/responses/response_writer.h"

namespace quire::scheduler::responses {
namespace {

using openai::ErrorResponse;

// Repeating larger settings would hold up other clients' output.
constexpr size_t kShortEchoBytes = size_t{256} << 10;

// The public methods answer the routes. Thread-safe.
class Handlers {
 public:
  Handlers(RequestPath& path, ServedModels models,
           std::shared_ptr<TaskQueue> bulk_work)
      : path_(path),
        models_(std::move(models)),
        bulk_work_(std::move(bulk_work)) {}

  void Create(RouteCall& call) const {
    std::optional<Parsed> parsed = Read(call, Route::Kind::kGeneration);
    if (!parsed) return;
    auto& [chat, settings, format, paths] = parsed->request;
    settings.stream &= call.exchange->can_stream();
    settings.public_id = call.request_id;
    const bool is_bulky =
        format.logprobs || format.echo.size() > kShortEchoBytes;
    dialect::Job job = {.settings = std::move(settings),
                        .writer = std::make_unique<ResponseWriter>(
                            call.request_id, std::move(parsed->model),
                            std::move(format), std::move(paths), path_),
                        .bulk_work = is_bulky ? bulk_work_ : nullptr};
    job.prompts.emplace_back(std::move(chat));
    dialect::StartJob(path_, std::move(job), call.exchange);
  }

  void CountTokens(RouteCall& call) const {
    std::optional<Parsed> parsed = Read(call, Route::Kind::kQuery);
    if (!parsed) return;
    ResponseRequest& request = parsed->request;
    const auto write_body = [](size_t tokens) {
      return fmt::format(
          R"({{"object":"response.input_tokens","input_tokens":{}}})", tokens);
    };
    dialect::CountTokens(path_, std::move(request.chat), request.settings,
                         std::move(request.paths), {write_body, ErrorResponse},
                         call.exchange);
  }

 private:
  struct Parsed {
    ResponseRequest request;
    std::string model;
  };

  std::optional<Parsed> Read(RouteCall& call, Route::Kind kind) const {
    Parsed parsed;
    const auto read = [&](BodyFields& body) {
      parsed.request = ReadRequest(body);
      parsed.model =
          body.Check(models_.Resolve(TextOr(body, body["model"], "")))
              .value_or("");
    };
    if (!dialect::ReadCall(path_, call, kind, ErrorResponse, read)) {
      return std::nullopt;
    }
    return parsed;
  }

  RequestPath& path_;
  const ServedModels models_;
  const std::shared_ptr<TaskQueue> bulk_work_;
};

void RefuseCompaction(const RouteCall& call) {
  call.exchange->Respond(ErrorResponse(absl::UnimplementedError(
      "compaction is not supported: shorten the input yourself")));
}

void RefuseRetrieval(const RouteCall& call) {
  call.exchange->Respond(ErrorResponse(
      NotFound("no response is stored, so none can be retrieved")));
}

}  // namespace

void AddRoutes(const ServedModels& models, RequestPath& path, Router& router) {
  const auto handlers =
      std::make_shared<const Handlers>(path, models, router.bulk_work());
  using enum Route::Kind;
  router.Add({"POST", "/v1/responses", kGeneration,
              std::bind_front(&Handlers::Create, handlers), ErrorResponse});
  router.Add({"POST", "/v1/responses/input_tokens", kQuery,
              std::bind_front(&Handlers::CountTokens, handlers),
              ErrorResponse});
  router.Add({"POST", "/v1/responses/compact", kQuery, RefuseCompaction,
              ErrorResponse});
  // This comes last, since it would take the names above for ids.
  router.Add({"GET", "/v1/responses/", kQuery, RefuseRetrieval, ErrorResponse});
}

}  // namespace quire::scheduler::responses

#ifndef QUIRE_SCHEDULER_API_HTTP_ROUTES_H_
#define QUIRE_SCHEDULER_API_HTTP_ROUTES_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "scheduler/api/http/connection.h"
#include "scheduler/api/http/http_server.h"
#include "scheduler/api/openai/body_fields.h"
#include "scheduler/api/openai/completion.h"
#include "scheduler/api/openai/json_writer.h"

namespace quire::scheduler::http {

// The API's pages, and who may ask for each. Thread-safe.
class Routes final : public Handler {
 public:
  // `path` must outlive it.
  Routes(const HttpServerOptions& options, RequestPath& path);
  ~Routes() override;

  void SetServing(bool serving) { serving_ = serving; }

  std::string HeadersFor(const Request& head) const override;
  std::optional<Response> Screen(const Request& head) override;
  void Handle(Request request, std::shared_ptr<Exchange> exchange) override;

 private:
  struct Route;

  struct Call {
    // The rest of the path, unescaped, on a route that has one.
    std::string id;
    std::string request_id;
    std::string body;
    std::shared_ptr<Exchange> exchange;
    bool is_generation = false;
  };

  // Null if there is none.
  static const Route* Find(std::string_view path);

  void CompleteText(const Call& call) {
    Complete(call, openai::ReadTextCompletion);
  }
  void CompleteChat(const Call& call) {
    Complete(call, openai::ReadChatCompletion);
  }
  void Tokenize(const Call& call);
  void Detokenize(const Call& call);
  void ListModels(const Call& call);
  void GetModel(const Call& call);
  void ReleaseSession(const Call& call);
  void Health(const Call& call);
  void Ready(const Call& call);
  void Metrics(const Call& call);

  void Complete(const Call& call,
                openai::CompletionRequest (*read)(openai::BodyFields&));
  void Refuse(const Call& call, const absl::Status& error,
              std::span<const FieldAlias> aliases = {}) const;
  // Whether all that was read is in order. If not, it answers the call.
  bool Check(openai::BodyFields& body, const Call& call) const;
  void WriteModel(openai::JsonWriter& json) const;

  const HttpServerOptions options_;
  RequestPath& path_;
  const openai::CompletionContext context_;
  const int64_t start_time_;
  std::atomic<bool> serving_ = false;
};

}  // namespace quire::scheduler::http

#endif  // QUIRE_SCHEDULER_API_HTTP_ROUTES_H_

// A client's bytes, through a whole HTTP connection. The server sees the same
// requests however the bytes are split, and answers each in turn with a
// well-formed response. It holds a bounded amount of memory, no more than an
// answer for a client with no key, and none once the connection has ended,
// which the timeouts alone bring about.

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "fmt/format.h"
#include "scheduler/api/http/connection.h"
#include "tests/fuzz/fake_client.h"
#include "tests/fuzz/harness.h"

namespace quire::scheduler::http {
namespace {

using fuzz::FakeClient;
using fuzz::Manner;

constexpr size_t kMaxHeadBytes = 400;
constexpr size_t kMaxBodyBytes = 300;
constexpr int kAnswered = 200;
constexpr int kMalformed = 400;

// Answers a request with a description of it. Its target says how.
class Mirror final : public Handler {
 public:
  explicit Mirror(FakeClient& client) : client_(client) {}

  std::string HeadersFor(const Request& head) const override {
    return fmt::format("X-Request-Id: {}\r\nX-Head-Only: {}\r\n", head.id,
                       head.method == "HEAD");
  }

  std::optional<Response> Screen(Request& head) override {
    if (head.target == "/health") return std::nullopt;
    if (!head.authorization.starts_with("k")) return Response{.status = 401};
    head.tenant = head.authorization == "kf" ? fuzz::kTenantWithNoRoom : 1;
    return std::nullopt;
  }

  void Handle(Request request, std::shared_ptr<Exchange> exchange) override {
    QUIRE_CHECK(request.body.size() <= kMaxBodyBytes);
    QUIRE_CHECK(request.body.size() <= request.body_memory.bytes());
    QUIRE_CHECK(request.tenant || request.body.empty());
    const std::string& text = answers_.emplace_back(fmt::format(
        "{} {} {} {} {} {}", request.method, request.target, request.host,
        request.authorization, request.origin.value_or("-"), request.body));
    if (request.target == "/stream" && request.method == "POST") {
      exchange->StartStream({});
      exchange->Send(text.substr(0, 3), /*is_last=*/false);
      client_.Post([=] { exchange->Send(text.substr(3), /*is_last=*/false); });
      client_.Post([=] { exchange->Send("", /*is_last=*/true); });
    } else if (request.target == "/later") {
      client_.Post([=] { exchange->Respond({.body = text}); });
    } else {
      exchange->Respond({.body = text});
    }
  }

  const std::vector<std::string>& answers() const { return answers_; }

 private:
  FakeClient& client_;
  std::vector<std::string> answers_;
};

struct Reply {
  int status = 0;
  std::optional<std::string> answer;  // For kAnswered, unless it was a HEAD.

  bool operator==(const Reply&) const = default;
};

// A strict reader of responses, which shares no code with the server.
class ReplyReader {
 public:
  explicit ReplyReader(std::string_view wire) : rest_(wire) {}

  std::vector<Reply> ReadAll() {
    std::vector<Reply> replies;
    while (!rest_.empty()) {
      const std::string_view line = Line();
      QUIRE_CHECK(line.starts_with("HTTP/1.1 ") && line.substr(12, 1) == " ");
      const auto status = static_cast<int>(Number(line.substr(9, 3), 10));
      Fields fields = ReadFields();
      if (status == 100) continue;
      Reply& reply = replies.emplace_back(Reply{status});
      if (fields.at("X-Head-Only") == "false") reply.answer = ReadBody(fields);
      if (status != kAnswered) reply.answer.reset();
      QUIRE_CHECK(fields.at("Connection") == "keep-alive" || rest_.empty());
    }
    return replies;
  }

 private:
  using Fields = std::map<std::string_view, std::string_view>;

  Fields ReadFields() {
    Fields fields;
    for (std::string_view line = Line(); !line.empty(); line = Line()) {
      const size_t colon = line.find(": ");
      QUIRE_CHECK(colon != std::string_view::npos);
      QUIRE_CHECK(
          fields.emplace(line.substr(0, colon), line.substr(colon + 2)).second);
    }
    return fields;
  }

  std::string ReadBody(const Fields& fields) {
    const bool is_chunked = fields.contains("Transfer-Encoding");
    if (fields.contains("Content-Length")) {
      QUIRE_CHECK(!is_chunked);
      return std::string(Take(Number(fields.at("Content-Length"), 10)));
    }
    if (!is_chunked) {
      QUIRE_CHECK(fields.at("Connection") == "close");
      return std::string(Take(rest_.size()));
    }
    std::string body;
    for (size_t bytes = 1; bytes > 0;) {
      bytes = Number(Line(), 16);
      body += Take(bytes);
      QUIRE_CHECK(Line().empty());
    }
    return body;
  }

  std::string_view Line() {
    const std::string_view line = Take(rest_.find("\r\n"));
    Take(2);
    for (const char c : line) QUIRE_CHECK(c >= ' ' && c <= '~');
    return line;
  }

  std::string_view Take(size_t bytes) {
    QUIRE_CHECK(bytes <= rest_.size());
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(bytes);
    return taken;
  }

  static size_t Number(std::string_view text, int base) {
    size_t number = 0;
    const auto [end, error] =
        std::from_chars(text.begin(), text.end(), number, base);
    QUIRE_CHECK(error == std::errc() && end == text.end());
    return number;
  }

  std::string_view rest_;
};

struct Outcome {
  std::vector<std::string> answers;
  std::string wire;
};

Outcome Serve(std::string_view bytes, Manner manner) {
  MemoryBudget budget(int64_t{1} << 20);
  FakeClient client(bytes, manner);
  Mirror mirror(client);
  Connections all{.limits = {.max_head_bytes = kMaxHeadBytes,
                             .max_body_bytes = kMaxBodyBytes},
                  .handler = mirror,
                  .budget = budget};
  const auto check_memory = [&] {
    // An answer holds a head and, with a key, a body.
    const size_t answer =
        kMaxHeadBytes + (client.admitted() ? kMaxBodyBytes : 0);
    QUIRE_CHECK(budget.used() >= 0);
    QUIRE_CHECK(static_cast<size_t>(budget.used()) <= 4 * answer);
    QUIRE_CHECK(client.held_bytes() <= 2 * bytes.size() + 16 * answer);
  };
  Connection::Start(client.Connect(), all);
  client.Run(check_memory);
  for (int timers = 0; client.FireTimer(); ++timers) {
    QUIRE_CHECK(timers < 4);
    client.Run(check_memory);
  }
  QUIRE_CHECK(!client.socket_exists());
  QUIRE_CHECK(budget.used() == 0 && all.open_requests == 0);
  return {mirror.answers(), client.received()};
}

// Each request that was handled has its own answer, in order.
std::vector<Reply> CheckedReplies(const Outcome& outcome) {
  std::vector<Reply> replies = ReplyReader(outcome.wire).ReadAll();
  size_t answered = 0;
  for (Reply& reply : replies) {
    // Which fault of a bad request shows first depends on how it arrives.
    if (reply.status == 408 || reply.status == 413 || reply.status == 431) {
      reply.status = kMalformed;
    }
    if (reply.status != kAnswered) continue;
    const std::string& answer = outcome.answers.at(answered++);
    QUIRE_CHECK(reply.answer ? reply.answer == answer
                             : answer.starts_with("HEAD "));
  }
  QUIRE_CHECK(answered == outcome.answers.size());
  return replies;
}

template <typename List>
bool StartsWith(const List& list, const List& start) {
  return start.size() <= list.size() &&
         std::equal(start.begin(), start.end(), list.begin());
}

}  // namespace
}  // namespace quire::scheduler::http

bool quire::fuzz::Exercise(std::string_view input) {
  namespace http = scheduler::http;
  Choices choices(input);
  const Manner manner = Manner::Choose(choices);
  const std::string_view bytes = choices.Rest();
  const http::Outcome whole = http::Serve(bytes, {});
  const http::Outcome split = http::Serve(bytes, manner);
  const std::vector<http::Reply> replies = http::CheckedReplies(whole);
  QUIRE_CHECK(http::StartsWith(whole.answers, split.answers));
  if (manner.mishap == Manner::Mishap::kNone) {
    // A chunk's size line or trailer is too long only if it must be buffered.
    const bool was_too_long =
        split.wire.find("HTTP/1.1 431 ") != std::string::npos;
    QUIRE_CHECK(http::CheckedReplies(split) == replies || was_too_long);
  }
  return !whole.answers.empty();
}

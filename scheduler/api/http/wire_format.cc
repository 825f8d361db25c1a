#include "scheduler/api/http/wire_format.h"

#include <cstdint>
#include <ctime>
#include <optional>
#include <utility>

#include "boost/beast/http/basic_parser.hpp"
#include "boost/beast/http/status.hpp"
#include "common/text.h"
#include "fmt/chrono.h"
#include "scheduler/api/public_ids.h"

namespace quire::scheduler::http {
namespace {

namespace beast = boost::beast;
using beast::error_code;
using beast::http::field;

// A header that is repeated means a list of its values.
void AddToList(std::string_view value, std::string& list) {
  list.append(list.empty() ? "" : ", ").append(value);
}

// Beast's own message parser would store every header, and reserve whatever
// size a client announces.
class BeastReader final
    : public RequestReader,
      private beast::http::basic_parser</*isRequest=*/true> {
 public:
  BeastReader(size_t max_head_bytes, size_t max_body_bytes)
      : max_head_bytes_(max_head_bytes), max_body_bytes_(max_body_bytes) {
    header_limit(static_cast<uint32_t>(max_head_bytes));
    body_limit(max_body_bytes);
    request_.id = RandomId();
  }

  Progress Read(std::string_view& bytes) override {
    if (!is_header_done()) return ReadHead(bytes);
    while (!is_done()) {
      const error_code error = Put(bytes);
      if (error == beast::http::error::need_more) {
        // Beast sets no limit on a chunk's size line, or on trailers.
        return bytes.size() < max_head_bytes_
                   ? Progress::kNeedsMore
                   : Refuse(beast::http::error::header_limit);
      }
      if (error) return Refuse(error);
    }
    return Progress::kWhole;
  }

  Request& request() override { return request_; }
  Framing framing() const override { return framing_; }
  size_t head_bytes() const override { return head_bytes_; }
  bool has_body() const override { return !is_done(); }
  std::optional<size_t> body_bytes() const override {
    if (chunked()) return std::nullopt;
    return content_length().value_or(0);
  }
  bool expects_continue() const override { return expects_continue_; }
  const HttpError& refusal() const override { return *refusal_; }

 private:
  Progress ReadHead(std::string_view& bytes) {
    const size_t offered = bytes.size();
    const error_code error = Put(bytes);
    head_bytes_ += offered - bytes.size();
    const bool needs_more = error == beast::http::error::need_more;
    if (error && !needs_more) return Refuse(error);
    // Beast's limit starts afresh with each call.
    if (head_bytes_ + (needs_more ? bytes.size() + 1 : 0) > max_head_bytes_) {
      return Refuse(beast::http::error::header_limit);
    }
    if (needs_more) return Progress::kNeedsMore;
    if (refusal_) return Progress::kRefused;
    framing_.keep_alive = keep_alive();
    return Progress::kHead;
  }

  error_code Put(std::string_view& bytes) {
    if (bytes.empty()) return beast::http::error::need_more;
    error_code error;
    bytes.remove_prefix(
        put(boost::asio::const_buffer(bytes.data(), bytes.size()), error));
    return error;
  }

  Progress Refuse(error_code error) {
    if (error == beast::http::error::header_limit) {
      refusal_ = {431,
                  fmt::format("the request's headers are over the limit of {}",
                              FormatBytes(max_head_bytes_))};
    } else if (error == beast::http::error::body_limit) {
      refusal_ = {413, fmt::format("the request's body is over the limit of {}",
                                   FormatBytes(max_body_bytes_))};
    } else {
      refusal_ = {400, "the request is not valid HTTP/1.1: " + error.message()};
    }
    return Progress::kRefused;
  }

  void on_request_impl(beast::http::verb /*verb*/, beast::string_view method,
                       beast::string_view target, int version,
                       error_code& /*error*/) override {
    request_.method = method;
    request_.target = target;
    framing_ = {.http_1_0 = version == 10, .head_only = method == "HEAD"};
  }

  void on_field_impl(field name, beast::string_view spelling,
                     beast::string_view value, error_code& /*error*/) override {
    if (is_header_done()) return;  // A trailer.
    if (name == field::authorization) {
      request_.authorization = value;
    } else if (beast::iequals(spelling, "x-api-key")) {
      request_.api_key = value;
    } else if (name == field::host) {
      AddToList(value, request_.host);
    } else if (name == field::origin) {
      AddToList(value,
                request_.origin ? *request_.origin : request_.origin.emplace());
    } else if (name == field::access_control_request_method) {
      request_.has_requested_method = true;
    } else if (name == field::access_control_request_headers) {
      AddToList(value, request_.requested_headers);
    } else if (beast::iequals(spelling, "x-request-id")) {
      request_.id = PublicRequestId(value);
    } else if (name == field::expect && beast::iequals(value, "100-continue")) {
      expects_continue_ = !framing_.http_1_0;
    } else if (name == field::expect) {
      refusal_ = {417, "Expect must be 100-continue"};
    } else if (name == field::transfer_encoding &&
               !beast::iequals(value, "chunked")) {
      // Beast would take the body for the next request.
      refusal_ = {400, "Transfer-Encoding must be chunked"};
    } else if (name == field::content_encoding &&
               !beast::iequals(value, "identity")) {
      refusal_ = {
          415, "Content-Encoding is not supported: send the body uncompressed"};
    }
  }

  size_t on_body_impl(beast::string_view bytes,
                      error_code& /*error*/) override {
    request_.body.append(bytes.data(), bytes.size());
    return bytes.size();
  }

  size_t on_chunk_body_impl(uint64_t /*remaining*/, beast::string_view bytes,
                            error_code& error) override {
    return on_body_impl(bytes, error);
  }

  void on_response_impl(int, beast::string_view, int, error_code&) override {}
  void on_header_impl(error_code&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&,
                         error_code&) override {}
  void on_chunk_header_impl(uint64_t, beast::string_view,
                            error_code&) override {}
  void on_finish_impl(error_code&) override {}

  const size_t max_head_bytes_;
  const size_t max_body_bytes_;
  size_t head_bytes_ = 0;
  Request request_;
  Framing framing_;
  bool expects_continue_ = false;
  std::optional<HttpError> refusal_;
};

void WriteHead(const Response& response, Framing framing,
               std::string_view length_header, OutputQueue& wire) {
  const std::string_view reason =
      beast::http::obsolete_reason(beast::http::int_to_status(response.status));
  wire.Append(fmt::format(
      "HTTP/1.1 {} {}\r\nDate: {:%a, %d %b %Y %H:%M:%S} GMT\r\n"
      "Content-Type: {}\r\nConnection: {}\r\n{}{}\r\n",
      response.status, reason, fmt::gmtime(std::time(nullptr)),
      response.content_type, framing.keep_alive ? "keep-alive" : "close",
      length_header, response.headers));
}

}  // namespace

std::unique_ptr<RequestReader> RequestReader::Create(size_t max_head_bytes,
                                                     size_t max_body_bytes) {
  return std::make_unique<BeastReader>(max_head_bytes, max_body_bytes);
}

void WriteResponse(Response response, Framing framing, OutputQueue& wire) {
  WriteHead(response, framing,
            fmt::format("Content-Length: {}\r\n", response.body.size()), wire);
  if (!framing.head_only) wire.Append(std::move(response.body));
}

void WriteStreamHead(const Response& head, Framing framing, OutputQueue& wire) {
  WriteHead(head, framing,
            framing.http_1_0 ? "" : "Transfer-Encoding: chunked\r\n", wire);
}

void WriteStreamBytes(std::string bytes, bool is_last, Framing framing,
                      OutputQueue& wire) {
  if (framing.http_1_0) return wire.Append(std::move(bytes));
  if (!bytes.empty()) {
    wire.Append(fmt::format("{:x}\r\n", bytes.size()));
    wire.Append(std::move(bytes));
    wire.Append("\r\n");
  }
  if (is_last) wire.Append("0\r\n\r\n");
}

}  // namespace quire::scheduler::http

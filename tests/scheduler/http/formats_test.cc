#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "scheduler/api/dialect/json_writer.h"
#include "scheduler/api/http/wire_format.h"

namespace quire::scheduler::http {
namespace {

using dialect::JsonWriter;

using Progress = RequestReader::Progress;

constexpr size_t kMaxHead = 256;
constexpr size_t kMaxBody = 32;

// Offers a reader its bytes as a connection would.
struct Reading {
  void Add(std::string_view bytes) {
    unread += bytes;
    while (progress != Progress::kWhole && progress != Progress::kRefused) {
      std::string_view rest = unread;
      progress = reader->Read(rest);
      unread = std::string(rest);
      if (progress == Progress::kHead) ++heads;
      if (progress == Progress::kNeedsMore) return;
    }
  }

  std::unique_ptr<RequestReader> reader =
      RequestReader::Create(kMaxHead, kMaxBody);
  Progress progress = Progress::kNeedsMore;
  int heads = 0;
  std::string unread;
};

// The status of the refusal, or 0, when `wire` comes `step` bytes at a time.
int RefusalOf(std::string_view wire, size_t step) {
  Reading reading;
  for (size_t i = 0; i < wire.size(); i += step) {
    reading.Add(wire.substr(i, step));
  }
  if (reading.progress != Progress::kRefused) return 0;
  return reading.reader->refusal().status;
}

TEST(RequestReaderTest, GivesTheSameRequestWhereverItIsCut) {
  const std::string head = "POST /a?b HTTP/1.1\r\nauthorization: key\r\n";
  const std::string chunks =
      "Transfer-Encoding: chunked\r\n\r\n5;x=y\r\nhello\r\n6\r\n "
      "world\r\n0\r\n";
  for (const std::string& rest :
       {std::string("Content-Length: 11\r\n\r\nhello world"), chunks + "\r\n",
        chunks + "Authorization: trailer\r\n\r\n"}) {
    const std::string wire = head + rest + "NEXT";
    for (size_t first = 0; first < wire.size(); ++first) {
      for (size_t second = first; second < wire.size(); ++second) {
        Reading reading;
        reading.Add(wire.substr(0, first));
        reading.Add(wire.substr(first, second - first));
        reading.Add(wire.substr(second));
        ASSERT_EQ(reading.progress, Progress::kWhole)
            << rest << " cut at " << first << " and " << second;
        const Request& request = reading.reader->request();
        ASSERT_EQ(reading.heads, 1);
        ASSERT_EQ(request.target, "/a?b");
        ASSERT_EQ(request.authorization, "key");
        ASSERT_EQ(request.body, "hello world");
        ASSERT_EQ(reading.unread, "NEXT");
      }
    }
  }
}

TEST(RequestReaderTest, LimitsHoldHoweverTheBytesCome) {
  const std::string start = "POST / HTTP/1.1\r\n";
  const std::string chunked = start + "Transfer-Encoding: chunked\r\n\r\n";
  const std::string chunk = "10\r\n" + std::string(16, 'x') + "\r\n";
  const std::string filler(kMaxHead - start.size() - 7, 'x');
  std::string many_headers = start;
  while (many_headers.size() < 2 * kMaxHead) many_headers += "A: b\r\n";

  const std::vector<std::pair<std::string, int>> cases = {
      {start + "A: " + filler + "\r\n\r\n", 0},
      {start + "A: x" + filler + "\r\n\r\n", 431},
      {many_headers, 431},
      {start + "Content-Length: 32\r\n\r\n", 0},
      {start + "Content-Length: 33\r\n\r\n", 413},
      {chunked + chunk + chunk + "0\r\n\r\n", 0},
      {chunked + chunk + chunk + "1\r\nx", 413},
      {chunked + "1;" + filler + filler, 431},
      {chunked + "0\r\nA: " + filler + filler, 431}};
  for (const auto& [wire, status] : cases) {
    for (const size_t step : {1, 7, 20, 1000}) {
      EXPECT_EQ(RefusalOf(wire, step), status) << wire << " by " << step;
    }
  }
}

TEST(JsonWriterTest, LogprobsAreAlwaysNumbers) {
  using Float = std::numeric_limits<float>;
  std::string text;
  JsonWriter json(text);
  json.OpenArray().Logprob(-Float::infinity()).Logprob(Float::quiet_NaN());
  json.Logprob(0).Logprob(-0.5F).Logprob(-0.1F).CloseArray();
  EXPECT_EQ(text, "[-9999.0,-9999.0,0.0,-0.5,-0.10000000149011612]");
}

TEST(JsonWriterTest, AStringStaysOnOneLineAndWellFormed) {
  std::string text;
  JsonWriter(text).OpenObject().Key("\"").String("\n\u2028é\xff").CloseObject();
  EXPECT_EQ(text, "{\"\\\"\":\"\\n\\u2028é\uFFFD\"}");
}

}  // namespace
}  // namespace quire::scheduler::http

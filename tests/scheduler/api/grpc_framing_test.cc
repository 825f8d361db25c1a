#include <chrono>
#include <string>

#include "common/error_details.h"
#include "quire/v1/inference.pb.h"
#include "scheduler/api/grpc/grpc_headers.h"
#include "scheduler/api/grpc/message_reader.h"
#include "scheduler/api/grpc/parsed_size.h"
#include "tests/scheduler/api/api_fixture.h"
#include "tests/support/status_matchers.h"

namespace quire::scheduler {
namespace {

using namespace std::literals;  // NOLINT(google-build-using-namespace)

class MessageReaderTest : public QuietTest {
 protected:
  absl::StatusOr<std::optional<RequestMessage>> ReadOne(
      std::string_view input, Encoding encoding = Encoding::kIdentity) {
    return MessageReader(NewCaller(), encoding, 1000).Read(input);
  }
};

TEST_F(MessageReaderTest, FindsMessagesHoweverTheBytesAreCut) {
  const std::string bytes =
      "\0\0\0\0\2hi\0\0\0\0\0\0\0\0\1\1"s + std::string(257, 'x');
  for (size_t step = 1; step <= bytes.size(); ++step) {
    MessageReader reader(NewCaller(), Encoding::kIdentity, 257);
    std::vector<std::string> messages;
    for (size_t at = 0; at < bytes.size(); at += step) {
      std::string_view input = std::string_view(bytes).substr(at, step);
      while (!input.empty()) {
        ASSERT_OK_AND_ASSIGN(const auto message, reader.Read(input));
        if (message) messages.push_back(message->bytes);
      }
    }
    EXPECT_EQ(messages, (std::vector{"hi"s, ""s, std::string(257, 'x')}));
    EXPECT_FALSE(reader.within_message());
  }
  EXPECT_EQ(budget_.used(), 0);
}

TEST_F(MessageReaderTest, TakesMemoryOnlyForBytesThatHaveCome) {
  MessageReader reader(NewCaller(), Encoding::kIdentity, 16 << 20);
  std::string_view input = "\0\1\0\0\0xyz"sv;
  ASSERT_OK(reader.Read(input));
  EXPECT_EQ(budget_.used(), 3);
}

TEST_F(MessageReaderTest, JudgesAMessageByItsPrefix) {
  const absl::Status large = ReadOne("\0\0\0\3\xE9"sv).status();
  EXPECT_TRUE(absl::IsResourceExhausted(large));
  EXPECT_EQ(ReasonOf(large), "");
  EXPECT_TRUE(absl::IsInternal(ReadOne("\1\0\0\0\1"sv).status()));
  EXPECT_TRUE(
      absl::IsInternal(ReadOne("\2\0\0\0\1"sv, Encoding::kGzip).status()));
  EXPECT_TRUE(absl::IsUnimplemented(
      ReadOne("\1\0\0\0\1"sv, EncodingNamed("snappy")).status()));
  budget_.SetLimit(100);
  EXPECT_EQ(ReasonOf(ReadOne("\0\0\0\1\0"sv).status()),
            reason::kRequestTooLarge);
}

TEST_F(MessageReaderTest, InflatesUpToALimit) {
  // Python's zlib.compress(b"a" * 100).
  const std::string deflated = "x\x9cKL\xa4=\0\0zG%\xe5"s;
  const auto message_of = [&](const std::string& bytes) {
    return RequestMessage{bytes, MemoryLease(NewCaller()), Encoding::kDeflate};
  };
  RequestMessage message = message_of(deflated);
  EXPECT_FALSE(Inflate(message, 99).value());
  EXPECT_TRUE(Inflate(message, 100).value());
  EXPECT_EQ(message.bytes, std::string(100, 'a'));
  EXPECT_EQ(budget_.used(), 100);
  for (const std::string& damaged : {deflated.substr(0, 9), deflated + "x"}) {
    message = message_of(damaged);
    EXPECT_TRUE(absl::IsInternal(Inflate(message, 100).status()));
  }
}

TEST(ParsedSizeTest, IsNoLessThanProtobufUses) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "not applicable: under ThreadSanitizer, protobuf's headers "
                  "lay out a map field otherwise than its library does";
#endif
  // Each is repeated: tokens, packed and not; empty chat messages and tools; a
  // stop string; an unknown number, string and group; a number for a string.
  for (const std::string& part :
       {"\x12\4\x0a\2\1\1"s, "\x12\2\x08\1"s, "\x1a\2\x0a\0"s, "\x1a\2\x12\0"s,
        "\x22\3\x6a\1x"s, "\x78\0"s, "\x7a\0"s, "\x7b\x28\1\x7c"s, "\x08\0"s}) {
    std::string bytes;
    for (int i = 0; i < 4097; ++i) bytes += part;
    v1::GenerateRequest request;
    ASSERT_TRUE(request.ParseFromString(bytes));
    EXPECT_GE(EstimateParsedBytes(bytes, *request.GetDescriptor()),
              request.SpaceUsedLong())
        << testing::PrintToString(part);
  }
}

TEST(ParsedSizeTest, RefusesWhatProtobufRefuses) {
  for (const std::string& bytes :
       {"\0"s, "\x0a\x7f"s, "\x1a\1\x0a"s, "\x7c"s, "\x7d\0"s, "\x7f"s}) {
    v1::GenerateRequest request;
    EXPECT_FALSE(request.ParseFromString(bytes));
    EXPECT_EQ(EstimateParsedBytes(bytes, *request.GetDescriptor()),
              std::nullopt);
  }
}

TEST(GrpcHeadersTest, ReadsTimeouts) {
  EXPECT_EQ(ParseTimeout("2H"), 2h);
  EXPECT_EQ(ParseTimeout("3M"), 3min);
  EXPECT_EQ(ParseTimeout("4S"), 4s);
  EXPECT_EQ(ParseTimeout("5m"), 5ms);
  EXPECT_EQ(ParseTimeout("6u"), 6us);
  EXPECT_EQ(ParseTimeout("99999999n"), 99999999ns);
  EXPECT_GT(ParseTimeout("99999999H"), std::chrono::years(1));
  for (const char* bad : {"", "S", "1", "-1S", "1s", "1 S", "99999999999S"}) {
    EXPECT_EQ(ParseTimeout(bad), std::nullopt) << bad;
  }
}

TEST(GrpcHeadersTest, OtherRequestsGetAnHttpError) {
  const auto status_of = [](const char* method, const char* type) {
    return CallHead{.method = method, .content_type = type}.HttpStatus();
  };
  EXPECT_EQ(status_of("POST", "application/grpc"), 200);
  EXPECT_EQ(status_of("POST", "application/grpc+proto"), 200);
  EXPECT_EQ(status_of("POST", "application/grpc-web"), 415);
  EXPECT_EQ(status_of("POST", "text/plain"), 415);
  EXPECT_EQ(status_of("GET", "application/grpc"), 405);
}

}  // namespace
}  // namespace quire::scheduler

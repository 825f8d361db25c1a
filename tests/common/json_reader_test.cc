#include <string>
#include <vector>

#include "common/error_details.h"
#include "common/json/reader.h"
#include "tests/support/status_matchers.h"

namespace quire {
namespace {

JsonReader File(std::string_view text) {
  return JsonReader::ParseFromPython(text, "f.json").value();
}

TEST(JsonReaderTest, ConvertsNumbersThatFit) {
  const JsonReader list =
      File("[16.0, 2147483648, 100000000000000000000, 1e39]");
  EXPECT_EQ(list.At(0).As<int32_t>().value(), 16);
  EXPECT_EQ(list.At(1).As<int64_t>().value(), int64_t{1} << 31);
  EXPECT_EQ(list.At(2).As<double>().value(), 1e20);
  EXPECT_TRUE(FailsWith(list.AsList<int32_t>(),
                        "[1] must be a 32-bit integer, not 2147483648"));
  EXPECT_TRUE(FailsWith(list.At(2).As<int64_t>(), "a 64-bit integer"));
  EXPECT_TRUE(FailsWith(list.At(3).As<float>(), "a 32-bit number"));
}

TEST(JsonReaderTest, ChecksARangeAndItsFallback) {
  const JsonReader json = File(R"({"a": 0, "b": 1.5})");
  EXPECT_EQ(json["a"].AsInRange(0, 0).value(), 0);
  EXPECT_TRUE(FailsWith(json["a"].AsInRange(1), "a must be 1 or more, not 0"));
  EXPECT_TRUE(FailsWith(json["b"].AsInRange(1), "a whole number, not 1.5"));
  EXPECT_TRUE(FailsWith(json["c"].AsInRange(1), "c is missing"));
  EXPECT_TRUE(FailsWith(json["c"].AsInRange(1, 4, 5), "from 1 to 4, not 5"));
}

TEST(JsonReaderTest, AFilesErrorNamesTheFileAndQuotesTheValue) {
  const auto number =
      File(R"({"a": {"b": [-Infinity]}})")["a"]["b"].At(0).As<double>();
  EXPECT_EQ(MessageOf(number.status()),
            R"(f.json: a.b[0] must be a number, not "-Infinity")");
  EXPECT_EQ(FieldOf(number.status()), "");
  EXPECT_TRUE(FailsWith(JsonReader::Parse(std::string(1 << 20, '['), "f.json"),
                        "f.json is nested too deeply"));
}

TEST(JsonReaderTest, ARequestsErrorCarriesTheFieldAndQuotesNoString) {
  const Json body = Json::Object{{"ids", Json::Array{1, "private"}}};
  const auto ids = JsonReader::OfRequest(body)["ids"].AsList<int32_t>();
  EXPECT_EQ(MessageOf(ids.status()),
            "ids[1] must be a 32-bit integer, not a string");
  EXPECT_EQ(FieldOf(ids.status()), "ids[1]");
}

}  // namespace
}  // namespace quire

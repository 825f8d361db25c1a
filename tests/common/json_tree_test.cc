#include <cmath>
#include <string>

#include "common/json/tree.h"
#include "tests/support/status_matchers.h"

namespace quire {
namespace {

TEST(JsonTreeTest, KeepsKeysInOrderAndNumbersAsTheyAre) {
  const std::string text =
      R"({"z":[1,-2,1.0,1e-07,18446744073709551615,-99999999999999999999],)"
      R"("a":{"é\n\"":null},"m":true})";
  EXPECT_EQ(Json::Parse("\uFEFF" + text, "x").value().Dump(), text);
  EXPECT_EQ(
      Json::Parse(R"({"b":1,"a":2,"b":3,"c":4,"b":5})", "x").value().Dump(),
      R"({"b":5,"a":2,"c":4})");
}

TEST(JsonTreeTest, RefusesBadTextByName) {
  for (const std::string& text :
       {std::string(), std::string("{} x"), std::string("\"\xFF\""),
        std::string(R"("\ud800")"), std::string("1\0x", 3)}) {
    EXPECT_TRUE(
        FailsWith(Json::Parse(text, "the body"), "the body is not valid JSON"));
  }
  EXPECT_TRUE(FailsWith(Json::Parse("[x", "x"), "error at column 2"));
  EXPECT_TRUE(FailsWith(Json::Parse("[x\n", "x"), "error at line 1, column 2"));
  EXPECT_OK(Json::Parse("[[1]]", "x", /*max_depth=*/2));
  EXPECT_TRUE(
      FailsWith(Json::Parse("[[{}]]", "x", /*max_depth=*/2), "depth is 2"));
  EXPECT_TRUE(
      FailsWith(Json::Parse(std::string(1 << 20, '['), "x"), "depth is 64"));
}

// Anything quadratic in this would run past the test's time limit.
TEST(JsonTreeTest, ReadsAnObjectOfManyKeys) {
  constexpr int kCount = 100'000;
  std::string text = "{";
  for (int i = 0; i < kCount; ++i) text += "\"" + std::to_string(i) + "\":0,";
  text.back() = '}';
  EXPECT_EQ(Json::Parse(text, "x").value().object()->size(), kCount);
}

TEST(JsonTreeTest, BuildsAndChangesValues) {
  Json json = Json::Object{{"a", "x\xFF"}, {"b", Json::Array{NAN, false}}};
  json.Set("c", 2);
  EXPECT_EQ(json.Dump(), "{\"a\":\"x\uFFFD\",\"b\":[null,false],\"c\":2}");
  EXPECT_TRUE(json["c"]["d"].is_null());
  EXPECT_EQ(json.Remove("c").Dump(), "2");
  EXPECT_EQ(json.Find("c"), nullptr);
  json = std::move(*json.Find("b"));
  EXPECT_EQ(json.Dump(), "[null,false]");
}

// The expected text is that of Python's json.dumps with indent=2.
TEST(JsonTreeTest, Indents) {
  const Json json = Json::Parse(R"({"a":[1,{}],"b":{"c":[]}})", "x").value();
  EXPECT_EQ(json.Dump(2), R"({
  "a": [
    1,
    {}
  ],
  "b": {
    "c": []
  }
})");
}

// A queue of requests is bounded by this figure, so it must not be the text's.
TEST(JsonTreeTest, CountsTheMemoryOfTinyValuesAndLongStrings) {
  EXPECT_GE(Json(Json::Array(1000, 0)).MemoryBytes(), 1000 * sizeof(Json));
  const std::string text(1000, 'x');
  EXPECT_GE(Json(Json::Object{{text, text}}).MemoryBytes(), 2000);
}

}  // namespace
}  // namespace quire

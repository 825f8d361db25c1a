#include <bit>
#include <cmath>
#include <random>
#include <string>

#include "common/json/tree.h"
#include "nlohmann/json.hpp"
#include "tests/support/limited_meter.h"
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

TEST(JsonTreeTest, AgreesWithAnotherParserOnDamagedTexts) {
  const std::string original =
      R"( {"a":[1,-0,12.5e-3,1E+2,1e-999,9e307,0.1,true,false,null,[ ],{ }],)"
      R"("é\\":"\"\u00e9\ud83d\ude00\/\b\f\n\r\t\u0000\\\\","a2":{"":[[3]]}} )";
  const std::string_view alphabet = "\"\\[]{},:-+.eE019ud8c \n\x01\xC3\xA9";
  std::mt19937 random(1);
  int accepted = 0;
  for (int i = 0; i < 20'000; ++i) {
    std::string text = original;
    for (int edit = 0; edit < i % 3 + 1; ++edit) {
      text.replace(random() % text.size(), random() % 3, random() % 2,
                   alphabet[random() % alphabet.size()]);
    }
    if (i % 7 == 0) text.resize(random() % text.size());
    const absl::StatusOr<Json> ours = Json::Parse(text, "x");
    ASSERT_EQ(ours.ok(), nlohmann::json::accept(text)) << text;
    if (!ours.ok()) continue;
    ++accepted;
    ASSERT_EQ(nlohmann::ordered_json::parse(ours->Dump()),
              nlohmann::ordered_json::parse(text))
        << text;
  }
  EXPECT_GT(accepted, 2'000);
}

TEST(JsonTreeTest, ReadsEveryRealExactly) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 20'000; ++i) {
    const auto real = std::bit_cast<double>(random() >> (i % 2 * 20));
    if (!std::isfinite(real)) continue;
    ASSERT_EQ(*Json::Parse(fmt::format("{:.17e}", real), "x")->real(), real);
  }
  EXPECT_TRUE(FailsWith(Json::Parse("-1e309", "x"), "too large"));
}

TEST(JsonTreeTest, ChargesForEveryShapeBeforeBuildingIt) {
  for (const std::string_view element :
       {"0", "[]", "[[[[0]]]]", R"({"a":0,"b":{"":0}})", "1.5",
        R"("a string that is not short\n")",
        "123456789012345678901234567890"}) {
    std::string text = "[";
    for (int i = 0; i < 1000; ++i) text.append(element) += ',';
    text.back() = ']';
    LimitedMeter roomy;
    MemoryCharge charge(roomy);
    const size_t bytes = Json::Parse(text, "x", charge).value().MemoryBytes();
    EXPECT_GE(roomy.peak() + sizeof(Json), bytes) << element;
    EXPECT_LE(roomy.peak(), bytes + bytes / 4) << element;
    LimitedMeter tight(bytes / 2);
    MemoryCharge refused(tight);
    EXPECT_TRUE(FailsWith(Json::Parse(text, "x", refused), "over the limit"));
  }
}

TEST(JsonTreeTest, StopsWhereverItIsTold) {
  std::string text = R"({"a":[)";
  for (int i = 0; i < 5000; ++i) text += R"({"b":[[1],"c"]},)";
  text += "0]}";
  LimitedMeter whole;
  MemoryCharge whole_charge(whole);
  EXPECT_OK(Json::Parse(text, "x", whole_charge));
  for (int checks = 0; checks < whole.checks(); ++checks) {
    LimitedMeter meter;
    meter.CancelAfter(checks);
    MemoryCharge charge(meter);
    EXPECT_TRUE(absl::IsCancelled(Json::Parse(text, "x", charge).status()));
  }
}

TEST(JsonTreeTest, PacksSmallIntegersOnlyWhereAsked) {
  WorkMeter meter;
  MemoryCharge charge(meter);
  constexpr std::string_view kPacked[] = {"ids"};
  const std::string text =
      R"({"a":[1],"ids":[[7,-8],[1,2.0],[4294967296],[[1],2],[]],"b":{"ids":[1]}})";
  const Json json = Json::Parse(text, "x", charge, kPacked).value();
  EXPECT_EQ(json.Dump(), text);
  const Json::Array& lists = *json["ids"].array();
  EXPECT_EQ(lists[0].packed_list()->integers, (std::vector{7, -8}));
  for (size_t i = 1; i < lists.size(); ++i)
    EXPECT_NE(lists[i].array(), nullptr);
  EXPECT_NE(json["a"].array(), nullptr);
  EXPECT_NE(json["b"]["ids"].array(), nullptr);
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

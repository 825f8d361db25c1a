// Holds the reference to PyTorch in fp64: see tests/oracle/attention_cases.py.

#include <cmath>

#include "common/json/reader.h"
#include "tests/kernels/variants/variant_case.h"
#include "tests/support/status_matchers.h"

namespace quire::kernels {
namespace {

constexpr char kCases[] = "tests/data/attention_cases.json";

// JSON has no infinity: null stands for -inf.
template <typename T>
std::vector<T> Numbers(const JsonReader& list, double unit = 1) {
  std::vector<T> numbers;
  if (list.missing()) return numbers;
  const std::vector<JsonReader> elements = list.Elements().value();
  numbers.reserve(elements.size());
  for (const JsonReader& element : elements) {
    numbers.push_back(element.AsOr<double>(-INFINITY).value() * unit);
  }
  return numbers;
}

template <typename T>
T Field(const JsonReader& object, const char* name) {
  return object[name].As<T>().value();
}

// The first `cols` of every `stride`.
std::vector<float> Narrow(const std::vector<float>& values, int stride,
                          int cols) {
  std::vector<float> kept;
  for (size_t i = 0; i < values.size(); ++i) {
    if (static_cast<int>(i % stride) < cols) kept.push_back(values[i]);
  }
  return kept;
}

AttentionParams ReadSettings(const JsonReader& file, const JsonReader& entry) {
  const auto number = [&](const char* name) {
    return static_cast<float>(Field<double>(entry, name));
  };
  const int latent_dim = Field<int32_t>(entry, "latent_dim");
  const std::string pairs = Field<std::string>(entry, "rope");
  return {
      .q_heads = Field<int32_t>(file, "q_heads"),
      .cache = {.shape = {ParseDType(Field<std::string>(entry, "kv")).value(),
                          /*block_size=*/4,
                          latent_dim > 0 ? 1 : Field<int32_t>(file, "kv_heads"),
                          Field<int32_t>(file, "head_dim"), latent_dim},
                .k_scale = number("k_scale"),
                .v_scale = number("v_scale")},
      .scale = number("scale"),
      .causal = Field<bool>(entry, "causal"),
      .window_left = Field<int32_t>(entry, "window_left"),
      .soft_cap = number("soft_cap"),
      .sigmoid = Field<bool>(entry, "sigmoid"),
      .sigmoid_bias = number("sigmoid_bias"),
      .rope = {.pairs = pairs == "none"   ? RopePairs::kNone
                        : pairs == "half" ? RopePairs::kHalfSplit
                                          : RopePairs::kInterleaved,
               .theta = number("rope_theta"),
               .scale = number("rope_scale")}};
}

VariantCase ReadCase(const JsonReader& file, const JsonReader& entry) {
  VariantCase test{.settings = ReadSettings(file, entry),
                   .alibi_slopes = Numbers<float>(entry["alibi_slopes"]),
                   .sinks = Numbers<float>(entry["sinks"]),
                   .q_offsets = Numbers<int32_t>(entry["q_offsets"]),
                   .k_offsets = Numbers<int32_t>(entry["k_offsets"]),
                   .masked = Field<bool>(entry, "masked"),
                   .wants_lse = !Field<bool>(entry, "sigmoid")};
  const double unit = Field<double>(file, "unit");
  const KvShape& shape = test.shape();
  const std::vector<JsonReader> sequences =
      file["sequences"].Elements().value();
  for (const JsonReader& sequence : sequences) {
    test.sequences.push_back(
        {.q_len = Field<int32_t>(sequence, "q_len"),
         .kv_len = Field<int32_t>(sequence, "kv_len"),
         .q = Numbers<float>(sequence["q"], unit),
         .k = Narrow(Numbers<float>(sequence["k"], unit),
                     Field<int32_t>(file, "kv_heads") * shape.head_dim,
                     shape.kv_heads * shape.head_dim),
         .v = Numbers<float>(sequence["v"], unit),
         .keeps = Numbers<char>(sequence["keeps"])});
  }
  return test;
}

void ExpectSame(const std::vector<float>& actual, const JsonReader& stored) {
  const std::vector<float> expected = Numbers<float>(stored);
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    if (actual[i] == expected[i]) continue;
    // Both are exact but for their rounding to fp32, and to seven digits.
    ASSERT_NEAR(actual[i], expected[i], 1e-6 * std::abs(actual[i]) + 1e-12)
        << "element " << i;
  }
}

TEST(AttentionOracleTest, TheReferenceMatchesPyTorchInEveryLayout) {
  ASSERT_OK_AND_ASSIGN(const JsonReader file, JsonReader::Load(kCases));
  ASSERT_OK_AND_ASSIGN(const auto entries, file["cases"].Elements());
  ASSERT_FALSE(entries.empty());
  for (const JsonReader& entry : entries) {
    SCOPED_TRACE(Field<std::string>(entry, "name"));
    VariantCase test = ReadCase(file, entry);
    for (const Layout layout :
         {Layout::kBackendsOwn, Layout::kTokenMajor, Layout::kHeadMajor}) {
      test.layout = layout;
      test.appends = layout == Layout::kTokenMajor;
      test.rotary_keys_apart = layout == Layout::kHeadMajor;
      const VariantResult result = RunOnReference(test);
      ExpectSame(result.out, entry["out"]);
      if (test.wants_lse) ExpectSame(result.lse, entry["lse"]);
    }
  }
}

TEST(AttentionOracleTest, Fp8HasPyTorchsValues) {
  ASSERT_OK_AND_ASSIGN(const JsonReader file, JsonReader::Load(kCases));
  const std::vector<float> values = Numbers<float>(file["fp8_values"]);
  ASSERT_EQ(values.size(), 0x7F);
  for (size_t bits = 0; bits < values.size(); ++bits) {
    EXPECT_EQ(Fp8ToFloat(bits), values[bits]);
    EXPECT_EQ(Fp8ToFloat(bits | 0x80), -values[bits]);
  }
}

}  // namespace
}  // namespace quire::kernels

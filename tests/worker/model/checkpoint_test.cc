// Safetensors files, their index, and the loading of weights.

#include <sys/resource.h>

#include <array>
#include <utility>

#include "fmt/format.h"
#include "kernels/reference/reference_backend.h"
#include "tests/support/status_matchers.h"
#include "tests/worker/tiny_model.h"
#include "worker/model/checkpoint/stored_weights.h"
#include "worker/model/checkpoint/tensor_names.h"

namespace quire::worker {
namespace {

using kernels::DType;

class CheckpointTest : public testing::Test {
 protected:
  absl::StatusOr<SafetensorsFile> Open(const std::string& bytes) {
    return SafetensorsFile::Open(folder.Write("bad.safetensors", bytes));
  }

  absl::StatusOr<Model> Load(const TinyModel& tiny) {
    tiny.Write(folder);
    return LoadModel(folder, *backend);
  }

  // Deals the tensors into a.safetensors and b.safetensors.
  void WriteShards(const TinyModel& tiny) {
    std::map<std::string, std::map<std::string, TinyTensor>> shards;
    JsonFields index;
    for (const auto& [name, tensor] : tiny.tensors) {
      const std::string file =
          index.size() % 2 == 0 ? "a.safetensors" : "b.safetensors";
      shards[file][name] = tensor;
      index[name] = '"' + file + '"';
    }
    for (const auto& [file, tensors] : shards) {
      folder.Write(file, SafetensorsBytes(tensors));
    }
    folder.Write("config.json", ToJson(tiny.config));
    folder.Write("model.safetensors.index.json",
                 ToJson({{"weight_map", ToJson(index)}}));
  }

  TempFolder folder;
  std::unique_ptr<kernels::Backend> backend = kernels::MakeReferenceBackend();
};

TEST_F(CheckpointTest, ReadsATensorEvenAfterItsPagesAreDropped) {
  ASSERT_OK_AND_ASSIGN(
      const SafetensorsFile file,
      Open(SafetensorsBytes(
          {{"empty", {{0, 3}, {}}}, {"w", {{1, 2}, {1.5F, -2}, "BF16"}}})));
  const Tensor& tensor = file.tensors().at("w");
  file.DropPages(tensor);
  EXPECT_EQ(tensor.shape, std::vector<int64_t>({1, 2}));
  EXPECT_EQ(tensor.dtype, DType::kBf16);
  EXPECT_EQ(kernels::LoadElement(tensor.bytes.data(), DType::kBf16, 1), -2);
}

TEST_F(CheckpointTest, RefusesMalformedHeadersByFileAndField) {
  const auto entry = [](JsonFields fields) {
    fields.insert(
        {{"dtype", R"("F32")"}, {"shape", "[2]"}, {"data_offsets", "[0,8]"}});
    return ToJson(fields);
  };
  const auto file = [](const std::string& w, const std::string& more = "") {
    return SafetensorsBytes(R"({"w":)" + w + more + "}",
                            std::string(more.empty() ? 8 : 12, 0));
  };
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "cut off"},
      {"<!DOCTYPE html>", "not a safetensors file"},
      {file(entry({})).substr(0, 20), "cut off in its header"},
      {SafetensorsBytes("{", ""), "not valid JSON"},
      {"1234567", "cut off"},
      {SafetensorsBytes("{\"\xff", ""), "column 3: invalid UTF-8"},
      {SafetensorsBytes("{\"" + std::string(1000, 'w') + "\":3}", ""),
       ": " + std::string(200, 'w') + ".dtype is missing"},
      {file(entry({{"shape",
                    fmt::format("[{}]", fmt::join(std::vector(65, 1), ","))}})),
       "w.shape has more than 64 entries"},
      {SafetensorsBytes("[]", ""), "must be an object"},
      {file("3"), "w.dtype is missing"},
      {file(entry({{"dtype", R"("Q4")"}})), R"("Q4", an unknown type)"},
      {file(entry({{"shape", "2"}})), "w.shape must be a list"},
      {file(entry({{"shape", "[-2]"}})), "w.shape[0] is negative"},
      {file(entry({{"shape", "[2.5]"}})), "w.shape[0] must be"},
      {file(entry({{"shape", "[4294967296,4294967296]"}})), "too large"},
      {file(entry({{"shape", "[3]"}})), "the shape and type take 12"},
      {file(entry({{"data_offsets", "[8]"}})), "a start and an end"},
      {file(entry({{"data_offsets", "[8,0]"}})), "span -8 bytes"},
      {file(entry({{"data_offsets", "[8,16]"}})), "the file is cut off"},
      {file(entry({}), R"(,"x":)" + entry({{"data_offsets", "[4,12]"}})),
       "w and x overlap"},
      {file(entry({})) + "123", "3 bytes longer than its header says"},
      {file(entry({{"shape", "[1]"}, {"data_offsets", "[4,8]"}})),
       "the 4 bytes before w belong to no tensor"},
  };
  EXPECT_OK(Open(file(entry({}))));
  for (const auto& [bytes, words] : cases) {
    const auto result = Open(bytes);
    EXPECT_TRUE(FailsWith(result, words)) << words;
    EXPECT_TRUE(FailsWith(result, "bad.safetensors"));
  }
}

TEST_F(CheckpointTest, ShardsComeFromTheIndexAndABadOneIsNamed) {
  WriteShards(TinyModel("llama"));
  folder.Write("consolidated.safetensors", "never read");
  EXPECT_OK(LoadModel(folder, *backend));

  const auto shard = folder.path() / "b.safetensors";
  const auto expect_error = [&](std::string_view cause) {
    const auto model = LoadModel(folder, *backend);
    EXPECT_TRUE(FailsWith(model, "b.safetensors"));
    EXPECT_TRUE(FailsWith(model, cause));
  };
  std::filesystem::resize_file(shard, std::filesystem::file_size(shard) - 1);
  expect_error("cut off");
  folder.Write("b.safetensors", SafetensorsBytes("{}", ""));
  EXPECT_TRUE(FailsWith(LoadModel(folder, *backend), "lacks the tensor"));
  folder.Write("b.safetensors",
               "version https://git-lfs.github.com/spec/v1\noid sha256:" +
                   std::string(64, 'a') + "\nsize 5\n");
  expect_error("LFS");
  std::filesystem::remove(shard);
  EXPECT_TRUE(FailsWith(LoadModel(folder, *backend), "b.safetensors"));
  std::filesystem::remove(folder.path() / "model.safetensors.index.json");
  EXPECT_TRUE(FailsWith(LoadModel(folder, *backend), "only safetensors"));
}

TEST_F(CheckpointTest, TheTensorsDecideTheTypeWhateverTheConfigSays) {
  for (const char* key : {"dtype", "torch_dtype", "neither"}) {
    TinyModel tiny("llama");
    tiny.config[key] = R"("bfloat16")";
    for (auto& [name, tensor] : tiny.tensors) {
      if (tensor.shape.size() == 2) tensor.type = "F16";
    }
    ASSERT_OK_AND_ASSIGN(const Model model, Load(tiny));
    EXPECT_EQ(model.weights.embedding.dtype, DType::kF16);
    ASSERT_OK_AND_ASSIGN(const auto files, ModelFiles::Open(folder.path()));
    EXPECT_EQ(Checkpoint::Open(*files)->dtype(), DType::kF16);
  }
}

TEST_F(CheckpointTest, TiedEmbeddingsAreOneMatrixUnderEitherName) {
  for (const char* absent :
       {"", "lm_head.weight", "model.embed_tokens.weight"}) {
    TinyModel tiny("llama");
    tiny.config["tie_word_embeddings"] = "true";
    tiny.tensors["lm_head.weight"] = tiny.tensors["model.embed_tokens.weight"];
    tiny.tensors.erase(absent);
    ASSERT_OK_AND_ASSIGN(const Model model, Load(tiny));
    EXPECT_EQ(&model.weights.head(), &model.weights.embedding);
    EXPECT_EQ(model.weights.head().rows, 101);
  }
}

TEST_F(CheckpointTest, OnlyTheRankWhoseRowsOfATiedHeadDifferKeepsThem) {
  TinyModel tiny("llama");
  tiny.config["tie_word_embeddings"] = "true";
  TinyTensor& head = tiny.tensors["lm_head.weight"];
  head = tiny.tensors["model.embed_tokens.weight"];
  head.values.back() += 1;
  tiny.Write(folder);
  for (const int rank : {0, 1}) {
    ASSERT_OK_AND_ASSIGN(const Model model,
                         LoadModel(folder, *backend, rank, 2));
    EXPECT_EQ(&model.weights.head() == &model.weights.embedding, rank == 0);
  }
}

TEST_F(CheckpointTest, TwoNamesForOneWeightMustAgree) {
  TinyModel tiny("llama");
  tiny.tensors["norm.weight"] = tiny.tensors["model.norm.weight"];
  EXPECT_OK(Load(tiny));
  tiny.tensors["norm.weight"].values[0] += 1;
  EXPECT_TRUE(FailsWith(Load(tiny), "model.norm.weight and norm.weight"));
}

TEST(TensorNamesTest, AListIsBoundedAndHasOneOfEachKind) {
  std::vector<std::string> names = {"h.0.bias", "h.10.bias", "v_head"};
  EXPECT_EQ(ListTensorNames(names), "h.0.bias, v_head and 1 more");
  for (int i = 1; i <= 100; ++i) names.emplace_back(i, 'x');
  EXPECT_TRUE(ListTensorNames(names).ends_with(" and 87 more"));
}

TEST_F(CheckpointTest, Gpt2LoadsWithoutItsPrefixAndWithItsMasks) {
  TinyModel tiny("gpt2");
  EXPECT_OK(Load(tiny));
  for (const auto& [name, tensor] : std::exchange(tiny.tensors, {})) {
    tiny.tensors[name.substr(name.find('.') + 1)] = tensor;
  }
  tiny.tensors["h.0.attn.bias"] = {{1, 1, 1, 1}, {1}, "I32"};
  tiny.tensors["h.0.attn.masked_bias"] = {{}, {-1e4}};
  EXPECT_OK(Load(tiny));
}

TEST_F(CheckpointTest, AMultimodalGemmaLoadsUnderEachOfItsNamings) {
  const TinyModel text("gemma3_text");
  for (const auto& [prefix, head, outer] :
       std::vector<std::array<std::string, 3>>{
           {"language_model.model.", "language_model.lm_head.weight", ""},
           {"language_model.", "language_model.lm_head.weight", ""},
           {"model.language_model.", "lm_head.weight", "model."}}) {
    TinyModel tiny = text;
    tiny.config = {{"model_type", R"("gemma3")"},
                   {"tie_word_embeddings", "false"},
                   {"text_config", ToJson(text.config)}};
    for (const auto& [name, tensor] : std::exchange(tiny.tensors, {})) {
      const std::string rest = name.substr(name.find('.') + 1);
      tiny.tensors[name == "lm_head.weight" ? head : prefix + rest] = tensor;
    }
    tiny.Add(outer + "vision_tower.norm.weight", {4});
    tiny.Add(outer + "multi_modal_projector.weight", {4, 4});
    ASSERT_OK_AND_ASSIGN(const Model model, Load(tiny));
    EXPECT_NE(&model.weights.head(), &model.weights.embedding);
    tiny.Add(prefix + "norm.bias", {4});
    EXPECT_TRUE(FailsWith(Load(tiny), "has a tensor " + prefix + "norm.bias"));
  }
}

TEST_F(CheckpointTest, GemmasEmbeddingScaleIsRoundedToTheProductType) {
  ASSERT_OK_AND_ASSIGN(const Model model, Load(TinyModel("gemma3_text")));
  ASSERT_OK_AND_ASSIGN(const auto files, ModelFiles::Open(folder.path()));
  ASSERT_OK_AND_ASSIGN(const auto checkpoint, Checkpoint::Open(*files));
  // The square root of 24, to 24, 11 and 8 bits.
  for (const auto& [dtype, scale] : {std::pair(DType::kF32, 4.8989795F),
                                     {DType::kF16, 4.8984375F},
                                     {DType::kBf16, 4.90625F}}) {
    ASSERT_OK_AND_ASSIGN(const Weights weights,
                         LoadWeights(model.config, model.shard, checkpoint,
                                     1 << 30, *backend, dtype));
    EXPECT_EQ(weights.residual_unit, scale);
  }
}

TEST_F(CheckpointTest, AccountsForEveryTensor) {
  const std::string key = "model.layers.1.self_attn.k_proj.weight";
  TinyModel tiny("qwen3");
  tiny.tensors[key].type = "I32";
  EXPECT_TRUE(FailsWith(Load(tiny), key + " is I32, which is not supported"));
  tiny.tensors[key].type = "F16";
  EXPECT_EQ(Load(tiny).value().weights.layers[1].qkv.matrix.dtype, DType::kF32);
  tiny.Add(key, {24, 16});
  EXPECT_TRUE(
      FailsWith(Load(tiny), "[24, 16], but config.json implies [16, 24]"));
  tiny.tensors.erase(key);
  EXPECT_TRUE(FailsWith(Load(tiny), "lacks the tensor " + key));

  tiny = TinyModel("qwen3");
  tiny.config["num_hidden_layers"] = "1";
  EXPECT_TRUE(FailsWith(Load(tiny), "has a tensor model.layers.1."));
  tiny.tensors.erase("lm_head.weight");
  EXPECT_TRUE(FailsWith(Load(tiny), "lacks the tensor lm_head.weight"));
}

int64_t PeakResidentBytes() {
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

// Its whole table would have two million slices, and take 400 MB.
TEST_F(CheckpointTest, AHugeConfigIsRefusedAtItsFirstMissingLayer) {
  ASSERT_OK_AND_ASSIGN(const ModelConfig config,
                       Resolve({{"model_type", R"("deepseek_v2")"},
                                {"vocab_size", "8"},
                                {"hidden_size", "8"},
                                {"intermediate_size", "8"},
                                {"num_hidden_layers", "1024"},
                                {"num_attention_heads", "1024"},
                                {"first_k_dense_replace", "1024"},
                                {"tie_word_embeddings", "true"}}));
  const TensorMap tensors = {
      {"model.embed_tokens.weight", {.dtype = DType::kF32, .shape = {8, 8}}},
      {"model.norm.weight", {.dtype = DType::kF32, .shape = {8}}}};
  Weights weights;
  const int64_t before = PeakResidentBytes();
  EXPECT_TRUE(
      FailsWith(FindStoredWeights(config, PlanShard(config, 0, 1).value(),
                                  tensors, weights),
                "lacks the tensor model.layers.0."));
  EXPECT_LT(PeakResidentBytes() - before, 50 << 20);
}

TEST_F(CheckpointTest, ARankHoldsOnlyItsShareAndItMustFit) {
  ASSERT_OK_AND_ASSIGN(const Model whole, Load(TinyModel("llama")));
  const int64_t room = whole.weights.bytes * 6 / 10;
  EXPECT_TRUE(FailsWith(LoadModel(folder, *backend, 0, 1, room), "memory"));
  ASSERT_OK_AND_ASSIGN(const Model half,
                       LoadModel(folder, *backend, 1, 2, room));
  EXPECT_LT(half.weights.bytes, room);
}

}  // namespace
}  // namespace quire::worker

// A mixture of experts: its config, its tensors and its shards. The end-to-end
// tests compare whole models with transformers.

#include "worker/model/forward/experts.h"

#include "kernels/reference/reference_backend.h"
#include "tests/support/status_matchers.h"
#include "tests/worker/tiny_model.h"

namespace quire::worker {
namespace {

constexpr int kExperts = 3;
constexpr int kHidden = TinyModel::kHidden;
constexpr int kWidth = TinyModel::kMlp;

absl::StatusOr<ModelConfig> Qwen3MoeWith(JsonFields fields) {
  fields.insert({{"model_type", R"("qwen3_moe")"},
                 {"vocab_size", "1001"},
                 {"hidden_size", "256"},
                 {"num_hidden_layers", "6"},
                 {"num_attention_heads", "8"},
                 {"num_experts", "12"},
                 {"num_experts_per_tok", "4"},
                 {"moe_intermediate_size", "96"}});
  return Resolve(fields);
}

TEST(ExpertsConfigTest, QwenSaysWhichLayersAreSparse) {
  const auto sparse = [](const JsonFields& fields) {
    const ModelConfig config = Qwen3MoeWith(fields).value();
    std::string layers;
    for (const LayerConfig& layer : config.layers) {
      layers += layer.has_experts ? 'S' : '-';
    }
    return layers;
  };
  EXPECT_EQ(sparse({{"mlp_only_layers", "null"}}), "SSSSSS");
  EXPECT_EQ(sparse({{"mlp_only_layers", "[0,4,99]"}}), "-SSS-S");
  EXPECT_EQ(sparse({{"decoder_sparse_step", "2"}, {"mlp_only_layers", "[3]"}}),
            "-S---S");
}

TEST(ExpertsConfigTest, BadFieldsAreNamed) {
  for (const auto& [key, value] : JsonFields{{"num_experts", "1025"},
                                             {"num_experts_per_tok", "13"},
                                             {"moe_intermediate_size", "0"},
                                             {"decoder_sparse_step", "0"},
                                             {"mlp_only_layers", R"(["0"])"}}) {
    EXPECT_TRUE(FailsWith(Qwen3MoeWith({{key, value}}), key));
  }
  const auto narrow = Qwen3MoeWith({{"moe_intermediate_size", "3"}});
  EXPECT_TRUE(FailsWith(PlanShard(*narrow, 0, 4), "an MLP of 3 columns"));
}

TEST(ExpertsConfigTest, GroupsAndSharedExpertsMustBePossible) {
  const auto read = [](JsonFields fields) {
    fields.insert({{"topk_method", R"("group_limited_greedy")"},
                   {"n_group", "4"},
                   {"topk_group", "2"}});
    absl::Status status;
    const ConfigReader json(*JsonReader::Parse(ToJson(fields), "config.json"),
                            &status);
    ExpertsConfig experts = {.routing = {.experts = 12, .top_k = 4}};
    ReadSharedExperts(json, experts);
    ReadExpertGroups(json, experts);
    return status;
  };
  EXPECT_OK(read({{"n_shared_experts", "28"}}));
  for (const auto& [key, value] : JsonFields{{"n_shared_experts", "29"},
                                             {"topk_method", R"("noaux_tc")"},
                                             {"n_group", "5"},
                                             {"topk_group", "1"}}) {
    EXPECT_TRUE(FailsWith(read({{key, value}}), key));
  }
}

std::string Block(int layer) {
  return fmt::format("model.layers.{}.block_sparse_moe.", layer);
}

std::string ExpertTensor(int layer, int expert, int projection) {
  return fmt::format("{}experts.{}.w{}.weight", Block(layer), expert,
                     projection);
}

TinyModel TinyMixtral() {
  TinyModel tiny("llama");
  tiny.config["model_type"] = R"("mixtral")";
  tiny.config["num_local_experts"] = std::to_string(kExperts);
  tiny.config["num_experts_per_tok"] = "2";
  std::erase_if(tiny.tensors, [](const auto& entry) {
    return entry.first.ends_with(".bias") ||
           entry.first.find(".mlp.") != std::string::npos;
  });
  for (int layer = 0; layer < TinyModel::kLayers; ++layer) {
    tiny.Add(Block(layer) + "gate.weight", {kExperts, kHidden});
    for (int expert = 0; expert < kExperts; ++expert) {
      tiny.Add(ExpertTensor(layer, expert, 1), {kWidth, kHidden});
      tiny.Add(ExpertTensor(layer, expert, 2), {kHidden, kWidth});
      tiny.Add(ExpertTensor(layer, expert, 3), {kWidth, kHidden});
    }
  }
  return tiny;
}

// As transformers 5 saves it without save_original_format.
TinyModel Fused(TinyModel tiny) {
  const auto take = [&](const std::string& name, TinyTensor& into) {
    const std::vector<float> values = tiny.tensors.at(name).values;
    into.values.insert(into.values.end(), values.begin(), values.end());
    tiny.tensors.erase(name);
  };
  for (int layer = 0; layer < TinyModel::kLayers; ++layer) {
    const auto add = [&](const char* name, std::vector<int> shape) -> auto& {
      return tiny.tensors[fmt::format("model.layers.{}.mlp.{}", layer, name)] =
                 {.shape = std::move(shape)};
    };
    take(Block(layer) + "gate.weight", add("gate.weight", {kExperts, kHidden}));
    auto& in = add("experts.gate_up_proj", {kExperts, 2 * kWidth, kHidden});
    auto& out = add("experts.down_proj", {kExperts, kHidden, kWidth});
    for (int expert = 0; expert < kExperts; ++expert) {
      take(ExpertTensor(layer, expert, 1), in);
      take(ExpertTensor(layer, expert, 3), in);
      take(ExpertTensor(layer, expert, 2), out);
    }
  }
  return tiny;
}

class ExpertBlockTest : public testing::Test {
 protected:
  // The ranks' sum, for the last layer.
  std::vector<float> Mix(const TinyModel& tiny, int ranks) {
    constexpr int kTokens = 9;
    tiny.Write(folder);
    std::vector<float> in = tiny.tensors.at("lm_head.weight").values;
    std::vector<float> part(kTokens * kHidden);
    std::vector<float> sum(part.size());
    const auto view = [](std::vector<float>& values) {
      return kernels::MatrixView{values.data(), kernels::DType::kF32, kTokens,
                                 kHidden, kHidden};
    };
    for (int rank = 0; rank < ranks; ++rank) {
      const Model model = LoadModel(folder, *backend, rank, ranks).value();
      ExpertBlock block(model.config, *backend);
      EXPECT_OK(block.Allocate(kTokens));
      block.Run(model.weights.layers.back().experts, view(in), nullptr,
                view(part));
      for (size_t i = 0; i < sum.size(); ++i) sum[i] += part[i];
    }
    return sum;
  }

  absl::Status Load(const TinyModel& tiny, int64_t available = 1 << 30) {
    tiny.Write(folder);
    return LoadModel(folder, *backend, 0, 1, available).status();
  }

  TempFolder folder;
  std::unique_ptr<kernels::Backend> backend = kernels::MakeReferenceBackend();
};

TEST_F(ExpertBlockTest, BothLayoutsOnAnyRanksGiveOneSum) {
  const std::vector<float> whole = Mix(TinyMixtral(), 1);
  EXPECT_GT(std::ranges::max(whole), 0.1F);
  for (const int ranks : {3, 4}) {
    const std::vector<float> sum = Mix(TinyMixtral(), ranks);
    EXPECT_EQ(Mix(Fused(TinyMixtral()), ranks), sum);
    for (size_t i = 0; i < sum.size(); ++i) EXPECT_NEAR(sum[i], whole[i], 1e-6);
  }
}

TEST_F(ExpertBlockTest, EveryExpertsTensorsAreAccountedFor) {
  const std::string name = ExpertTensor(1, kExperts - 1, 2);
  TinyModel tiny = TinyMixtral();
  tiny.tensors.at(name).type = "I32";
  EXPECT_TRUE(FailsWith(Load(tiny), name + " is I32"));
  tiny.Add(name, {kWidth, kHidden});
  EXPECT_TRUE(FailsWith(Load(tiny), name + " has shape"));
  tiny.tensors.erase(name);
  EXPECT_TRUE(FailsWith(Load(tiny), "lacks the tensor " + name));

  tiny = TinyMixtral();
  const int64_t expert_bytes =
      TinyModel::kLayers * kExperts * 3 * kWidth * kHidden * sizeof(float);
  EXPECT_TRUE(FailsWith(Load(tiny, expert_bytes), "weights need"));
  tiny.Add(ExpertTensor(0, kExperts, 1), {kWidth, kHidden});
  EXPECT_TRUE(FailsWith(Load(tiny), ExpertTensor(0, kExperts, 1)));
}

}  // namespace
}  // namespace quire::worker

// config.json, rotary frequencies and shard plans.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "fmt/format.h"
#include "tests/support/status_matchers.h"
#include "tests/worker/tiny_model.h"
#include "worker/model/families/rope.h"

namespace quire::worker {
namespace {

// A small Llama config, with `fields` in place of its own.
absl::StatusOr<ModelConfig> With(JsonFields fields) {
  fields.insert({{"model_type", R"("llama")"},
                 {"vocab_size", "1001"},
                 {"hidden_size", "256"},
                 {"intermediate_size", "1000"},
                 {"num_hidden_layers", "4"},
                 {"num_attention_heads", "8"}});
  return Resolve(fields);
}

using Windows = std::vector<int32_t>;

Windows WindowsOf(const std::string& type, JsonFields fields) {
  fields["model_type"] = '"' + type + '"';
  const ModelConfig config = With(fields).value();
  Windows windows;
  for (const LayerConfig& layer : config.layers) {
    windows.push_back(layer.cache.window);
  }
  return windows;
}

Windows QwenWindows(const JsonFields& fields) {
  return WindowsOf("qwen2", fields);
}

TEST(ConfigTest, HeadSizeIsExplicitNullOrAbsent) {
  EXPECT_EQ(With({{"head_dim", "256"}})->head_dim, 256);
  EXPECT_EQ(With({{"head_dim", "null"}})->head_dim, 32);
  EXPECT_EQ(With({})->head_dim, 32);
  EXPECT_EQ(With({{"model_type", R"("qwen3")"}})->head_dim, 128);
}

TEST(ConfigTest, BothSpellingsOfRopeAgree) {
  const std::string llama3 =
      R"("factor":32,"low_freq_factor":1,"high_freq_factor":4.0,)"
      R"("original_max_position_embeddings":8192})";
  const RopeConfig expected = {5e5, Llama3Scaling{32, 1, 4, 8192}};
  EXPECT_EQ(With({{"rope_theta", "500000"},
                  {"rope_scaling", R"({"type":"llama3",)" + llama3}})
                ->ropes.at(0),
            expected);
  EXPECT_EQ(With({{"rope_scaling", "null"},
                  {"rope_parameters",
                   R"({"rope_type":"llama3","rope_theta":5e5,)" + llama3}})
                ->ropes.at(0),
            expected);
  EXPECT_EQ(With({})->ropes.at(0), RopeConfig{.theta = 1e4});
}

TEST(ConfigTest, QwenWindowsFollowTheirThreeFields) {
  JsonFields fields = {{"use_sliding_window", "true"},
                       {"max_window_layers", "3"}};
  EXPECT_EQ(QwenWindows(fields), Windows({0, 0, 0, 4096}));
  fields["sliding_window"] = "null";
  EXPECT_EQ(QwenWindows(fields), Windows({0, 0, 0, 0}));
  fields["sliding_window"] = "16";
  fields["layer_types"] = R"(["sliding_attention","full_attention",)"
                          R"("sliding_attention","full_attention"])";
  EXPECT_EQ(QwenWindows(fields), Windows({16, 0, 16, 0}));
  fields["use_sliding_window"] = "false";
  EXPECT_EQ(QwenWindows(fields), Windows({0, 0, 0, 0}));
}

TEST(ConfigTest, MistralSlidesInEveryLayerUnlessToldOtherwise) {
  EXPECT_EQ(WindowsOf("mistral", {}), Windows(4, 4096));
  EXPECT_EQ(WindowsOf("mistral", {{"sliding_window", "null"}}), Windows(4, 0));
  EXPECT_EQ(
      WindowsOf("mistral",
                {{"sliding_window", "9"},
                 {"layer_types", R"(["full_attention","sliding_attention",)"
                                 R"("sliding_attention","full_attention"])"}}),
      Windows({0, 9, 9, 0}));
  JsonFields fields = {{"model_type", R"("mistral")"},
                       {"num_attention_heads", "16"}};
  EXPECT_EQ(With(fields)->kv_heads, 8);
  fields["num_key_value_heads"] = "null";
  EXPECT_EQ(With(fields)->kv_heads, 16);
}

TEST(ConfigTest, GemmaWindowsFollowTheTypesOrElseThePattern) {
  JsonFields fields = {{"sliding_window", "8"},
                       {"sliding_window_pattern", "3"}};
  EXPECT_EQ(WindowsOf("gemma3_text", fields), Windows({8, 8, 0, 8}));
  fields["layer_types"] = R"(["full_attention","sliding_attention",)"
                          R"("sliding_attention","sliding_attention"])";
  EXPECT_EQ(WindowsOf("gemma3_text", fields), Windows({0, 8, 8, 8}));
}

TEST(ConfigTest, AMultimodalGemmaLeavesMostToDefaults) {
  ASSERT_OK_AND_ASSIGN(
      const ModelConfig config,
      Resolve(
          {{"architectures", R"(["Gemma3ForConditionalGeneration"])"},
           {"text_config",
            ToJson({{"hidden_size", "2560"},
                    {"intermediate_size", "10240"},
                    {"num_hidden_layers", "34"},
                    {"rope_scaling", R"({"factor":8.0,"rope_type":"linear"})"},
                    {"sliding_window", "1024"}})}}));
  EXPECT_EQ(std::vector({config.vocab_size, config.q_heads, config.kv_heads,
                         config.head_dim, config.max_positions}),
            std::vector({262208, 8, 4, 256, 131072}));
  EXPECT_TRUE(config.tied_embeddings);
  EXPECT_EQ(config.activation, kernels::ActivationKind::kGeluTanh);
  const RopeConfig full = {1e6, LinearScaling{8}};
  const RopeConfig sliding = {1e4};
  ASSERT_EQ(config.layers.size(), 34);
  for (int i = 0; i < 34; ++i) {
    const LayerConfig& layer = config.layers[i];
    EXPECT_EQ(layer.cache.window, i % 6 == 5 ? 0 : 1024) << i;
    EXPECT_EQ(config.ropes.at(layer.rope), i % 6 == 5 ? full : sliding) << i;
    EXPECT_EQ(layer.attention_scale, 1.0F / 16) << i;
  }
}

TEST(ConfigTest, Gemma2HasCapsUnlessTheyAreNull) {
  EXPECT_EQ(WindowsOf("gemma2", {}), Windows({4096, 0, 4096, 0}));
  JsonFields fields = {{"model_type", R"("gemma2")"}};
  EXPECT_EQ(With(fields)->attention_soft_cap, 50);
  EXPECT_EQ(With(fields)->output_soft_cap, 30);
  fields["final_logit_softcapping"] = "null";
  EXPECT_EQ(With(fields)->output_soft_cap, 0);
}

std::string Factors(int count) {
  return fmt::format("[{}]", fmt::join(std::vector<int>(count, 2), ","));
}

TEST(ConfigTest, Phi4MiniRotatesPartOfAHeadAndNeverFillsItsWindow) {
  ASSERT_OK_AND_ASSIGN(
      const ModelConfig config,
      With({{"model_type", R"("phi3")"},
            {"hidden_size", "3072"},
            {"num_attention_heads", "24"},
            {"num_key_value_heads", "8"},
            {"partial_rotary_factor", "0.75"},
            {"max_position_embeddings", "131072"},
            {"sliding_window", "262144"},
            {"rope_scaling", ToJson({{"type", R"("longrope")"},
                                     {"short_factor", Factors(48)},
                                     {"long_factor", Factors(48)}})}}));
  EXPECT_EQ(config.rotary_dim, 96);
  EXPECT_EQ(config.max_positions, 131072);
  EXPECT_EQ(config.layers[0].cache, CacheSpec::Full());
  EXPECT_EQ(config.norm_epsilon, 1e-5F);
  // The context is 2^5 times the original 2^12.
  EXPECT_FLOAT_EQ(config.ropes.at(0).amplitude, std::sqrt(1 + 5.0 / 12));
  EXPECT_EQ(WindowsOf("phi3", {{"sliding_window", "2047"}}), Windows(4, 2047));
}

TEST(ConfigTest, DeepseekV2LiteHasOneLatentHeadAndOneDenseLayer) {
  ASSERT_OK_AND_ASSIGN(
      const ModelConfig config,
      With(
          {{"model_type", R"("deepseek_v2")"},
           {"hidden_size", "2048"},
           {"num_attention_heads", "16"},
           {"num_key_value_heads", "16"},
           {"q_lora_rank", "null"},
           {"max_position_embeddings", "163840"},
           {"rope_scaling",
            R"({"type":"yarn","factor":40,"mscale":0.707,)"
            R"("mscale_all_dim":0.707,"original_max_position_embeddings":4096})"},
           {"first_k_dense_replace", "1"},
           {"moe_intermediate_size", "1408"},
           {"n_routed_experts", "64"},
           {"n_shared_experts", "2"},
           {"num_experts_per_tok", "6"}}));
  EXPECT_EQ(std::vector({config.kv_heads, config.head_dim, config.latent.dim,
                         config.latent.query_rank, config.max_positions}),
            std::vector({1, 576, 512, 0, 163840}));
  // (1 + 0.0707 ln 40)^2 over the root of 128 + 64.
  EXPECT_NEAR(config.layers[0].attention_scale, 0.114721, 1e-6);
  EXPECT_EQ(config.ropes.at(0).amplitude, 1);
  EXPECT_FALSE(config.layers[0].has_experts);
  EXPECT_TRUE(config.layers[1].has_experts);
}

TEST(ConfigTest, EveryFamilyWithRopeTakesLinearAndYarnScaling) {
  const std::pair<std::string, RopeConfig> scalings[] = {
      {R"({"type":"linear","factor":4})", {5e4, LinearScaling{4}}},
      {R"({"type":"yarn","factor":4,"original_max_position_embeddings":512})",
       {5e4, YarnScaling{4, 32, 1, 512},
        static_cast<float>(1 + 0.1 * std::log(4))}}};
  for (const std::string type :
       {"deepseek_v2", "gemma2", "gemma3_text", "llama", "mistral", "phi3",
        "mixtral", "qwen2", "qwen3", "qwen3_moe"}) {
    for (const auto& [scaling, expected] : scalings) {
      ASSERT_OK_AND_ASSIGN(const ModelConfig config,
                           With({{"model_type", '"' + type + '"'},
                                 {"n_routed_experts", "4"},
                                 {"num_experts", "4"},
                                 {"num_experts_per_tok", "2"},
                                 {"moe_intermediate_size", "32"},
                                 {"rope_theta", "50000"},
                                 {"rope_scaling", scaling}}));
      EXPECT_EQ(config.ropes.at(0), expected) << type << ", " << scaling;
    }
  }
}

TEST(ConfigTest, YarnExtendsAContextThatWasLeftAsItWas) {
  JsonFields fields = {
      {"max_position_embeddings", "32768"},
      {"rope_scaling", R"({"type":"yarn","factor":4,)"
                       R"("original_max_position_embeddings":32768})"}};
  EXPECT_EQ(With(fields)->max_positions, 131072);
  fields["max_position_embeddings"] = "140000";
  EXPECT_EQ(With(fields)->max_positions, 140000);
  fields["rope_scaling"] = R"({"type":"linear","factor":4})";
  EXPECT_EQ(With(fields)->max_positions, 140000);
  fields["rope_scaling"] = R"({"type":"yarn","factor":1e30})";
  EXPECT_EQ(With(fields)->max_positions, kMaxPositions);
}

TEST(ConfigTest, Gpt2HasItsOwnSpellingsAndScales) {
  ASSERT_OK_AND_ASSIGN(const ModelConfig config,
                       Resolve({{"architectures", R"(["GPT2LMHeadModel"])"},
                                {"vocab_size", "50"},
                                {"n_embd", "32"},
                                {"n_head", "2"},
                                {"n_layer", "2"},
                                {"n_inner", "null"},
                                {"scale_attn_by_inverse_layer_idx", "true"}}));
  EXPECT_EQ(config.mlp_size, 128);
  EXPECT_EQ(config.max_positions, 1024);
  EXPECT_EQ(config.layers[0].attention_scale, 0.25F);
  EXPECT_EQ(config.layers[1].attention_scale, 0.125F);
  EXPECT_TRUE(config.tied_embeddings);
  EXPECT_TRUE(config.ropes.empty());
}

TEST(ConfigTest, RefusesByNameWhatItCannotCompute) {
  const std::string qwen = R"("qwen2")";
  const std::string gpt2 = R"("gpt2")";
  const std::string gemma = R"("gemma3_text")";
  const std::string phi = R"("phi3")";
  const std::string deepseek = R"("deepseek_v2")";
  const auto longrope = [](const std::string& short_factors) {
    return ToJson({{"type", R"("longrope")"},
                   {"short_factor", short_factors},
                   {"long_factor", Factors(16)}});
  };
  const std::vector<std::pair<JsonFields, std::string>> cases = {
      {{{"model_type", R"("mamba")"}},
       R"("mamba", which is not supported (supported: deepseek_v2 as)"},
      {{{"model_type", "null"}}, "neither model_type nor architectures"},
      {{{"architectures", R"(["LlamaForTokenClassification"])"}},
       "LlamaForTokenClassification"},
      {{{"quantization_config", R"({"quant_method":"awq"})"}},
       R"(quantization_config "awq" is not supported)"},
      {{{"quantization_config",
         R"({"quant_method":"compressed-tensors","config_groups":{"all":{}},
             "kv_cache_scheme":{"type":"float","num_bits":8}})"}},
       R"(quantization_config "compressed-tensors" is not supported)"},
      {{{"quantization_config",
         R"({"quant_method":"compressed-tensors",
             "kv_cache_scheme":{"type":"int","num_bits":8}})"}},
       "kv_cache_scheme must be of 8-bit floats"},
      {{{"rope_scaling", R"({"type":"dynamic"})"}},
       R"(type "dynamic" is not supported (supported: default, linear, llama3,)"},
      {{{"rope_scaling", R"({"type":"linear"})"}}, "factor is missing"},
      {{{"rope_theta", "2e-38"}}, "rotations would overflow"},
      {{{"rope_scaling", R"({"type":"linear","factor":2e-38})"}},
       "rotations would overflow"},
      {{{"rope_scaling",
         R"({"type":"yarn","factor":2,"attention_factor":1e30})"}},
       "rotations would overflow"},
      {{{"rope_scaling", R"({"type":"yarn"})"}}, "factor is missing"},
      {{{"rope_scaling", R"({"type":"yarn","factor":2,"beta_fast":-1})"}},
       "beta_fast"},
      {{{"rope_scaling", R"({"type":"yarn","factor":2,"rope_theta":1})"}},
       "rope_theta must be above 1"},
      {{{"rope_scaling", R"({"rope_type":"llama3"})"}},
       "rope_scaling.factor is missing"},
      {{{"rope_scaling", "2"}}, "rope_scaling must be an object"},
      {{{"rope_parameters", R"({"full_attention":{}})"}}, "full_attention"},
      {{{"rope_parameters", R"({"partial_rotary_factor":0.5})"}},
       "partial_rotary_factor"},
      {{{"rope_interleaved", "true"}}, "rope_interleaved"},
      {{{"rope_theta", "0"}}, "rope_theta"},
      {{{"rms_norm_eps", "1e300"}}, "rms_norm_eps"},
      {{{"hidden_act", R"("prelu")"}}, R"(hidden_act "prelu")"},
      {{{"vocab_size", "10.5"}}, "vocab_size must be a whole number"},
      {{{"architectures", R"(["BiLlama"])"},
        {"auto_map", R"({"AutoModel":"code.BiLlama"})"}},
       "BiLlama with code of its own in auto_map"},
      {{{"hidden_size", R"("256")"}}, "hidden_size must be"},
      {{{"num_attention_heads", "0"}}, "num_attention_heads must be from 1"},
      {{{"num_hidden_layers", "4000000000"}}, "num_hidden_layers must be from"},
      {{{"num_key_value_heads", "3"}}, "must divide num_attention_heads"},
      {{{"head_dim", "512"}}, "head_dim must be from 1 to 256"},
      {{{"head_dim", "7"}}, "head_dim must be even"},
      {{{"model_type", qwen}, {"layer_types", "[]"}}, "layer_types must have"},
      {{{"model_type", qwen}, {"layer_types", R"(["a","b","c","d"])"}},
       R"(layer_types "a")"},
      {{{"model_type", gpt2}, {"num_attention_heads", "null"}, {"n_head", "7"}},
       "n_head must divide"},
      {{{"model_type", gpt2}, {"add_cross_attention", "true"}}, "add_cross"},
      {{{"model_type", gemma}, {"attn_logit_softcapping", "50"}}, "attn_logit"},
      {{{"model_type", gemma}, {"final_logit_softcapping", "30"}},
       "final_logit"},
      {{{"model_type", gemma}, {"use_bidirectional_attention", "true"}},
       "use_bidirectional_attention"},
      {{{"model_type", gemma}, {"hidden_activation", R"("xielu")"}},
       R"(hidden_activation "xielu")"},
      {{{"model_type", gemma}, {"sliding_window", "null"}},
       "sliding_window must not be null"},
      {{{"model_type", gemma}, {"sliding_window_pattern", "0"}}, "pattern"},
      {{{"model_type", gemma}, {"rope_parameters", R"({"rope_theta":5})"}},
       "rope_parameters must have"},
      {{{"model_type", gemma}, {"rope_scaling", R"({"full_attention":{}})"}},
       "rope_scaling must not"},
      {{{"model_type", R"("gemma2")"}, {"attn_logit_softcapping", "0"}},
       "attn_logit_softcapping must be a positive"},
      {{{"rope_scaling", longrope(Factors(15))}},
       "short_factor must have 16 entries, not 15"},
      {{{"rope_scaling", longrope("[1,0]")}},
       "short_factor[1] must be a positive"},
      {{{"rope_scaling", longrope("null")}}, "short_factor is missing"},
      {{{"rope_scaling", longrope(Factors(16))},
        {"original_max_position_embeddings", "1"}},
       "original_max_position_embeddings must be above 1"},
      {{{"model_type", gemma},
        {"rope_scaling", R"({"factor":4})"},
        {"rope_parameters",
         R"({"full_attention":{"rope_type":"linear","factor":8}})"}},
       "rope_scaling disagrees with rope_parameters.full_attention"},
      {{{"model_type", gemma},
        {"head_dim", "2"},
        {"rope_parameters",
         R"({"full_attention":{"rope_type":"longrope","short_factor":[1],
                               "long_factor":[2]},
             "sliding_attention":{"rope_type":"longrope","short_factor":[1],
                                  "long_factor":[2],
                                  "original_max_position_embeddings":8}})"}},
       "both LongRoPEs one original_max_position_embeddings"},
      {{{"model_type", phi}, {"partial_rotary_factor", "0.1"}}, "whole pairs"},
      {{{"model_type", phi}, {"partial_rotary_factor", "2"}}, "whole pairs"},
      {{{"model_type", deepseek}, {"norm_topk_prob", "true"}},
       "norm_topk_prob"},
      {{{"model_type", deepseek}, {"moe_layer_freq", "2"}}, "moe_layer_freq"},
      {{{"model_type", deepseek}, {"scoring_func", R"("sigmoid")"}},
       R"(scoring_func "sigmoid" is not supported (supported: softmax))"},
      {{{"model_type", deepseek}, {"kv_lora_rank", "1024"}},
       "kv_lora_rank must be from 1 to 512"},
      {{{"model_type", deepseek}, {"qk_rope_head_dim", "128"}},
       "qk_rope_head_dim must be from 1 to 64"},
      {{{"model_type", deepseek}, {"qk_rope_head_dim", "7"}}, "must be even"},
      {{{"model_type", deepseek}, {"attention_bias", "true"}},
       "attention_bias"},
      {{{"model_type", deepseek},
        {"rope_scaling",
         R"({"type":"yarn","factor":4,"mscale_all_dim":1e30})"}},
       "mscale_all_dim is too large"},
      {{{"model_type", R"("gemma3")"},
        {"text_config", R"({"model_type":"gemma2"})"}},
       R"(text_config.model_type "gemma2")"},
  };
  for (const auto& [fields, words] : cases) {
    EXPECT_TRUE(FailsWith(With(fields), words)) << words;
  }
}

TEST(RopeTest, Llama3SlowsLongWavesAndBlendsBetween) {
  const auto frequencies =
      RopeFrequencies({5e5, Llama3Scaling{32, 1, 4, 8192}}, 64);
  ASSERT_EQ(frequencies.size(), kRopeSets * 32);
  for (int i = 0; i < 32; ++i) {
    const double plain = std::pow(5e5, -i / 32.0);
    const double turns = 8192 * plain / (2 * std::numbers::pi);
    const double kept = std::clamp((turns - 1) / 3, 0.0, 1.0);
    EXPECT_NEAR(frequencies[i] / plain, kept + (1 - kept) / 32, 1e-6) << i;
  }
}

// The values are transformers'. Pairs 2 to 5 span the blend.
TEST(RopeTest, YarnFollowsItsOptions) {
  struct Case {
    JsonFields fields;
    std::vector<float> frequencies;
    float amplitude;
  };
  const std::vector<float> plain = {0.0812500045, 0.0197642371, 0.00437500002,
                                    0.000790569466};
  for (Case each : std::vector<Case>{
           {{}, plain, 1.13862944},
           {{{"mscale", "0.7"}, {"mscale_all_dim", "0"}}, plain, 1.13862944},
           {{{"truncate", "false"}, {"attention_factor", "1.5"}},
            {0.0853986368, 0.0191267766, 0.00355697144, 0.000790569466},
            1.5},
           {{{"factor", "null"}},
            {0.087500006, 0.023717083, 0.00624999963, 0.00158113893},
            1.06931472}}) {
    each.fields.insert({{"rope_type", R"("yarn")"},
                        {"factor", "4"},
                        {"original_max_position_embeddings", "1024"}});
    SCOPED_TRACE(ToJson(each.fields));
    ASSERT_OK_AND_ASSIGN(const ModelConfig config,
                         With({{"rope_parameters", ToJson(each.fields)}}));
    const auto frequencies = RopeFrequencies(config.ropes.at(0), 16);
    for (int i = 0; i < 4; ++i) {
      EXPECT_FLOAT_EQ(frequencies.at(2 + i), each.frequencies[i]);
    }
    EXPECT_FLOAT_EQ(config.ropes[0].amplitude, each.amplitude);
  }
}

ModelConfig Sized(int q_heads, int kv_heads, int mlp = 1000, int vocab = 1001) {
  return {.vocab_size = vocab,
          .mlp_size = mlp,
          .q_heads = q_heads,
          .kv_heads = kv_heads};
}

void ExpectNext(Range range, int32_t& covered) {
  EXPECT_EQ(range.first, covered);
  EXPECT_GT(range.count, 0);
  covered += range.count;
}

void ExpectExactCover(const ModelConfig& config, int ranks) {
  const int group = config.q_heads / config.kv_heads;
  int32_t heads = 0;
  int32_t columns = 0;
  int32_t tokens = 0;
  for (int rank = 0; rank < ranks; ++rank) {
    ASSERT_OK_AND_ASSIGN(const Shard shard, PlanShard(config, rank, ranks));
    ExpectNext(shard.q_heads, heads);
    ExpectNext(shard.mlp, columns);
    ExpectNext(shard.vocab, tokens);
    EXPECT_EQ(shard.vocab.first, rank * shard.padded_vocab);
    EXPECT_TRUE(shard.mlp.first % 32 == 0 || config.mlp_size < 32 * ranks);
    // Attention on the rank must pair each query head with the model's kv-head.
    const int local_group = shard.q_heads.count / shard.kv_heads.count;
    for (int i = 0; i < shard.q_heads.count; ++i) {
      EXPECT_EQ(shard.kv_heads.first + i / local_group,
                (shard.q_heads.first + i) / group);
    }
  }
  EXPECT_EQ(heads, config.q_heads);
  EXPECT_EQ(columns, config.mlp_size);
  EXPECT_EQ(tokens, config.vocab_size);
}

TEST(ShardPlanTest, EveryRankCountCoversTheModelOnce) {
  for (const ModelConfig& config :
       {Sized(9, 3), Sized(15, 5), Sized(10, 2), Sized(12, 2), Sized(28, 4),
        Sized(16, 1), Sized(12, 12, 3072, 50257), Sized(8, 2, 40, 64)}) {
    for (int ranks = 1; ranks <= config.q_heads; ++ranks) {
      SCOPED_TRACE(fmt::format("{} heads, {} ranks", config.q_heads, ranks));
      ExpectExactCover(config, ranks);
    }
  }
}

TEST(ShardPlanTest, SharesAreUnevenOrCopiedWhereTheyMustBe) {
  EXPECT_EQ(PlanShard(Sized(9, 3), 0, 2)->kv_heads, Range({0, 2}));
  EXPECT_EQ(PlanShard(Sized(9, 3), 1, 2)->q_heads, Range({6, 3}));
  EXPECT_EQ(PlanShard(Sized(28, 4), 2, 8)->q_heads, Range({7, 4}));
  EXPECT_EQ(PlanShard(Sized(28, 4), 3, 8)->q_heads, Range({11, 3}));
  EXPECT_EQ(PlanShard(Sized(28, 4), 3, 8)->kv_heads, Range({1, 1}));
  EXPECT_EQ(PlanShard(Sized(8, 2), 1, 2)->vocab, Range({512, 489}));
}

TEST(ShardPlanTest, RefusesTooManyRanks) {
  EXPECT_TRUE(FailsWith(PlanShard(Sized(9, 3), 0, 10), "9 query heads"));
  EXPECT_TRUE(FailsWith(PlanShard(Sized(9, 3), 2, 2), "--rank 2"));
  EXPECT_TRUE(FailsWith(PlanShard(Sized(9, 3, 4), 0, 5), "MLP of 4"));
  EXPECT_TRUE(FailsWith(PlanShard(Sized(9, 3, 64, 4), 0, 5), "vocabulary"));
}

}  // namespace
}  // namespace quire::worker

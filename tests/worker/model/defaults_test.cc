// What a config.json means by leaving a field out.

#include <string>

#include "fmt/format.h"
#include "tests/support/status_matchers.h"
#include "tests/worker/tiny_model.h"

namespace quire::worker {
namespace {

std::string Summary(const ModelConfig& c) {
  std::string text = fmt::format(
      "sizes {} {} {} {}, heads {} {} {} {}, latent {} {} {} {}, norm {}, "
      "activation {}, caps {} {}, biases {} {} {}, tied {}",
      c.vocab_size, c.hidden_size, c.mlp_size, c.max_positions, c.q_heads,
      c.kv_heads, c.head_dim, c.rotary_dim, c.latent.dim, c.latent.key_dim,
      c.latent.value_dim, c.latent.query_rank, c.norm_epsilon,
      static_cast<int>(c.activation), c.attention_soft_cap, c.output_soft_cap,
      c.qkv_bias, c.attention_out_bias, c.mlp_bias, c.tied_embeddings);
  const kernels::RoutingRule& rule = c.experts.routing;
  text +=
      fmt::format(", experts {} {} {} {} {} {}", rule.experts, rule.top_k,
                  rule.shared, rule.renormalize, rule.scale, c.experts.width);
  for (const LayerConfig& layer : c.layers) {
    text += fmt::format(", layer {} {} {} {}", layer.cache.window,
                        layer.attention_scale, layer.rope, layer.has_experts);
  }
  return text;
}

TEST(DefaultsTest, AnAbsentFieldHasTheValueThatTransformersGivesIt) {
  ASSERT_OK_AND_ASSIGN(const JsonReader file,
                       JsonReader::Load("tests/data/default_configs.json"));
  ASSERT_OK_AND_ASSIGN(const auto families, file.Fields());
  ASSERT_FALSE(families.empty());
  for (const auto& [type, written_out] : families) {
    SCOPED_TRACE(type);
    JsonFields fields = {{"model_type", '"' + type + '"'}};
    if (type == "deepseek_v2") fields["num_experts_per_tok"] = "6";
    ASSERT_OK_AND_ASSIGN(const ModelConfig bare, Resolve(fields));
    ASSERT_OK_AND_ASSIGN(const ModelConfig full,
                         ResolveModelConfig(written_out));
    EXPECT_EQ(Summary(bare), Summary(full));
    EXPECT_EQ(bare.ropes, full.ropes);
  }
}

TEST(DefaultsTest, QwenHas32KvHeadsWhereThatManyCanServe) {
  JsonFields fields = {{"model_type", R"("qwen2")"},
                       {"num_attention_heads", "64"}};
  EXPECT_EQ(Resolve(fields)->kv_heads, 32);
  fields["num_key_value_heads"] = "null";
  EXPECT_EQ(Resolve(fields)->kv_heads, 64);
}

}  // namespace
}  // namespace quire::worker

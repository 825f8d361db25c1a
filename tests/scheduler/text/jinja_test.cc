#include <random>
#include <string>
#include <thread>
#include <vector>

#include "common/utf8.h"
#include "scheduler/text/jinja/template.h"
#include "tests/scheduler/text/template_cases.h"
#include "tests/support/status_matchers.h"

namespace quire::scheduler {
namespace {

// Small, so that tests reach them soon.
constexpr jinja::Limits kLimits{
    .steps = 300'000, .memory_bytes = 4 << 20, .output_bytes = 1 << 20};

std::vector<jinja::Variable> VariablesOf(const Json& object) {
  std::vector<jinja::Variable> variables;
  for (const auto& [name, value] : *object.object())
    variables.push_back({name, &value});
  return variables;
}

absl::StatusOr<std::string> Render(std::string_view source,
                                   const Json& variables = Json::Object(),
                                   const jinja::Limits& limits = kLimits) {
  QUIRE_ASSIGN_OR_RETURN(const auto compiled, jinja::Template::Compile(source));
  return compiled.Render(VariablesOf(variables), limits);
}

std::string Repeat(std::string_view unit, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += unit;
  return text;
}

using Refusals = std::vector<std::pair<std::string, std::string>>;

void ExpectRefusals(const Refusals& cases) {
  for (const auto& [source, words] : cases) {
    EXPECT_TRUE(FailsWith(Render(source), words)) << source.substr(0, 200);
  }
}

TEST(JinjaTest, RendersOrFailsAsTransformers) {
  const std::vector<Json> rows = ReadTemplateCases("language.jsonl");
  ASSERT_GT(rows.size(), 100);
  for (size_t i = 1; i < rows.size(); ++i) {
    const std::string& source = *rows[i].array()->front().string();
    const Json& expected = rows[i].array()->back();
    const absl::StatusOr<std::string> text = Render(source, rows[0]);
    const Json found = text.ok() ? Json(*text) : Json();
    EXPECT_TRUE(found.Dump() == expected.Dump())
        << source << "\n  wanted " << expected.Dump() << "\n  got    "
        << found.Dump() << " " << text.status();
  }
}

TEST(JinjaTest, NamesTheCauseAndTheLine) {
  ExpectRefusals({
      {"a\n\n{% include 'b' %}",
       "line 3: the tag 'include' is unknown or not supported"},
      {"{% extends 'b' %}", "'extends'"},
      {"{% autoescape true %}{% endautoescape %}",
       "'autoescape' is not supported"},
      {"{#\n#}{{ 1|urlize }}", "line 2: the filter 'urlize'"},
      {"{% if 1 %}\r\n{{ 1 is prime }}{% endif %}", "line 2: the test 'prime'"},
      {"{% for a in b %}\n{% endif %}",
       "line 2: expected 'endfor', not 'endif'"},
      {"{% if a %}", "expected 'endif', but the template ends"},
      {"{{ 'a\nb' ? }}", "line 2: unexpected character '?'"},
      {"{% macro m() %}\n{{ a.b }}{% endmacro %}\n{{ m() }}",
       "line 2: 'a' is undefined"},
      {"\n{{ raise_exception('Take turns!') }}", "line 2: Take turns!"},
      {"{{ [].append(1) }}", "'append' is unsafe"},
      {"{{ 2 ** 64 }}", "beyond 64 bits"},
      {"{{ (-9223372036854775807 - 1) // -1 }}", "beyond 64 bits"},
      {"{{ 'a'.strip(1) }}", "strip needs a string, not 'int'"},
      {"{% set n = namespace() %}{% for i in 'ab' %}{% set n.l = loop %}{% "
       "endfor %}{{ n.l.last }}",
       "after its loop has ended"},
      {"a\xFF", "invalid UTF-8 at byte 1"},
      {std::string(jinja::Template::kMaxSourceBytes + 1, 'a'), "too long"},
  });
  EXPECT_TRUE(
      FailsWith(Render("", Json::Object{{"a", "\xFF"}}), "a: invalid UTF-8"));
}

TEST(JinjaTest, BoundsTime) {
  const std::string loop =
      "{% set s = 'a' * 500000 %}{% for i in range(999) %}{% set t = ";
  Refusals cases = {
      {"{% for i in range(999) %}{% for j in range(999) %}{% endfor %}{% "
       "endfor %}",
       "too long"},
      {"{% macro m(i) %}{{ m(i - 1) ~ m(i - 1) if i }}{% endmacro %}{{ m(60) "
       "}}",
       "too long"},
      // Two values of 2^60 parts each, in little memory.
      {"{% set a, b = [0], [0] %}" +
           Repeat("{% set a, b = [a, a], [b, b] %}", 60) + "{{ a == b }}",
       "too long"},
  };
  for (const char* work :
       {"'b' in s", "s == s", "s|upper", "s.rfind('b')", "s.strip('a')",
        "s|wordcount", "s|int", "s.isalpha()", "s.format()", "{s: 1}"}) {
    cases.emplace_back(loop + work + " %}{% endfor %}", "too long");
  }
  ExpectRefusals(cases);
}

TEST(JinjaTest, BoundsMemoryAndOutput) {
  ExpectRefusals({
      {"{{ 'a' * 9000000000000000000 }}", "memory"},
      {"{{ [1, 2] * 9000000000000000000 }}", "memory"},
      {"{{ 'a'.center(999999999) }}", "memory"},
      {"{{ '%999999999d' % 1 }}", "memory"},
      {"{{ [1]|tojson(indent=999999999) }}", "memory"},
      {"{{ [1]|batch(999999999, 0)|list }}", "memory"},
      {"{{ ('a' * 9999).replace('a', 'b' * 9999) }}", "memory"},
      {"{% set s = 'ab' %}" + Repeat("{% set s = s ~ s %}", 60), "memory"},
      {"{% for i in range(999) %}{{ 'a' * 2000 }}{% endfor %}",
       "output is too long"},
  });
}

TEST(JinjaTest, BoundsDepth) {
  constexpr int kMany = 5000;
  const std::string nest =
      "{% set n = namespace(v=0) %}{% for i in range(999) %}{% set n.v = ";
  Refusals cases = {
      {"{{ " + Repeat("(", kMany), "deeply"},
      {"{{ " + Repeat("[", kMany), "deeply"},
      {"{{ " + Repeat("-", kMany), "deeply"},
      {"{{ " + Repeat("not ", kMany), "deeply"},
      {"{{ " + Repeat("f(", kMany), "deeply"},
      {"{{ " + Repeat("1 if 1 else ", kMany), "deeply"},
      {"{{ 1" + Repeat(" + 1", kMany), "deeply"},
      {"{{ a" + Repeat("|e", kMany), "deeply"},
      {"{% set " + Repeat("(", kMany), "deeply"},
      {Repeat("{% if 1 %}", kMany), "deeply"},
      {"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "deeply"},
      {"{% for i in [1] recursive %}{{ loop([1]) }}{% endfor %}", "deeply"},
      {"{% set n = namespace() %}{% set n.me = [n] %}{{ n }}", "deeply"},
  };
  for (const char* wrapped :
       {"[n.v]", "{'a': n.v}", "[n.v].count", "cycler(n.v)", "joiner(n.v)",
        "[n.v]|select", "[] + [n.v]"}) {
    cases.emplace_back(nest + wrapped + " %}{% endfor %}", "deeply");
  }
  // On a thread, whose stack is what a server's threads have.
  std::jthread([&] { ExpectRefusals(cases); }).join();
}

// A leak or a deep destructor here is for the sanitizers to find.
TEST(JinjaTest, FreesValuesThatHoldThemselvesOrFormLongChains) {
  EXPECT_EQ(Render("{% set n = namespace() %}{% macro m() %}{% endmacro %}{% "
                   "set n.m = (m, n) %}"
                   "{% for i in range(9000) %}{% set n.v = namespace(v=n.v) %}"
                   "{% if loop.changed(loop, i) and loop.last %}{{ i }}{% "
                   "endif %}{% endfor %}",
                   Json::Object(), {})
                .value(),
            "8999");
}

// With no steps of its own, it must do with the allowance for its input.
TEST(JinjaTest, TakesStepsInLineWithItsInput) {
  constexpr int kCount = 10'000;
  const std::string line(100, 'a');
  const Json variables = Json::Object{{"lines", Json::Array(kCount, line)}};
  ASSERT_OK_AND_ASSIGN(
      const std::string text,
      Render("{% set n = namespace(text='', seen=[]) %}{% for line in lines %}"
             "{% set n.text = n.text + line + '\n' %}{% set n.seen = n.seen + "
             "[line] %}"
             "{% if lines[loop.index:]|length + n.seen|length != loop.length "
             "%}!{% endif %}"
             "{% endfor %}{{ n.text }}",
             variables, {.steps = 0, .memory_bytes = 0, .output_bytes = 0}));
  EXPECT_TRUE(text == Repeat(line + "\n", kCount));
}

TEST(JinjaTest, RendersOneTemplateOnSeveralThreads) {
  ASSERT_OK_AND_ASSIGN(const auto compiled,
                       jinja::Template::Compile(
                           "{% for i in 'ab' %}{{ 'x' ~ i ~ n }}{% endfor %}"));
  const auto render = [&](int number) {
    for (int round = 0; round < 200; ++round) {
      EXPECT_EQ(
          compiled.Render(VariablesOf(Json::Object{{"n", number}})).value(),
          fmt::format("xa{0}xb{0}", number));
    }
  };
  const std::jthread other(render, 1);
  render(2);
}

TEST(JinjaTest, GivesTextOrAnErrorForSplicedTemplates) {
  const std::vector<Json> rows = ReadTemplateCases("language.jsonl");
  std::mt19937 chance(1);  // NOLINT(bugprone-random-generator-seed)
  const auto any_source = [&]() -> const std::string& {
    return *rows[1 + chance() % (rows.size() - 1)].array()->front().string();
  };
  for (size_t round = 0; round < 2 * rows.size(); ++round) {
    std::string source = any_source();
    const std::string& other = any_source();
    const std::string piece =
        other.substr(chance() % (other.size() + 1)).substr(0, chance() % 12);
    const size_t place = chance() % (source.size() + 1);
    source.replace(place, chance() % 4, piece);
    const absl::StatusOr<std::string> text = Render(source, rows[0]);
    EXPECT_TRUE(text.ok() || absl::IsInvalidArgument(text.status())) << source;
    EXPECT_OK(CheckUtf8(text.ok() ? *text : MessageOf(text.status())))
        << source;
  }
}

}  // namespace

}  // namespace quire::scheduler

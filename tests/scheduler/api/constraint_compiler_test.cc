#include "scheduler/api/constraint_compiler.h"

#include <chrono>
#include <future>
#include <utility>

#include "common/error_details.h"
#include "gtest/gtest.h"
#include "tests/support/status_matchers.h"

namespace quire::scheduler {
namespace {

using Result = ConstraintCompiler::Result;

GrammarBuilder Shaped(decltype(OutputShape::rule) rule) {
  GrammarBuilder builder;
  builder.Define("start", builder.AddShape({std::move(rule), "shape"}));
  return builder;
}

GrammarBuilder Regex(std::string pattern) {
  return Shaped(OutputShape::Regex{std::move(pattern)});
}

bool IsReady(const std::future<Result>& result) {
  return result.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

class ConstraintCompilerTest : public testing::Test {
 protected:
  ~ConstraintCompilerTest() override {
    if (holding_) Release();
    compiler_.Close();
    EXPECT_EQ(budget_.used(), 0);
  }

  std::shared_ptr<Caller> NewCaller(TenantId tenant = 0) {
    return std::make_shared<Caller>(budget_, ClientId{tenant, 0});
  }

  std::future<Result> Start(GrammarBuilder builder,
                            const std::shared_ptr<Caller>& caller = nullptr) {
    std::promise<Result> promise;
    std::future<Result> result = promise.get_future();
    compiler_.Compile(caller ? caller : NewCaller(), std::move(builder),
                      [promise = std::move(promise)](Result done) mutable {
                        promise.set_value(std::move(done));
                      });
    return result;
  }

  // Keeps the slow thread busy until Release.
  void HoldSlowThread() {
    holding_ = true;
    compiler_.Compile(NewCaller(), Large('a'), [this](const Result&) {
      held_.set_value();
      released_.get_future().wait();
    });
    held_.get_future().wait();
  }
  void Release() {
    holding_ = false;
    released_.set_value();
  }

  static GrammarBuilder Large(char filler) {
    return Shaped(OutputShape::JsonSchema{
        Json::Object{{"title", std::string(1 << 19, filler)}}});
  }

  MemoryBudget budget_{int64_t{1} << 30};
  bool holding_ = false;
  std::promise<void> held_;
  std::promise<void> released_;
  ConstraintCompiler compiler_{
      {.cache_bytes = 16 << 10, .quick_time = std::chrono::minutes(1)}};
};

TEST_F(ConstraintCompilerTest, EachTenantHasItsOwnEntries) {
  ASSERT_OK_AND_ASSIGN(const auto first, Start(Regex("a+")).get());
  std::future<Result> again = Start(Regex("a+"));
  EXPECT_TRUE(IsReady(again));
  EXPECT_EQ(again.get().value(), first);
  ASSERT_OK_AND_ASSIGN(const auto other,
                       Start(Regex("a+"), NewCaller(1)).get());
  EXPECT_EQ(other->grammar, first->grammar);
  EXPECT_NE(other->key, first->key);
}

TEST_F(ConstraintCompilerTest, TheCacheForgetsButKeysStay) {
  ASSERT_OK_AND_ASSIGN(const auto first, Start(Regex("a+")).get());
  for (int i = 0; i < 16; ++i) ASSERT_OK(Start(Regex(std::to_string(i))).get());
  ASSERT_OK_AND_ASSIGN(const auto again, Start(Regex("a+")).get());
  EXPECT_NE(again, first);
  EXPECT_EQ(again->key, first->key);
}

TEST_F(ConstraintCompilerTest, OnlySlowGrammarsWaitForASlowOne) {
  ASSERT_OK(Start(Regex("a+")).get());
  HoldSlowThread();
  const auto leaver = NewCaller();
  std::future<Result> waiting = Start(Large('b'));
  std::future<Result> abandoned = Start(Large('c'), leaver);
  EXPECT_TRUE(IsReady(Start(Regex("a+"))));
  EXPECT_OK(Start(Regex("b+")).get());
  EXPECT_FALSE(IsReady(waiting));
  leaver->Leave();
  Release();
  EXPECT_OK(waiting.get());
  EXPECT_TRUE(absl::IsCancelled(abandoned.get().status()));
}

TEST_F(ConstraintCompilerTest, AGrammarThatProvesSlowIsStillCompiled) {
  ConstraintCompiler impatient({.quick_time = std::chrono::milliseconds(0)});
  std::promise<Result> result;
  impatient.Compile(NewCaller(), Regex("a+"), [&result](Result done) {
    result.set_value(std::move(done));
  });
  EXPECT_OK(result.get_future().get());
  impatient.Close();
}

TEST_F(ConstraintCompilerTest, WhatWouldCrashLlguidanceIsTheClientsError) {
  std::string chain = "start: r0\n";
  for (int i = 0; i < 15'000; ++i) chain += fmt::format("r{}: r{}\n", i, i + 1);
  const Result result =
      Start(Shaped(OutputShape::Lark{chain + "r15000: \"a\""})).get();
  EXPECT_TRUE(absl::IsInvalidArgument(result.status()));
  EXPECT_EQ(FieldOf(result.status()), "shape");
  EXPECT_OK(Start(Regex("a+")).get());
}

TEST_F(ConstraintCompilerTest, RefusesWorkOnceClosed) {
  compiler_.Close();
  EXPECT_TRUE(absl::IsUnavailable(Start(Regex("a+")).get().status()));
}

}  // namespace
}  // namespace quire::scheduler

#include "scheduler/api/constraint_compiler.h"

#include <utility>

#include "scheduler/api/lease_meter.h"

namespace quire::scheduler {

ConstraintCompiler::ConstraintCompiler(size_t /*cache_bytes*/) {}

ConstraintCompiler::~ConstraintCompiler() { Close(); }

void ConstraintCompiler::Compile(const std::shared_ptr<Caller>& caller,
                                 GrammarBuilder builder, Callback done) {
  const size_t bytes = builder.bytes();
  quick_.Post(
      caller->client(), bytes,
      [caller, builder = std::move(builder),
       done = std::move(done)](const absl::Status& queued) mutable {
        if (!queued.ok()) return done(queued);
        LeaseMeter meter(caller, "the grammar");
        auto grammar =
            builder.Finish([](const std::string&) { return true; }, meter);
        if (!grammar.ok()) return done(grammar.status());
        done(std::make_shared<const CheckedGrammar>(CheckedGrammar{
            *std::move(grammar), fmt::format("{}:{}", caller->client().tenant,
                                             builder.Fingerprint())}));
      });
}

void ConstraintCompiler::Close() { quick_.Close(); }

}  // namespace quire::scheduler

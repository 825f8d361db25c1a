// The C API's entry points. No exception or absl::Status escapes from them.

#include "kernels/library/quire_attention.h"

#include <array>
#include <exception>
#include <memory>
#include <new>
#include <system_error>

#include "common/mutex.h"
#include "common/status.h"
#include "kernels/library/context.h"
#include "kernels/library/plan.h"
#include "kernels/library/versioned.h"

using quire::InvalidArgument;
using quire::MutexLock;
using quire::kernels::library::Context;
using quire::kernels::library::Plan;
using quire::kernels::library::ReadVersioned;

struct QuireContext {
  std::shared_ptr<Context> context;
};

struct QuirePlan {
  std::shared_ptr<Context> context;
  Plan plan{*context};
};

namespace {

// The size is fixed, so that running out of memory can be reported.
thread_local std::array<char, 1024> last_error = {};

QuireStatus Fail(QuireStatus code, std::string_view message) {
  last_error[message.copy(last_error.data(), last_error.size() - 1)] = '\0';
  return code;
}

QuireStatus CodeOf(const absl::Status& status) {
  if (absl::IsInvalidArgument(status)) return QUIRE_INVALID_ARGUMENT;
  if (absl::IsResourceExhausted(status)) return QUIRE_OUT_OF_MEMORY;
  return QUIRE_FAILED;
}

template <typename Call>
QuireStatus Report(Call call) noexcept {
  try {
    const absl::Status status = call();
    if (status.ok()) return QUIRE_OK;
    return Fail(CodeOf(status), quire::MessageOf(status));
  } catch (const std::bad_alloc&) {
    return Fail(QUIRE_OUT_OF_MEMORY, "there is too little host memory");
  } catch (const std::system_error& error) {
    const bool exhausted =
        error.code() == std::errc::resource_unavailable_try_again;
    return Fail(exhausted ? QUIRE_OUT_OF_MEMORY : QUIRE_FAILED, error.what());
  } catch (const std::exception& error) {
    return Fail(QUIRE_FAILED, error.what());
  }
}

// Runs `call` and reports its status, or fails if `handle` is null.
template <typename Handle, typename Call>
QuireStatus CallOn(std::string_view name, Handle* handle, Call call) noexcept {
  return Report([&]() -> absl::Status {
    if (handle == nullptr) return InvalidArgument("{} is null", name);
    return call();
  });
}

}  // namespace

int32_t quire_attention_api_version() { return QUIRE_ATTENTION_API_VERSION; }

const char* quire_attention_last_error() { return last_error.data(); }

QuireStatus quire_attention_context_create(const QuireContextOptions* options,
                                           QuireContext** context) {
  const QuireStatus code = Report([&]() -> absl::Status {
    if (context == nullptr) return InvalidArgument("context is null");
    *context = nullptr;
    QuireContextOptions read = {};
    if (options != nullptr) {
      QUIRE_ASSIGN_OR_RETURN(read, ReadVersioned("options", options));
    }
    QUIRE_ASSIGN_OR_RETURN(auto created, Context::Create(read));
    *context = new QuireContext{std::move(created)};
    return absl::OkStatus();
  });
  return code == QUIRE_FAILED ? QUIRE_UNAVAILABLE : code;
}

void quire_attention_context_destroy(QuireContext* context) { delete context; }

QuireStatus quire_attention_wait(QuireContext* context) {
  return CallOn("context", context, [&] { return context->context->Wait(); });
}

QuireStatus quire_attention_plan_create(QuireContext* context,
                                        QuirePlan** plan) {
  if (plan != nullptr) *plan = nullptr;
  return CallOn("context", context, [&] {
    if (plan == nullptr) return InvalidArgument("plan is null");
    const MutexLock lock(context->context->mutex());
    *plan = new QuirePlan{context->context};
    return absl::OkStatus();
  });
}

void quire_attention_plan_destroy(QuirePlan* plan) {
  if (plan == nullptr) return;
  // The plan may be the last owner of the mutex.
  const std::shared_ptr<Context> context = plan->context;
  const MutexLock lock(context->mutex());
  delete plan;
}

QuireStatus quire_attention_plan(QuirePlan* plan, const QuireBatch* batch) {
  return CallOn("plan", plan, [&] { return plan->plan.Set(batch); });
}

QuireStatus quire_attention_run(QuirePlan* plan, const QuireRun* run) {
  return CallOn("plan", plan, [&] {
    QUIRE_ASSIGN_OR_RETURN(const auto read, ReadVersioned("run", run));
    return plan->plan.Run(read);
  });
}

QuireStatus quire_attention_append(QuireContext* context,
                                   const QuireAppend* append) {
  return CallOn("context", context, [&] {
    QUIRE_ASSIGN_OR_RETURN(const auto read, ReadVersioned("append", append));
    return context->context->Append(read);
  });
}

QuireStatus quire_attention_merge(QuireContext* context,
                                  const QuireMerge* merge) {
  return CallOn("context", context, [&] {
    QUIRE_ASSIGN_OR_RETURN(const auto read, ReadVersioned("merge", merge));
    return context->context->Merge(read);
  });
}

QuireStatus quire_attention_tables_from_csr(const QuirePageLists* lists,
                                            int32_t* block_tables,
                                            int32_t* kv_lens) {
  return Report([&] {
    QUIRE_ASSIGN_OR_RETURN(const auto read, ReadVersioned("lists", lists));
    return quire::kernels::library::TablesFromPageLists(read, block_tables,
                                                        kv_lens);
  });
}

#include "worker/runtime/masks/mask_table.h"

#include <algorithm>
#include <utility>

#include "common/escape.h"
#include "common/status.h"
#include "kernels/sample_params.h"

namespace quire::worker {
namespace {

bool IsRunning(const std::shared_future<void>& job) {
  return job.valid() &&
         job.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
}

}  // namespace

struct MaskTable::Seat {
  bool busy() const { return IsRunning(job); }
  bool needs_update() const { return !busy() && !guide.up_to_date(); }
  void WorkIfAffordable(MaskCredit& step,
                        absl::FunctionRef<void()> work) const {
    if (!guide.rules().has_grammar()) {
      work();
    } else if (!credit->overdrawn() && !step.overdrawn()) {
      step.Spend([&] { credit->Spend(work); });
    }
  }

  ConstrainedChoice choice;
  std::shared_ptr<MaskCredit> credit;
  // While `job` runs, others may read only its rules and its output.
  Guide guide;
  std::shared_future<void> job;
};

MaskTable::MaskTable(const MaskOptions& options, const SlotTable& slots,
                     kernels::ThreadPool* pool)
    : options_(options),
      slots_(slots),
      pool_(pool),
      seats_(slots.limits().max_seqs) {}

absl::Status MaskTable::Begin(const StepPlan& plan, Draws& draws) {
  EndRequests(plan.ended_constraints);
  for (const NewConstraint& added : plan.new_constraints) {
    QUIRE_RETURN_IF_ERROR(AddRequest(added));
  }
  MaskCredit step = NewStepCredit();
  for (const SlotStart& start : plan.starts) {
    QUIRE_RETURN_IF_ERROR(Start(start, step));
  }
  draws.num_chunks_ = std::ssize(plan.chunks);
  for (const Chunk& chunk : plan.chunks) {
    if (!slots_[chunk.slot].DrawsUnderMask(chunk)) continue;
    draws.draws_.push_back({chunk.slot, seats_[chunk.slot]});
  }
  return absl::OkStatus();
}

void MaskTable::EndRequests(std::span<const ConstraintId> ended) {
  if (ended.empty()) return;
  for (const ConstraintId id : ended) requests_.erase(id);
  const auto has_ended = [this](const std::shared_ptr<Seat>& seat) {
    return seat != nullptr && !requests_.contains(seat->choice.id);
  };
  std::ranges::replace_if(seats_, has_ended, nullptr);
  std::erase_if(parked_, has_ended);
}

absl::Status MaskTable::AddRequest(const NewConstraint& added) {
  if (options_.host == nullptr) {
    return InvalidArgument("this rank takes no constraints");
  }
  const int32_t vocab_size = slots_.limits().vocab_size;
  QUIRE_ASSIGN_OR_RETURN(
      auto rules,
      Rules::Create(added.constraint, options_.host->grammars(), vocab_size));
  requests_[added.id] = {
      std::move(rules),
      std::make_shared<MaskCredit>(options_.request_credit,
                                   MaskCredit::AllowanceFor(vocab_size))};
  return absl::OkStatus();
}

MaskCredit MaskTable::NewStepCredit() const {
  return {options_.step_credit,
          MaskCredit::AllowanceFor(slots_.limits().vocab_size)};
}

absl::Status MaskTable::Start(const SlotStart& start, MaskCredit& step) {
  std::shared_ptr<Seat>& seat = seats_[start.slot];
  seat = nullptr;
  if (!start.constraint) return absl::OkStatus();
  const auto found = requests_.find(*start.constraint);
  if (found == requests_.end()) {
    return InvalidArgument("constraint {} is unknown", *start.constraint);
  }
  const ConstrainedChoice choice = {*start.constraint,
                                    start.sampling.knobs.choice_index};
  const auto output = std::span(start.tokens).subspan(start.prompt_length);
  seat = Unpark(choice, output);
  if (seat != nullptr) return absl::OkStatus();

  const auto& [rules, credit] = found->second;
  seat = std::make_shared<Seat>(
      Seat{choice, credit, Guide(rules, start.sampling.stop_tokens, output)});
  if (!rules->has_grammar()) return absl::OkStatus();
  Guide& guide = seat->guide;
  seat->WorkIfAffordable(step, [&guide] { guide.FindMatcher(); });
  // This begins before the prompt is computed, which mostly hides it.
  if (guide.lacks_matcher() || !output.empty()) UpdateInBackground(seat);
  return absl::OkStatus();
}

std::shared_ptr<MaskTable::Seat> MaskTable::Unpark(
    const ConstrainedChoice& choice, std::span<const TokenId> output) {
  const auto found = std::ranges::find(
      parked_, choice, [](const auto& seat) { return seat->choice; });
  if (found == parked_.end()) return nullptr;
  std::shared_ptr<Seat> seat = std::move(*found);
  parked_.erase(found);
  // A preemption may have cost it its last token.
  return std::ranges::equal(seat->guide.output(), output) ? seat : nullptr;
}

void MaskTable::Park(std::shared_ptr<Seat> seat) {
  // This bounds their memory. A sequence that loses its guide replays.
  if (parked_.size() == 2 * seats_.size()) parked_.pop_front();
  parked_.push_back(std::move(seat));
}

void MaskTable::UpdateInBackground(const std::shared_ptr<Seat>& seat) {
  std::promise<void> done;
  seat->job = done.get_future().share();
  const bool compiles = seat->guide.lacks_matcher();
  TaskQueue& queue =
      compiles ? options_.host->compiler() : options_.host->slow_lane();
  // Requests take turns, however many choices each has.
  queue.Post({.connection = seat->choice.id}, /*bytes=*/1,
             [done = std::move(done),
              wanted = std::weak_ptr(seat)](const absl::Status& open) mutable {
               if (const auto alive = wanted.lock(); alive && open.ok()) {
                 alive->guide.CompileMatcher();
                 alive->credit->Spend([&] { alive->guide.Update(); });
               }
               done.set_value();
             });
}

void MaskTable::Fill(Draws& draws, uint32_t* masks) {
  std::vector<Draws::Draw>& list = draws.draws_;
  const int64_t words = kernels::MaskWords(slots_.limits().vocab_size);
  kernels::ThreadPool& pool = pool_ != nullptr ? *pool_ : options_.host->pool();
  MaskCredit step = NewStepCredit();
  pool.ForEach(static_cast<int>(list.size()), [&](int i, int /*thread*/) {
    Seat* const seat = list[i].seat.get();
    if (seat == nullptr || !seat->needs_update()) return;
    seat->WorkIfAffordable(step, [seat] { seat->guide.Update(); });
  });
  for (const Draws::Draw& draw : list) {
    if (draw.seat && draw.seat->needs_update()) UpdateInBackground(draw.seat);
  }
  AwaitBackground(draws);

  for (Draws::Draw& draw : list) {
    const std::span mask(std::exchange(masks, masks + words), words);
    if (draw.seat == nullptr) {
      // The scheduler will drop this result.
      draw.error = Internal("the sequence has no mask");
    } else if (draw.seat->busy()) {
      draw.late = true;
      Park(draw.seat);
    } else {
      draw.error = draw.seat->guide.status();
    }
    if (draw.late || !draw.error.ok()) {
      seats_[draw.slot] = nullptr;
      std::ranges::fill(mask, UINT32_MAX);
    } else {
      std::ranges::copy(draw.seat->guide.mask(), mask.begin());
    }
  }
}

void MaskTable::AwaitBackground(const Draws& draws) const {
  int64_t others = draws.num_chunks_;
  std::vector<const Seat*> awaited;
  for (const Draws::Draw& draw : draws.draws_) {
    if (draw.seat != nullptr && !draw.seat->busy()) continue;
    --others;
    if (draw.seat != nullptr) awaited.push_back(draw.seat.get());
  }
  const auto deadline =
      std::chrono::steady_clock::now() +
      (others > 0 ? options_.patience : options_.patience_alone);
  for (const Seat* seat : awaited) seat->job.wait_until(deadline);
}

void MaskTable::Finish(Draws& draws, std::span<SlotResult> results) {
  auto result = results.begin();
  for (const Draws::Draw& draw : draws.draws_) {
    result =
        std::ranges::find(result, results.end(), draw.slot, &SlotResult::slot);
    if (draw.late || !draw.error.ok()) {
      *result = {.slot = draw.slot,
                 .generation = result->generation,
                 .error = draw.late ? "" : WellFormed(MessageOf(draw.error)),
                 .request_at_fault = absl::IsInvalidArgument(draw.error),
                 .mask_is_late = draw.late};
    }
    if (draw.late) owed_.push_back({draw.seat->choice, draw.seat->job});
    if (result->tokens.empty()) continue;
    draw.seat->guide.Append(result->tokens.front());
    if (draw.seat->credit->overdrawn()) UpdateInBackground(draw.seat);
  }
  draws.draws_.clear();
}

std::vector<ConstrainedChoice> MaskTable::TakeReady() {
  std::vector<ConstrainedChoice> ready;
  std::erase_if(owed_, [&ready](const OwedMask& owed) {
    if (IsRunning(owed.job)) return false;
    ready.push_back(owed.choice);
    return true;
  });
  return ready;
}

}  // namespace quire::worker

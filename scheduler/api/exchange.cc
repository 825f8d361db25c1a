#include "scheduler/api/exchange.h"

namespace quire::scheduler {

void Exchange::AddHeaders(std::string_view lines) {
  const MutexLock lock(mutex_);
  headers_ += lines;
}

void Exchange::SetIgnoredFields(std::vector<std::string> names) {
  const MutexLock lock(mutex_);
  ignored_fields_ = std::move(names);
}

void Exchange::Start(Response response, bool streamed) {
  MutexLock lock(mutex_);
  if (!wake_ || std::exchange(started_, true)) return;
  response.headers += std::exchange(headers_, {});
  response.ignored_fields = std::exchange(ignored_fields_, {});
  if (!deliver_) caller_->AddUnsent(response.body.size());
  output_ = {
      .start = std::move(response), .streamed = streamed, .ended = !streamed};
  Wake();
  lock.Unlock();
  if (deliver_) deliver_(*Take().start);
}

void Exchange::Send(std::string_view bytes, bool is_last) {
  const MutexLock lock(mutex_);
  if (!wake_ || output_.ended) return;
  caller_->AddUnsent(bytes.size());
  output_.stream_bytes += bytes;
  output_.ended = is_last;
  Wake();
}

void Exchange::OnAbandoned(Stop stop) {
  MutexLock lock(mutex_);
  if (output_.ended) return;
  if (wake_) {
    on_abandoned_ = std::move(stop);
    return;
  }
  const absl::Status why = detached_;
  lock.Unlock();
  stop(why);
}

bool Exchange::abandoned() const {
  const MutexLock lock(mutex_);
  return !wake_ && !output_.ended;
}

Exchange::Output Exchange::Take() {
  const MutexLock lock(mutex_);
  woken_ = false;
  return {.start = std::exchange(output_.start, std::nullopt),
          .streamed = output_.streamed,
          .stream_bytes = std::exchange(output_.stream_bytes, {}),
          .ended = output_.ended};
}

void Exchange::Detach(const absl::Status& why) {
  caller_->Leave();
  MutexLock lock(mutex_);
  wake_ = nullptr;
  detached_.Update(why);
  const Stop stop = std::exchange(on_abandoned_, nullptr);
  const bool ended = output_.ended;
  lock.Unlock();
  if (!deliver_) caller_->RemoveUnsent(Take().bytes());
  if (stop && !ended) stop(why);
}

void Exchange::Wake() {
  if (!std::exchange(woken_, true)) wake_();
}

}  // namespace quire::scheduler

#include "tests/fuzz/fake_client.h"

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <utility>

#include "common/status.h"

namespace quire::fuzz {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Clock::time_point kStart{std::chrono::hours(1)};
Clock::time_point fake_now = kStart;

// Returns whether there was a callback.
bool Fire(FakeClient::Callback& callback) {
  const FakeClient::Callback taken = std::exchange(callback, nullptr);
  if (taken) taken();
  return taken != nullptr;
}

}  // namespace

Manner Manner::Choose(Choices& choices) {
  const int32_t pace = choices.Below(256);
  const int32_t mishap = choices.Below(8);
  return {.pace = pace,
          .mishap = mishap > static_cast<int32_t>(Mishap::kStopsReading)
                        ? Mishap::kNone
                        : static_cast<Mishap>(mishap),
          .mishap_after = choices.Below(256)};
}

class FakeClient::Socket final : public scheduler::net::Socket {
 public:
  explicit Socket(FakeClient& client) : client_(client) {}
  ~Socket() override { client_.socket_exists_ = false; }

  ConnectionId id() const override { return 1; }

  std::optional<size_t> Read(std::span<char> buffer) override {
    if (client_.closed_ || client_.has_hung_up_) return std::nullopt;
    std::string_view& rest = client_.to_send_;
    const size_t bytes = client_.Portion(std::min(buffer.size(), rest.size()));
    rest.remove_prefix(rest.copy(buffer.data(), bytes));
    return bytes;
  }

  std::optional<size_t> Write(std::string_view bytes) override {
    if (client_.closed_ || client_.has_hung_up_) return std::nullopt;
    QUIRE_CHECK(!client_.writing_ended_ && !bytes.empty());
    QUIRE_CHECK(bytes.starts_with(client_.blocked_write_));
    const size_t taken = client_.WritePortion(bytes.size());
    client_.blocked_write_ = taken == 0 ? bytes : "";
    client_.received_ += bytes.substr(0, taken);
    return taken;
  }

  size_t undelivered_bytes() override { return 0; }
  void AwaitRead(Callback ready) override {
    Keep(std::move(ready), client_.readable_);
  }
  void AwaitWrite(Callback ready) override {
    Keep(std::move(ready), client_.writable_);
  }
  void SetTimer(std::chrono::milliseconds delay, Callback expired) override {
    client_.timer_due_ = fake_now + delay;
    Keep(std::move(expired), client_.expired_);
  }
  void CancelTimer() override { client_.expired_ = nullptr; }
  void Post(Callback task) override { client_.Post(std::move(task)); }
  void EndWriting() override { client_.writing_ended_ = true; }

  absl::Status Admit(TenantId tenant) override {
    if (tenant == kTenantWithNoRoom) return Unavailable("the server is full");
    client_.admitted_ = true;
    return absl::OkStatus();
  }
  bool admitted() const override { return client_.admitted_; }
  void SetBusy(bool /*busy*/) override {}
  void SetHeldBytes(size_t bytes) override { client_.held_bytes_ = bytes; }
  void OnEvicted(Callback evicted) override {
    Keep(std::move(evicted), client_.evicted_);
  }

  void Close() override {
    FakeClient& client = client_;
    client.closed_ = true;
    client.readable_ = client.writable_ = nullptr;
    client.expired_ = client.evicted_ = nullptr;
  }

 private:
  void Keep(Callback callback, Callback& place) const {
    if (!client_.closed_) place = std::move(callback);
  }

  FakeClient& client_;
};

FakeClient::FakeClient(std::string_view to_send, Manner manner)
    : to_send_(to_send), manner_(manner), random_(manner.pace) {
  fake_now = kStart;
}

std::unique_ptr<scheduler::net::Socket> FakeClient::Connect() {
  socket_exists_ = true;
  return std::make_unique<Socket>(*this);
}

size_t FakeClient::Portion(size_t available) {
  if (manner_.pace == 0) return available;
  if (random_() % 3 == 0) return 0;
  constexpr std::array<size_t, 4> kLargest = {500, 1, 7, 60};
  // A large reply in single bytes would only waste time.
  const size_t largest = kLargest[manner_.pace % 4] + received_.size() / 256;
  return std::min(available, 1 + random_() % largest);
}

size_t FakeClient::WritePortion(size_t available) {
  if (!is_reading_) return 0;
  // While a slow reply goes out, the next request would arrive whole.
  return manner_.pace % 8 >= 4 ? available : Portion(available);
}

void FakeClient::Run(const std::function<void()>& check) {
  do {
    check();
    if (events_++ == manner_.mishap_after) CauseMishap();
  } while (RunEvent());
}

void FakeClient::CauseMishap() {
  switch (manner_.mishap) {
    case Manner::Mishap::kHangUp:
      return HangUp();
    case Manner::Mishap::kEviction:
      Fire(evicted_);
      QUIRE_CHECK(closed_);
      return;
    case Manner::Mishap::kTimer:
      FireTimer();
      return;
    case Manner::Mishap::kStopsReading:
      is_reading_ = false;
      return;
    case Manner::Mishap::kNone:
      return;
  }
}

bool FakeClient::RunEvent() {
  const size_t first = manner_.pace == 0 ? 0 : random_();
  for (size_t turn = first; turn < first + 3; ++turn) {
    if (turn % 3 == 0 && !posted_.empty()) {
      Callback task = std::move(posted_.front());
      posted_.pop_front();
      return Fire(task);
    }
    if (turn % 3 == 1 && (is_reading_ || has_hung_up_) && Fire(writable_)) {
      return true;
    }
    if (turn % 3 == 2 && (!to_send_.empty() || has_hung_up_) &&
        Fire(readable_)) {
      return true;
    }
  }
  return false;
}

bool FakeClient::FireTimer() {
  if (expired_) fake_now = std::max(fake_now, timer_due_);
  return Fire(expired_);
}

}  // namespace quire::fuzz

// This takes the place of the library's clock, in the targets that use a fake
// client.
std::chrono::steady_clock::time_point
std::chrono::steady_clock::now() noexcept {
  return quire::fuzz::fake_now;
}

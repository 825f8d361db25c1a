#include "scheduler/api/net/gate.h"

#include <chrono>
#include <list>
#include <memory>

#include "gtest/gtest.h"
#include "tests/support/status_matchers.h"

namespace quire::scheduler::net {
namespace {

constexpr size_t kKiB = 1 << 10;
constexpr GateLimits::Duration kNone{0};
constexpr GateLimits::Duration kForever = std::chrono::hours(100);

struct Peer {
  std::unique_ptr<Gate::Place> place;
  bool evicted = false;
};

class GateTest : public testing::Test {
 protected:
  void Open(const GateLimits& limits) { gate.emplace(budget, limits); }

  Peer& Connect(size_t bytes = kKiB) {
    Peer& peer = peers.emplace_back(Peer{gate->Enter("test", bytes)});
    peer.place->OnEvicted([&peer] { peer.evicted = true; });
    return peer;
  }

  Peer& Busy(TenantId tenant, size_t bytes = kKiB) {
    Peer& peer = Connect(bytes);
    EXPECT_OK(peer.place->Admit(tenant));
    return peer;
  }

  Peer& Idle(TenantId tenant) {
    Peer& peer = Busy(tenant);
    peer.place->SetBusy(false);
    return peer;
  }

  absl::Status Ask(TenantId tenant, size_t bytes = kKiB) {
    return gate->Enter("test", bytes)->Admit(tenant);
  }

  void CloseEvicted() {
    for (Peer& peer : peers) {
      if (peer.evicted) peer.place.reset();
    }
  }

  Gate::Counts counts() const { return gate->counts("test"); }

  // Of which admitted connections get 16 MiB, and strangers from 4 to 12 MiB.
  MemoryBudget budget{int64_t{64} << 20};
  std::optional<Gate> gate;
  std::list<Peer> peers;
};

TEST_F(GateTest, AFloodEvictsItsOwnOldestAndLeavesDescriptors) {
  Open({.open_files = 256, .stranger_grace = kNone, .idle_grace = kNone});
  const Peer& known = Idle(1);
  const Peer& oldest = Connect();
  for (int i = 0; i < 1000; ++i) {
    ASSERT_TRUE(gate->HasRoom(kKiB));
    const Peer& previous = peers.back();
    Connect();
    ASSERT_FALSE(previous.evicted);
    ASSERT_LE(counts().open, 256 - 64);
    CloseEvicted();
  }
  EXPECT_TRUE(oldest.evicted);
  EXPECT_FALSE(known.evicted);
  EXPECT_EQ(counts().open + counts().evicted, 1002);
  EXPECT_OK(Ask(2));
}

TEST_F(GateTest, AFloodOfOneKindSparesAStrangerOfTheOther) {
  for (const bool flood_speaks : {false, true}) {
    Open({.open_files = 256, .stranger_grace = kNone});
    const Peer& slow = Connect();
    if (!flood_speaks) slow.place->SetSpeaking();
    for (int i = 0; i < 1000; ++i) {
      const Peer& peer = Connect();
      if (flood_speaks) peer.place->SetSpeaking();
      CloseEvicted();
    }
    EXPECT_GT(counts().evicted, 700);
    EXPECT_FALSE(slow.evicted);
    peers.clear();
  }
}

TEST_F(GateTest, ABurstThatFitsLosesNobody) {
  Open({.open_files = 8192});
  for (int i = 0; i < 4000; ++i) {
    ASSERT_TRUE(gate->HasRoom(kKiB));
    Connect();
  }
  for (Peer& peer : peers) ASSERT_OK(peer.place->Admit(1));
  EXPECT_EQ(counts().evicted, 0);
}

TEST_F(GateTest, ABurstOfHandshakesThatWillFitLosesNobody) {
  Open({.open_files = 8192});
  for (int i = 0; i < 150; ++i) {
    ASSERT_TRUE(gate->HasRoom(80 * kKiB));
    Connect(80 * kKiB);
  }
  for (Peer& peer : peers) {
    peer.place->SetBytes(52 * kKiB);
    ASSERT_OK(peer.place->Admit(1));
  }
  EXPECT_EQ(counts().evicted, 0);
}

TEST_F(GateTest, ABurstThatDoesNotFitWaitsForThoseBeforeIt) {
  Open({.open_files = 256, .stranger_grace = kForever, .silent_grace = kNone});
  for (int i = 0; i < 256 && gate->HasRoom(kKiB); ++i) {
    Connect().place->SetSpeaking();
  }
  EXPECT_FALSE(gate->HasRoom(kKiB));
  EXPECT_EQ(counts().evicted, 0);
  peers.pop_front();
  EXPECT_TRUE(gate->HasRoom(kKiB));
}

TEST_F(GateTest, SilentSocketsHoldUpNewcomersOnlyForTheirOwnGrace) {
  for (const auto grace : {kNone, kForever}) {
    Open(
        {.open_files = 256, .stranger_grace = kForever, .silent_grace = grace});
    for (int i = 0; i < 256 && gate->HasRoom(kKiB); ++i) {
      Connect();
      CloseEvicted();
    }
    EXPECT_EQ(gate->HasRoom(kKiB), grace == kNone);
    peers.clear();
  }
}

TEST_F(GateTest, EvictedConnectionsCountUntilTheyClose) {
  Open({.open_files = 256, .stranger_grace = kNone});
  for (int i = 0; i < 256 && gate->HasRoom(kKiB); ++i) Connect();
  EXPECT_LE(counts().open, 256 - 64);
  EXPECT_FALSE(peers.front().place->Admit(1).ok());
  CloseEvicted();
  EXPECT_TRUE(gate->HasRoom(kKiB));
}

TEST_F(GateTest, AFullServerStillHearsStrangers) {
  Open({.open_files = 256, .stranger_grace = kForever});
  for (int i = 0; i < 256 && Ask(1).ok(); ++i) Busy(1);
  EXPECT_TRUE(FailsWith(Ask(1), "open files"));
  EXPECT_EQ(counts().refused, 2);
  for (int i = 0; i < 10; ++i) {
    ASSERT_TRUE(gate->HasRoom(kKiB));
    Connect();
  }
  EXPECT_EQ(counts().evicted, 0);
}

TEST_F(GateTest, TheLongestIdleGivesWayBeforeAnyThatIsBusy) {
  Open({.max_connections = 4, .idle_grace = kNone});
  Busy(1);
  Peer& reused = Idle(1);
  const Peer& longest = Idle(1);
  Idle(1);
  ASSERT_OK(reused.place->Admit(1));
  Busy(2);
  EXPECT_TRUE(longest.evicted);
  EXPECT_EQ(counts().evicted, 1);
}

TEST_F(GateTest, AConnectionBetweenTwoRequestsIsNotIdle) {
  Open({.max_connections = 1, .idle_grace = kForever});
  Idle(1);
  EXPECT_TRUE(FailsWith(Ask(1), "--max-connections"));
}

TEST_F(GateTest, AHeavyTenantCannotEvictALightOnesIdleConnection) {
  Open({.max_connections = 4, .idle_grace = kNone, .long_idle = kForever});
  Idle(2);
  for (int i = 0; i < 3; ++i) Busy(1);
  EXPECT_FALSE(Ask(1).ok());
}

TEST_F(GateTest, ALongIdleConnectionGivesWayToAnyone) {
  Open({.max_connections = 4, .long_idle = kNone});
  const Peer& forgotten = Idle(2);
  for (int i = 0; i < 4; ++i) Busy(1);
  EXPECT_TRUE(forgotten.evicted);
}

TEST_F(GateTest, TenantsEndUpWithEqualShares) {
  Open({.max_connections = 6});
  for (int i = 0; i < 6; ++i) Busy(1);
  const Peer& latest = peers.back();
  Busy(2);
  EXPECT_TRUE(latest.evicted);
  Busy(2);
  Busy(2);
  EXPECT_FALSE(Ask(2).ok());
  EXPECT_FALSE(Ask(1).ok());
  Busy(3);
  Busy(3);
  for (const TenantId tenant : {1, 2, 3}) EXPECT_FALSE(Ask(tenant).ok());
  EXPECT_EQ(counts().evicted, 5);
}

TEST_F(GateTest, MemoryBoundsConnectionsAndIsCountedInTheBudget) {
  Open({});
  for (int i = 0; i < 16; ++i) Busy(1, 1024 * kKiB);
  EXPECT_TRUE(FailsWith(Ask(1), "--client-memory"));
  for (int i = 0; i < 5; ++i) Connect(1024 * kKiB);
  CloseEvicted();
  EXPECT_EQ(budget.used(), (16 + 4) << 20);
  peers.clear();
  EXPECT_EQ(budget.used(), 0);
}

TEST_F(GateTest, ATenantWhoseConnectionsGrowLosesItsOwn) {
  Open({});
  const Peer& light = Idle(2);
  for (int i = 0; i < 100; ++i) Busy(1);
  for (Peer& peer : peers) {
    if (&peer != &light && !peer.evicted) peer.place->SetBytes(400 * kKiB);
  }
  CloseEvicted();
  EXPECT_LE(budget.used(), 20 << 20);
  EXPECT_FALSE(light.evicted);
}

}  // namespace
}  // namespace quire::scheduler::net

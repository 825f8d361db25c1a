// What test_http_browsers.py leaves out: servers with TLS, or not on loopback.

#include "scheduler/api/origin_policy.h"

#include "gtest/gtest.h"
#include "scheduler/api/listen_address.h"
#include "tests/support/status_matchers.h"

namespace quire::scheduler {
namespace {

TEST(OriginPolicyTest, APlaintextPageIsForeignToAServerWithTls) {
  const OriginPolicy policy({.tls = true});
  EXPECT_OK(policy.Check("https://quire.test", "quire.test"));
  EXPECT_TRUE(FailsWith(policy.Check("http://quire.test", "quire.test"),
                        "--cors-origin"));
}

TEST(OriginPolicyTest, KnowsLoopbackByAnySpelling) {
  for (const char* host : {"localhost", "127.1", "[::1]", "0:0:0:0:0:0:0:1"}) {
    EXPECT_TRUE(ResolvesToLoopback(host)) << host;
  }
  for (const char* host : {"0.0.0.0", "::", "[::]"}) {
    EXPECT_FALSE(ResolvesToLoopback(host)) << host;
  }
}

}  // namespace
}  // namespace quire::scheduler

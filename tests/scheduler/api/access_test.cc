#include "scheduler/api/api_keys.h"
#include "scheduler/api/listen_address.h"
#include "tests/support/status_matchers.h"
#include "tests/support/temp_folder.h"

namespace quire::scheduler {
namespace {

TEST(ApiKeyTest, TakesTheSchemeInAnyCaseAndTheKeyExactly) {
  ASSERT_OK_AND_ASSIGN(const ApiKeys key, ApiKeys::Load("Key"));
  EXPECT_OK(key.Check("Bearer Key"));
  EXPECT_OK(key.Check("bearer  Key"));
  for (const char* wrong : {"", "Key", "Bearer", "Bearer key", "BearerKey"}) {
    EXPECT_TRUE(absl::IsUnauthenticated(key.Check(wrong).status())) << wrong;
  }
  EXPECT_OK(ApiKeys().Check("Bearer anything"));
}

TEST(ApiKeyTest, ReadsAFileAsEditorsSaveIt) {
  const TempFolder folder;
  const auto load = [&folder](std::string_view bytes) {
    return ApiKeys::Load("", folder.Write("key", bytes));
  };
  EXPECT_OK(load("\xEF\xBB\xBFKey\r\n").value().Check("Bearer Key"));
  EXPECT_TRUE(FailsWith(load("one\ntwo\n"), "key must be one line"));
  EXPECT_TRUE(FailsWith(ApiKeys::Load("Key", "file"), "not both"));
}

TEST(ListenAddressTest, KnowsLoopback) {
  for (const char* host : {"127.0.0.1", "127.9.9.9", "localhost", "::1"}) {
    EXPECT_TRUE(IsLoopback(host)) << host;
  }
  for (const char* host : {"0.0.0.0", "::", "1.0.0.127", "127.example"}) {
    EXPECT_FALSE(IsLoopback(host)) << host;
  }
}

}  // namespace
}  // namespace quire::scheduler

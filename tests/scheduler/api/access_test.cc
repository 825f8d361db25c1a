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

TEST(ApiKeyTest, EitherHeaderMayHaveTheKey) {
  ASSERT_OK_AND_ASSIGN(const ApiKeys key, ApiKeys::Load("Key"));
  ASSERT_OK_AND_ASSIGN(const TenantId tenant, key.Check("Bearer Key"));
  for (const char* other : {"", "Bearer other", "Basic other"}) {
    EXPECT_EQ(key.Check(other, "Key").value_or(0), tenant) << other;
    EXPECT_TRUE(absl::IsUnauthenticated(key.Check(other, "key").status()));
  }
  EXPECT_EQ(key.Check("Bearer Key", "other").value_or(0), tenant);
}

class KeyFileTest : public testing::Test {
 protected:
  absl::StatusOr<ApiKeys> Load(std::string_view bytes) const {
    return ApiKeys::Load("", folder_.Write("keys", bytes));
  }

  // 0 if the key is refused.
  TenantId TenantOf(const std::string& key, std::string_view bytes) const {
    return Load(bytes).value().Check("Bearer " + key).value_or(0);
  }

 private:
  const TempFolder folder_;
};

TEST_F(KeyFileTest, ATenantFollowsFromItsKeyAlone) {
  // From Python: hashlib.pbkdf2_hmac("sha256", key, b"quire tenant", 2048, 8).
  constexpr TenantId kOne = 0x87d08d3a188c1665;
  constexpr TenantId kTwo = 0x868e57652145e61d;
  for (const char* file :
       {"one\ntwo\n", "two\none", "\xEF\xBB\xBFone\r\ntwo\r\n", "one\rtwo\r",
        "\n one \t\n\n\ntwo  \n \n", "one\ntwo\none\n",
        "\xEF\xBB\xBF# Zo\xC3\xAB\none\n#\n  # Al\ntwo\n",
        "\xEF\xBB\xBFone\n\xEF\xBB\xBFtwo\n"}) {
    EXPECT_EQ(TenantOf("one", file), kOne) << file;
    EXPECT_EQ(TenantOf("two", file), kTwo) << file;
    for (const char* wrong : {"", "#", "# Al", "onetwo"}) {
      EXPECT_EQ(TenantOf(wrong, file), 0) << file;
    }
  }
  EXPECT_EQ(ApiKeys::Load("one").value().Check("Bearer one").value(), kOne);
}

TEST_F(KeyFileTest, ALoneKeyMayLookLikeAComment) {
  EXPECT_NE(TenantOf("#key", "#key\n\n"), 0);
  EXPECT_NE(TenantOf("a key # too", "a key # too\n"), 0);
}

TEST_F(KeyFileTest, AnErrorNamesTheLineAndNeverTheKey) {
  const std::string too_long = "hush" + std::string(5000, 'x');
  for (const std::string line :
       {"#hush", "hush # Al", "Al\thush", "hush\xC3\xA9", "hush\x01",
        too_long.c_str()}) {
    const absl::Status error = Load("one\r\n\r\n" + line).status();
    EXPECT_TRUE(FailsWith(error, "keys: line 3 ")) << line;
    EXPECT_FALSE(FailsWith(error, "hush"));
  }
}

TEST_F(KeyFileTest, NoFileLeavesTheServerOpen) {
  EXPECT_TRUE(FailsWith(Load(" \n\n"), "keys is empty"));
  EXPECT_TRUE(FailsWith(Load("# revoked\n"), "keys has only comments"));
  EXPECT_TRUE(FailsWith(Load({"\xFF\xFEk\0\n\0", 6}), "UTF-16"));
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

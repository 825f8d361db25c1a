#include "common/listening_socket.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <string>

#include "gtest/gtest.h"
#include "tests/support/status_matchers.h"
#include "tests/support/temp_folder.h"

namespace quire {
namespace {

using Outcome = ListeningSocket::Outcome;

absl::StatusOr<ListeningSocket> Open(const std::string& host) {
  return ListeningSocket::Open(host, 0, /*dual_stack=*/false);
}

// `name` starts with a zero byte if it is abstract.
struct UnixAddress {
  explicit UnixAddress(const std::string& name)
      : size(offsetof(sockaddr_un, sun_path) + name.size()) {
    name.copy(address.sun_path, name.size());
  }

  bool Apply(decltype(connect) call) const {
    const FileDescriptor client(socket(AF_UNIX, SOCK_STREAM, 0));
    return call(client.get(), reinterpret_cast<const sockaddr*>(&address),
                size) == 0;
  }

  sockaddr_un address = {.sun_family = AF_UNIX};
  socklen_t size;
};

std::string UniqueName() { return fmt::format("quire-test-{}", getpid()); }

TEST(ListeningSocketTest, ReplacesOnlyAStaleSocketAndRemovesItsOwn) {
  const TempFolder folder;
  const std::string path = folder.path() / "socket";
  ASSERT_TRUE(UnixAddress(path).Apply(bind));
  {
    ASSERT_OK_AND_ASSIGN(const ListeningSocket live, Open("unix:" + path));
    EXPECT_EQ(live.address(), "unix:" + path);
    EXPECT_TRUE(FailsWith(Open("unix:" + path), "the socket is in use"));
    EXPECT_TRUE(UnixAddress(path).Apply(connect));
  }
  EXPECT_FALSE(std::filesystem::exists(path));
  std::ofstream(path) << "not a socket";
  EXPECT_FALSE(Open("unix:" + path).ok());
  EXPECT_TRUE(IsFile(path));
  EXPECT_TRUE(FailsWith(Open("unix:" + std::string(108, 'x')), "107 bytes"));
}

TEST(ListeningSocketTest, AnInheritedSocketOutlivesItsHeir) {
  ASSERT_OK_AND_ASSIGN(const ListeningSocket parent,
                       Open("unix-abstract:" + UniqueName()));
  for (int i = 0; i < 2; ++i) {
    ASSERT_OK_AND_ASSIGN(const ListeningSocket heir,
                         Open(fmt::format("fd:{}", parent.descriptor())));
    EXPECT_EQ(heir.address(), "unix-abstract:" + UniqueName());
    FileDescriptor connection;
    EXPECT_EQ(heir.Accept(connection), Outcome::kNobodyWaits);
    ASSERT_TRUE(UnixAddress('\0' + UniqueName()).Apply(connect));
    EXPECT_EQ(heir.Accept(connection), Outcome::kAccepted);
  }
  EXPECT_TRUE(FailsWith(Open("fd:2"), "not a listening Unix socket"));
}

TEST(ListeningSocketTest, AnAbstractSocketTurnsOtherUsersAway) {
  ASSERT_OK_AND_ASSIGN(const ListeningSocket listener,
                       Open("unix-abstract:" + UniqueName()));
  const UnixAddress address('\0' + UniqueName());
  constexpr uid_t kNobody = 65534;
  if (geteuid() != 0 || seteuid(kNobody) != 0) GTEST_SKIP() << "needs root";
  const bool connected = address.Apply(connect);
  ASSERT_EQ(seteuid(0), 0);
  ASSERT_TRUE(connected);
  FileDescriptor connection;
  EXPECT_EQ(listener.Accept(connection), Outcome::kLost);
  EXPECT_FALSE(connection.valid());
}

TEST(ListeningSocketTest, KnowsWhenItIsBroken) {
  ASSERT_OK_AND_ASSIGN(const ListeningSocket listener, Open("127.0.0.1"));
  shutdown(listener.descriptor(), SHUT_RDWR);
  FileDescriptor connection;
  EXPECT_EQ(listener.Accept(connection), Outcome::kBroken);
}

}  // namespace
}  // namespace quire

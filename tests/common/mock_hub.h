#ifndef QUIRE_TESTS_COMMON_MOCK_HUB_H_
#define QUIRE_TESTS_COMMON_MOCK_HUB_H_

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "common/files.h"
#include "common/mutex.h"

namespace quire {

// A Hugging Face hub on loopback, with one repository at one commit. It answers
// one request at a time, each on a connection of its own.
class MockHub {
 public:
  static constexpr char kRepository[] = "owner/model";
  static constexpr char kCommit[] = "0123456789abcdef0123456789abcdef01234567";

  struct Request {
    std::string method;
    std::string path;
    std::map<std::string, std::string> headers;  // By lower-case name.
  };

  struct Reply {
    int status = 200;
    std::map<std::string, std::string> headers;
    std::string body;
    std::optional<size_t> cut_after;  // Body bytes that are really sent.
    bool silent = false;              // Keeps the client waiting instead.
  };

  MockHub();
  ~MockHub();

  const std::string& url() const { return url_; }

  void AddFile(const std::string& name, std::string bytes, std::string etag);

  // Lets a test change each reply before it is sent.
  void Tamper(std::function<void(const Request&, Reply*)> tamper);

  // Those since the last call.
  std::vector<Request> TakeRequests();

 private:
  struct File {
    std::string bytes;
    std::string etag;
  };

  void Serve();
  Reply Answer(const Request& request);
  Reply UsualReply(const Request& request) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  FileDescriptor listener_;
  std::string url_;
  Mutex mutex_;
  std::map<std::string, File> files_ ABSL_GUARDED_BY(mutex_);
  std::function<void(const Request&, Reply*)> tamper_ ABSL_GUARDED_BY(mutex_);
  std::vector<Request> requests_ ABSL_GUARDED_BY(mutex_);
  std::thread thread_;
};

}  // namespace quire

#endif  // QUIRE_TESTS_COMMON_MOCK_HUB_H_

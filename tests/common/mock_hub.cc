#include "tests/common/mock_hub.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <utility>

#include "common/status.h"
#include "common/text.h"

namespace quire {
namespace {

std::optional<MockHub::Request> ReadRequest(int connection) {
  std::string text;
  for (char letter = 0; !text.ends_with("\r\n\r\n"); text += letter) {
    if (recv(connection, &letter, 1, 0) != 1) return std::nullopt;
  }
  const std::vector<std::string_view> lines = SplitAt(text, "\r\n");
  const std::vector<std::string_view> words = SplitAt(lines[0], " ");
  MockHub::Request request{std::string(words[0]), std::string(words[1])};
  for (size_t i = 1; i < lines.size(); ++i) {
    const size_t colon = lines[i].find(':');
    request.headers[Lowercase(lines[i].substr(0, colon))] =
        Trimmed(lines[i].substr(colon + 1));
  }
  return request;
}

std::string Serialize(const MockHub::Reply& reply, bool with_body) {
  std::string text = fmt::format(
      "HTTP/1.1 {} -\r\nConnection: close\r\nContent-Length: {}\r\n",
      reply.status, reply.body.size());
  for (const auto& [name, value] : reply.headers) {
    text += fmt::format("{}: {}\r\n", name, value);
  }
  const size_t sent =
      with_body ? reply.cut_after.value_or(reply.body.size()) : 0;
  return text + "\r\n" + reply.body.substr(0, sent);
}

}  // namespace

MockHub::MockHub() : listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET,
                      .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  QUIRE_CHECK(bind(listener_.get(), generic, size) == 0);
  QUIRE_CHECK(listen(listener_.get(), 64) == 0);
  QUIRE_CHECK(getsockname(listener_.get(), generic, &size) == 0);
  url_ = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
  thread_ = std::thread([this] { Serve(); });
}

MockHub::~MockHub() {
  shutdown(listener_.get(), SHUT_RDWR);
  thread_.join();
}

void MockHub::AddFile(const std::string& name, std::string bytes,
                      std::string etag) {
  const MutexLock lock(mutex_);
  files_[name] = {std::move(bytes), std::move(etag)};
}

void MockHub::Tamper(std::function<void(const Request&, Reply*)> tamper) {
  const MutexLock lock(mutex_);
  tamper_ = std::move(tamper);
}

std::vector<MockHub::Request> MockHub::TakeRequests() {
  const MutexLock lock(mutex_);
  return std::exchange(requests_, {});
}

void MockHub::Serve() {
  std::vector<FileDescriptor> kept_waiting;
  while (true) {
    FileDescriptor connection(
        accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!connection.valid()) return;
    const std::optional<Request> request = ReadRequest(connection.get());
    if (!request) continue;
    const Reply reply = Answer(*request);
    if (reply.silent) {
      kept_waiting.push_back(std::move(connection));
      continue;
    }
    const std::string text = Serialize(reply, request->method == "GET");
    send(connection.get(), text.data(), text.size(), MSG_NOSIGNAL);
  }
}

MockHub::Reply MockHub::Answer(const Request& request) {
  const MutexLock lock(mutex_);
  requests_.push_back(request);
  Reply reply = UsualReply(request);
  if (tamper_) tamper_(request, &reply);
  return reply;
}

MockHub::Reply MockHub::UsualReply(const Request& request) const {
  const std::string prefix = fmt::format("/{}/resolve/", kRepository);
  if (!request.path.starts_with(prefix)) {
    return {401, {{"X-Error-Code", "RepoNotFound"}}};
  }
  const std::string rest = request.path.substr(prefix.size());
  const std::string revision = rest.substr(0, rest.find('/'));
  if (revision != "main" && revision != "refs%2Fpr%2F1" &&
      revision != kCommit) {
    return {404, {{"X-Error-Code", "RevisionNotFound"}}};
  }
  const std::string name = rest.substr(revision.size() + 1);
  const auto found = files_.find(name.substr(0, name.find('?')));
  if (found == files_.end()) return {404, {{"X-Error-Code", "EntryNotFound"}}};

  const File& file = found->second;
  Reply reply{200,
              {{"X-Repo-Commit", kCommit}, {"ETag", '"' + file.etag + '"'}},
              file.bytes};
  if (request.headers.contains("range")) {
    const size_t first = std::stoul(request.headers.at("range").substr(6));
    reply.status = 206;
    reply.headers["Content-Range"] = fmt::format(
        "bytes {}-{}/{}", first, file.bytes.size() - 1, file.bytes.size());
    reply.body.erase(0, first);
  }
  return reply;
}

}  // namespace quire

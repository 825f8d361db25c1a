#include "scheduler/api/listen_address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>

#include <array>
#include <memory>

#include "common/listening_socket.h"

namespace quire::scheduler {

bool IsUnixSocket(const std::string& host) {
  return ListeningSocket::IsUnix(host);
}

bool IsLoopback(const std::string& host) {
  in_addr ipv4{};
  if (inet_pton(AF_INET, host.c_str(), &ipv4) == 1) {
    return ntohl(ipv4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  }
  return IsUnixSocket(host) || host == "localhost" ||
         WithoutBrackets(host) == "::1";
}

bool ResolvesToLoopback(const std::string& host) {
  const std::string name = WithoutBrackets(host);
  addrinfo* first = nullptr;
  if (getaddrinfo(name.c_str(), nullptr, nullptr, &first) != 0) {
    return IsLoopback(host);
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first,
                                                             freeaddrinfo);
  for (const addrinfo* entry = first; entry != nullptr;
       entry = entry->ai_next) {
    std::array<char, NI_MAXHOST> address{};
    if (getnameinfo(entry->ai_addr, entry->ai_addrlen, address.data(),
                    address.size(), nullptr, 0, NI_NUMERICHOST) == 0 &&
        IsLoopback(address.data())) {
      return true;
    }
  }
  return false;
}

}  // namespace quire::scheduler

#ifndef QUIRE_SCHEDULER_API_LISTEN_ADDRESS_H_
#define QUIRE_SCHEDULER_API_LISTEN_ADDRESS_H_

#include <string>

namespace quire::scheduler {

// Whether `host` is unix:PATH.
bool IsUnixSocket(const std::string& host);

// HOST:PORT, with brackets around an IPv6 address. A Unix socket has no port.
std::string JoinHostPort(const std::string& host, int port);

// Whether only this machine can reach `host`. No name is looked up, so none but
// "localhost" counts.
bool IsLoopback(const std::string& host);

// Whether a server that listens on `host`, which is looked up, may be on
// loopback.
bool ResolvesToLoopback(const std::string& host);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_LISTEN_ADDRESS_H_

#ifndef QUIRE_SCHEDULER_API_LISTEN_ADDRESS_H_
#define QUIRE_SCHEDULER_API_LISTEN_ADDRESS_H_

#include <string>

namespace quire::scheduler {

// Whether `host` is unix:PATH, or another form that ListeningSocket takes.
bool IsUnixSocket(const std::string& host);

// Whether only this machine can reach `host`. Names are not resolved, so the
// only name that counts is "localhost".
bool IsLoopback(const std::string& host);

// Resolves `host`, and returns whether any of its addresses is a loopback one.
bool ResolvesToLoopback(const std::string& host);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_LISTEN_ADDRESS_H_

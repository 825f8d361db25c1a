// The ids that clients and logs see. They are random, since a counter would
// tell one client how much the others send.

#ifndef QUIRE_SCHEDULER_API_PUBLIC_IDS_H_
#define QUIRE_SCHEDULER_API_PUBLIC_IDS_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace quire::scheduler {

// Both are cryptographically random. An id is 16 hex digits.
uint64_t RandomBits();
std::string RandomId();

// Returns the id that the client gave, made safe for headers, or a random id if
// it gave none.
std::string PublicRequestId(std::string_view given);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_PUBLIC_IDS_H_

// The ids that clients and logs see. They are random, since a counter would
// tell one client how much the others send.

#ifndef QUIRE_SCHEDULER_API_PUBLIC_IDS_H_
#define QUIRE_SCHEDULER_API_PUBLIC_IDS_H_

#include <string>
#include <string_view>

namespace quire::scheduler {

// Returns 16 cryptographically random hex digits.
std::string RandomId();

// Returns the id that the client gave, made safe for headers, or a random id if
// it gave none.
std::string PublicRequestId(std::string_view given);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_PUBLIC_IDS_H_

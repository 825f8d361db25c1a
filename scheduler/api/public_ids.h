// The ids that clients and logs see. They are random, since a counter would
// tell one client how much the others send.

#ifndef QUIRE_SCHEDULER_API_PUBLIC_IDS_H_
#define QUIRE_SCHEDULER_API_PUBLIC_IDS_H_

#include <string>
#include <string_view>

namespace quire::scheduler {

// 16 hex digits, which no number of earlier ones helps to predict.
std::string RandomId();

// The client's own id for a request, made safe for headers, or else a new one.
std::string PublicRequestId(std::string_view given);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_PUBLIC_IDS_H_

// Whose work something is. Shares of the server go to tenants, within a tenant
// to connections, and within a connection to requests.

#ifndef QUIRE_COMMON_CLIENT_ID_H_
#define QUIRE_COMMON_CLIENT_ID_H_

#include <compare>
#include <cstdint>

namespace quire {

// Follows from an API key. A server without keys has the one tenant 0.
using TenantId = uint64_t;
// Unique within the process, over all ports.
using ConnectionId = uint64_t;

struct ClientId {
  TenantId tenant = 0;
  ConnectionId connection = 0;

  auto operator<=>(const ClientId&) const = default;
};

}  // namespace quire

#endif  // QUIRE_COMMON_CLIENT_ID_H_

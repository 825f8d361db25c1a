#include "scheduler/api/dialect/read_call.h"

#include "fmt/core.h"
#include "scheduler/api/dialect/errors.h"
#include "scheduler/api/lease_meter.h"

namespace quire::scheduler::dialect {

std::optional<std::vector<FieldAlias>> ReadCall(
    RequestPath& path, RouteCall& call, Route::Kind kind,
    Response (*error_response)(const absl::Status&),
    absl::FunctionRef<void(BodyFields&)> read) {
  Exchange& exchange = *call.exchange;
  LeaseMeter meter(exchange.caller(), "the request's JSON");
  BodyFields body(meter, call.body, call.defaults);
  call.FreeBody();
  read(body);
  if (!body.ignored().empty()) {
    exchange.SetIgnoredFields(body.ignored());
    exchange.AddHeaders(
        fmt::format("X-Ignored-Fields: {}\r\n",
                    path.ignored_fields().Report(body.ignored())));
  }
  if (body.status().ok()) return body.aliases();
  if (kind == Route::Kind::kGeneration) {
    path.CountRefusal(call.request_id, exchange.caller()->client().tenant,
                      body.status());
  }
  exchange.Respond(error_response(RenameField(body.status(), body.aliases())));
  return std::nullopt;
}

}  // namespace quire::scheduler::dialect

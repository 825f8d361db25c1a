#include "scheduler/api/openai/body_fields.h"

#include "common/status.h"

namespace quire::scheduler::openai {

BodyFields::BodyFields(std::string_view body) {
  constexpr std::string_view kSource = "the request's body";
  fields_.body = Check(Json::Parse(body, kSource)).value_or(Json());
  if (fields_.body.object() == nullptr) {
    Fail(InvalidArgument("{} must be a JSON object", kSource));
  }
}

void BodyFields::Select(Endpoint endpoint) {
  if (!status_.ok()) return;
  fields_ = Check(SelectFields(std::move(fields_.body), endpoint))
                .value_or(ServedFields());
}

}  // namespace quire::scheduler::openai

#include "common/error_details.h"

#include "absl/strings/cord.h"

namespace quire {
namespace {

constexpr char kFieldKey[] = "quire/field";
constexpr char kReasonKey[] = "quire/reason";

std::string PayloadOf(const absl::Status& error, const char* key) {
  return std::string(error.GetPayload(key).value_or(absl::Cord()));
}

}  // namespace

absl::Status WithField(absl::Status error, std::string_view field) {
  error.SetPayload(kFieldKey, absl::Cord(std::string(field)));
  return error;
}

absl::Status WithReason(absl::Status error, std::string_view reason) {
  error.SetPayload(kReasonKey, absl::Cord(std::string(reason)));
  return error;
}

absl::Status WithMessage(const absl::Status& error, std::string_view message) {
  absl::Status reworded = ErrorMaker{error.code()}("{}", message);
  error.ForEachPayload([&](absl::string_view key, const absl::Cord& payload) {
    reworded.SetPayload(key, payload);
  });
  return reworded;
}

std::string FieldOf(const absl::Status& error) {
  return PayloadOf(error, kFieldKey);
}

std::string ReasonOf(const absl::Status& error) {
  return PayloadOf(error, kReasonKey);
}

}  // namespace quire

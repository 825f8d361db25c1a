#include "scheduler/api/grpc/parsed_size.h"

#include <algorithm>
#include <cstdint>

#include "google/protobuf/descriptor.h"
#include "google/protobuf/io/coded_stream.h"

namespace quire::scheduler {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;

enum class WireType : uint32_t {
  kVarint,
  kFixed64,
  kDelimited,
  kGroupStart,
  kGroupEnd,
  kFixed32,
};

// Each of these allows for arrays that grow by doubling, and for the copy in
// the request. A chat's message is copied as a JSON object.
constexpr size_t kMessageBytes = 1280;
constexpr size_t kMapEntryBytes = 96;
constexpr size_t kStringBytes = 128;
constexpr size_t kNumberBytes = 12;  // The repeated numbers have 32 bits.
constexpr size_t kUnknownFieldBytes = 96;

std::optional<size_t> Estimate(std::string_view bytes, const Descriptor& type,
                               bool is_outermost);

// `field` is null if it is unknown.
std::optional<size_t> EstimateDelimited(std::string_view value,
                                        const FieldDescriptor* field,
                                        bool is_outermost) {
  if (field != nullptr && field->type() == FieldDescriptor::TYPE_MESSAGE) {
    const auto inner = Estimate(value, *field->message_type(), false);
    if (!inner) return std::nullopt;
    return (field->is_map() ? kMapEntryBytes : kMessageBytes) + *inner;
  }
  if (field != nullptr && field->is_packable()) {
    // The last byte of each varint has no high bit.
    return kNumberBytes * std::ranges::count_if(value, [](char byte) {
             return (byte & 0x80) == 0;
           });
  }
  // The outermost strings are moved into the request.
  return kStringBytes + value.size() * (is_outermost ? 1 : 2);
}

// What a field costs that is not delimited.
size_t EstimateScalar(WireType wire_type, const FieldDescriptor* field) {
  if (field == nullptr) return kUnknownFieldBytes;
  // A value of the wrong wire type is kept as an unknown field.
  const bool is_right =
      field->type() == FieldDescriptor::TYPE_FLOAT
          ? wire_type == WireType::kFixed32
          : wire_type == WireType::kVarint &&
                field->cpp_type() != FieldDescriptor::CPPTYPE_STRING &&
                field->cpp_type() != FieldDescriptor::CPPTYPE_MESSAGE;
  if (!is_right) return kUnknownFieldBytes;
  return field->is_repeated() ? kNumberBytes : 0;
}

std::optional<size_t> Estimate(std::string_view bytes, const Descriptor& type,
                               bool is_outermost) {
  google::protobuf::io::CodedInputStream input(
      reinterpret_cast<const uint8_t*>(bytes.data()),
      static_cast<int>(bytes.size()));
  size_t total = 0;
  int open_groups = 0;  // Everything within a group is unknown.
  while (static_cast<size_t>(input.CurrentPosition()) < bytes.size()) {
    const uint32_t tag = input.ReadTag();
    const auto wire_type = static_cast<WireType>(tag & 7);
    const FieldDescriptor* const field =
        open_groups > 0 ? nullptr
                        : type.FindFieldByNumber(static_cast<int>(tag >> 3));
    uint64_t value = 0;
    bool is_valid = tag != 0;
    switch (wire_type) {
      case WireType::kVarint:
        is_valid = is_valid && input.ReadVarint64(&value);
        break;
      case WireType::kFixed64:
      case WireType::kFixed32:
        is_valid = input.Skip(wire_type == WireType::kFixed64 ? 8 : 4);
        break;
      case WireType::kGroupStart:
        ++open_groups;
        break;
      case WireType::kGroupEnd:
        is_valid = --open_groups >= 0;
        break;
      case WireType::kDelimited: {
        if (!input.ReadVarint64(&value)) return std::nullopt;
        const std::string_view rest = bytes.substr(input.CurrentPosition());
        if (value > rest.size()) return std::nullopt;
        const auto cost =
            EstimateDelimited(rest.substr(0, value), field, is_outermost);
        if (!cost) return std::nullopt;
        total += *cost;
        input.Skip(static_cast<int>(value));
        continue;
      }
      default:
        is_valid = false;
    }
    if (!is_valid) return std::nullopt;
    total += EstimateScalar(wire_type, field);
  }
  return total;
}

}  // namespace

std::optional<size_t> EstimateParsedBytes(std::string_view bytes,
                                          const Descriptor& type) {
  return Estimate(bytes, type, /*is_outermost=*/true);
}

}  // namespace quire::scheduler

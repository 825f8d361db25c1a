// Conversions between number types, and between kinds of address.

#include <algorithm>
#include <cmath>

#include "tests/gpu_emulator/instructions/float_mode.h"
#include "tests/gpu_emulator/instructions/lanewise.h"
#include "tests/gpu_emulator/instructions/narrow_floats.h"

namespace quire::emulator {

namespace {

uint64_t LargestOf(Type type) {
  return ~uint64_t{0} >> (64 - type.bits + type.is_signed());
}
int64_t SmallestOf(Type type) {
  return type.is_signed() ? ~LargestOf(type) : 0;
}

// `mode` indexes rni, rzi, rmi and rpi; -1 leaves the value alone.
double RoundToWhole(double x, int mode) {
  if (mode < 0) return x;
  if (mode == 0) return std::nearbyint(x);
  return mode == 1 ? std::trunc(x) : mode == 2 ? std::floor(x) : std::ceil(x);
}

Action IntegerToInteger(Decoder& decoder, Type to, Type from) {
  const bool saturate = decoder.Take("sat");
  const auto compute = [=](uint64_t a) -> uint64_t {
    if (!saturate) return to.Extend(a);
    if (from.is_signed() && static_cast<int64_t>(a) < 0) {
      return std::max<int64_t>(a, SmallestOf(to));
    }
    return std::min(a, LargestOf(to));
  };
  return Lanewise(decoder, compute, from);
}

Action IntegerToFloat(Decoder& decoder, Type to, Type from) {
  const FloatMode mode = FloatMode::Take(decoder);
  const auto compute = [=](uint64_t a) {
    const bool negative = from.is_signed() && static_cast<int64_t>(a) < 0;
    const uint64_t bits =
        EncodeInteger(negative ? -a : a, negative, to.format, mode.rounding);
    return mode.unit_range ? mode.Write(DecodeFloat(bits, to.format), to.format)
                           : bits;
  };
  return Lanewise(decoder, compute, from);
}

Action FloatToInteger(Decoder& decoder, Type to, Type from) {
  const int whole = decoder.RequireOneOf({"rni", "rzi", "rmi", "rpi"});
  const FloatMode mode = FloatMode::Take(decoder);  // It always saturates.
  const auto compute = [=](uint64_t a) -> uint64_t {
    const double x = RoundToWhole(mode.Read(a, from.format), whole);
    if (std::isnan(x)) {
      return from.bits == 64 || to.bits == 64
                 ? to.Extend(uint64_t{1} << (to.bits - 1))
                 : 0;
    }
    if (x >= static_cast<double>(LargestOf(to))) return LargestOf(to);
    if (x <= static_cast<double>(SmallestOf(to))) return SmallestOf(to);
    return x < 0 ? static_cast<int64_t>(x) : static_cast<uint64_t>(x);
  };
  return Lanewise(decoder, compute, from);
}

// `convert` takes one float's bits to another's.
template <typename Convert>
Action ConvertEach(Decoder& decoder, Type to, Type from, Convert convert) {
  const int width = to.format.bits();
  if (to.packed == 1) {
    // A tf32 lies in the upper bits of its register.
    return Lanewise(
        decoder, [=](uint64_t a) { return convert(a) << (to.bits - width); },
        from);
  }
  if (from.packed == 1) {
    return Lanewise(
        decoder,
        [=](uint64_t high, uint64_t low) {
          return convert(high) << width | convert(low);
        },
        from, from);
  }
  return Lanewise(
      decoder,
      [=](uint64_t a) {
        return convert(a >> from.format.bits()) << width | convert(a);
      },
      from);
}

template <FloatFormat kTo, FloatFormat kFrom>
Action ConvertQuickly(Decoder& decoder, Type to, Type from) {
  return ConvertEach(decoder, to, from, [](uint64_t bits) -> uint64_t {
    return Narrow<kTo>(Widen<kFrom>(bits));
  });
}

Action FloatToFloat(Decoder& decoder, Type to, Type from) {
  const int whole = decoder.TakeOneOf({"rni", "rzi", "rmi", "rpi"});
  FloatMode reading = FloatMode::Take(decoder);
  FloatMode writing = reading;
  // Here .ftz concerns the f32 side only.
  reading.flush &= from.format == kF32;
  writing.flush &= to.format == kF32;
  if (whole < 0 && writing.IsPlain() && !reading.flush && !writing.flush) {
    if (to.format == kF32 && from.format == kF16)
      return ConvertQuickly<kF32, kF16>(decoder, to, from);
    if (to.format == kF32 && from.format == kBf16)
      return ConvertQuickly<kF32, kBf16>(decoder, to, from);
    if (to.format == kF16 && from.format == kE4m3)
      return ConvertQuickly<kF16, kE4m3>(decoder, to, from);
    if (to.format == kF16 && from.format == kF32)
      return ConvertQuickly<kF16, kF32>(decoder, to, from);
    if (to.format == kBf16 && from.format == kF32)
      return ConvertQuickly<kBf16, kF32>(decoder, to, from);
  }
  const auto convert = [=](uint64_t bits) {
    return writing.Write(RoundToWhole(reading.Read(bits, from.format), whole),
                         to.format);
  };
  return ConvertEach(decoder, to, from, convert);
}

Action Convert(Decoder& decoder) {
  const Type to = decoder.TakeType();
  const Type from = decoder.TakeType();
  if (from.is_float())
    return (to.is_float() ? FloatToFloat : FloatToInteger)(decoder, to, from);
  return (to.is_float() ? IntegerToFloat : IntegerToInteger)(decoder, to, from);
}

// An address of the wrong space comes out as one that nothing can use.
Action ConvertAddress(Decoder& decoder) {
  const bool from_generic = decoder.Take("to");
  const uint64_t window = WindowOf(decoder.TakeSpace());
  const auto compute = [=](uint64_t a) -> uint64_t {
    if (!from_generic) return a + window;
    return (a - window) >> kWindowShift == 0 ? a - window : 0xFFFFFFFF'F0000000;
  };
  return Lanewise(decoder, compute, decoder.TakeType());
}

Action IsInSpace(Decoder& decoder) {
  const uint64_t window = WindowOf(decoder.TakeSpace());
  return Lanewise(
      decoder, [=](uint64_t a) { return (a - window) >> kWindowShift == 0; },
      kU64Type);
}

}  // namespace

void AddConversions(InstructionSet& set) {
  set.general.insert({
      {"cvt", Convert},
      {"cvta", ConvertAddress},
      {"isspacep", IsInSpace},
  });
}

}  // namespace quire::emulator

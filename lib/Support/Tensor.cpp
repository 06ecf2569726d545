//===- Tensor.cpp - Element types, and tensors in host memory -------------===//

#include "ferrule/Support/Tensor.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

namespace ferrule {

size_t getBytes(DType type) {
  return std::array<size_t, 11>{4, 2, 2, 1, 4, 8, 8, 1, 1, 1, 1}.at(
      static_cast<size_t>(type));
}

const char *getName(DType type) {
  return std::array{"f32", "f16", "bf16", "i1",       "i32",   "f64",
                    "i64", "i8",  "ui8",  "f8E4M3FN", "f8E5M2"}
      .at(static_cast<size_t>(type));
}

uint16_t floatToF16(float value) {
  return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
}

float f16ToFloat(uint16_t bits) { return std::bit_cast<_Float16>(bits); }

uint16_t floatToBF16(float value) {
  if (std::isnan(value))
    return 0x7fff;
  auto bits = std::bit_cast<uint32_t>(value);
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

float bf16ToFloat(uint16_t bits) {
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

namespace {
struct Float8Format {
  explicit Float8Format(DType type)
      : digits(type == DType::F8E4M3 ? 3 : 2),
        leastExponent(type == DType::F8E4M3 ? -6 : -14),
        overflow(type == DType::F8E4M3 ? nan : 0x7c) {}

  static constexpr int nan = 0x7f, sign = 0x80;
  /// The bits after the point, and the exponent of the least normal number.
  int digits, leastExponent;
  /// The first code after the finite ones.
  int overflow;
};
} // namespace

uint8_t floatToF8(DType type, double value) {
  Float8Format format(type);
  if (std::isnan(value))
    return Float8Format::nan;
  double size = std::min(std::abs(value), 0x1p20);
  int exponent = std::max(std::ilogb(size), format.leastExponent);
  // A significand that rounds up to the next power carries into the exponent.
  int code =
      ((exponent - format.leastExponent) << format.digits) +
      static_cast<int>(std::lrint(std::ldexp(size, format.digits - exponent)));
  return std::min(code, format.overflow) |
         (std::signbit(value) ? Float8Format::sign : 0);
}

float f8ToFloat(DType type, uint8_t bits) {
  Float8Format format(type);
  int code = bits & ~Float8Format::sign;
  int binade = std::max((code >> format.digits) - 1, 0);
  float size = std::ldexp(static_cast<float>(code - (binade << format.digits)),
                          binade + format.leastExponent - format.digits);
  if (code >= format.overflow)
    size =
        code == format.overflow && code != Float8Format::nan ? INFINITY : NAN;
  return bits == code ? size : -size;
}

double integerToDouble(int64_t value) {
  constexpr double largestInside = 0x1.fffffffffffffp62;
  auto rounded = static_cast<double>(value);
  return value == INT64_MIN || value == INT64_MAX
             ? rounded
             : std::clamp(rounded, -largestInside, largestInside);
}

template <typename T>
static T get(const std::byte *place) {
  T value;
  std::memcpy(&value, place, sizeof value);
  return value;
}

template <typename T>
static void put(std::byte *place, T value) {
  std::memcpy(place, &value, sizeof value);
}

template <typename T>
static T saturate(double value) {
  using Limits = std::numeric_limits<T>;
  if (value > static_cast<double>(Limits::min()) &&
      value < static_cast<double>(Limits::max()))
    return static_cast<T>(value);
  if (std::isnan(value))
    return 0;
  return value <= 0 ? Limits::min() : Limits::max();
}

static double decode(DType type, const std::byte *place) {
  switch (type) {
  case DType::F32:
    return get<float>(place);
  case DType::F16:
    return f16ToFloat(get<uint16_t>(place));
  case DType::BF16:
    return bf16ToFloat(get<uint16_t>(place));
  case DType::Bool:
    return get<uint8_t>(place) != 0 ? 1 : 0;
  case DType::I32:
    return get<int32_t>(place);
  case DType::I64:
    return integerToDouble(get<int64_t>(place));
  case DType::I8:
    return get<int8_t>(place);
  case DType::U8:
    return get<uint8_t>(place);
  case DType::F8E4M3:
  case DType::F8E5M2:
    return f8ToFloat(type, get<uint8_t>(place));
  case DType::F64:
    break;
  }
  return get<double>(place);
}

static void encode(DType type, std::byte *place, double value) {
  switch (type) {
  case DType::F32:
    return put(place, static_cast<float>(value));
  case DType::F16:
    return put(place, floatToF16(static_cast<float>(value)));
  case DType::BF16:
    return put(place, floatToBF16(static_cast<float>(value)));
  case DType::Bool:
    return put(place, value != 0);
  case DType::I32:
    return put(place, saturate<int32_t>(value));
  case DType::I64:
    return put(place, saturate<int64_t>(value));
  case DType::I8:
    return put(place, saturate<int8_t>(value));
  case DType::U8:
    return put(place, saturate<uint8_t>(value));
  case DType::F8E4M3:
  case DType::F8E5M2:
    return put(place, floatToF8(type, value));
  case DType::F64:
    return put(place, value);
  }
}

double roundTo(DType type, double value) {
  std::array<std::byte, sizeof value> place{};
  encode(type, place.data(), value);
  return decode(type, place.data());
}

size_t TensorType::getSize() const {
  return std::reduce(shape.begin(), shape.end(), size_t{1},
                     std::multiplies<size_t>());
}

bool TensorType::hasSaneSize() const {
  int64_t room = int64_t{1} << 48;
  for (int64_t size : shape) {
    if (size < 0 || size > room)
      return false;
    room /= std::max<int64_t>(size, 1);
  }
  return true;
}

std::string TensorType::describe() const {
  std::string text;
  for (int64_t size : shape)
    text += std::to_string(size) + "x";
  return text + getName(element);
}

Tensor::Tensor(TensorType type, std::span<const double> values)
    : Tensor(std::move(type)) {
  size_t step = getBytes(this->type.element);
  for (size_t index = 0; index < values.size(); ++index)
    encode(this->type.element, &data[index * step], values[index]);
}

Tensor Tensor::copyOf(TensorType type, std::span<const std::byte> data) {
  Tensor tensor(std::move(type));
  std::ranges::copy(data, tensor.data.begin());
  return tensor;
}

std::vector<double> Tensor::getValues() const {
  std::vector<double> values(type.getSize());
  size_t step = getBytes(type.element);
  for (size_t index = 0; index < values.size(); ++index)
    values[index] = decode(type.element, &data[index * step]);
  return values;
}

} // namespace ferrule

//===- Tensor.h - Element types, and tensors in host memory ---------------===//

#ifndef FERRULE_SUPPORT_TENSOR_H
#define FERRULE_SUPPORT_TENSOR_H

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace ferrule {

/// Artifacts and the C API store these numbers.
enum class DType : uint8_t {
  F32 = 0,
  F16 = 1,
  BF16 = 2,
  Bool = 3,
  I32 = 4,
  F64 = 5,
  I64 = 6,
  I8 = 7,
  U8 = 8,
  F8E4M3 = 9,
  F8E5M2 = 10
};

size_t getBytes(DType type);
/// As MLIR spells it.
const char *getName(DType type);

/// These round to nearest, ties to even.
uint16_t floatToF16(float value);
uint16_t floatToBF16(float value);
float f16ToFloat(uint16_t bits);
float bf16ToFloat(uint16_t bits);
/// What is too large for `type` becomes infinite or, in e4m3, NaN.
uint8_t floatToF8(DType type, double value);
float f8ToFloat(DType type, uint8_t bits);
/// Rounds to nearest, except that only the ends of the range give ±2^63.
double integerToDouble(int64_t value);
/// The nearest value that `type` can hold.
double roundTo(DType type, double value);

struct TensorType {
  DType element;
  std::vector<int64_t> shape;

  size_t getSize() const;
  size_t getBytes() const { return getSize() * ferrule::getBytes(element); }
  /// Whether a shape from a file has no negative size and cannot overflow.
  bool hasSaneSize() const;
  /// "2x3xf32"
  std::string describe() const;
  bool operator==(const TensorType &) const = default;
};

/// A dense, row-major tensor.
struct Tensor {
  explicit Tensor(TensorType type)
      : type(std::move(type)), data(this->type.getBytes()) {}
  Tensor(TensorType type, std::span<const double> values);
  /// `data` has the size of the type.
  static Tensor copyOf(TensorType type, std::span<const std::byte> data);

  std::vector<double> getValues() const;

  TensorType type;
  std::vector<std::byte> data;
};

using NamedTensors = std::map<std::string, Tensor>;

} // namespace ferrule

#endif // FERRULE_SUPPORT_TENSOR_H

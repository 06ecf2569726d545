//===- TensorBuilder.h - Shorthand for building net ops -------------------===//

#ifndef FERRULE_TRANSFORMS_TENSORBUILDER_H
#define FERRULE_TRANSFORMS_TENSORBUILDER_H

#include "dialects/Net/Net.h"

namespace ferrule {

/// Builds the ops that replace another one, just before it.
class TensorBuilder : public mlir::ImplicitLocOpBuilder {
public:
  explicit TensorBuilder(mlir::Operation *op)
      : mlir::ImplicitLocOpBuilder(op->getLoc(), op) {}

  explicit TensorBuilder(const mlir::ImplicitLocOpBuilder &builder)
      : mlir::ImplicitLocOpBuilder(builder) {}

  /// Builds an op with one result, unless it folds to a value that exists.
  template <typename Op, typename... Args>
  mlir::Value make(Args &&...args) {
    return createOrFold<Op>(std::forward<Args>(args)...);
  }

  mlir::Value reshape(mlir::Value value, net::ShapeRef shape) {
    return make<net::ReshapeOp>(net::typeOf(value).clone(shape), value);
  }
  /// `count` elements of `value` along `axis`, from `first` on.
  mlir::Value slice(mlir::Value value, int64_t axis, int64_t first,
                    int64_t count) {
    net::Shape shape(net::shapeOf(value));
    net::Shape start(shape.size());
    shape[axis] = count;
    start[axis] = first;
    return make<net::SliceOp>(net::typeOf(value).clone(shape), value, start,
                              nullptr);
  }
  mlir::Value convert(mlir::Value value, mlir::Type element) {
    return make<net::CastOp>(net::typeOf(value).clone(element), value,
                             /*relaxed=*/net::bytesOf(element) == 2);
  }
  mlir::Value widen(mlir::Value value) { return convert(value, getF32Type()); }

  mlir::Value constant(net::ShapeRef shape, llvm::ArrayRef<float> values) {
    auto type = mlir::RankedTensorType::get(shape, getF32Type());
    return net::ConstantOp::create(*this, type,
                                   mlir::DenseElementsAttr::get(type, values));
  }
  mlir::Value number(mlir::Type element, double value) {
    return net::buildNumber(*this, element, value);
  }
  mlir::Value scalar(double value) {
    return number(getF32Type(), static_cast<float>(value));
  }

  /// A tensor of `shape` whose elements count up, in i32.
  mlir::Value count(net::ShapeRef shape, int32_t from = 0) {
    auto type =
        mlir::RankedTensorType::get(llvm::product_of(shape), getI32Type());
    return reshape(net::IotaOp::create(*this, type, 0, from), shape);
  }

  /// Reshapes `values` so that they broadcast from `axis` on in a tensor of
  /// `rank`.
  mlir::Value alongAxis(mlir::Value values, int64_t axis, int64_t rank) {
    net::Shape shape(net::shapeOf(values));
    shape.resize(rank - axis, 1);
    return reshape(values, shape);
  }

  /// What a batch norm multiplies each channel by, in f32.
  mlir::Value gainOf(net::BatchNormOp norm) {
    mlir::Value gain = make<net::RsqrtOp>(
        make<net::AddOp>(widen(norm.getVariance()),
                         scalar(norm.getEpsilon().convertToDouble())));
    return norm.getScale() ? make<net::MulOp>(gain, widen(norm.getScale()))
                           : gain;
  }
};

inline void replaceOp(mlir::Operation *op, mlir::Value value) {
  op->getResult(0).replaceAllUsesWith(value);
  op->erase();
}

} // namespace ferrule

#endif // FERRULE_TRANSFORMS_TENSORBUILDER_H

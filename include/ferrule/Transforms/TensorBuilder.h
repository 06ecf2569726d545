//===- TensorBuilder.h - Shorthand for building net ops -------------------===//

#ifndef FERRULE_TRANSFORMS_TENSORBUILDER_H
#define FERRULE_TRANSFORMS_TENSORBUILDER_H

#include "dialects/Net/Dims.h"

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

  /// `op` again, with other `operands` and a result of `type`.
  mlir::Value copy(mlir::Operation *op, mlir::ValueRange operands,
                   mlir::Type type) {
    mlir::Operation *made = clone(*op);
    made->setOperands(operands);
    made->getResult(0).setType(type);
    return made->getResult(0);
  }
  /// The same views that lead to `viewed`, but of `source`.
  mlir::Value viewAlike(mlir::Value viewed, mlir::Value source) {
    llvm::SmallVector<mlir::Operation *> views;
    for (; viewed.getDefiningOp<net::View>();
         viewed = views.back()->getOperand(0))
      views.push_back(viewed.getDefiningOp());
    for (mlir::Operation *view : llvm::reverse(views))
      source = copy(view, source, view->getResult(0).getType());
    return source;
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
  /// `value` with so many elements of `filler` added at the ends of `axis`.
  mlir::Value pad(mlir::Value value, int64_t axis, int64_t before,
                  int64_t after, double filler) {
    net::Shape low(net::rankOf(value));
    net::Shape high = low;
    low[axis] = before;
    high[axis] = after;
    return make<net::PadOp>(value, low, high, llvm::APFloat(filler));
  }
  /// `value` with `axis` reshaped to `extents`.
  mlir::Value reshapeAxis(mlir::Value value, int64_t axis,
                          net::ShapeRef extents) {
    net::Shape shape(net::shapeOf(value));
    shape.insert(shape.erase(shape.begin() + axis), extents.begin(),
                 extents.end());
    return reshape(value, shape);
  }
  mlir::Value convert(mlir::Value value, mlir::Type element) {
    return make<net::CastOp>(net::typeOf(value).clone(element), value,
                             /*relaxed=*/net::bytesOf(element) == 2);
  }
  mlir::Value widen(mlir::Value value) { return convert(value, getF32Type()); }
  /// `value` in the type that it is computed in.
  mlir::Value promote(mlir::Value value) {
    return convert(value, net::getComputeType(net::elementOf(value)));
  }

  mlir::Value constant(net::ShapeRef shape, llvm::ArrayRef<float> values) {
    auto type = mlir::RankedTensorType::get(shape, getF32Type());
    return net::ConstantOp::create(*this, type,
                                   mlir::DenseElementsAttr::get(type, values));
  }
  mlir::Value number(mlir::Type element, double value) {
    return net::buildNumber(*this, element, value);
  }
  /// A number of the element type of `other`.
  mlir::Value like(mlir::Value other, int64_t value) {
    auto type = net::typeOf(other).clone(net::ShapeRef());
    mlir::Attribute own =
        type.getElementType().isInteger()
            ? getIntegerAttr(type.getElementType(), value)
            : net::toElement(type.getElementType(), static_cast<double>(value));
    return net::ConstantOp::create(*this, type,
                                   mlir::DenseElementsAttr::get(type, own));
  }
  /// Builds a binary op whose second operand is a number.
  template <typename Op>
  mlir::Value apply(mlir::Value value, int64_t number) {
    return make<Op>(value, like(value, number));
  }
  mlir::Value compare(net::Comparison comparison, mlir::Value a,
                      mlir::Value b) {
    return make<net::CompareOp>(comparison, a, b);
  }
  /// One step of a reduction.
  mlir::Value combine(net::ReduceKind kind, mlir::Value a, mlir::Value b) {
    switch (kind) {
    case net::ReduceKind::Max:
      return make<net::MaxOp>(a, b);
    case net::ReduceKind::Min:
      return make<net::MinOp>(a, b);
    case net::ReduceKind::Prod:
      return make<net::MulOp>(a, b);
    default:
      return make<net::AddOp>(a, b);
    }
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

  /// The present value of `extent`.
  mlir::Value size(const Extent &extent, mlir::Type element) {
    auto type = mlir::RankedTensorType::get({}, element);
    if (std::optional<int64_t> known = extent.getConstant())
      return net::ConstantOp::create(
          *this, type,
          mlir::DenseElementsAttr::get(
              type, llvm::APInt(64, *known, /*isSigned=*/true)
                        .trunc(element.getIntOrFloatBitWidth())));
    return net::SizeOp::create(*this, type, extent.spell());
  }
  /// `value`, with `filler` wherever it lies beyond `extents`.
  mlir::Value mask(mlir::Value value, const Extents &extents,
                   mlir::Value filler) {
    net::Shape shape(net::shapeOf(value));
    mlir::ArrayAttr names = net::spellExtents(getContext(), extents, shape);
    for (auto [size, extent] : llvm::zip_equal(shape, extents))
      size = extent == size ? 1 : size;
    auto present = net::PresentOp::create(
        *this, mlir::RankedTensorType::get(shape, getI1Type()), names);
    return make<net::SelectOp>(present, value, filler);
  }

  /// Reshapes `values` so that they broadcast from `axis` on in a tensor of
  /// `rank`.
  mlir::Value alongAxis(mlir::Value values, int64_t axis, int64_t rank) {
    net::Shape shape(net::shapeOf(values));
    shape.resize(rank - axis, 1);
    return reshape(values, shape);
  }

  /// One of the numbers that a statistics op gives for each row.
  mlir::Value takeStatistic(mlir::Value statistics, int64_t number) {
    return reshape(slice(statistics, net::rankOf(statistics) - 1, number, 1),
                   net::shapeOf(statistics).drop_back());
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

//===- NetBase.td - The net dialect, its types and interfaces -------------===//

#ifndef FERRULE_NET_BASE_TD
#define FERRULE_NET_BASE_TD

include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Net_Dialect : Dialect {
  let name = "net";
  let cppNamespace = "::ferrule::net";
  let summary = "Neural networks as operations on whole tensors";
  let description = [{
    A model is one `func.func` of `net` ops. The attribute `net.name` names an
    input or an output; unnamed ones are `input0`, `output0` and so on. Weights
    are declared by name with `net.weight`. Passes compile for the module's
    `net.target`, a [`#net.target`](#targetattr), and by default for `sm_90a`.

    ```mlir
    func.func @main(%x: tensor<1x8xf32> {net.name = "x"})
        -> (tensor<1x4xf32> {net.name = "y"}) {
      %w = net.weight "fc.weight" : tensor<4x8xf32>
      %0 = net.linear %x, %w : (tensor<1x8xf32>, tensor<4x8xf32>) -> tensor<1x4xf32>
      %1 = net.relu %0 : tensor<1x4xf32>
      return %1 : tensor<1x4xf32>
    }
    ```

    A model may `func.call` further functions of `net` ops, which are inlined.

    An input's `net.dims` names those of its axes whose size may vary, within the
    function's `net.ranges` and `net.when`. Its types are then those of one set of
    sizes; see `--net-resize`.

    Tensors are dense, row-major and statically shaped, and hold `f32`, `f16`,
    `bf16`, `i32`, `i64` or, for conditions, `i1`. Integers are signed, and wrap
    around. *Bytes* (`i8`, `ui8`, `f8E4M3FN` and `f8E5M2`) can be moved and cast, but
    have no arithmetic beyond `net.contract`. A quantised model is written with
    `net.quantize`, casts, and ordinary arithmetic for its scales and zero points.
    An axis may be negative, counting from the
    end. Ops on floats compute and accumulate in `f32`. A 16-bit result is rounded where
    it is stored, so fused ops pass on more precision than their types say;
    only a plain `net.cast` always rounds. A 16-bit GELU, SiLU or sigmoid is only as
    accurate as its type, to about a quarter of an `f16` rounding. NaN propagates through every op that does
    arithmetic, `max` and `relu` included.

    A convolution or a matrix product may say how it multiplies `f32`: with
    `precision tf32` it may round its operands to TF32, with `precision f32` it
    may split them into TF32 parts, which is about as accurate as `f32`, and with
    `precision strict` it uses FMAs. The compiler marks a contraction of such
    parts as `split`. Otherwise the compile's precision decides.

    Ops come in two layers. *Layer ops* (conv, matmul, linear, the norms,
    the pools, argmax, argsort and scatter) say what frameworks say. `--net-generalize` rewrites them into
    the *general forms* that the rest of the compiler handles: elementwise ops,
    views, `net.contract`, the row ops and `net.attention`.

    The dialect has no implicit type promotion, no strides and no aliasing.
    Importers resolve those, so that each op has one meaning and every pass may
    reorder freely.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::math::MathDialect"];
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let useDefaultAttributePrinterParser = 1;
  let extraClassDeclaration = [{
  private:
    /// Is defined beside the attribute's storage, which registering needs.
    void addTargetAttribute();
  }];
}

//===----------------------------------------------------------------------===//
// Types and enums
//===----------------------------------------------------------------------===//

class Net_TensorOf<list<Type> elements, string summary>
    : Type<And<[StaticShapeTensorOf<elements>.predicate,
                CPred<"::ferrule::net::isWithinLimits($_self)">]>,
           "statically shaped, non-empty tensor of " # summary #
           " (at most 16 dimensions and 2^48 elements)",
           "::mlir::RankedTensorType">;

def Net_Tensor : Net_TensorOf<[F32, F16, BF16, I32, I64, I8, UI8, F8E4M3FN, F8E5M2, I1],
                              "f32, f16, bf16, i32, i64, bytes or i1">;
def Net_Bytes
    : Net_TensorOf<[I8, UI8, F8E4M3FN, F8E5M2], "i8, ui8, f8E4M3FN or f8E5M2">;
def Net_Sums : Net_TensorOf<[F32, F16, BF16, I32], "f32, f16, bf16 or i32">;
def Net_Numbers
    : Net_TensorOf<[F32, F16, BF16, I32, I64], "f32, f16, bf16, i32 or i64">;
def Net_Integers : Net_TensorOf<[I32, I64], "i32 or i64">;
def Net_Floats : Net_TensorOf<[F32, F16, BF16], "f32, f16 or bf16">;
def Net_Bits : Net_TensorOf<[I32, I64, I1], "i32, i64 or i1">;
def Net_Bools : Net_TensorOf<[I1], "i1">;

// Bounded, so that shape arithmetic on attributes cannot overflow.
def Net_Ints : ConfinedAttr<DenseI64ArrayAttr, [AttrConstraint<
    CPred<"::ferrule::net::isWithinLimits($_self)">,
    "whose values fit in 32 bits">]>;
def Net_Count : ConfinedAttr<I64Attr, [IntPositive, IntMaxValue<2147483647>]>;

class Net_Enum<string name, string summary, list<string> cases>
    : I32EnumAttr<name, summary, !foreach(i, !range(cases),
          I32EnumAttrCase<cases[i], i, !tolower(cases[i])>)> {
  let cppNamespace = "::ferrule::net";
}

def Net_Comparison
    : Net_Enum<"Comparison", "comparison", ["Eq", "Ne", "Lt", "Le", "Gt", "Ge"]>;
def Net_ReduceKind
    : Net_Enum<"ReduceKind", "reduction", ["Sum", "Mean", "Prod", "Max", "Min"]>;
def Net_Precision
    : Net_Enum<"Precision", "precision", ["TF32", "Strict", "F32", "Split"]>;

//===----------------------------------------------------------------------===//
// Interfaces
//===----------------------------------------------------------------------===//

class Net_Interface<string name> : OpInterface<name> {
  let cppNamespace = "::ferrule::net";
}

def Net_Elementwise : Net_Interface<"Elementwise"> {
  let description = [{
    Each result element is a function of the operands' elements at the same
    index, after NumPy broadcasting.
  }];
  let methods = [
    InterfaceMethod<"Builds the arithmetic for one element.",
      "::ferrule::net::Scalar", "compute",
      (ins "::llvm::ArrayRef<::ferrule::net::Scalar>":$x)>
  ];
}

def Net_View : Net_Interface<"View"> {
  let description = [{
    Each result element is an element of the one operand, or a constant where
    the index map points outside it.
  }];
  let methods = [
    InterfaceMethod<"Maps an index of the result to one of the operand.",
      "::mlir::AffineMap", "getIndexMap">,
    InterfaceMethod<"The value outside the operand, if the map can leave it.",
      "std::optional<double>", "getOutsideValue", (ins), "",
      "return std::nullopt;">
  ];
}

def Net_RowOp : Net_Interface<"RowOp"> {
  let description = [{
    Works on each row of its one operand alone. A row is the set of elements
    whose indices differ only along the op's axes.
  }];
  let methods = [
    InterfaceMethod<"The axes, as written.", "::llvm::ArrayRef<int64_t>",
      "getAxes">
  ];
}

def Net_Attending : Net_Interface<"Attending"> {
  let description = [{
    Scores each query against each key, and gives each query weighted sums over
    the keys. Its region makes the weights of the scores and the captures, so
    that none of them needs to be stored.
  }];
  let methods = [
    InterfaceMethod<"", "::mlir::Value", "getQuery">,
    InterfaceMethod<"", "::mlir::Value", "getKey">,
    InterfaceMethod<"", "::mlir::Value", "getValue">,
    InterfaceMethod<"", "::mlir::OperandRange", "getCaptures">,
    InterfaceMethod<"", "::mlir::Value", "getSpans">,
    InterfaceMethod<"", "::mlir::MutableOperandRange", "getSpansMutable">,
    InterfaceMethod<"", "std::optional<::ferrule::net::Precision>", "getPrecision",
      (ins), "", "return std::nullopt;">,
    InterfaceMethod<"", "std::optional<uint64_t>", "getPart", (ins), "",
      "return std::nullopt;">,
    InterfaceMethod<"", "std::optional<::llvm::StringRef>", "getPresentKeys", (ins), "",
      "return std::nullopt;">,
    InterfaceMethod<"Builds the results from `operands` with ops on stored scores.",
      "::llvm::SmallVector<::mlir::Value>", "decompose",
      (ins "::mlir::ImplicitLocOpBuilder &":$builder, "::mlir::ValueRange":$operands)>
  ];
  let extraClassDeclaration = [{
    /// The queries that share an entry of the spans.
    static constexpr int64_t spanQueries = 64;

    ::mlir::Block *getBody() { return &(*this)->getRegion(0).front(); }
    ::mlir::Value getResult() { return (*this)->getResult(0); }
  }];
  let extraSharedClassDeclaration = [{
    /// The operands that products read, which come before all others.
    ::llvm::MutableArrayRef<::mlir::OpOperand> getMatrices() {
      return $_op->getOpOperands().drop_back($_op.getCaptures().size() +
                                             ($_op.getSpans() ? 1 : 0));
    }
    /// The region's first argument, and those that stand for the captures.
    ::mlir::Value getScores() { return $_op->getRegion(0).getArgument(0); }
    ::mlir::Block::BlockArgListType getCaptureArguments() {
      return $_op->getRegion(0).getArguments().take_back($_op.getCaptures().size());
    }
    /// The booleans that the region yields last, or null.
    ::mlir::Value getMask() {
      ::mlir::Value last = $_op->getRegion(0).front().back().getOperands().back();
      return elementOf(last).isInteger(1) ? last : ::mlir::Value();
    }
    /// All else that it yields.
    ::mlir::ValueRange getYields() {
      return $_op->getRegion(0).front().back().getOperands().drop_back(getMask() ? 1 : 0);
    }

    int64_t countKeys() { return shapeOf($_op.getKey()).end()[-2]; }
    /// How many parts the keys come to.
    int64_t countParts() {
      return ::llvm::divideCeilSigned(
          countKeys(), static_cast<int64_t>($_op.getPart().value_or(countKeys())));
    }
    /// The index in `operand`, the keys or the values, of the head that the
    /// queries of `batch` use.
    Index findHead(::mlir::Value operand, IndexRef batch) {
      Index head;
      for (auto [position, queries, own] :
           ::llvm::zip(batch, shapeOf($_op.getQuery()), shapeOf(operand)))
        head.push_back(position.floorDiv(queries / own));
      return head;
    }
  }];
}

def Net_Differentiable : Net_Interface<"Differentiable"> {
  let description = [{
    Has a rule for `--net-differentiate`, which attaches it.
  }];
  let methods = [
    InterfaceMethod<[{
        Builds what the `gradient` of the result adds to that of an operand. That
        is null if it is zero, and a failure if the rule does not cover the op.
      }], "::mlir::FailureOr<::mlir::Value>", "pullBack",
      (ins "::mlir::ImplicitLocOpBuilder &":$builder, "::mlir::Value":$gradient,
           "unsigned":$operand)>
  ];
}

class Net_Op<string mnemonic, list<Trait> traits = []>
    : Op<Net_Dialect, mnemonic, !listconcat([Pure], traits)> {
  // The assembly format up to the types.
  string syntax = "";
  let assemblyFormat = syntax # " attr-dict `:` functional-type(operands, results)";
}

#endif // FERRULE_NET_BASE_TD

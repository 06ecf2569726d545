//===- CustomKernels.cpp - The code and the call of a custom kernel -------===//

#include "ferrule/Target/CustomKernels.h"

#include "ferrule/Analysis/Diagnostics.h"

#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Regex.h"

using namespace mlir;
using namespace ferrule;
using net::CustomKernelOp;

static InFlightDiagnostic refuse(CustomKernelOp op, const Cause &cause = {}) {
  InFlightDiagnostic error = cause.code.empty()
                                 ? emitError(op.getLoc())
                                 : emitCodedError(op.getLoc(), cause);
  error << "in the custom kernel '" << op.getEntry() << "', ";
  return error;
}

LogicalResult ferrule::emitAbout(CustomKernelOp op, llvm::Error error) {
  auto [cause, message] = takeCause(std::move(error));
  return refuse(op, cause) << message;
}

FailureOr<KernelPTX> ferrule::translateToPTX(CustomKernelOp op,
                                             const Gpu &gpu) {
  std::unique_ptr<llvm::MemoryBuffer> file;
  if (!op.getText()) {
    auto read = llvm::MemoryBuffer::getFile(op.getFile());
    if (!read)
      return refuse(op) << "cannot read '" << op.getFile()
                        << "': " << read.getError().message();
    file = std::move(*read);
  }
  StringRef source = file ? file->getBuffer() : *op.getText();
  // Some editors start a file with a byte-order mark.
  source.consume_front("\xef\xbb\xbf");
  if (source.contains('\0'))
    return refuse(op) << "'" << op.getFile() << "' is not text in UTF-8";
  if (op.isPTX())
    return KernelPTX{source.str(), op.getEntry().str()};
  llvm::Expected<KernelPTX> ptx =
      compileCuda(source, op.getFile(), op.getEntry(), gpu);
  if (!ptx)
    return emitAbout(op, ptx.takeError());
  return std::move(*ptx);
}

namespace {

/// A parameter as PTX declares it.
struct Declaration {
  /// One of PTX's letters: `u`, `s`, `f` or, where the type is left open, `b`.
  /// A struct, or any other type, has none.
  char kind = 0;
  unsigned bits = 0;

  bool takesIntegers() const { return kind != 0 && kind != 'f'; }
  bool takesFloats() const {
    return (kind == 'f' || kind == 'b') && bits >= 32;
  }
  std::string describe() const {
    return kind == 0 ? "a struct or a half"
                     : "a ." + std::string(1, kind) + std::to_string(bits);
  }
};

} // namespace

static std::string dropComments(StringRef ptx) {
  std::string code;
  while (!ptx.empty())
    if (ptx.starts_with("//")) {
      ptx = ptx.substr(ptx.find('\n'));
    } else if (ptx.consume_front("/*")) {
      ptx = ptx.split("*/").second;
    } else {
      // A string, such as the path in a `.file`, may hold anything.
      size_t end = ptx.front() == '"' ? ptx.find('"', 1) : 0;
      code += ptx.front();
      ptx = ptx.substr(end).substr(1);
    }
  return code;
}

static std::optional<SmallVector<Declaration>> readSignature(StringRef code,
                                                             StringRef entry) {
  SmallVector<StringRef> match;
  if (!llvm::Regex("\\.entry[[:space:]]+" + llvm::Regex::escape(entry) +
                   "[[:space:]]*\\(([^)]*)\\)")
           .match(code, &match))
    return std::nullopt;
  SmallVector<StringRef> texts;
  match[1].trim().split(texts, ',', /*MaxSplit=*/-1, /*KeepEmpty=*/false);
  llvm::Regex scalar("\\.([usfb])(8|16|32|64)[[:space:].]");
  return llvm::map_to_vector(texts, [&](StringRef text) {
    Declaration parameter;
    if (!text.contains('[') && scalar.match(text, &match)) {
      parameter.kind = match[1].front();
      match[2].getAsInteger(10, parameter.bits);
    }
    return parameter;
  });
}

/// The bits of `number` in the type of `parameter`, if that can hold it.
static std::optional<uint64_t> encode(Attribute number, Declaration parameter) {
  auto integer = dyn_cast<IntegerAttr>(number);
  std::optional<int64_t> whole;
  if (integer)
    whole = isa<BoolAttr>(number) ? integer.getValue().getBoolValue()
                                  : integer.getValue().trySExtValue();
  if (whole && parameter.takesIntegers()) {
    bool fits = llvm::isIntN(parameter.bits, *whole) ||
                llvm::isUIntN(parameter.bits, *whole);
    return fits ? std::optional<uint64_t>(*whole) : std::nullopt;
  }
  if (!parameter.takesFloats() || (integer && !whole))
    return std::nullopt;
  double real = whole ? static_cast<double>(*whole)
                      : cast<FloatAttr>(number).getValueAsDouble();
  return parameter.bits == 32
             ? llvm::bit_cast<uint32_t>(static_cast<float>(real))
             : llvm::bit_cast<uint64_t>(real);
}

static LogicalResult bind(CustomKernelOp op, ArrayRef<Declaration> signature,
                          schema::CustomCallT &call) {
  SmallVector<CustomKernelOp::Argument> arguments = op.listArguments();
  if (arguments.size() != signature.size())
    return refuse(op) << "there are " << signature.size()
                      << " parameters, but the launch has " << arguments.size()
                      << " arguments";
  for (auto [place, argument, declared] :
       llvm::enumerate(arguments, signature)) {
    schema::ParameterT &parameter =
        *call.parameters.emplace_back(std::make_unique<schema::ParameterT>());
    if (argument.tensor && declared.takesIntegers() && declared.bits == 64) {
      parameter.argument = static_cast<int32_t>(*argument.tensor);
      continue;
    }
    if (std::optional<uint64_t> bits =
            argument.tensor ? std::nullopt
                            : encode(argument.number, declared)) {
      parameter.bits = *bits;
      continue;
    }
    InFlightDiagnostic error = refuse(op);
    error << "parameter " << place << " is " << declared.describe()
          << ", which cannot take ";
    return argument.tensor ? error << "a tensor" : error << argument.number;
  }
  return success();
}

LogicalResult ferrule::bindParameters(CustomKernelOp op, const KernelPTX &ptx,
                                      const Gpu &gpu, schema::KernelT &kernel) {
  std::string code = dropComments(ptx.text);
  std::optional<SmallVector<Declaration>> signature =
      readSignature(code, ptx.entry);
  if (!signature)
    return refuse(op) << "'" << op.getFile() << "' has no kernel of that name";
  if (op.getShared() > gpu.maxSharedBytes)
    return refuse(op) << "the launch has " << op.getShared()
                      << " bytes of shared memory, but the target allows "
                      << gpu.maxSharedBytes;
  if (op.getWaits() && gpu.has(Feature::ProgrammaticLaunch) &&
      !StringRef(code).contains("griddepcontrol.wait"))
    return refuse(op) << "the launch says that it waits, but the code never "
                         "calls cudaGridDependencySynchronize";
  kernel.entry = ptx.entry;
  kernel.ptx = ptx.text;
  return bind(op, *signature, *kernel.custom);
}

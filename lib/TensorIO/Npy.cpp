//===- Npy.cpp - NumPy's .npy files ---------------------------------------===//

#include "ferrule/TensorIO/Npy.h"

#include "ferrule/Support/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/Regex.h"

using namespace ferrule;
using llvm::StringRef;

constexpr llvm::StringLiteral magic = "\x93NUMPY";

constexpr std::array<std::pair<llvm::StringLiteral, DType>, 8> typeCodes{
    {{"f4", DType::F32},
     {"f2", DType::F16},
     {"f8", DType::F64},
     {"i4", DType::I32},
     {"i8", DType::I64},
     {"i1", DType::I8},
     {"u1", DType::U8},
     {"b1", DType::Bool}}};

namespace {

class NpyParser {
public:
  NpyParser(Bytes file, const std::string &path)
      : rest(asText(file)), path(path) {}
  Tensor parse();

private:
  template <typename... Parts>
  [[noreturn]] void refuse(const Parts &...reason) const {
    throw Error(FERRULE_BAD_FILE, "'", path, "' ", reason...);
  }

  StringRef take(size_t count);
  StringRef getField(StringRef header, StringRef key, StringRef pattern) const;
  TensorType parseType(StringRef code, StringRef shape) const;

  StringRef rest;
  const std::string &path;
};

} // namespace

StringRef NpyParser::take(size_t count) {
  if (count > rest.size())
    refuse("is truncated: ", count, " more bytes should follow, but only ",
           rest.size(), " do");
  return std::exchange(rest, rest.drop_front(count)).take_front(count);
}

/// The header is a Python dictionary. `pattern` has one group, for the value.
StringRef NpyParser::getField(StringRef header, StringRef key,
                              StringRef pattern) const {
  llvm::SmallVector<StringRef> match;
  if (!llvm::Regex(("['\"]" + key + "['\"] *: *" + pattern).str())
           .match(header, &match))
    refuse("has no '", key.str(), "' of a plain array in its header");
  return match[1];
}

TensorType NpyParser::parseType(StringRef code, StringRef shape) const {
  const auto *known = llvm::find_if(
      typeCodes, [&](auto entry) { return entry.first == code.ltrim("<>|="); });
  if (known == typeCodes.end())
    refuse("has the unsupported dtype '", code.str(),
           "'; save it as float32, float16, int32, int64, int8, uint8 or bool");
  TensorType type{known->second, {}};
  for (StringRef size : llvm::split(shape.rtrim(", "), ','))
    if (!shape.trim().empty() &&
        size.trim().rtrim('L').getAsInteger(10, type.shape.emplace_back()))
      refuse("has the malformed shape (", shape.str(), ")");
  if (!type.hasSaneSize())
    refuse("has the impossible shape (", shape.str(), ")");
  return type;
}

/// Where each element of a row-major tensor lies in column-major order.
static size_t toColumnMajor(size_t offset, const std::vector<int64_t> &shape) {
  size_t reversed = 0;
  for (int64_t size : llvm::reverse(shape)) {
    reversed = reversed * size + offset % size;
    offset /= size;
  }
  return reversed;
}

Tensor NpyParser::parse() {
  if (!magic.starts_with(rest.take_front(magic.size())))
    refuse("is not a .npy file",
           rest.starts_with("PK") ? ", but an archive such as .npz" : "");
  int version = static_cast<uint8_t>(take(magic.size() + 2)[magic.size()]);
  if (version < 1 || version > 3)
    refuse("has the unknown .npy version ", version);
  StringRef header =
      take(version == 1 ? llvm::support::endian::read16le(take(2).data())
                        : llvm::support::endian::read32le(take(4).data()));

  StringRef code = getField(header, "descr", "['\"]([^'\"]*)['\"]");
  bool isFortran = getField(header, "fortran_order", "(True|False)") == "True";
  TensorType type = parseType(code, getField(header, "shape", "\\(([^)]*)\\)"));
  Bytes data = asBytes(take(type.getBytes()));
  if (!rest.empty())
    refuse("has ", rest.size(), " bytes more than its shape needs");

  Tensor tensor(type);
  size_t width = getBytes(type.element);
  for (size_t offset = 0; offset < type.getSize(); ++offset) {
    size_t source = isFortran ? toColumnMajor(offset, type.shape) : offset;
    Bytes element = data.subspan(source * width, width);
    if (code.starts_with(">"))
      std::ranges::reverse_copy(element, &tensor.data[offset * width]);
    else
      std::ranges::copy(element, &tensor.data[offset * width]);
  }
  return tensor;
}

Tensor ferrule::parseNpy(Bytes file, const std::string &path) {
  return NpyParser(file, path).parse();
}

bool ferrule::isForeignToNumpy(DType type) {
  return !llvm::is_contained(llvm::make_second_range(typeCodes), type);
}

void ferrule::writeNpy(const std::string &path, const Tensor &tensor) {
  if (isForeignToNumpy(tensor.type.element))
    return writeNpy(path,
                    {{DType::F32, tensor.type.shape}, tensor.getValues()});

  const auto *code = llvm::find_if(typeCodes, [&](auto entry) {
    return entry.second == tensor.type.element;
  });
  std::string header = concat("{'descr': '<", code->first.str(),
                              "', 'fortran_order': False, 'shape': (");
  for (int64_t size : tensor.type.shape)
    header += concat(size, ", ");
  header += ")}";

  std::string preamble = magic.str() + std::string{1, 0, 0, 0};
  header.resize(llvm::alignTo(preamble.size() + header.size() + 1, 64) -
                    preamble.size(),
                ' ');
  header.back() = '\n';
  llvm::support::endian::write16le(&preamble[magic.size() + 2], header.size());
  writeFile(path, {asBytes(preamble), asBytes(header), tensor.data});
}

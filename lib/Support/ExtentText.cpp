//===- ExtentText.cpp - Reading and writing extents -----------------------===//

#include "ferrule/Support/Error.h"
#include "ferrule/Support/Extent.h"

#include <algorithm>
#include <charconv>

using namespace ferrule;
using Kind = Extent::Kind;

static bool startsName(char letter) {
  return letter == '_' || (letter >= 'a' && letter <= 'z') ||
         (letter >= 'A' && letter <= 'Z');
}

static bool continuesName(char letter) {
  return startsName(letter) || letter == '.' ||
         (letter >= '0' && letter <= '9');
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

/// The atom that `extent` is, if it is no more than that.
static const Extent::Atom *findAtom(const Extent &extent) {
  const std::vector<Extent::Term> &terms = extent.getTerms();
  return terms.size() == 1 && terms[0].coefficient == 1 &&
                 terms[0].factors.size() == 1
             ? terms[0].factors[0].get()
             : nullptr;
}

static bool isInfix(const Extent::Atom &atom) {
  return atom.kind == Kind::Quotient || atom.kind == Kind::Below ||
         atom.kind == Kind::Equal;
}

static std::string spellOperand(const Extent &extent) {
  const Extent::Atom *atom = findAtom(extent);
  return extent.getConstant() >= 0 || (atom && !isInfix(*atom))
             ? extent.spell()
             : "(" + extent.spell() + ")";
}

static std::string spellSide(const Extent &side) {
  const Extent::Atom *atom = findAtom(side);
  return atom && atom->kind != Kind::Quotient ? spellOperand(side)
                                              : side.spell();
}

std::string ferrule::spell(const Extent::Atom &atom) {
  switch (atom.kind) {
  case Kind::Symbol:
    return !atom.name.empty() && startsName(atom.name.front()) &&
                   std::ranges::all_of(atom.name, continuesName)
               ? atom.name
               : "`" + atom.name + "`";
  case Kind::Quotient:
    return spellOperand(atom.a) + " // " + spellOperand(atom.b);
  case Kind::Below:
    return spellSide(atom.a) + " < " + spellSide(atom.b);
  case Kind::Equal:
    return spellSide(atom.a) + " == " + spellSide(atom.b);
  default:
    return concat(atom.kind == Kind::Min ? "min(" : "max(", atom.a.spell(),
                  ", ", atom.b.spell(), ")");
  }
}

std::string Extent::spell() const {
  if (const Atom *atom = findAtom(*this))
    return atom->text;
  std::string text;
  for (const auto &[factors, coefficient] : terms) {
    bool isFirst = text.empty();
    if (!isFirst || coefficient < 0)
      text += isFirst ? "-" : coefficient < 0 ? " - " : " + ";
    std::string product;
    if (std::abs(coefficient) != 1 || factors.empty())
      product = std::to_string(std::abs(coefficient));
    for (const auto &atom : factors) {
      bool isBare = !isInfix(*atom) ||
                    (atom->kind == Kind::Quotient && factors.size() == 1 &&
                     (coefficient == 1 || (coefficient == -1 && !isFirst)));
      product += concat(product.empty() ? "" : " * ",
                        isBare ? atom->text : "(" + atom->text + ")");
    }
    text += product;
  }
  return text.empty() ? "0" : text;
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

namespace {

class Parser {
public:
  explicit Parser(std::string_view text) : rest(text) {}

  std::optional<Extent> parse() {
    Extent extent = parseComparison();
    skipSpaces();
    return hasFailed || !rest.empty() ? std::nullopt : std::optional(extent);
  }

private:
  /// These keep a hostile text from taking the stack, or much time.
  static constexpr int maxDepth = 64;
  static constexpr size_t maxTerms = 1024, maxBytes = 1 << 16;

  Extent fail() {
    hasFailed = true;
    rest = {};
    return 0;
  }
  void skipSpaces() {
    rest.remove_prefix(std::min(rest.find_first_not_of(' '), rest.size()));
  }
  bool take(std::string_view token) {
    skipSpaces();
    bool isThere = rest.starts_with(token);
    rest.remove_prefix(isThere ? token.size() : 0);
    return isThere;
  }
  Extent parseUpTo(std::string_view token) {
    Extent extent = ++depth > maxDepth ? fail() : parseComparison();
    --depth;
    return take(token) ? extent : fail();
  }

  Extent parseComparison();
  Extent parseSum();
  Extent parseProduct();
  Extent parseSigned();
  Extent parseAtom();

  std::string_view rest;
  int depth = 0;
  bool hasFailed = false;
};

} // namespace

Extent Parser::parseComparison() {
  Extent left = parseSum();
  if (take("=="))
    return left.isEqual(parseSum());
  if (take("!="))
    return 1 - left.isEqual(parseSum());
  if (take("<="))
    return left.isAtMost(parseSum());
  if (take(">="))
    return parseSum().isAtMost(left);
  if (take("<"))
    return left.isBelow(parseSum());
  return take(">") ? parseSum().isBelow(left) : left;
}

Extent Parser::parseSum() {
  Extent sum = parseProduct();
  while (true)
    if (take("+"))
      sum = sum + parseProduct();
    else if (take("-"))
      sum = sum - parseProduct();
    else
      return sum;
}

Extent Parser::parseProduct() {
  Extent product = parseSigned();
  for (int count = 0; count < maxDepth; ++count) {
    bool isProduct = take("*");
    bool isQuotient = !isProduct && take("//");
    if (!isProduct && !isQuotient && !take("%"))
      return product;
    Extent other = parseSigned();
    if (product.getTerms().size() * other.getTerms().size() > maxTerms ||
        product.spell().size() + other.spell().size() > maxBytes)
      break;
    product = isProduct    ? product * other
              : isQuotient ? product.floorDiv(other)
                           : product % other;
  }
  return fail();
}

Extent Parser::parseSigned() {
  int64_t sign = 1;
  while (take("-"))
    sign = -sign;
  return sign * parseAtom();
}

Extent Parser::parseAtom() {
  if (take("("))
    return parseUpTo(")");
  for (auto [call, kind] : {std::pair{"min(", Kind::Min}, {"max(", Kind::Max}})
    if (take(call)) {
      Extent first = parseUpTo(",");
      return Extent::apply(kind, first, parseUpTo(")"));
    }
  bool isQuoted = take("`");
  size_t length =
      isQuoted ? rest.find('`')
               : std::ranges::find_if_not(rest, continuesName) - rest.begin();
  if (length == 0 || length == std::string_view::npos)
    return fail();
  std::string word(rest.substr(0, length));
  rest.remove_prefix(length + (isQuoted ? 1 : 0));
  if (isQuoted || startsName(word.front()))
    return Extent::symbol(word);
  int64_t number = 0;
  auto [end, error] =
      std::from_chars(word.data(), word.data() + word.size(), number);
  return error == std::errc() && *end == '\0' ? number : fail();
}

std::optional<Extent> Extent::parse(std::string_view text) {
  return Parser(text).parse();
}
